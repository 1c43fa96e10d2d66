"""Open the screen and the input device for the commands that run the game."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from racer.drivers.driver import Driver
from racer.game.game import Game
from racer.interfaces.scene import Camera, Scene, Screen
from racer.view import has_display
from telemetry.errors import InputError
from telemetry.files import require_absent_path
from telemetry.status_output import print_status
from tracks.geometry import Track


@dataclass(frozen=True)
class DisplayOptions:
    """Options for the game's window, sound and screenshot."""

    headless: bool = False
    monitor: str | None = None
    camera: Camera = "chase"
    sound: bool = True
    screenshot: Path | None = None
    screen_cm: tuple[float, float] | None = None  # the monitor's width, and the eyes' distance from it

    def __post_init__(self) -> None:
        if self.screenshot:
            require_absent_path(self.screenshot)

    def open_screen(self, stack: ExitStack, track: Track) -> Screen | None:
        if self.headless:
            return None
        require_display("Add --headless, with --screenshot PNG for a picture.")
        from racer.view.window import GameWindow

        window = GameWindow(
            monitor=self.monitor, camera=self.camera, sound=self.sound, screen_cm=self.screen_cm
        )
        stack.enter_context(window).prepare(track)
        return window

    def save_last_frame(self, game: Game) -> None:
        if self.screenshot and game.last_scene:
            scene = replace(game.last_scene, banner="", message="")
            save_screenshot(scene, self.screenshot, self.camera, self.screen_cm)


def open_input_device(
    stack: ExitStack, controls: str, range_deg: float | None = None, node: Path | None = None
) -> Driver:
    """Open `controls`, which is "wheel" or "keyboard". The keyboard requires an open window."""
    if controls == "keyboard":
        from racer.devices.keyboard import Keyboard

        return Driver("person", Keyboard())
    from racer.devices.start_gate import StartGate
    from racer.devices.wheel import Wheel

    return Driver("person", StartGate(stack.enter_context(Wheel(node, range_deg=range_deg))))


def require_display(hint: str) -> None:
    if not has_display():
        raise InputError(f"There is no display to open a window on. {hint}")


def save_screenshot(
    scene: Scene, path: Path, camera: Camera = "chase", screen_cm: tuple[float, float] | None = None
) -> None:
    from racer.view.window import GameWindow

    with GameWindow(hidden=True, sound=False, camera=camera, screen_cm=screen_cm) as window:
        window.save_screenshot(scene, path)
    print_status(f"Saved {path}")


@contextmanager
def stop_on_signals(game: Game) -> Iterator[None]:
    """On SIGINT, SIGTERM or SIGHUP, end the lap between two frames, so that it is saved."""
    signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    previous_handlers = [signal.signal(number, lambda *_: game.stop("interrupted")) for number in signals]
    try:
        yield
    finally:
        for number, handler in zip(signals, previous_handlers, strict=True):
            signal.signal(number, handler)
