from dataclasses import replace

import numpy as np

from racer.interfaces.scene import Pose, Scene
from racer.view.sound import RATE_HZ, Synthesiser
from tracks.catalog import load_track

DRIVING_SCENE = Scene(load_track("highway"), Pose(0, 0, 0, 0), 0, 5, 0.5, False, 0, "", True)


def generate_second(**changes):
    return Synthesiser().generate_block(replace(DRIVING_SCENE, **changes), RATE_HZ)


def test_engine_pitch_rises_with_speed():
    slow_hz, fast_hz = (np.abs(np.fft.rfft(generate_second(speed_mps=speed))).argmax() for speed in (5, 25))
    assert fast_hz > 1.5 * slow_hz


def test_synthesiser_is_loud_on_impact_and_silent_on_pause():
    assert generate_second(touching=True)[:2000].std() > 3 * generate_second()[:2000].std()
    assert np.abs(generate_second(running=False)).max() < 1e-6


def test_synthesiser_blocks_are_continuous():
    synthesiser = Synthesiser()
    blocks = [synthesiser.generate_block(DRIVING_SCENE, RATE_HZ // 60) for _ in range(60)]
    assert np.allclose(np.concatenate(blocks), generate_second(), atol=1e-5)
