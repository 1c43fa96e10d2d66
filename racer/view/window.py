"""The game window: renders scenes, plays their audio, and reports non-driving key events."""

import math
import time
from contextlib import ExitStack
from io import BytesIO
from pathlib import Path
from typing import Self

from PIL import Image

from racer.interfaces.controls import InputEvent, get_monotonic_us
from racer.interfaces.scene import Camera, Scene
from racer.view import monitors
from racer.view.bindings import GL, sdl2
from racer.view.event_queue import EVENT_QUEUE
from racer.view.gl_context import GLContext
from racer.view.gl_objects import Framebuffer
from racer.view.scene_renderer import SceneRenderer
from racer.view.sound import AudioOutput
from telemetry.files import write_atomically
from tracks.geometry import Track

MSAA_SAMPLES = 4  # the maximum that every OpenGL 3.3 driver supports
VSYNC_HEADROOM = 1.05  # keeps the frame limiter from interfering with vsync


class GameWindow:
    """`max_fps` is None to follow the monitor, or 0 for no limit. A `hidden` window needs no display.

    `screen_cm` is the monitor's width and the viewing distance. If `takes_keys` is False, the window does not
    take the keyboard focus, and its events never pause, end or change a lap.
    """

    def __init__(
        self,
        *,
        size: tuple[int, int] = (1280, 720),
        monitor: str | None = None,
        camera: Camera = "chase",
        sound: bool = True,
        hidden: bool = False,
        max_fps: float | None = None,
        takes_keys: bool = True,
        screen_cm: tuple[float, float] | None = None,
    ) -> None:
        self.camera = camera
        self._takes_keys, self._screen_cm = takes_keys, screen_cm
        self._size, self._fullscreen_display = size, None if hidden else monitor
        self._sound, self._hidden, self._max_fps = sound and not hidden, hidden, max_fps

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            self._context = GLContext(
                self._size,
                hidden=self._hidden,
                monitor=self._fullscreen_display,
                takes_focus=self._takes_keys,
            )
            cleanup.callback(self._context.close)
            self._audio = AudioOutput() if self._sound else None
            if self._audio:
                cleanup.callback(self._audio.close)
            self._renderer = SceneRenderer()
            self._sample_count = 0 if self._context.renders_in_software else MSAA_SAMPLES
            self._offscreen: Framebuffer | None = None
            self._period_s, self._next_frame_s = self._configure_frame_period(), 0.0
            sdl2.SDL_ShowCursor(self._fullscreen_display is None)
            EVENT_QUEUE.start()
            self._last_settings = self.settings
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def prepare(self, track: Track) -> None:
        """Build the scenery of `track` and render it once unpresented, as shaders compile on first use."""
        self._context.make_current()
        self._bind_target()
        self._renderer.field_of_view_deg = self._field_of_view_deg
        self._renderer.prepare(track, self._context.size, self.camera)
        GL.glFinish()
        EVENT_QUEUE.poll_events()  # by now the desktop has placed and sized the window
        self._last_settings = self.settings

    def poll_events(self) -> list[InputEvent]:
        EVENT_QUEUE.poll_events()
        if not EVENT_QUEUE.has_events:
            return []
        if self._takes_keys and EVENT_QUEUE.camera_presses % 2:
            self.camera = "bonnet" if self.camera == "chase" else "chase"
        events = EVENT_QUEUE.input_events if self._takes_keys else []
        EVENT_QUEUE.input_events, EVENT_QUEUE.camera_presses, EVENT_QUEUE.has_events = [], 0, False
        previous_settings, self._last_settings = self._last_settings, self.settings
        if changes := sorted(self._last_settings.items() - previous_settings.items()):
            detail = ", ".join(f"{name}={value}" for name, value in changes)
            events.append(InputEvent(get_monotonic_us(), "view_changed", detail))
        return events

    @property
    def settings(self) -> dict[str, str]:
        monitor, (width, height) = self._context.monitor, self._context.size
        settings = {
            "screen_camera": self.camera,
            "screen_monitor": monitor.name,
            "screen_px": f"{width}x{height}",
            "screen_refresh_hz": str(monitor.refresh_hz),
            "screen_renderer": self._context.renderer,
        }
        if self._screen_cm:
            settings["screen_cm"] = "width={:g} distance={:g}".format(*self._screen_cm)
            settings["screen_field_of_view_deg"] = f"{self._field_of_view_deg:.1f}"
        return settings

    @property
    def fills_selected_monitor(self) -> bool | None:
        """None if no `monitor` was requested."""
        if self._fullscreen_display is None:
            return None
        selected_monitor = monitors.select_monitor(
            self._fullscreen_display, monitors.get_connected_monitors()
        )
        return self._context.monitor == selected_monitor and self._context.monitor_width_fraction == 1

    @property
    def sound_output(self) -> str | None:
        return self._audio.output if self._audio else None

    @property
    def _field_of_view_deg(self) -> float | None:
        """The horizontal angle that the window subtends at the driver's eyes."""
        if self._screen_cm is None:
            return None
        width_cm, distance_cm = self._screen_cm
        if not self._hidden:
            width_cm *= self._context.monitor_width_fraction
        return math.degrees(2 * math.atan2(width_cm / 2, distance_cm))

    def show(self, scene: Scene) -> int:
        self._context.make_current()
        offscreen = self._bind_target()
        self._draw(scene)
        if self._audio:
            self._audio.play(scene)
        if not self._hidden:
            if offscreen:
                offscreen.copy_to(None)
            sdl2.SDL_GL_SwapWindow(self._context.window)
        GL.glFinish()  # frames queued in the driver would increase the input-to-display latency
        now_s = time.monotonic()
        self._next_frame_s = max(self._next_frame_s + self._period_s, now_s)
        time.sleep(self._next_frame_s - now_s)
        return round(now_s * 1e6)

    def render_image(self, scene: Scene) -> Image.Image:
        """Return `scene` as it is rendered on a GPU, with multisample antialiasing."""
        self._context.make_current()
        resolved = Framebuffer(self._context.size)
        multisampled = Framebuffer(self._context.size, MSAA_SAMPLES)
        multisampled.bind()
        self._draw(scene)
        multisampled.copy_to(resolved)
        image = Image.fromarray(resolved.read())
        resolved.delete()
        multisampled.delete()
        return image

    def save_screenshot(self, scene: Scene, path: Path) -> None:
        png = BytesIO()
        self.render_image(scene).save(png, "PNG")
        write_atomically(path, png.getvalue())

    def _configure_frame_period(self) -> float:
        """Set vsync and return the frame period in seconds.

        The frame limiter always runs, since some drivers accept vsync and ignore it.
        """
        vsync = sdl2.SDL_GL_SetSwapInterval(int(self._max_fps is None)) == 0
        if self._max_fps is not None:
            return 1 / self._max_fps if self._max_fps else 0.0
        paced_by_monitor = vsync and not self._hidden and not self._context.renders_in_software
        return 1 / (self._context.monitor.refresh_hz * (VSYNC_HEADROOM if paced_by_monitor else 1))

    def _bind_target(self) -> Framebuffer | None:
        """Multisampled and hidden frames go to a framebuffer, and the rest straight to the window."""
        if not (self._sample_count or self._hidden):
            GL.glBindFramebuffer(GL.GL_FRAMEBUFFER, 0)
            return None
        if self._offscreen is None or self._offscreen.size != self._context.size:
            if self._offscreen:
                self._offscreen.delete()
            self._offscreen = Framebuffer(self._context.size, self._sample_count)
        self._offscreen.bind()
        return self._offscreen

    def _draw(self, scene: Scene) -> None:
        self._renderer.field_of_view_deg = self._field_of_view_deg
        self._renderer.draw(scene, self._context.size, self.camera)
