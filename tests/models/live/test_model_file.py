import hashlib
import random
import re
from contextlib import suppress

import pytest

from models.live.estimator import LiveEstimator
from models.live.model import CHECKSUM_SEPARATOR, MAX_BYTES, load_model, save_model
from racer.game.estimate_text import format_notes, format_state, format_value
from telemetry.errors import InputError
from tracks.catalog import load_track

PAPER = ("--features", "paper")


def read_body(path):
    return path.read_bytes().rpartition(CHECKSUM_SEPARATOR)[0]


def load_body(body, directory):
    """Load `body` as a model file with a valid checksum, as after a manual edit."""
    (directory / "model.net").write_bytes(
        body + CHECKSUM_SEPARATOR + hashlib.sha256(body).hexdigest().encode()
    )
    return load_model(directory / "model.net")


def test_load_model_any_truncation_raises_input_error(train_model, tmp_path):
    content = train_model(*PAPER).read_bytes()
    for length in range(0, len(content) - 1, 13):
        (tmp_path / "cut.net").write_bytes(content[:length])
        with pytest.raises(InputError, match=r"cut short|not a model"):
            load_model(tmp_path / "cut.net")


def test_load_model_crlf_line_endings_gives_same_metadata(train_model, tmp_path):
    (tmp_path / "model.net").write_bytes(train_model().read_bytes().replace(b"\n", b"\r\n"))
    assert load_model(tmp_path / "model.net").metadata == load_model(train_model()).metadata


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"format": 2', b'"format": 3', "model format 3, and this racer reads 2"),
        (b'"actions"', b'"blinks"', "measures that are not loaded: blinks"),
        (b'"actions",', b"", "damaged"),
        (b'"evaluation": ', b'"evaluation": ' + b"[" * 100_000, "damaged"),
        (b"layer_sizes=", b"layer_sizes=99999999", "damaged"),
        (b"weight)=(0, ", b"weight)=(0, 1) (0, ", "damaged"),
    ],
)
def test_load_model_invalid_content_names_cause(train_model, tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        load_body(read_body(train_model(*PAPER)).replace(old, new), tmp_path)


@pytest.mark.parametrize(
    ("old", "new"),
    [(rb'"levels": \[[^]]*', b'"levels": ['), (rb'"columns": \[\s*\d+', b'"columns": [%d' % 10**19)],
)
def test_load_model_empty_levels_or_huge_column_index_raises_input_error(extract_archive, tmp_path, old, new):
    with pytest.raises(InputError, match="damaged"):
        load_body(re.sub(old, new, read_body(extract_archive("format-2", "robust.net"))), tmp_path)


@pytest.mark.parametrize("method", ["plain", "robust"])
def test_load_model_format_1_whole_lap_model_gets_20_s_bare_window(extract_archive, tmp_path, method):
    body = read_body(extract_archive("format-1", f"{method}.net")).replace(
        b'"window_s": 10.0', b'"window_s": null'
    )
    model = load_body(body, tmp_path)
    # Before the key `bare_window_s` existed, saving a converted model wrote format 2 without it.
    save_model(model, path := tmp_path / "saved.net")
    saved_model = load_body(read_body(path).replace(b"bare_window_s", b"interval_mass"), tmp_path)
    assert model.metadata.recipe.window_s is None and saved_model.metadata == model.metadata
    assert (LiveEstimator(model, bare_output=True).window_s, LiveEstimator(model).window_s) == (20, 10)


def test_load_model_oversized_file_raises_input_error(tmp_path):
    with pytest.raises(InputError, match="larger than the limit"):
        load_body(b" " * MAX_BYTES, tmp_path)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # from sizes such as 1e308
@pytest.mark.parametrize("method", ["plain", "robust"])
def test_load_model_fuzzed_file_works_or_raises_input_error(
    train_model, make_simulated_lap, tmp_path, method
):
    body = read_body(train_model(*PAPER, "--method", method)).replace(
        b'"has_skill": false', b'"has_skill": true'
    )
    lap = make_simulated_lap(load_track("skyline"))
    rng, tokens, estimate_count = random.Random(0), re.split(rb"(-?\d[\d.e+-]*|true|false|null)", body), 0
    replacements = [
        b"",
        b"0",
        b"-1",
        b"3",
        b"99",
        b"4000000000",
        b"1e308",
        b"1e-308",
        b"nan",
        b"null",
        b'"x"',
        b"[]",
    ]
    for _ in range(300):
        mutated = list(tokens)
        mutated[rng.randrange(1, len(tokens), 2)] = rng.choice(replacements)
        with suppress(InputError):
            model = load_body(b"".join(mutated), tmp_path)
            target = model.metadata.target
            for estimate in LiveEstimator(model, every_s=60).compute_due_estimates(lap):
                estimate_count += bool(
                    (
                        format_value(estimate, target),
                        format_state(estimate, target),
                        format_notes(estimate, model),
                    )
                )
    assert 15 < estimate_count < 285
