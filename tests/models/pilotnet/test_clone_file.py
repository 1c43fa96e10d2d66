import json
import os
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from safetensors import safe_open  # noqa: E402
from safetensors.torch import load, save_file  # noqa: E402

from models.pilotnet.clone import MAX_BYTES, Clone, CloneMetadata, CloneProvenance, load_clone, save_clone  # noqa: E402
from models.pilotnet.network import PilotNet, limit_threads  # noqa: E402
from models.pilotnet.speed_profile import SpeedProfile  # noqa: E402
from models.pilotnet.training import ValidationMetrics  # noqa: E402
from telemetry.errors import InputError  # noqa: E402

ORIGIN = CloneProvenance(["P01"], ["P01-001"], ["skyline"], simulated=True)
DESCRIPTION = CloneMetadata(ORIGIN, SpeedProfile(), 64, 1, 0, None, ValidationMetrics(10, 1.0, 2.0))
INVALID_VALUES = [None, True, -1, 1e300, 10**30, "", "1", [], [[]], {}, {"format": 1}]


@pytest.fixture(autouse=True)
def single_thread():
    with limit_threads(1):
        yield


@pytest.fixture
def clone_path(tmp_path):
    save_clone(Clone(DESCRIPTION, PilotNet(seed=1)), tmp_path / "clone")
    return tmp_path / "clone"


def read_weights_and_metadata(path):
    with safe_open(path, "pt") as file:
        return load(path.read_bytes()), file.metadata()


def get_load_error(path):
    with pytest.raises(InputError) as caught:
        load_clone(path)
    assert str(path) in str(caught.value)
    return str(caught.value)


def test_load_clone_round_trip_preserves_predictions(clone_path):
    frames = np.random.default_rng(0).integers(256, size=(3, 66, 200, 3), dtype=np.uint8)
    clone = load_clone(clone_path)
    assert clone.description == DESCRIPTION
    assert np.array_equal(clone.network.predict_turns(frames), PilotNet(seed=1).predict_turns(frames))


def test_load_clone_rejects_pickle_without_executing_it(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (tmp_path / "pickled").write_bytes(pickle.dumps(Touch()))
    torch.save(Touch(), tmp_path / "zipped")
    for name in "pickled", "zipped":
        assert "not a clone" in get_load_error(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_load_clone_rejects_unrelated_safetensors(tmp_path):
    save_file({"weights": torch.zeros(3)}, tmp_path / "other")
    assert "not a clone" in get_load_error(tmp_path / "other")


@pytest.mark.parametrize(
    ("size", "expected_message"),
    [(0, "truncated"), (500, "truncated"), (10**6, "truncated"), (MAX_BYTES + 1, "limit")],
)
def test_load_clone_rejects_truncated_or_oversized_file(clone_path, size, expected_message):
    os.truncate(clone_path, size)
    assert expected_message in get_load_error(clone_path)


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ('"format":1', '"format":2', "clone format 2"),
        ('"simulated":true', '"simulated":false', "altered"),
        ("P01", "P02", "altered"),
        ("20.0", "30.0", "altered"),
    ],
)
def test_load_clone_rejects_edited_metadata(clone_path, old, new, expected_message):
    weights, metadata = read_weights_and_metadata(clone_path)
    save_file(weights, clone_path, metadata | {"racer": metadata["racer"].replace(old, new)})
    assert expected_message in get_load_error(clone_path)


@pytest.mark.parametrize("bias", [torch.ones(24), torch.zeros(25)])
def test_load_clone_rejects_edited_weights(clone_path, bias):
    weights, metadata = read_weights_and_metadata(clone_path)
    save_file(weights | {"layers.0.bias": bias}, clone_path, metadata)
    assert "altered" in get_load_error(clone_path)


def test_load_clone_rejects_invalid_parameters_with_valid_checksum(tmp_path):
    nan_network = PilotNet()
    torch.nn.init.constant_(nan_network.layers[0].bias, np.nan)
    save_clone(Clone(DESCRIPTION, nan_network), tmp_path / "no-numbers")
    save_clone(Clone(replace(DESCRIPTION, pace=SpeedProfile(0.0)), PilotNet()), tmp_path / "no-speed")
    for name in "no-numbers", "no-speed":
        assert "damaged" in get_load_error(tmp_path / name)


def test_load_clone_rejects_fuzzed_bytes(clone_path):
    content, rng = clone_path.read_bytes(), np.random.default_rng(0)
    header_bytes = 8 + int.from_bytes(content[:8], "little")
    for index in [*rng.integers(header_bytes, size=100), *rng.integers(len(content), size=10)]:
        flipped = bytes([content[index] ^ 1 << rng.integers(8)])
        for tail in b"", content[index + 1 :], flipped + content[index + 1 :]:
            clone_path.write_bytes(content[:index] + tail)
            get_load_error(clone_path)


def test_load_clone_rejects_fuzzed_metadata(clone_path):
    (weights, metadata), rng = read_weights_and_metadata(clone_path), np.random.default_rng(0)
    descriptions = list(INVALID_VALUES)
    for _ in range(60):
        fields = json.loads(metadata["racer"])
        section = (fields, fields["origin"], fields["validation"])[rng.integers(3)]
        section[rng.choice(list(section))] = INVALID_VALUES[rng.integers(len(INVALID_VALUES))]
        descriptions.append(fields)
    for description in descriptions:
        save_file(weights, clone_path, metadata | {"racer": json.dumps(description)})
        get_load_error(clone_path)
