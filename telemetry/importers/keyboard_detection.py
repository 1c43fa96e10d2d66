"""Distinguish keyboard steering from that of a wheel, a joystick or a mouse."""

import numpy as np

from telemetry.laps.lap import DeviceKind, Floats

MAX_PERIOD_S = 0.2
MIN_HOLD_S = (
    0.05  # longer than a frame, so that the repeated rows of a logger faster than its game are no hold
)
MIN_RELEASES = 5
MIN_HELD_FRACTION = 0.15
MAX_INTERMEDIATE_FRACTION = 0.03


def detect_steering_device(time_s: Floats, steering: Floats) -> DeviceKind | None:
    """Return "keyboard" or "unknown", or None if the recording is too short or too slow to classify.

    With a keyboard, `steering` is constant only at centre or full lock. An analogue device also holds
    intermediate values.
    """
    is_valid = ~np.isnan(steering)
    if not is_valid.all():
        time_s, steering = time_s[is_valid], steering[is_valid]
    if 2 * np.count_nonzero(np.diff(time_s) <= MAX_PERIOD_S + 1e-9) < max(1, len(time_s) - 1):
        return None
    run_starts = np.flatnonzero(np.diff(steering, prepend=np.nan) != 0)
    run_lengths = np.diff(run_starts, append=len(steering))
    magnitudes = np.abs(steering[run_starts])
    is_held = time_s[run_starts + run_lengths - 1] - time_s[run_starts] >= MIN_HOLD_S
    is_intermediate = (magnitudes > 0) & (magnitudes < magnitudes.max())
    if (
        run_lengths[is_held & is_intermediate].sum()
        > MAX_INTERMEDIATE_FRACTION * run_lengths[magnitudes > 0].sum()
    ):
        return "unknown"
    if np.count_nonzero(is_held & (magnitudes == 0)) < MIN_RELEASES:
        return None
    return "keyboard" if run_lengths[is_held].sum() >= MIN_HELD_FRACTION * len(steering) else "unknown"
