"""Time from logs to a table of measures: racer against pydre, each as a whole command on every core.

Each run generates synthetic logs in SimCreator's format. Both tools give SDLP, speed SD, reversal rate
and steering entropy. They define the last two differently, so only the first two are compared.
"""

import argparse
import csv
import json
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from scipy.signal import lfilter

RACER = Path(sys.executable).with_name("racer")
PYDRE_PACKAGES = ["pydre==26.9.1", "polars<2"]
RATE_HZ, DRIVE_S, DRIVES_PER_SUBJECT = 60, 1200, 3
SIGNALS = {  # heading: mean, SD, time constant in seconds
    "Steer": (0, 0.05, 0.5),
    "LaneOffset": (0, 0.25, 3),
    "Velocity": (27, 1.5, 10),
    **dict.fromkeys(["XPos", "YPos", "ZPos", "HeadwayDistance", "RoadOffset"], (100, 30, 10)),
    **dict.fromkeys(["Throttle", "Brake", "LonAccel", "LatAccel", "Heading"], (0.5, 0.1, 1)),
}
COLUMNS = """
time = { column = "SimTime", unit = "s" }
steering = { column = "Steer", unit = "rad" }
speed = { column = "Velocity", unit = "m/s" }
lane_offset = { column = "LaneOffset", unit = "m" }
"""
PROJECT = """
[config]
datafiles = ["*.dat"]
[metrics]
sdlp_m = { function = "colSD", var = "LaneOffset" }
speed_sd_mps = { function = "colSD", var = "Velocity" }
reversal_rate_per_min = { function = "steeringReversalRate" }
steering_entropy = { function = "steeringEntropy" }
"""
MEASURES = ["sdlp_m", "speed_sd_mps", "reversal_rate_per_min", "steering_entropy"]
RELATIVE_TOLERANCE = 1e-6


def write_logs(directory: Path, drive_count: int) -> None:
    rng, time_s = np.random.default_rng(), np.arange(RATE_HZ * DRIVE_S) / RATE_HZ

    def generate_signal(mean: float, sd: float, time_constant_s: float) -> np.ndarray:
        pole = 1 - 1 / (time_constant_s * RATE_HZ)
        values = lfilter([1], np.poly([pole, pole]), rng.normal(size=len(time_s)))
        return mean + sd * rng.uniform(0.7, 1.3) * values / values.std()

    runs, header = ["file,subject,role"], " ".join(["SimTime", "DatTime", *SIGNALS])
    for drive in range(drive_count):
        subject, number = divmod(drive, DRIVES_PER_SUBJECT)
        name = f"Exp_S{subject + 1}_V{number + 1}_1000.dat"
        table = np.column_stack([time_s, time_s, *(generate_signal(*shape) for shape in SIGNALS.values())])
        np.savetxt(directory / name, table, fmt="%.6f", header=header, comments="")
        runs.append(f"{name},S{subject + 1},{'test' if number else 'baseline'}")
    (directory / "runs.csv").write_text("\n".join(runs))
    (directory / "columns.toml").write_text(COLUMNS)
    (directory / "project.toml").write_text(PROJECT)


def install_pydre() -> Path:
    """Install into a separate virtual environment, since pydre needs an older polars."""
    environment = Path(sys.prefix) / "pydre"
    if not (environment / "bin/pydre").exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([environment / "bin/pip", "install", "--quiet", *PYDRE_PACKAGES], check=True)
    return environment / "bin/pydre"


def time_command(command: list[str | Path], directory: Path, output_name: str) -> tuple[float, float]:
    """Return the wall and CPU seconds of `command`."""
    cpu_s, started_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    with (directory / output_name).open("w") as file:
        result = subprocess.run(command, cwd=directory, stdout=file, stderr=subprocess.PIPE, text=True)
    if result.returncode:
        sys.exit(f"{command[0]} failed:\n{result.stderr}")
    return time.perf_counter() - started_s, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu_s


def consume_table(path: Path, drive_count: int) -> np.ndarray:
    """Return the rows sorted by SDLP, and delete `path` so that a run which writes no file cannot pass."""
    with path.open() as file:
        table = np.array(sorted([float(row[name]) for name in MEASURES] for row in csv.DictReader(file)))
    path.unlink()
    if table.shape != (drive_count, len(MEASURES)) or not np.isfinite(table).all():
        sys.exit(f"{path.name} does not hold every measure of {drive_count} drives.")
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--drives", type=int, default=54)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--pydre", type=Path, help="the command, if it is installed already")
    options = parser.parse_args()
    pydre = options.pydre.absolute() if options.pydre else install_pydre()
    logs, measures = ["runs.csv", "--columns", "columns.toml"], ",".join(MEASURES)
    commands = {
        "pydre": ([pydre, "-p", "project.toml", "-o", "pydre.csv"], "pydre.log"),
        "racer features": ([RACER, "features", *logs, "--features", measures], "racer.csv"),
        "racer import": ([RACER, "import", "csv", *logs, "--into", "study"], "import.log"),
    }
    times_s: dict[str, list[tuple[float, float]]] = {name: [] for name in commands}
    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        write_logs(directory, options.drives)
        for _ in range(1 + options.rounds):  # the first fills the caches
            for name, (command, output_name) in commands.items():
                times_s[name].append(time_command(command, directory, output_name))
            shutil.rmtree(directory / "study")
            racer_table, pydre_table = (
                consume_table(directory / name, options.drives) for name in ("racer.csv", "pydre.csv")
            )
            if (difference := np.abs(racer_table / pydre_table - 1)[:, :2].max()) > RELATIVE_TOLERANCE:
                sys.exit(f"SDLP or speed SD differs by {difference:.2g} of its value.")

    medians_s = {name: list(map(median, zip(*runs[1:], strict=True))) for name, runs in times_s.items()}
    for name, (wall_s, cpu_s) in medians_s.items():
        print(f"{name:15} {wall_s:6.2f} s, {cpu_s:6.2f} s of CPU")
    print(f"SDLP and speed SD agree to {difference:.1g} of their values, on {options.drives} drives.")
    racer_s, pydre_s = medians_s["racer features"][0], medians_s["pydre"][0]
    print(json.dumps({"ours_s": racer_s, "peer": "pydre", "peer_s": pydre_s, "ratio": pydre_s / racer_s}))


if __name__ == "__main__":
    main()
