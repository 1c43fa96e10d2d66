"""The driver as a controller, measured from the response to a known crosswind.

The wind is a sum of sines that the driver cannot influence. At its frequencies, steering is therefore a
response and not a cause, which an ordinary regression in a closed loop cannot tell. The model fitted there is

    wheel(t) = -gain * heading(t - delay) - offset_gain * lane_offset(t - delay)

and the remnant is the steering left at all other frequencies (Allen, Jex, McRuer and DiMarco).
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from telemetry.laps.lap import CROSSWIND_HZ
from telemetry.measures.extended.downsampling import downsample_window, solve_least_squares
from telemetry.measures.registry import measure
from telemetry.measures.window import Window

FEATURE_GROUP = "probe"
REQUIRED_CHANNELS = ("crosswind_deg", "steering_deg", "heading_rad", "lane_offset_m")
LAUNCH_S = 8.0  # the kart's response changes until it is up to speed
MIN_DURATION_S, MAX_DURATION_S = 20.0, 60.0
DELAYS_S = np.arange(0, 1.5, 0.005)
ROTATIONS = np.exp(2j * np.pi * np.outer(DELAYS_S, CROSSWIND_HZ))


class CrosswindResponse(NamedTuple):
    amplitudes: NDArray[np.complex128]  # a row each for wheel, heading and offset, and a column per sine
    remnant_deg: float


def _fit_response(window: Window) -> CrosswindResponse | None:
    # A short window cannot separate the sines, so extend it backwards, up to MAX_DURATION_S.
    start_s = max(LAUNCH_S, min(window.start_s, window.end_s - MAX_DURATION_S))
    if window.end_s - start_s < MIN_DURATION_S:
        return None
    downsampled = downsample_window(Window(window.lap, start_s, window.end_s))
    signals = np.array(
        [downsampled("steering_deg"), -np.degrees(downsampled("heading_rad")), -downsampled("lane_offset_m")]
    )
    if not np.isfinite(signals).all():
        return None
    phase_rad = np.outer(2 * np.pi * CROSSWIND_HZ, downsampled.time_s)
    basis = np.vstack([np.cos(phase_rad), np.sin(phase_rad), np.ones(signals.shape[1])])
    coefficients = solve_least_squares(basis, signals.T)
    amplitudes = (coefficients[: len(CROSSWIND_HZ)] - 1j * coefficients[len(CROSSWIND_HZ) : -1]).T
    return CrosswindResponse(
        amplitudes, float((signals[0] - coefficients[:, 0] @ basis).std(ddof=len(basis)))
    )


def _fit_gain_and_delay_s(window: Window) -> tuple[float, float]:
    """Solve for the two gains at each of DELAYS_S, and return the heading gain and delay of the best fit."""
    if not (response := window.shared(_fit_response)):
        return math.nan, math.nan
    wheel, errors = response.amplitudes[0], response.amplitudes[1:]
    moments = ((ROTATIONS * wheel) @ errors.conj().T).real
    gains = moments @ np.linalg.pinv((errors @ errors.conj().T).real, hermitian=True)
    best_index = np.argmax(np.where(gains[:, 0] > 0, (gains * moments).sum(1), 0))
    return float(gains[best_index, 0]), float(DELAYS_S[best_index])


# The remnant comes first, so that the live estimate does the two halves of the work in different frames.
@measure("extended", "deg", needs=REQUIRED_CHANNELS, min_rate_hz=5, feature_group=FEATURE_GROUP)
def probe_remnant_deg(window: Window) -> float:
    """RMS of the steering that is not at any of the crosswind's frequencies."""
    response = window.shared(_fit_response)
    return response.remnant_deg if response else math.nan


@measure("extended", "deg/deg", needs=REQUIRED_CHANNELS, min_rate_hz=5, feature_group=FEATURE_GROUP)
def probe_gain(window: Window) -> float:
    """Degrees of wheel for each degree of heading error, from the response to the crosswind."""
    return window.shared(_fit_gain_and_delay_s)[0]


@measure("extended", "s", needs=REQUIRED_CHANNELS, min_rate_hz=5, feature_group=FEATURE_GROUP)
def probe_delay_s(window: Window) -> float:
    """Time from an error to the wheel's answer, from the response to the crosswind."""
    return window.shared(_fit_gain_and_delay_s)[1]
