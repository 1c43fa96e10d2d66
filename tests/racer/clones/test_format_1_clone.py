"""A clone that the first release trained and saved. Never regenerate it.

Its driver was simulated. Only a few units per layer are non-zero, so that the file compresses well.
"""

import json
import lzma
from pathlib import Path

import numpy as np
import pytest

from models.pilotnet.clone import load_clone

COMPRESSED_PATH = Path(__file__).parents[2] / "fixtures/clone-format-1.safetensors.xz"


@pytest.fixture
def clone_path(tmp_path):
    (tmp_path / "clone").write_bytes(lzma.decompress(COMPRESSED_PATH.read_bytes()))
    return tmp_path / "clone"


def test_format_1_clone_gives_same_steering(clone_path):
    clone = load_clone(clone_path)
    frames = np.random.RandomState(0).randint(256, size=(3, 66, 200, 3)).astype(np.uint8)
    assert clone.network.predict_turns(frames) == pytest.approx([0.283033, 0.241036, 0.291856], abs=1e-4)
    assert clone.sha256 == "9b6aca09e2fc04721732cb5caab6417197adc7cafd758b5483b086a7ad7780ea"
    assert clone.description.validation.error_deg == pytest.approx(6.0424, abs=1e-4)


def test_format_1_clone_finishes_its_stored_track(run_cli, clone_path, tmp_path):
    summary = json.loads(
        run_cli("clone", "drive", clone_path, "--study", tmp_path / "laps", "--headless", "--json")
    )
    assert (summary["track"], summary["finished"], summary["autonomy"]) == ("mountain-road", 1, 1)
