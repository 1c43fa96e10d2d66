"""Accuracy of the live estimate on held-out simulated subjects, at each true BAC.

For each seed, models with and without personal baselines are trained on a cohort that goes through the
`controlled` protocol. Held-out subjects then drive for five minutes at each level, scored by the live
estimator. At effect 0, it only counts the models that claim skill, under both protocols.
Usage: [EFFECTS [SEEDS [FIRST_SEED [TRACK]]]], such as 0,1,4 20 8000 highway
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from models.data.dataset_builder import build_datasets
from models.data.target import BAC
from models.data.training_config import LIVE_WINDOW_S, TrainingConfig
from models.live.evaluation import CHECKPOINTS_S, LabelledEstimate, estimate_at_checkpoints, score_estimates
from models.live.model import TrainedModel, train_model
from protocol.catalog import load_protocol
from racer.drivers.driver_model import SIMULATED_DEVICE
from racer.drivers.population import Conditions, SimulatedPerson, drive_lap
from racer.game.play_session import ENROLMENT_LAPS, PRACTISED_LAPS
from racer.sim.kart import RATE_HZ
from racer.sim.simulation import make_track_info
from racer.simulated_lab.cohort import Cohort, simulate_laps
from telemetry.laps.lap import Lap, LapInfo, Role
from telemetry.measures import Baseline, Thresholds
from telemetry.parallel import run_jobs
from tracks.catalog import load_track
from tracks.geometry import Track

LEVELS_G_PER_L = (0.0, 0.5, 0.8, 1.0, 1.6)
HELD_OUT_SUBJECT_COUNT = 6  # for each seed
NO_BASELINE_CONFIG = TrainingConfig(window_s=LIVE_WINDOW_S, features="all")
BASELINE_CONFIG = replace(NO_BASELINE_CONFIG, personal_baseline=True)
CONFIGS = {"with a baseline": BASELINE_CONFIG, "without": NO_BASELINE_CONFIG}
COLUMNS = ("shown", "coverage", "closed", "with_number", "mae")

EstimatesByKey = dict[tuple[str, int, float], list[LabelledEstimate]]  # by configuration name, time and level


def train_models(protocol: str, effect: float, seed: int) -> dict[str, TrainedModel]:
    laps = simulate_laps(Cohort(load_protocol(protocol), seed=seed, conditions=Conditions(effect)))
    if protocol == "controlled":  # both configurations score the same laps, so they are measured once
        (baseline_dataset,) = build_datasets(laps, [BASELINE_CONFIG], Thresholds())
        levels = slice(len(baseline_dataset.names) // 2, None)
        datasets = [
            baseline_dataset,
            replace(
                baseline_dataset,
                names=baseline_dataset.names[levels],
                inputs=baseline_dataset.get_inputs_without_baseline()[:, levels],
            ),
        ]
    else:
        datasets = build_datasets(laps, list(CONFIGS.values()), Thresholds())
    return {
        name: train_model(dataset, config, None, {}, test_without_baseline=False)
        for (name, config), dataset in zip(CONFIGS.items(), datasets, strict=True)
    }


def generate_laps(
    person: SimulatedPerson, track: Track, level: float, role: Role, first_number: int
) -> Iterator[Lap]:
    for number in range(first_number, first_number + 100):
        seed = person.seed * 1000 + number
        info = LapInfo(
            "new", number, role, "simulated", SIMULATED_DEVICE, make_track_info(track), None, seed, RATE_HZ
        )
        yield Lap(info, drive_lap(person.get_parameters(level, PRACTISED_LAPS, hours=0), track, seed))


def run_seed(effect: float, track_name: str, seed: int) -> tuple[list[str], EstimatesByKey]:
    """Return the names of the configurations that claimed skill, and the displayed estimates."""
    models = train_models("controlled", effect, seed)
    track = load_track(track_name)
    estimates = defaultdict(list)
    skilled = [name for name, model in models.items() if model.metadata.has_skill]
    if not effect:
        unblinded = train_models("paper", effect, seed).items()
        return skilled + [f"{name}, paper" for name, model in unblinded if model.metadata.has_skill], {}
    for index in range(HELD_OUT_SUBJECT_COUNT):
        person = SimulatedPerson(seed * 100 + index, Conditions(effect))
        sober = generate_laps(person, track, 0, "baseline", 1)
        baseline = Baseline([next(sober) for _ in range(ENROLMENT_LAPS)])
        for step, level in enumerate(LEVELS_G_PER_L, 1):
            laps, drive = generate_laps(person, track, level, "test", 100 * step), list[Lap]()
            while sum(lap.duration_s for lap in drive) < max(CHECKPOINTS_S):
                drive.append(next(laps))
            for name in skilled:
                for time_s, estimate in zip(
                    CHECKPOINTS_S, estimate_at_checkpoints(models[name], drive, baseline), strict=True
                ):
                    estimates[name, time_s, level].append(
                        LabelledEstimate(estimate.driven_s, level, estimate.estimate)
                    )
    return skilled, dict(estimates)


def print_effect(effect: float, seeds: range, track: str) -> None:
    skilled, runs = zip(*run_jobs(partial(run_seed, effect, track), seeds, "Simulating"), strict=True)
    print(f"\nSIMULATED people on {track}, effect {effect:g}, seeds {seeds[0]} to {seeds[-1]}.")
    for name in CONFIGS if effect else [*CONFIGS, *(f"{name}, paper" for name in CONFIGS)]:
        print(f"{name}: {sum(name in names for names in skilled)} of {len(seeds)} models claimed skill.")
    if effect:
        print(f"{'Of those models':30}" + "".join(f"{name:>12}" for name in (*COLUMNS, "over", "under")))
    for key in sorted({key for run in runs for key in run}):
        estimates = [estimate for run in runs for estimate in run.get(key, [])]
        scores = score_estimates(estimates, BAC, 0)
        decisions = [estimate.estimate.over_threshold for estimate in estimates]
        values = [*map(scores.get, COLUMNS), *(decisions.count(side) / len(estimates) for side in (1, 0))]
        cells = (f"{'-' if value is None else format(value, '.3f'):>12}" for value in values)
        print("{:16}{:>4} s {:3} g/l".format(*key) + "".join(cells), flush=True)


def main(effects: str = "0,1,4", seeds: str = "20", first_seed: str = "8000", track: str = "highway") -> None:
    for effect in effects.split(","):
        print_effect(float(effect), range(int(first_seed), int(first_seed) + int(seeds)), track)


if __name__ == "__main__":
    main(*sys.argv[1:])
