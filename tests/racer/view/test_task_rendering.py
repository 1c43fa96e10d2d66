"""Rendering of the driving tasks' elements, with real OpenGL."""

from dataclasses import replace

import numpy as np
import pytest

from racer.game.scene_builder import build_idle_scene
from racer.interfaces.scene import LeadCarState
from racer.view.window import GameWindow
from tracks.catalog import load_track


@pytest.fixture(scope="module")
def render():
    with GameWindow(hidden=True, size=(640, 360)) as window:
        yield lambda scene: np.asarray(window.render_image(scene), int)


def find_changed_pixels(first, second):
    return np.abs(first - second).max(axis=2) > 40


def move_to(scene, distance_m):
    return replace(scene, pose=scene.pose._replace(distance_m=distance_m))


def test_stimulus_is_small_red_disc_left_of_road(render):
    scene = build_idle_scene(load_track("detection"), "", "")
    off, on = render(scene), render(replace(scene, stimulus=True))
    assert (
        60 < find_changed_pixels(off, on).sum() < 200
        and np.nonzero(find_changed_pixels(off, on))[1].max() < 200
    )
    assert np.median(on[find_changed_pixels(off, on)], axis=0) == pytest.approx([255, 13, 8], abs=3)


def test_lead_car_shows_brake_lights_when_braking(render):
    scene = build_idle_scene(load_track("car-following"), "", "")
    coasting, braking = (
        render(replace(scene, lead=LeadCarState(20, is_braking))) for is_braking in (False, True)
    )
    assert (
        find_changed_pixels(render(scene), coasting).sum()
        > 4 * find_changed_pixels(coasting, braking).sum()
        > 400
    )


def test_timed_drive_hides_start_line_and_varies_scenery_per_lap(render):
    track = load_track("highway")
    lap = build_idle_scene(track, "", "")
    timed = replace(lap, ends_at_s=7200)
    assert find_changed_pixels(render(move_to(lap, -2)), render(move_to(timed, -2)))[200:].sum() > 500
    frames = [render(move_to(timed, 500 + lap_index * track.length_m)) for lap_index in range(8)]
    assert all(
        find_changed_pixels(frame, earlier_frame)[:200].sum() > 100
        for index, frame in enumerate(frames)
        for earlier_frame in frames[:index]
    )
    assert not find_changed_pixels(render(move_to(lap, 500)), render(move_to(lap, 500 + track.length_m)))[
        :200
    ].any()


def test_timed_drive_never_changes_visible_scenery(render):
    track = load_track("probe")
    timed = replace(build_idle_scene(track, "", ""), ends_at_s=7200)
    for distance_m in range(1700, 3600, 100):  # where the prop variants are reselected
        assert (
            find_changed_pixels(
                render(move_to(timed, distance_m - 1e-4)), render(move_to(timed, distance_m))
            ).sum()
            < 20
        )
