"""Check the whole rig before a session. A failing part does not stop the other checks."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from racer.devices.rig_criteria import CheckResult, check_controls, check_disk, check_monitor, check_sound
from racer.devices.rig_metrics import RigMetrics, measure_rig
from racer.devices.wheel import Wheel
from racer.interfaces.controls import ControlSample
from telemetry.errors import InputError
from telemetry.files import require_absent_path
from tracks.catalog import load_track
from tracks.geometry import Track

if TYPE_CHECKING:
    from racer.view.window import GameWindow

SECONDS_WITHOUT_WHEEL = 3.0

FrameCallback = Callable[[ControlSample | None, float], None]


class RigCheckResult(NamedTuple):
    check_results: list[CheckResult]
    metrics: RigMetrics
    settings: Mapping[str, str]  # as a lap would record them

    @property
    def failures(self) -> list[CheckResult]:
        return [result for result in self.check_results if result.outcome == "fail"]


@dataclass(frozen=True, kw_only=True)
class RigCheck:
    seconds: float
    study: Path
    wheel_node: Path | None = None
    wheel_range_deg: float | None = None
    monitor: str | None = None
    headless: bool = False
    sound: bool = True
    recording: Path | None = None

    def run(self, create_display: Callable[[ExitStack, Wheel], FrameCallback]) -> RigCheckResult:
        """Run every check. `create_display` returns the callback that shows the wheel's axes live."""
        if self.recording:
            require_absent_path(self.recording)
        track = load_track("snowmountain")
        results: list[CheckResult] = []
        settings: dict[str, str] = {}
        with ExitStack() as stack:
            wheel = self._open_wheel(stack, results)
            window = self._open_window(stack, track, results)
            if wheel:
                metrics = measure_rig(wheel, window, track, self.seconds, create_display(stack, wheel))
                settings |= wheel.device.settings
                results = [*check_controls(metrics, settings), *results]
                if self.recording:
                    wheel.get_capture().save(self.recording)
            else:
                seconds = min(self.seconds, SECONDS_WITHOUT_WHEEL) if window else 0
                metrics = measure_rig(None, window, track, seconds, lambda *_: None)
            if window:
                settings |= window.settings
                results.append(check_monitor(metrics, settings, window.fills_selected_monitor))
            results.append(
                check_sound(window.sound_output) if window and self.sound else _make_unchecked_result("Sound")
            )
        return RigCheckResult([*results, check_disk(self.study)], metrics, settings)

    def _open_wheel(self, stack: ExitStack, results: list[CheckResult]) -> Wheel | None:
        try:
            capture_events = self.recording is not None
            return stack.enter_context(
                Wheel(self.wheel_node, range_deg=self.wheel_range_deg, capture_events=capture_events)
            )
        except InputError as error:
            results.append(CheckResult("Wheel", "fail", "none can be used", str(error)))
            return None

    def _open_window(self, stack: ExitStack, track: Track, results: list[CheckResult]) -> GameWindow | None:
        if self.headless:
            results.append(_make_unchecked_result("Monitor"))
            return None
        try:
            from racer.view.window import GameWindow

            window = stack.enter_context(GameWindow(monitor=self.monitor, sound=self.sound))
        except InputError as error:
            results.append(CheckResult("Monitor", "fail", "no window opened", str(error)))
            return None
        window.prepare(track)
        return window


def _make_unchecked_result(part: str) -> CheckResult:
    return CheckResult(part, "not checked", "")
