"""The Detection Response Task's measures (ISO 17488)."""

import math

from telemetry.laps.task_events import compute_response_times_s
from telemetry.measures.registry import measure
from telemetry.measures.window import Window

FEATURE_GROUP = "detection"


def _get_window_response_times_s(window: Window) -> list[float]:
    return compute_response_times_s(window.lap, window.start_s, window.end_s)


@measure("task", "s", needs=(), feature_group=FEATURE_GROUP)
def detection_time_s(window: Window) -> float:
    """Mean time from the light's onset to the press, over hits. A hit is a lone press 0.1 to 2.5 s after
    the onset. A light counts in the window where its 2.5 s end."""
    hit_times_s = [time_s for time_s in window.shared(_get_window_response_times_s) if not math.isnan(time_s)]
    return sum(hit_times_s) / len(hit_times_s) if hit_times_s else math.nan


@measure("task", "share", needs=(), feature_group=FEATURE_GROUP)
def detection_hit_share(window: Window) -> float:
    """Share of lights that were answered by a lone press, 0.1 to 2.5 s after the onset."""
    times_s = window.shared(_get_window_response_times_s)
    return sum(not math.isnan(time_s) for time_s in times_s) / len(times_s) if times_s else math.nan
