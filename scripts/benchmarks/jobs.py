"""Wall time of commands with racer's job scheduler, and with joblib's `Parallel` in its place."""

import json
import os
import secrets
import shlex
import sys
from tempfile import TemporaryDirectory

from commands import RACER, time_command

JOBLIB_SCRIPT = """
import racer.cli.main as cli, telemetry.parallel as parallel
def run_with_joblib(function, jobs, cores):
    from joblib import Parallel, delayed
    calls = (delayed(parallel.run_single_threaded)(function, job) for job in jobs)
    return Parallel(cores or -1, return_as="generator")(calls)
parallel._run_locally = run_with_joblib
cli.main()
"""
SUBJECT_COUNTS = (3, 14, 140)
COMMANDS = ("features {} --window 20", "evaluate {}")


def main() -> None:
    seed, ratios = str(secrets.randbelow(10**6)), {}
    with TemporaryDirectory() as directory:
        os.chdir(directory)
        for subject_count in SUBJECT_COUNTS:
            study = f"subjects-{subject_count}"
            time_command("", RACER, "simulate", study, "--subjects", str(subject_count), "--seed", seed)
            for command in (template.format(study) for template in COMMANDS):
                arguments = shlex.split(command)
                time_command("", RACER, *arguments)  # fills the caches
                joblib_s = time_command(f"{command}, joblib", sys.executable, "-c", JOBLIB_SCRIPT, *arguments)
                ratios[command] = round(joblib_s / time_command(command, RACER, *arguments), 2)
    print(json.dumps({"peer": "joblib", **ratios, "ratio": min(ratios.values())}))


if __name__ == "__main__":
    main()
