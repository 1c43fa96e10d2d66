"""The population of simulated drivers: individual differences, practice, drift, alcohol and style.

The constants are set so that lane keeping and response time match published alcohol studies
(`scripts/bench calibration` prints the comparison), and are never tuned toward a model's score.

The three styles follow the descriptions in the game refinement paper. A cautious driver turns slowly and
smoothly, with many small corrections. An aggressive one turns fast, with coarser and more jittery steering.
Their constants are never tuned toward a clustering score.
"""

import math
from dataclasses import dataclass

import numpy as np

from racer.drivers.driver_model import DriverParameters, SimulatedDriver
from racer.sim.simulation import Simulation
from racer.sim.stimulus import generate_onsets_s
from telemetry.laps.lap import Channels, Floats, Lap, LapEvent, LapInfo
from telemetry.laps.task_events import RESPONSE, STIMULUS, make_timed_events
from tracks.geometry import Track

TYPICAL_PARAMETERS = DriverParameters()
# The constants below are on a log scale, so 0.1 is about 10%.
BETWEEN_SUBJECT_SD = DriverParameters(0.11, 0.17, 0.25, 0.15, 0.12, 0.15, 0.04, 0.14, 0.25)
# Gain falls, while noise, the trigger threshold and, a little, delay rise (Allen, Jex, McRuer and DiMarco).
# Responses slow as in Williamson and Feyer's dual task, and speed varies as in Irwin et al.'s review.
ALCOHOL_PER_G_PER_L = DriverParameters(-0.11, 0.10, 0.10, 0.12, 0, 0, 0, 0.18, 0.17)
SUSCEPTIBILITY_SD = 0.35
FIRST_LAP_SHIFT = DriverParameters(-0.05, 0.30, 0.15, 0.05, -0.20, -0.15, -0.05, 0.10, 0.30)
PRACTICE_EXPONENT = 0.7
# Drift is unexplained change in performance. It varies between and within days, and fatigue adds to it.
DRIFT_LOADINGS = DriverParameters(-0.3, 0.7, 0.3, 0.2, 0, 0, 0, 0.7, 0.7)
DRIFT_BETWEEN_DAYS_SD = 0.09
DRIFT_WITHIN_DAY_SD = 0.04
FATIGUE_PER_HOUR = 0.015

# Parameters from this index on apply to the stimulus and the car's pedals, and earlier ones to the kart.
FIRST_TASK_INDEX = DriverParameters._fields.index("response_s")
IS_TASK_PARAMETER = np.arange(len(TYPICAL_PARAMETERS)) >= FIRST_TASK_INDEX


@dataclass(frozen=True)
class Conditions:
    effect: float = 1.0  # of alcohol: 0 none, 1 as published
    practice: bool = True
    drift: bool = True
    # Correlation of drift and susceptibility between steering and the tasks. It has never been measured,
    # and the lower it is, the more a second task adds by construction.
    task_correlation: float = 0.9


@dataclass(frozen=True)
class SimulatedPerson:
    seed: int
    conditions: Conditions = Conditions()
    typical: DriverParameters = TYPICAL_PARAMETERS  # the centre of the group that this person is drawn from

    def get_parameters(
        self, bac_g_per_l: float, laps_driven: int, hours: float, day: int = 0
    ) -> DriverParameters:
        """`hours` counts from the person's arrival at the lab."""
        rng, task_rng = np.random.default_rng([self.seed, 0]), np.random.default_rng([self.seed, 5])
        z_scores = np.append(
            rng.standard_normal(FIRST_TASK_INDEX), task_rng.standard_normal(IS_TASK_PARAMETER.sum())
        )
        log_shift: Floats = z_scores * BETWEEN_SUBJECT_SD
        susceptibility_z = self._correlate_draws(rng.standard_normal(), task_rng.standard_normal())
        susceptibility = np.exp(SUSCEPTIBILITY_SD * susceptibility_z - SUSCEPTIBILITY_SD**2 / 2)
        log_shift += self.conditions.effect * susceptibility * bac_g_per_l * np.array(ALCOHOL_PER_G_PER_L)
        if self.conditions.practice:
            log_shift += (
                rng.uniform(0.5, 1.5) * (1 + laps_driven) ** -PRACTICE_EXPONENT * np.array(FIRST_LAP_SHIFT)
            )
        if self.conditions.drift:
            drift = self._correlate_draws(
                self._compute_drift(1, hours, day), self._compute_drift(6, hours, day)
            )
            log_shift += (drift + FATIGUE_PER_HOUR * hours) * np.array(DRIFT_LOADINGS)
        return DriverParameters(*(np.exp(log_shift) * self.typical).tolist())

    def _correlate_draws(self, steering: float, independent: float) -> Floats:
        """Return one value for each parameter, from two independent draws of equal variance.

        Steering parameters get `steering`. Task parameters get a mix that correlates with it by
        `task_correlation`.
        """
        correlation = self.conditions.task_correlation
        task = correlation * steering + math.sqrt(1 - correlation**2) * independent
        return np.where(IS_TASK_PARAMETER, task, steering)

    def _compute_drift(self, stream: int, hours: float, day: int) -> float:
        rng = np.random.default_rng([self.seed, stream, day])
        cycles_per_hour, phase = rng.uniform(0.2, 2, 8), rng.uniform(0, 1, 8)
        oscillation = np.sin(2 * np.pi * (cycles_per_hour * hours + phase)).sum() / 2  # unit variance
        return float(DRIFT_BETWEEN_DAYS_SD * rng.normal() + DRIFT_WITHIN_DAY_SD * oscillation)


def drive_lap(
    parameters: DriverParameters, track: Track, seed: int, minutes: float | None = None
) -> Channels:
    """Simulate a whole lap or timed drive without real-time pacing, and return its samples."""
    return SimulatedDriver(parameters, Simulation(track, seed, minutes)).finish().get_samples()


def simulate_lap(
    info: LapInfo, parameters: DriverParameters, track: Track, minutes: float | None = None
) -> Lap:
    """Simulate a lap seeded by `info.seed`, with the events needed for verification and response times."""
    driver = SimulatedDriver(parameters, Simulation(track, info.seed or 0, minutes))
    simulation = driver.finish()
    trials = _make_trial_events(driver, simulation) if track.definition.stimulus else []
    return Lap(info, simulation.get_samples(), events=(*make_timed_events(simulation.minutes), *trials))


def _make_trial_events(driver: SimulatedDriver, simulation: Simulation) -> list[LapEvent]:
    events, onsets_s = [], generate_onsets_s(simulation.seed)
    for trial, onset_s in enumerate(onsets_s[onsets_s < simulation.time_s].tolist()):
        events.append(LapEvent(round(onset_s, 4), STIMULUS, None, str(trial + 1)))
        if (press_s := onset_s + driver.get_response_time_s(trial)) < simulation.time_s:
            events.append(LapEvent(round(press_s, 4), RESPONSE))
    return sorted(events, key=lambda event: event.time_s)


# Factors from one style to the next. The styles corner at 1/3, 1/2 and 3/4 of the kart's grip.
STYLE_STEP_FACTORS = DriverParameters(
    gain=1.15,
    noise_deg=1.5,
    trigger_deg_s=1.25,
    delay_s=1.0,
    corner_mps2=1.5,
    braking_mps2=1.5,
    top_speed_mps=1.15,
    response_s=1.0,
    speed_noise_mps=1.0,
)

STYLE_PARAMETERS = {
    style: DriverParameters(
        *(
            typical * factor**exponent
            for typical, factor in zip(TYPICAL_PARAMETERS, STYLE_STEP_FACTORS, strict=True)
        )
    )
    for style, exponent in (("cautious", -1), ("general", 0), ("aggressive", 1))
}


def assign_style(subject_index: int) -> str:
    """Assign the styles round-robin, so that the groups are as equal in size as possible."""
    return list(STYLE_PARAMETERS)[subject_index % len(STYLE_PARAMETERS)]


def get_style_parameters(subject_index: int) -> DriverParameters:
    return STYLE_PARAMETERS[assign_style(subject_index)]
