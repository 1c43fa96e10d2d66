"""Simulated seconds per wall-clock second on snowmountain, against SuperTuxKart with no graphics.

Both run one computer-driven kart on one core, excluding start-up. racer also records every channel of every
tick in memory.
"""

import json
import time

import supertuxkart

from racer.drivers.population import TYPICAL_PARAMETERS, drive_lap
from racer.sim.kart import RATE_HZ
from tracks.catalog import load_track

LAPS = 1000


def measure_speedup() -> float:
    track = load_track("snowmountain")
    drive_lap(TYPICAL_PARAMETERS, track, seed=LAPS)  # loads the compiled code
    started_s = time.perf_counter()
    tick_count = sum(len(drive_lap(TYPICAL_PARAMETERS, track, seed)["steering_deg"]) for seed in range(LAPS))
    return tick_count / RATE_HZ / (time.perf_counter() - started_s)


if __name__ == "__main__":
    racer_speedup, reference_speedup = measure_speedup(), supertuxkart.measure_headless_speedup()
    results = {
        "times_real_time": round(racer_speedup),
        "supertuxkart": round(reference_speedup),
        "ratio": round(racer_speedup / reference_speedup, 1),
    }
    print(json.dumps(results))
