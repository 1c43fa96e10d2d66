"""Metrics and warnings about the quality of a lap's recording."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from telemetry.laps.lap import Lap
from telemetry.laps.task_events import compute_response_times_s, find_collision_times_s

DEAD_AXIS_S = 20.0  # nobody holds a wheel perfectly still for this long while driving
MOVING_MPS = 1.0
COLLISION_WARNING_COUNT = 10
MIN_HIT_FRACTION = 0.5  # under it, suspect the button or the instructions before the driver
COUNTED_EVENTS = {"gap": "gaps", "clipped": "clips", "unplugged": "unplugs", "paused": "pauses"}


def add_quality_metrics(lap: Lap) -> Lap:
    """Return `lap` with the metrics from its events and samples added to its frame metrics."""
    kinds = Counter(event.kind for event in lap.events)
    is_still = (np.diff(lap.samples["steering_deg"]) == 0) & (lap.samples["speed_mps"][1:] > MOVING_MPS)
    still_runs = np.diff(np.flatnonzero(~is_still), prepend=-1, append=len(is_still)) - 1
    still_s = round(float(still_runs.max()) * lap.sample_period_s, 2)
    metrics = {
        **{name: kinds[kind] for kind, name in COUNTED_EVENTS.items()},
        "longest_still_s": still_s,
        "dead_axis": int(lap.info.device.kind == "wheel" and still_s >= DEAD_AXIS_S),
    }
    return replace(lap, quality={**lap.quality, **metrics})


def get_quality_warnings(lap: Lap) -> list[str]:
    """Warnings for the experimenter. Empty for a clean lap."""
    quality, kinds = Counter(dict(lap.quality)), Counter(event.kind for event in lap.events)
    collisions = (
        len(find_collision_times_s(lap.time_s[lap.samples["contact"] > 0])) if "contact" in lap.samples else 0
    )
    responses_s = compute_response_times_s(lap, 0, lap.duration_s)
    hits = sum(not math.isnan(time_s) for time_s in responses_s)
    checks = [
        (not lap.complete, "incomplete"),
        (lap.info.device.kind == "keyboard", "driven with the keyboard"),
        (quality["dead_axis"], f"steering silent for {quality['longest_still_s']:.0f} s"),
        (collisions >= COLLISION_WARNING_COUNT, f"collisions: {collisions}"),
        (hits < MIN_HIT_FRACTION * len(responses_s), f"only {hits} of {len(responses_s)} lights answered"),
        (quality["gaps"], f"input gaps: {quality['gaps']:g}"),
        (quality["clips"], f"wheel at its end stop: {quality['clips']:g}"),
        (quality["unplugs"], f"unplugged: {quality['unplugs']:g}"),
        (kinds["range_changed"], "the wheel's range changed"),
        (kinds["view_changed"], "the view changed"),
        (quality["lost_triggers"], f"triggers not sent: {quality['lost_triggers']:g}"),
        (quality["late_triggers"], f"triggers sent late: {quality['late_triggers']:g}"),
        (quality["pauses"], f"pauses: {quality['pauses']:g}"),
        (
            quality["late_frames"],
            f"late frames: {quality['late_frames']:g} (longest {quality['longest_frame_ms']:.0f} ms)",
        ),
    ]
    return [message for is_present, message in checks if is_present]
