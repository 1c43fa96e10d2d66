import subprocess
import sys
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

pytest.importorskip("torch")

from models.pilotnet.data_split import GUARD_S, split_segments
from models.pilotnet.network import PilotNet, limit_threads
from models.pilotnet.training import TrainingSet, fit_network


def make_right_bright_set(frame_count, symmetric):
    frames = np.zeros((frame_count, 66, 200, 3), np.uint8)
    frames[:, :, 100:] = 255
    return TrainingSet(
        frames, np.ones(frame_count), np.full(frame_count, symmetric), np.zeros(frame_count, bool)
    )


@pytest.fixture(autouse=True)
def single_thread():
    with limit_threads(1):
        yield


def test_pilotnet_parameter_count_matches_published_architecture():
    assert sum(weights.numel() for weights in PilotNet().parameters()) == 252_219


@pytest.mark.parametrize("lap_number", range(1, 8))
def test_split_segments_are_separated_by_guard_interval(lap_number):
    time_s = np.arange(0, 80, 0.1)
    masks = split_segments(time_s, lap_number)
    for first, second in combinations(masks, 2):
        assert np.abs(time_s[first, None] - time_s[second]).min() >= GUARD_S
    assert 0.1 < masks.held_out.mean() < 0.2


def test_split_segments_hold_out_each_time_once_in_seven_laps():
    held_out = [split_segments(np.arange(0.05, 60, 0.1), number).held_out for number in range(1, 8)]
    assert (np.sum(held_out, axis=0) == 1).all()


@pytest.mark.parametrize("symmetric", [True, False])
def test_fit_network_learns_mirror_image_only_if_symmetric(symmetric, monkeypatch):
    monkeypatch.setattr("models.pilotnet.training.BATCH_SIZE", 2)  # the frames are identical
    training_set = make_right_bright_set(2, symmetric)
    network = fit_network(training_set, epochs=50, seed=0).network
    original, mirrored = network.predict_turns(
        np.stack([training_set.frames[0], training_set.frames[0, :, ::-1]])
    )
    assert original == pytest.approx(1, abs=0.1)
    assert (mirrored == pytest.approx(-1, abs=0.1)) == symmetric


@pytest.mark.parametrize("is_varied", [True, False])
def test_fine_tuning_is_deterministic_and_does_not_mutate_base(is_varied):
    base, training_set = PilotNet(), replace(make_right_bright_set(4, True), is_varied=is_varied)
    before = base.predict_turns(training_set.frames[:1])
    first, second = (
        fit_network(training_set, 1, 0, base).network.predict_turns(training_set.frames[:1]) for _ in range(2)
    )
    assert first == second != before == base.predict_turns(training_set.frames[:1])


def test_fit_network_keeps_best_epoch_on_selection_frames():
    training_set = replace(make_right_bright_set(3, False), is_selection=np.array([False, False, True]))

    def fit_with_selection_target(selection_turn):
        network, epoch = fit_network(
            replace(training_set, turns=np.array([1, 1, selection_turn])), epochs=12, seed=0
        )
        return epoch, network.predict_turns(training_set.frames[:1])[0]

    (lowest_epoch, lowest), (highest_epoch, highest), (_, nearest) = map(
        fit_with_selection_target, (-100, 100, 1)
    )
    assert lowest_epoch != highest_epoch and lowest < nearest < highest
    assert fit_with_selection_target(1000) == (highest_epoch, highest)


def test_fit_network_after_opengl_context_does_not_crash():
    code = """
from racer.view.gl_context import GLContext
from tests.models.pilotnet.test_pilotnet import make_right_bright_set, fit_network
GLContext((64, 64), hidden=True)
fit_network(make_right_bright_set(8, False), epochs=8, seed=0)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
