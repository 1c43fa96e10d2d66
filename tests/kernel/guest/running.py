"""Run a module's scenarios in one boot, and write their results to results.json.

To run a subset: IN_VM_OUT=DIR scripts/in-vm PYTHON -m tests.kernel.guest.MODULE NAME...
"""

import json
import os
import sys
import time
import traceback
from pathlib import Path

OUTPUT_DIRECTORY = Path(os.environ["IN_VM_OUT"])
RACER_EXECUTABLE = Path(sys.executable).with_name("racer")


class ScenarioRegistry(list):
    def __call__(self, function):
        self.append(function)
        return function

    def run_all(self):
        results = {}
        for function in self:
            if sys.argv[1:] and function.__name__ not in sys.argv[1:]:
                continue
            start_s = time.monotonic()
            try:
                results[function.__name__] = function()
            except Exception:
                results[function.__name__] = {"crash": traceback.format_exc()}
            print(f"{function.__name__}: {time.monotonic() - start_s:.0f} s", file=sys.stderr)
        (OUTPUT_DIRECTORY / "results.json").write_text(json.dumps(results))
