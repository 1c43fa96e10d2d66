"""Compare the simulated cohort with published alcohol studies. Exits 1 if a value is out of range."""

import sys

import numpy as np

from racer.drivers.driver_model import SIMULATED_DEVICE
from racer.drivers.population import SimulatedPerson, drive_lap, simulate_lap
from racer.sim.kart import RATE_HZ
from racer.sim.simulation import make_track_info
from telemetry.laps.lap import LapInfo
from telemetry.measures import MEASURES, Window
from tracks.catalog import load_track

LAPS_PER_DRIVE = 10  # about 21 minutes
CAR_MINUTES = 20
PRACTISED_LAPS = 30
LAUNCH_TICKS = 10 * RATE_HZ
HIGHWAY = load_track("highway")

Row = tuple[str, float, float, float]  # name, simulated value, and the lower and upper bounds


def simulate_kart_sdlp_m(person: SimulatedPerson, bac_g_per_l: float, day: int) -> float:
    """Simulate one long drive on a separate `day`, as in the crossover studies."""
    offsets_m = []
    for lap in range(LAPS_PER_DRIVE):
        traits = person.get_parameters(bac_g_per_l, PRACTISED_LAPS, hours=lap / 28, day=day)
        seed = (person.seed * 10 + day) * LAPS_PER_DRIVE + lap
        offsets_m.append(drive_lap(traits, HIGHWAY, seed)["lane_offset_m"][LAUNCH_TICKS:])
    return float(np.concatenate(offsets_m).std(ddof=1))


def measure_task(
    cohort: list[SimulatedPerson], task: str, minutes: float | None, bacs: tuple[float, ...], *names: str
) -> np.ndarray:
    """Return an array with axes measure, BAC and person. Each BAC is simulated on a separate day."""
    track, values = load_track(task), np.empty((len(names), len(bacs), len(cohort)))
    for day, bac_g_per_l in enumerate(bacs):
        for column, person in enumerate(cohort):
            seed = person.seed * 10 + day
            info = LapInfo(
                "", 1, "test", "simulated", SIMULATED_DEVICE, make_track_info(track), None, seed, RATE_HZ
            )
            lap = simulate_lap(
                info, person.get_parameters(bac_g_per_l, PRACTISED_LAPS, 0, day), track, minutes
            )
            full_lap = Window(lap, 0, lap.duration_s)
            values[:, day, column] = [MEASURES[name](full_lap) for name in names]
    return values


def compute_increase_percent(after: np.ndarray, before: np.ndarray) -> float:
    return float(100 * (after.mean() / before.mean() - 1))


def build_sdlp_rows(sober: np.ndarray, retest: np.ndarray, at_05: np.ndarray, at_08: np.ndarray) -> list[Row]:
    return [
        ("SDLP at 0.5 g/l, % over sober", compute_increase_percent(at_05, sober), 10, 15),
        ("SDLP at 0.8 g/l, % over sober", compute_increase_percent(at_08, sober), 18, 28),
        ("Spread of sober SDLP between people, CV %", 100 * sober.std(ddof=1) / sober.mean(), 20, 25),
        ("Test-retest correlation of SDLP", np.corrcoef(sober, retest)[0, 1], 0.7, 0.9),
        ("People no worse at 0.5 g/l, %", 100 * np.mean(at_05 <= sober), 15, 25),
    ]


def print_checks(title: str, rows: list[Row]) -> bool:
    print(title)
    for name, value, low, high in rows:
        print(f"  {name:44}{value:7.2f}   target {low} to {high}   {'in' if low <= value <= high else 'OUT'}")
    return all(low <= value <= high for _, value, low, high in rows)


def main(subject_count: int = 300) -> bool:
    cohort, bacs = [SimulatedPerson(seed) for seed in range(subject_count)], (0, 0, 0.5, 0.8)
    print(f"{subject_count} SIMULATED people")
    kart_m = np.array(
        [[simulate_kart_sdlp_m(person, bac, day) for person in cohort] for day, bac in enumerate(bacs)]
    )
    passed = [
        print_checks(f"highway: mean sober SDLP {100 * kart_m[0].mean():.1f} cm", build_sdlp_rows(*kart_m))
    ]

    car_m, speed_mps = measure_task(cohort, "road-tracking", CAR_MINUTES, bacs, "sdlp_m", "speed_sd_mps")
    sober_kmh, *_, drunk_kmh = 3.6 * speed_mps.mean(axis=1)
    title = f"road-tracking: mean sober SDLP {100 * car_m[0].mean():.1f} cm, SD of speed {sober_kmh:.2f} km/h"
    speed = ("SD of speed at 0.8 g/l, km/h over sober", drunk_kmh - sober_kmh, 0.28, 0.48)
    passed.append(print_checks(title, [*build_sdlp_rows(*car_m), speed]))

    times_s, hits = measure_task(
        cohort, "detection", None, (0, 0.5, 1.0), "detection_time_s", "detection_hit_share"
    )
    responses = [
        ("Sober response time, ms", 1000 * times_s[0].mean(), 630, 695),
        ("Response time at 0.5 g/l, % over sober", compute_increase_percent(times_s[1], times_s[0]), 8, 12),
        ("Response time at 1.0 g/l, % over sober", compute_increase_percent(times_s[2], times_s[0]), 17, 23),
    ]
    passed.append(print_checks(f"detection: sober hit share {hits[0].mean():.2f}", responses))

    names = ("following_coherence", "following_gain", "following_delay_s", "lead_collisions")
    print("car-following, with nothing published to match: sober, and at 0.8 g/l")
    for name, values in zip(
        names, measure_task(cohort, "car-following", None, (0, 0.8), *names), strict=True
    ):
        print(f"  {name:44}{values[0].mean():7.2f}{values[1].mean():7.2f}")
    return all(passed)


if __name__ == "__main__":
    sys.exit(not main(*map(int, sys.argv[1:])))
