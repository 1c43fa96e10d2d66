"""Coverage and false positives of `racer effects` on independent simulated studies. Exits 1 if out of range.

    effects.py [STUDIES] [SEED] [SCENARIO ...]

Values are drawn from a statistical model and not driven: SDLP is lognormal, with variation between people,
days and drives. Every study is analysed with the default settings, once with an effect and once without.
"""

import sys
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

import numpy as np
from pandas import DataFrame

from models.effects.comparison import compare_treatments
from models.effects.design import infer_design
from models.effects.inference import ALPHA
from models.effects.measurements import Measurement
from models.effects.settings import ModelSettings
from telemetry.parallel import run_jobs

SOBER_M, EFFECT_M, LOG_RATE_RATIO, EVENTS_PER_MIN = 0.21, 0.024, 0.4, 0.5
PERSON_LOG_SD, DAY_LOG_SD, DRIVE_LOG_SD = 0.2, 0.08, 0.06
COUNT_SD_FACTOR = 2.5  # rates of events vary more than SDLP does
PERIOD_EFFECTS_M = (0.02, 0.005, 0.0, 0.0)
FATIGUE_M = 0.01  # for each step
FULL_DRIVE_MIN = 20


class Scenario(NamedTuple):
    orders: list[tuple[str, ...]]  # each subject's treatments; the first treatment of the first is placebo
    step_count: int = 1
    has_baseline: bool = False
    loses_drives: bool = False  # a tenth of visits, and a third of the first drives under a treatment
    noisy_treatment: str = ""  # its SD is doubled
    has_short_drives: bool = False  # half of those under a treatment end early
    is_count: bool = False
    factors: tuple[str, ...] = ()
    by: str | None = None


TWO_PERIODS = list(permutations(["placebo", "high"])) * 12
THREE_PERIODS = list(permutations(["placebo", "low", "high"])) * 4
FACTORIAL_ORDERS = [
    ("placebo", "drink", "both", "pill"),
    ("drink", "pill", "placebo", "both"),
    ("pill", "both", "drink", "placebo"),
    ("both", "placebo", "pill", "drink"),
] * 4
FACTOR_LEVELS = {"placebo": ("0", "0"), "drink": ("1", "0"), "pill": ("0", "1"), "both": ("1", "1")}
DOSES = {"placebo": 0, "low": 0.6, "high": 1, "drink": 1, "pill": 0.5, "both": 2}
SCENARIOS = {
    "lost drives": Scenario(THREE_PERIODS[:12], 2, has_baseline=True, loses_drives=True),
    "unequal arms and variances": Scenario([("placebo",)] * 24 + [("high",)] * 12, noisy_treatment="high"),
    "unequal variances in a crossover": Scenario(THREE_PERIODS, noisy_treatment="high"),
    "unequal lengths, SDLP": Scenario(TWO_PERIODS, 2, has_short_drives=True),
    "unequal lengths, a count": Scenario(TWO_PERIODS, has_short_drives=True, is_count=True),
    "a second factor": Scenario(FACTORIAL_ORDERS, loses_drives=True, factors=("drink", "pill")),
    "by step": Scenario(TWO_PERIODS[:16], 3, loses_drives=True, by="step"),
}


def draw_rows(scenario, effect, rng):
    for subject, order in enumerate(scenario.orders):
        person = rng.normal(0, PERSON_LOG_SD)
        for period, name in enumerate(order):
            spread = 2 if name == scenario.noisy_treatment else 1
            day = person * (spread if len(order) == 1 else 1) + spread * rng.normal(0, DAY_LOG_SD)
            is_missed = scenario.loses_drives and rng.random() < 0.1
            for step in range(-scenario.has_baseline, 0 if is_missed else scenario.step_count):
                is_treated = step >= 0 and name != "placebo"
                if (
                    scenario.loses_drives
                    and scenario.step_count > 1
                    and is_treated
                    and not step
                    and rng.random() < 1 / 3
                ):
                    continue
                is_short = scenario.has_short_drives and is_treated and rng.random() < 0.5
                minutes = rng.uniform(3, 12) if is_short else FULL_DRIVE_MIN
                size = effect * DOSES[name] * is_treated
                deviation = day + spread * rng.normal(0, DRIVE_LOG_SD * (FULL_DRIVE_MIN / minutes) ** 0.5)
                if scenario.is_count:
                    rate = EVENTS_PER_MIN * np.exp(COUNT_SD_FACTOR * day + LOG_RATE_RATIO * size)
                    value = rng.poisson(rate * minutes) / minutes
                else:
                    # Only the subject's own level is skewed, so that a larger SD leaves the mean unchanged.
                    value = SOBER_M * (np.exp(person) + deviation - person) + EFFECT_M * size
                    value += PERIOD_EFFECTS_M[period] + FATIGUE_M * step
                quantity = "lane_departures" if scenario.is_count else "sdlp_m"
                drive = Measurement(
                    f"P{subject}", period + 1, name, step < 0, quantity, value, minutes=minutes
                )
                yield drive._replace(step=str(step), attributes={"step": str(step)})


def list_estimates(scenario, effect, rng):
    """Return each estimate with its true value, and each F-test's p-value, by name."""
    table = DataFrame(draw_rows(scenario, effect, rng)).assign(period=lambda rows: rows.visit)
    sequences = {f"P{index}": order for index, order in enumerate(scenario.orders) if len(order) > 1}
    design = infer_design(
        table, {"placebo"}, {}, sequences, ModelSettings(by=scenario.by, factors=scenario.factors)
    )
    comparison = compare_treatments(table, replace(design, factor_levels=FACTOR_LEVELS))
    unit = effect * (LOG_RATE_RATIO if scenario.is_count else EFFECT_M)
    if scenario.factors:
        sizes = {"drink": 1.25, "pill": 0.75, "drink:pill": 0.5}
        return {
            term.name: (term.estimate, unit * sizes[term.name], term.test.p)
            for term in comparison.term_tests
            if term.name in sizes
        }
    results = {
        name: (estimate, unit * DOSES[name], estimate.p) for name, estimate in comparison.differences.items()
    }
    if scenario.by:
        first_step = comparison.level_differences["high", "0"]
        results["high at step 1; interaction"] = first_step, unit, comparison.term_tests[1].test.p
    return results


def simulate_study(job):
    """Return, by name, whether the interval covers the effect, and whether p < 0.05 with no effect."""
    name, seed = job
    rng = np.random.default_rng(seed)
    dosed, null = (list_estimates(SCENARIOS[name], effect, rng) for effect in (1, 0))
    return {
        key: (estimate.compute_interval()[0] <= truth <= estimate.compute_interval()[1], null[key][2] < ALPHA)
        for key, (estimate, truth, _) in dosed.items()
    }


def main(study_count=1000, seed=0, *names):
    print(f"{study_count} SIMULATED studies of each scenario\n{'':63}covered  false positives")
    is_in_range = True
    for name in names or SCENARIOS:
        jobs = [(name, [int(seed), list(SCENARIOS).index(name), index]) for index in range(int(study_count))]
        results = list(run_jobs(simulate_study, jobs, name))
        for key in results[0]:
            coverage, false_positive_rate = np.mean([result[key] for result in results], axis=0)
            is_in_range &= 0.93 <= coverage <= 0.97 and 0.03 <= false_positive_rate <= 0.07
            print(f"{name:34} {key:27} {coverage:7.1%} {false_positive_rate:16.1%}", flush=True)
    return is_in_range


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
