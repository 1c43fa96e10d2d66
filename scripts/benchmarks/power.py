"""`racer power` against the model of `racer effects`, on simulated studies. Exits 1 if they disagree.

    power.py [STUDIES] [SEED]

Each study has a row for each drive, drawn independently of the code that `racer power` uses.
"""

import json
import math
import subprocess
import sys
from itertools import permutations
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from commands import RACER
from pandas import DataFrame
from scipy.stats import binomtest

from models.effects.comparison import compare_treatments
from models.effects.design import infer_design
from models.effects.inference import ALPHA, adjust_p_values
from models.effects.measurements import Measurement
from models.effects.non_inferiority import evaluate_non_inferiority
from models.effects.outcomes import OutcomeVariable
from models.effects.settings import ModelSettings
from telemetry.parallel import run_jobs

PERSON_SD_M, DAY_SD_M, DRIVE_SD_M = 0.04, 0.02, 0.014
SUBJECT_COUNT, MARGIN_M = 24, 0.015
ORDERS = list(permutations(["placebo", "0.5 g/l", "0.8 g/l"])) * 4
ARMS = [("placebo",), *[("alcohol",)] * 3] * 6
# A visit has a baseline and two test drives, which share its day's deviation.
VISIT_VARIANCE, BASELINE_VARIANCE = DAY_SD_M**2 + DRIVE_SD_M**2 / 2, DAY_SD_M**2 + DRIVE_SD_M**2
CROSSOVER_OPTIONS = (
    f"--protocol crossover --sd {math.sqrt(2 * VISIT_VARIANCE)} "
    f"--baseline-correlation {DAY_SD_M**2 / math.sqrt(VISIT_VARIANCE * BASELINE_VARIANCE)}"
)
ARM_SD_M = math.sqrt(
    PERSON_SD_M**2
    + VISIT_VARIANCE
    - (PERSON_SD_M**2 + DAY_SD_M**2) ** 2 / (PERSON_SD_M**2 + BASELINE_VARIANCE)
)
CASES = {  # the options of `racer power`, and each treatment's effect in each block
    "baseline-adjusted contrast": (f"{CROSSOVER_OPTIONS} --difference 0.012", (0.012, 0.012)),
    "interaction": (
        f"--protocol crossover --by block --sd {math.sqrt(2) * DRIVE_SD_M} --difference 0.013",
        (0, 0.013),
    ),
    "non-inferiority": (f"{CROSSOVER_OPTIONS} --margin {MARGIN_M} --difference 0.005", (0.005, 0.005)),
    "arms of 6 and 18": (f"--protocol controlled --sd {ARM_SD_M} --difference 0.02", (0.02, 0.02)),
}


def draw_rows(orders, effects_m, rng):
    for subject, order in enumerate(orders):
        person_m = rng.normal(0.25, PERSON_SD_M)
        for visit, name in enumerate(order, 1):
            day_m = rng.normal(person_m, DAY_SD_M)
            for block, effect_m in enumerate((0, *effects_m)):
                value = rng.normal(day_m + effect_m * (name != "placebo"), DRIVE_SD_M)
                yield Measurement(
                    f"P{subject}",
                    visit,
                    name,
                    not block,
                    "sdlp_m",
                    value,
                    step=str(block),
                    attributes={"block": block},
                )


def is_success(job):
    case, seed = job
    rows = draw_rows(ARMS if case.startswith("arms") else ORDERS, CASES[case][1], np.random.default_rng(seed))
    table = DataFrame(rows).assign(period=lambda rows: rows.visit)
    settings = ModelSettings(by="block" if case == "interaction" else None)
    comparison = compare_treatments(table, infer_design(table, {"placebo"}, {}, {}, settings))
    if case == "interaction":
        return comparison.term_tests[1].test.p < ALPHA
    if case == "non-inferiority":
        return evaluate_non_inferiority(comparison, OutcomeVariable("sdlp_m"), MARGIN_M, {})[0].is_shown
    return adjust_p_values([estimate.p for estimate in comparison.differences.values()])[0] < ALPHA


def predict_power(case):
    with TemporaryDirectory() as directory:
        options = [
            *CASES[case][0].split(),
            "--subjects",
            str(SUBJECT_COUNT),
            "--out",
            Path(directory, "power.png"),
        ]
        output = subprocess.check_output(
            [RACER, "power", "--json", "--studies", "10000", *options], stderr=subprocess.DEVNULL
        )
    curve = next(curve for curve in json.loads(output)["curves"] if curve["difference"] == CASES[case][1][1])
    return curve["power"][0], curve["low"][0], curve["high"][0]


def main(study_count=3000, seed=0):
    print(
        f"{study_count} SIMULATED studies of {SUBJECT_COUNT} "
        f"people\n{'':28}racer power        through effects"
    )
    agrees = True
    for index, case in enumerate(CASES):
        successes = list(
            run_jobs(
                is_success, [(case, [int(seed), index, number]) for number in range(int(study_count))], case
            )
        )
        power, low, high = predict_power(case)
        interval = binomtest(int(sum(successes)), len(successes)).proportion_ci(method="wilson")
        agrees &= interval.low <= high and low <= interval.high
        print(
            (
                f"{case:27} {power:.1%} ({low:.1%}-{high:.1%})  {np.mean(successes):.1%} "
                f"({interval.low:.1%}-{interval.high:.1%})"
            ),
            flush=True,
        )
    return agrees


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
