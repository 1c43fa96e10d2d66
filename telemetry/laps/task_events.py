"""Task results, derived from a lap's events."""

import math
from bisect import bisect_left, bisect_right
from operator import attrgetter

import numpy as np

from telemetry.errors import InputError
from telemetry.laps.lap import Floats, Lap, LapEvent

STIMULUS, RESPONSE = "stimulus", "response"

EARLIEST_HIT_S, LATEST_HIT_S = 0.1, 2.5  # ISO 17488
BOUNCE_S = 0.05  # a press this soon after another is the same press
SETTLE_S = 1.0  # a light this soon after a pause is not scored
NEARBY_S = 15.0  # events are in order to within a frame, and a trial rests on nothing further away
COLLISION_GAP_S = 1.0


def make_timed_events(minutes: float | None) -> tuple[LapEvent, ...]:
    """The first event of a timed drive of `minutes`, or none for a lap."""
    return (LapEvent(0.0, "timed", None, repr(float(minutes))),) if minutes else ()


def get_planned_minutes(lap: Lap) -> float | None:
    """The planned length of a timed drive, or None for a lap."""
    try:
        return next((float(event.detail) for event in lap.events[:1] if event.kind == "timed"), None)
    except ValueError as error:
        raise InputError(f"Lap {lap.info.name} is damaged: its length in minutes is not a number.") from error


def compute_response_times_s(lap: Lap, start_s: float, end_s: float) -> list[float]:
    """One for each light whose time to answer ran out after `start_s` and by `end_s`. NaN is a miss.

    Any other press since the last light's time ran out makes a miss, so repeated pressing scores no hit. A
    light that a pause interrupted is left out.
    """
    first = bisect_left(lap.events, start_s - NEARBY_S, key=attrgetter("time_s"))
    last = bisect_right(lap.events, end_s + NEARBY_S, key=attrgetter("time_s"))
    onsets_s, presses_s, pauses_s = (
        sorted(event.time_s for event in lap.events[first:last] if event.kind == kind)
        for kind in (STIMULUS, RESPONSE, "go")
    )
    presses_s = [
        now
        for before, now in zip([-math.inf, *presses_s], presses_s, strict=False)
        if now - before > BOUNCE_S
    ]
    times_s, closed_s = [], -math.inf
    for onset_s in onsets_s:
        opened_s, closed_s = min(closed_s, onset_s), onset_s + LATEST_HIT_S
        if not start_s < closed_s <= end_s or any(onset_s - SETTLE_S <= at_s < closed_s for at_s in pauses_s):
            continue
        trial_presses_s = presses_s[bisect_right(presses_s, opened_s) : bisect_right(presses_s, closed_s)]
        is_hit = len(trial_presses_s) == 1 and trial_presses_s[0] - onset_s >= EARLIEST_HIT_S
        times_s.append(trial_presses_s[0] - onset_s if is_hit else math.nan)
    return times_s


def find_collision_times_s(contact_s: Floats, gap_s: float = COLLISION_GAP_S) -> Floats:
    """The times in `contact_s` that follow more than `gap_s` without contact."""
    return contact_s[np.diff(contact_s, prepend=-np.inf) > gap_s + 1e-6]
