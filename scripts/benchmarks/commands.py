"""Wall time and peak memory of each command as users call it, once its compiled code is cached.

Studies are simulated from a new seed on each run. Real recordings are timed too if --data is given.
"""

import argparse
import json
import os
import re
import secrets
import shlex
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

# Nothing large is imported here, since a child's peak memory starts from its parent's.
ROOT = Path(__file__).resolve().parents[2]
PAPER_PROTOCOL = ROOT / "protocol/paper.toml"
RELEASE_COMMIT = "bb8d697"  # 0.1.0
RACER = Path(sys.executable).with_name("racer")
MEMORY_POLL_INTERVAL_S = 1.0
SIMULATE_OPTIONS = {12: "--protocol short.toml --subjects 3", 120: "--subjects 14", 1200: "--subjects 140"}
STUDY_COMMANDS = [
    "check {study}",
    "features {study}",
    "features {study} --window 20",
    "evaluate {study}",
    "evaluate {study} --features paper",
    "train {study} --out {study}.net",
    "export {study} --format csv --out {study}-csv",
    "export {study} --format bids --out {study}-bids",
    "style {study}",
    "report {study} --out {study}-report",
    "search {study}",
]
CROSSOVER_SIZES = [24, 240]  # people; the larger takes 20 GB of disk
CROSSOVER_COMMANDS = [
    "check {study}",
    "due {study}",
    "unblind {study} {subject}",
    "features {study}",
    "effects {study}",
    "report {study} --out {study}-report",
    "report {study} --sections all --out {study}-full-report",
    "evaluate {study} --cv visit",
    "train {study} --out {study}.net",
    "power --protocol crossover --pilot {study} --difference 0.024 --out {study}.png",
    "export {study} --format csv --out {study}-csv",
]
API_CALLS = [
    "racer.open_study({study!r}).laps()",
    "racer.open_study({study!r}).readings()",
    "racer.open_study({study!r}).samples({subject!r}, 7)",
    "racer.effects({study!r})",
    "racer.evaluate({study!r}, cv='subject', personal_baseline=True)",
]
OTHER_COMMANDS = [
    "--help",
    "demo --headless",
    "estimate {study}.net {lap}",
    "replay {lap} --verify",
    "play --driver sim --headless --model {study}.net --laps 6",
    "play --driver sim --headless --model {study}.net --laps 60",
    "power",
    "power --protocol crossover --difference 0.024 --out crossover.png",
]
RECORDING_COMMANDS = [
    "import csv {data}/distraction/texting.csv --columns {data}/distraction/columns.toml --into texting",
    "features texting --window 60",
    "evaluate texting --target distracted --cv subject --personal-baseline --window 60",
    "report texting --window 60 --personal-baseline --out texting-report",
    "import udacity {data}/udacity/analogue-smooth/driving_log.csv --into udacity --subject U1",
    "import stk {replays} --into stk --subject S1",
]
FIRST_FRAME_SCRIPT = """
import os, racer.cli.main as cli
def run_until_first_frame(app=cli.app):
    from racer.view.window import GameWindow
    GameWindow.show = lambda *arguments, show=GameWindow.show: (show(*arguments), os._exit(0))
    app()
cli.app = run_until_first_frame
cli.main()
"""
LONG_LOG_SCRIPT = """
import numpy as np, pandas as pd
walks = np.random.default_rng().normal(0, 0.01, (10 * 3600 * 60, 3)).cumsum(0)
table = pd.DataFrame(np.sin(walks) * [30, 5, 1] + [0, 20, 0], columns=["wheel", "speed", "offset"])
table.assign(time=table.index / 60).round(4).to_csv("long.csv", index=False)
"""
COLUMNS = """
time = { column = "time", unit = "s" }
steering = { column = "wheel", unit = "deg" }
speed = { column = "speed", unit = "m/s" }
lane_offset = { column = "offset", unit = "m" }
"""
PANDAS_SCRIPT = "import sys, pandas; pandas.read_csv(sys.argv[1]).to_csv(sys.argv[2])"


def time_command(title: str, *command: str | Path) -> float:
    """Return the wall time of `command`. The printed peak memory includes its worker processes."""
    with TemporaryFile("w+") as stderr_file:
        started_s, peak_tree_kb = time.perf_counter(), 0
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=stderr_file)
        with ThreadPoolExecutor(1) as executor:
            exit_future = executor.submit(os.wait4, process.pid, 0)
            while not wait([exit_future], MEMORY_POLL_INTERVAL_S).done:
                peak_tree_kb = max(peak_tree_kb, measure_process_tree_kb(process.pid))
        _, status, usage = exit_future.result()
        elapsed_s = time.perf_counter() - started_s
        if status:
            stderr_file.seek(0)
            raise SystemExit(f"{title} failed:\n{stderr_file.read()[-2000:]}")
    if title:
        print(f"{elapsed_s:8.2f} s {max(peak_tree_kb, usage.ru_maxrss) / 1024:6.0f} MB  {title}", flush=True)
    return elapsed_s


def measure_process_tree_kb(pid: int) -> int:
    """Sum the proportional set sizes of `pid` and its descendants, so shared pages count once."""
    process, total_kb = Path(f"/proc/{pid}"), 0
    with suppress(OSError):  # the process has exited
        total_kb += sum(map(int, re.findall(r"^Pss: +(\d+)", (process / "smaps_rollup").read_text(), re.M)))
        for listing in process.glob("task/*/children"):
            total_kb += sum(measure_process_tree_kb(int(child)) for child in listing.read_text().split())
    return total_kb


def time_racer(template: str, quiet: bool = False, **placeholders: object) -> float:
    title = template.format_map({name: name.upper() for name in placeholders})
    return time_command("" if quiet else title, RACER, *shlex.split(template.format_map(placeholders)))


def time_study(study: str, lap_count: int, seed: int, quiet: bool = False) -> None:
    time_racer(f"simulate {{study}} {SIMULATE_OPTIONS[lap_count]} --seed {seed}", quiet, study=study)
    for template in STUDY_COMMANDS:
        time_racer(template, quiet, study=study)


def time_crossover(study: str, subject_count: int, seed: int) -> None:
    time_racer(
        f"simulate {{study}} --protocol crossover --subjects {subject_count} --seed {seed}", study=study
    )
    subject = min(Path(study).glob("laps/*")).name
    for template in CROSSOVER_COMMANDS:
        time_racer(template, study=study, subject=subject)
    for call in API_CALLS:
        code = call.format(study=study, subject=subject)
        time_command(
            call.format(study="STUDY", subject="SUBJECT"), sys.executable, "-c", f"import racer; {code}"
        )
    shutil.rmtree(study)


def time_against_release(lap_count: int, seed: int) -> float:
    """Return the speed-up of `racer evaluate` over the last release. Each simulates its own study."""
    subprocess.run(["git", "clone", "--quiet", "--no-checkout", ROOT, "released"], check=True)
    subprocess.run(["git", "-C", "released", "checkout", "--quiet", RELEASE_COMMIT], check=True)
    released = ["env", f"PYTHONPATH={Path('released').resolve()}", RACER]
    for study, size in (("released-warm-up", 12), ("released-study", lap_count)):
        time_command("", *released, "simulate", study, *SIMULATE_OPTIONS[size].split(), "--seed", str(seed))
        release_s = time_command(
            f"evaluate STUDY, by {RELEASE_COMMIT}" if size == lap_count else "", *released, "evaluate", study
        )
    return release_s / time_racer("evaluate {study}", study=f"study-{lap_count}")


def time_long_import() -> float:
    """Return the speed-up of `racer import csv` over pandas reading and rewriting the same file."""
    time_command("", sys.executable, "-c", LONG_LOG_SCRIPT)
    Path("runs.csv").write_text("file,subject\nlong.csv,P01\n")
    Path("columns.toml").write_text(COLUMNS)
    racer_s = time_racer("import csv runs.csv --columns columns.toml --into ten-hours")
    pandas_s = time_command(
        "pandas, to read and write the same ten hours",
        sys.executable,
        "-c",
        PANDAS_SCRIPT,
        "long.csv",
        "copy.csv",
    )
    time_racer("features ten-hours --window 60")
    time_racer("features runs.csv --columns columns.toml --window 60")
    return pandas_s / racer_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a directory with distraction/, udacity/ and supertuxkart/")
    parser.add_argument(
        "--laps", type=int, nargs="+", choices=SIMULATE_OPTIONS, default=list(SIMULATE_OPTIONS)
    )
    parser.add_argument("--people", type=int, nargs="*", default=CROSSOVER_SIZES, help="in the crossover")
    options, seed = parser.parse_args(), secrets.randbelow(10**6)
    data = options.data and options.data.resolve()
    with TemporaryDirectory() as directory:
        os.chdir(directory)
        # Three subjects then drive four laps each.
        source = re.sub(r'\[\[steps]]\nname = "practice"[^#]*?\n\n', "", PAPER_PROTOCOL.read_text(), count=1)
        Path("short.toml").write_text(re.sub(r"times = .*", "times = 1", source))
        time_study("warm-up", 12, seed, quiet=True)
        for laps in options.laps:
            print(f"A simulated study of {laps} laps")
            time_study(f"study-{laps}", laps, seed)
        release_ratio = time_against_release(options.laps[-1], seed)

        for subject_count in options.people:
            print(f"A simulated crossover of {subject_count} people")
            time_crossover(f"crossover-{subject_count}", subject_count, seed)

        print("Other commands")
        study = f"study-{options.laps[-1]}"
        for template in OTHER_COMMANDS:
            time_racer(template, study=study, lap=max(Path(study).glob("laps/*/*.xml")))
        for extra in ([], ["--model", f"{study}.net"]):
            play = ["play", "--driver", "keyboard", *extra]
            time_command(
                f"{' '.join(play[:4])}, to its first frame", sys.executable, "-c", FIRST_FRAME_SCRIPT, *play
            )
        import_ratio = time_long_import()

        if data:
            print("Real recordings")
            replays = shlex.join(map(str, data.glob("supertuxkart/**/*.replay")))
            for template in RECORDING_COMMANDS:
                time_racer(template, data=shlex.quote(str(data)), replays=replays)
    ratios = {"evaluate_over_release": round(release_ratio, 2), "ratio": round(import_ratio, 2)}
    print(json.dumps({"peer": "pandas, for racer import csv", **ratios}))


if __name__ == "__main__":
    main()
