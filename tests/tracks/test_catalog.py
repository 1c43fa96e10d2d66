import numpy as np
import pytest
from pytest import approx

from tracks.catalog import BUILT_IN_TRACKS, load_track
from tracks.errors import DefinitionError
from tracks.generate import MIN_BEND_RADIUS_M

POINTS = "[[0,0,0], [0,80,2], [50,130,4], [100,80,4], [100,0,2], [100,-80,0], [50,-130,0], [0,-80,0]]"
OVAL = f'name = "oval"\nscenery = "snow"\nedge = "open"\nwidth_m = 10\npoints_m = {POINTS}\n'
FIGURE_EIGHT_POINTS = [
    [round(200 * np.sin(angle)), round(100 * np.sin(2 * angle)), 0] for angle in np.arange(16) * np.pi / 8
]


@pytest.fixture
def load_content(tmp_path):
    def load_file(content):
        (tmp_path / "oval.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_track("oval.toml", tmp_path)

    return load_file


@pytest.mark.parametrize("name", [*BUILT_IN_TRACKS, *(f"generated-{seed}" for seed in range(5))])
def test_track_closes_after_one_full_turn(name):
    track = load_track(name.upper())
    assert track.name == name
    assert track.centre_m[-1] == approx(track.centre_m[0], abs=1e-6)
    assert abs(track.heading_rad[-1] - track.heading_rad[0]) == approx(2 * np.pi)
    assert track.curvature_per_m[-1] == approx(track.curvature_per_m[0], abs=1e-6)


def test_generated_tracks_are_deterministic_distinct_and_drivable():
    tracks = [load_track(f"generated-{seed}") for seed in range(12)]
    assert load_track("generated-7").source == tracks[7].source
    assert len({track.length_m for track in tracks}) == len(tracks)
    assert max(np.abs(track.curvature_per_m).max() for track in tracks) < 1 / MIN_BEND_RADIUS_M
    assert {np.sign(track.curvature_per_m.sum()) for track in tracks} == {-1, 1}


@pytest.mark.parametrize(
    "content",
    [
        OVAL.encode("utf-8-sig"),
        OVAL.replace("\n", "\r\n"),
        OVAL.replace("snow", "SNOW").replace("open", "Open "),
        OVAL.replace("[0,-80,0]]", "[0,-80,0], [0,0,0]]"),
    ],
    ids=["byte-order mark", "Windows line ends", "capitals", "closed by hand"],
)
def test_load_track_ignores_formatting_differences(load_content, content):
    track = load_content(content)
    assert (track.definition.scenery, track.definition.edge) == ("snow", "open")
    assert np.array_equal(track.centre_m, load_content(OVAL).centre_m)


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ("width_m", "widht_m", "widht_m: no such setting"),
        ("= 10", "= 2", r"width_m: .* 4 \(got 2\)"),
        ("= 10", "= nan", "width_m: .*finite"),
        ("= 10", "=\xa010", r"line 4.*'width_m =\\xa010'"),
        ('name = "oval"', "", "name: it is missing"),
        ('"oval"', '"my oval"', "name: use up to 40 letters"),
        ('"oval"', '"Highway"', "name: 'Highway' is a built-in track"),
        ('"snow"', '"ice"', "scenery: .*'mountain'"),
        ("[0,80,2]", "[0,80]", "points_m #2 #3: it is missing"),
        ("[0,80,2]", "[0,0.5,0]", "point #1 is less than 1 m from the next"),
        ("[50,130,4]", "[50,600,4]", "the bend near point #3 has a radius of"),
        ("[100,0,2]", "[100,0,30]", "the slope near point #[56] is"),
        (POINTS, "[[0,0,0], [10,10,0], [20,0,0], [10,-10,0]]", "the lap is 6. m long"),
        (POINTS, str(FIGURE_EIGHT_POINTS), "point #1 runs into the road near point #9"),
    ],
)
def test_load_track_with_invalid_file_reports_location_and_reason(load_content, old, new, expected_message):
    with pytest.raises(DefinitionError, match=rf"oval\.toml.*{expected_message}"):
        load_content(OVAL.replace(old, new))


def test_load_track_rejects_non_utf8_file(load_content):
    with pytest.raises(DefinitionError, match="Save it again as UTF-8"):
        load_content(OVAL.encode("utf-16"))


@pytest.mark.parametrize("name", ["higway", "x" * 300], ids=["misspelt", "too long"])
def test_load_track_with_unknown_name_lists_choices(name):
    with pytest.raises(DefinitionError, match=r"highway, .*generated-SEED"):
        load_track(name)
