import random
import re
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from telemetry.errors import InputError
from telemetry.laps import lapfile
from telemetry.laps.lap import Device, Lap, LapEvent, LapInfo, TrackInfo
from telemetry.laps.lapfile import read_lap, serialize_lap
from telemetry.measures import Thresholds, Window, select_measures

TEXT = st.text(
    st.characters(exclude_categories=["Cc", "Cs", "Cn"]) | st.sampled_from("\n\t<&\"'"), max_size=20
)
NUMBERS = st.floats(allow_infinity=False) | st.integers(-(2**53), 2**53).map(float)


@st.composite
def draw_laps(draw):
    rows = draw(st.integers(1, 12))
    column = st.lists(NUMBERS, min_size=rows, max_size=rows).map(np.array)
    angles = st.lists(st.floats(-900, 900) | st.just(np.nan), min_size=rows, max_size=rows).map(np.array)
    info = LapInfo(
        "P01",
        draw(st.integers(1, 10**6)),
        draw(st.sampled_from(["practice", "baseline", "test"])),
        draw(st.sampled_from(["person", "simulated", "clone", "import"])),
        Device("wheel", draw(TEXT), draw(st.dictionaries(TEXT, TEXT, max_size=2))),
        TrackInfo(draw(TEXT), source=draw(TEXT), lane_width_m=draw(st.none() | st.floats(1, 9))),
        draw(st.none() | st.datetimes(timezones=st.just(UTC))),
        draw(st.none() | st.integers(0, 2**64 - 1)),
        rate_hz=draw(st.floats(0.01, 10_000)),
    )
    event = st.builds(LapEvent, st.floats(0, 1e5), TEXT, st.none() | st.integers(0, 2**62), TEXT)
    return Lap(
        info,
        {"steering_deg": draw(angles), "speed_mps": draw(column)},
        draw(st.booleans()),
        tuple(draw(st.lists(event, max_size=3))),
        {"time_us": draw(column)},
        draw(st.dictionaries(TEXT, st.floats(0, 1e9), max_size=2)),
    )


@given(lap=draw_laps())
def test_lap_file_round_trips_exactly(tmp_path_factory, lap):
    path = tmp_path_factory.getbasetemp() / "round-trip.xml"
    path.write_bytes(serialize_lap(lap, Thresholds()))
    read = read_lap(path)
    assert (read.info, read.complete, read.events, read.quality) == (
        lap.info,
        lap.complete,
        lap.events,
        lap.quality,
    )
    np.testing.assert_equal((dict(read.samples), dict(read.raw)), (lap.samples, lap.raw))


@pytest.fixture
def xml():
    time_s = np.arange(40) / 10
    samples = {"time_s": time_s, "steering_deg": np.round(9 * np.sin(3 * time_s), 1), "contact": 0 * time_s}
    road, started = TrackInfo("skyline", "ab", 3.6, 1.3), datetime(2027, 1, 1, tzinfo=UTC)
    info = LapInfo("P01", 1, "test", "person", Device("wheel", "G29", {"range": "900"}), road, started, 5)
    return serialize_lap(
        Lap(info, samples, events=(LapEvent(1, "gap", 9),), quality={"gaps": 1}), Thresholds()
    )


def read_all_parts(content, directory):
    """Reads every part, as commands do."""
    (directory / "lap.xml").write_bytes(content)
    lap = read_lap(directory / "lap.xml")
    dict(lap.samples), dict(lap.raw)
    return [measure(Window(lap, 0, lap.duration_s)) for measure in select_measures("paper")]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda xml: xml[: len(xml) // 2], "cut short"),
        (lambda xml: b"", "cut short"),
        (lambda xml: xml.replace(b'format="1"', b'format="2"'), "lap format 2, and this racer reads 1"),
        (lambda xml: xml.replace(b'role="test"', b'role="rest"'), "not a valid lap file.*rest"),
        (lambda xml: xml.replace(b'"steering_deg">0 ', b'"steering_deg">'), "does not hold 40 numbers"),
        (lambda xml: xml.replace(b'"steering_deg"', b'"wheel"'), "no steering_deg channel"),
        (lambda xml: xml.replace(b"0.1 0.2", b"0.2 0.1"), "times do not rise"),
        (lambda xml: b"<a>" * 100_000 + b"</a>" * 100_000, "damaged or not a lap|not a valid lap"),
        (lambda xml: b"<a/>" * (lapfile.MAX_ELEMENTS + 1), "limit of 1,000,000 XML tags"),
    ],
)
def test_read_lap_error_names_the_damage(xml, tmp_path, damage, cause):
    with pytest.raises(InputError, match=cause):
        read_all_parts(damage(xml), tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_read_lap_expands_no_entity(xml, tmp_path, encoding):
    (tmp_path / "secret").write_text("secret")
    doctype = f'<!DOCTYPE lap [<!ENTITY name SYSTEM "{(tmp_path / "secret").as_uri()}">]><lap '
    text = xml.decode().replace("<lap ", doctype).replace("></track>", ">&name;</track>")
    with pytest.raises(InputError, match=r"DOCTYPE|not a lap file"):
        read_all_parts(text.replace("UTF-8", encoding).encode(encoding), tmp_path)


def test_read_lap_rejects_an_oversized_file_unread(tmp_path):
    with (tmp_path / "lap.xml").open("wb") as file:
        file.truncate(lapfile.MAX_BYTES + 1)
    with pytest.raises(InputError, match="larger than the limit for a lap file"):
        read_lap(tmp_path / "lap.xml")


def test_read_lap_on_mutated_input_raises_only_input_error(xml, tmp_path):
    rng, pieces, read = random.Random(0), re.split(rb'([\s"<>])', xml), 0
    odd = [
        b"",
        b"-1",
        b"0",
        b"NaN",
        b"INF",
        b"1e999",
        b"1e308",
        b"9" * 30,
        b"true",
        b"[1]",
        b"{}",
        b"\xff",
        b"24:00:00",
    ]
    for _ in range(3000):
        mangled = list(pieces)
        for _ in range(rng.randint(1, 2)):
            mangled[rng.randrange(len(pieces))] = rng.choice(odd if rng.random() < 0.7 else pieces)
        with suppress(InputError):
            read += bool(read_all_parts(b"".join(mangled), tmp_path))
    assert 100 < read < 2900
