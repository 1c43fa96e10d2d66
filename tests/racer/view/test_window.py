from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from racer.interfaces.scene import EstimatePanel, EstimateScale, Pose, ScaleMark, Scene
from racer.view.front_camera import FrontCamera
from racer.view.window import GameWindow
from telemetry.errors import InputError
from tracks.catalog import load_track

PANEL = EstimatePanel(
    "Estimated BAC",
    "0.52 g/l",
    "Over",
    True,
    ["Note"],
    EstimateScale((ScaleMark(0, "0"), ScaleMark(1, "1")), (0.5, np.inf), 0.6),
)


@pytest.fixture
def window():
    with GameWindow(size=(640, 360), hidden=True) as window:
        yield window


def render_pixels(window, track="snowmountain", **changes):
    scene = Scene(load_track(track), Pose(20, 0, 0, 0), 0, 15, 0.5, False, 12.3, "Lap 1 of 3", True)
    return np.asarray(window.render_image(replace(scene, **changes)), int)


def is_red(pixels):
    return pixels[..., 0] > pixels[..., 1:].max(axis=-1) + 70


def is_green(pixels):
    return pixels[..., 1] > pixels[..., ::2].max(axis=-1) + 8


def is_asphalt(pixels):
    return (np.abs(pixels.astype(int) - (76, 79, 87)) < 14).all(axis=-1)


@pytest.mark.parametrize("track", ["skyline", "snowmountain", "mountain-road", "highway", "generated-1"])
def test_render_shows_kart_road_and_sky(window, track):
    pixels = render_pixels(window, track)
    top = pixels[:15, 200:440].mean(axis=(0, 1))
    assert top[2] > top[0] + 30
    assert is_asphalt(pixels[320:, 160:240]).mean() > 0.9
    assert is_red(pixels[230:320, 260:380]).sum() > 300
    assert (is_green(pixels).mean() < 0.001) == (track == "skyline")


def test_steering_changes_only_wheel_pixels(window):
    rows, columns = np.nonzero((render_pixels(window) != render_pixels(window, steering_deg=90)).any(axis=-1))
    assert len(rows) > 50
    assert rows.min() > 200 and np.abs(columns - 320).max() < 60


def test_fallen_kart_is_occluded_by_road(window):
    assert not is_red(render_pixels(window, "skyline", pose=Pose(20, 0, 0, 4))[:, 260:380]).any()


@pytest.mark.parametrize("alert", [False, True])
def test_estimate_panel_is_red_on_alert_and_never_green(window, alert):
    panel = render_pixels(window, "mountain-road", estimate=replace(PANEL, alert=alert))[14:112, 484:626]
    assert is_red(panel[34:50]).any() == alert
    assert not is_green(panel).any()


def test_long_message_wraps_inside_window(window):
    rows, columns = np.nonzero(
        (render_pixels(window) != render_pixels(window, message="Drive on. " * 40)).any(axis=-1)
    )
    assert np.ptp(rows) > 100 and np.ptp(columns) < 360


def test_screenshot_equals_rendered_image(window, tmp_path):
    scene = Scene(load_track("highway"), Pose(0, 0, 0, 0), 0, 0, 0, False, 0, "Lap 1", False, "3")
    window.show(scene)
    window.save_screenshot(scene, tmp_path / "shot.png")
    with Image.open(tmp_path / "shot.png") as saved:
        assert np.array_equal(saved, window.render_image(scene))


def test_front_camera_tracks_pose_and_does_not_affect_window(window):
    before = render_pixels(window)
    poses = [Pose(15, offset_m, 0, 0) for offset_m in np.linspace(-4, 4, 40)]
    with FrontCamera(load_track("skyline")) as camera:
        frames = np.array([camera.render(pose) for pose in poses])
        assert np.array_equal(render_pixels(window), before)
        assert np.abs(camera.render(poses[35]).astype(int) - frames[35]).mean() < 0.5
    assert frames.shape == (40, 66, 200, 3) and frames.dtype == np.uint8
    assert (
        np.nonzero(is_asphalt(frames[0]))[1].mean() > 110 > 90 > np.nonzero(is_asphalt(frames[-1]))[1].mean()
    )
    assert np.array_equal(render_pixels(window), before)


def test_settings_report_field_of_view_from_screen_size():
    with GameWindow(size=(640, 360), hidden=True, camera="bonnet", screen_cm=(100, 50)) as window:
        settings = window.settings
    assert (settings["screen_camera"], settings["screen_px"]) == ("bonnet", "640x360")
    assert (settings["screen_cm"], settings["screen_field_of_view_deg"]) == ("width=100 distance=50", "90.0")


def test_window_with_unreachable_display_reports_sdl_error(monkeypatch, tmp_path):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.setenv("WAYLAND_DISPLAY", str(tmp_path / "gone"))
    with pytest.raises(InputError, match="SDL says: wayland not available"), GameWindow():
        pass


def test_window_without_display_suggests_headless(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    with pytest.raises(InputError, match="--headless"), GameWindow():
        pass
