"""A simulated driver's pedal control in the car: it holds a speed, or a distance behind the lead car.

The input is delayed by the driver's response time. Car following uses Helly's linear model, with extra
braking for looming.
"""

import math
from typing import Any

import numpy as np

from racer.sim import car
from racer.sim.dynamics import compute_gap_m, compute_lead_speed_mps
from racer.sim.kart import RATE_HZ, TICK_S, State
from racer.sim.track_arrays import LEAD_GAP_M, TrackArrays
from telemetry.jit import compile_cached

SPEED_GAIN_PER_S = 0.25
CLOSING_GAIN_PER_S, GAP_GAIN_PER_S2 = 0.5, 0.06
SPEED_ERROR_TIME_CONSTANT_S = 10.0  # of the error in perceived speed
LAG_S = 0.15
DELAY_BUFFER_TICKS = 256  # bounds the delay, at about two seconds

PEDAL_STATE = np.dtype(
    [
        ("speed_error", np.float64),
        ("acceleration_mps2", np.float64),
        ("target_history_mps2", np.float64, DELAY_BUFFER_TICKS),
    ]
)


@compile_cached()
def update_pedals(
    pedal_state: Any,
    vehicle: State,
    track: TrackArrays,
    tick: int,
    delay_s: float,
    noise_mps: float,
    normal_draw: float,
) -> tuple[float, float]:
    """Update `pedal_state` and return throttle and brake. `normal_draw` is a standard normal variate."""
    pedal_state.speed_error += (
        normal_draw * math.sqrt(2 * TICK_S / SPEED_ERROR_TIME_CONSTANT_S)
        - pedal_state.speed_error * TICK_S / SPEED_ERROR_TIME_CONSTANT_S
    )
    perceived_mps = vehicle.speed_mps + noise_mps * pedal_state.speed_error
    if len(track.lead):
        lead_mps, distance_to_lead_m = compute_lead_speed_mps(track, tick), compute_gap_m(vehicle)
        target_mps2 = CLOSING_GAIN_PER_S * (lead_mps - perceived_mps) + GAP_GAIN_PER_S2 * (
            distance_to_lead_m - LEAD_GAP_M
        )
        # The looming term uses the true speed, without the perception error.
        target_mps2 -= max(vehicle.speed_mps - lead_mps, 0.0) ** 2 / max(distance_to_lead_m, 1.0)
    else:
        target_mps2 = SPEED_GAIN_PER_S * (track.set_speed_mps - perceived_mps)
    pedal_state.target_history_mps2[tick % DELAY_BUFFER_TICKS] = target_mps2
    delay_ticks = min(round(delay_s * RATE_HZ), DELAY_BUFFER_TICKS - 1)
    pedal_state.acceleration_mps2 += (
        (
            pedal_state.target_history_mps2[(tick - delay_ticks) % DELAY_BUFFER_TICKS]
            - pedal_state.acceleration_mps2
        )
        * TICK_S
        / LAG_S
    )

    coasting_mps2 = car.compute_acceleration_mps2(vehicle.speed_mps, 0.0)
    full_throttle_mps2 = car.compute_acceleration_mps2(vehicle.speed_mps, 1.0)
    required_mps2 = pedal_state.acceleration_mps2 - coasting_mps2
    if required_mps2 < 0:
        return 0.0, min(-required_mps2 / car.BRAKE_MPS2, 1.0)
    return min(required_mps2 / (full_throttle_mps2 - coasting_mps2), 1.0), 0.0
