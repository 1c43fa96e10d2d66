"""Boot Debian's kernel under QEMU, run the scenarios in guest/, and provide their results."""

import fcntl
import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]


class ScenarioResults(dict):
    def __getitem__(self, scenario):
        result = super().__getitem__(scenario)
        if "crash" in result:
            pytest.fail(f"{scenario} crashed in the guest:\n{result['crash']}")
        return result


@pytest.fixture(scope="session")
def boot_guest():
    if platform.machine() != "x86_64" or sys.platform != "linux" or not is_debian():
        pytest.skip("scripts/in-vm needs x86-64 Debian, whose kernel package it boots")
    if os.geteuid() != 0 and not shutil.which("qemu-system-x86_64"):
        pytest.skip("QEMU is missing, and only root can install it: sudo apt install qemu-system-x86")

    def run_guest(module, output_directory, **variables):
        variables |= {"XDG_CONFIG_HOME": "/run/config"}
        env = {"IN_VM_TIMEOUT": "1500", **os.environ, **variables}
        env |= {"IN_VM_OUT": str(output_directory), "IN_VM_ENV": " ".join(variables)}
        command = ["scripts/in-vm", sys.executable, "-m", f"tests.kernel.guest.{module}"]
        if status := subprocess.run(command, cwd=REPOSITORY, env=env).returncode:
            pytest.fail(f"the guest ended with status {status}", pytrace=False)

    return run_guest


def is_debian():
    return platform.freedesktop_os_release()["ID"] == "debian"


@pytest.fixture(scope="session")
def scenario_results(boot_guest, tmp_path_factory):
    """The scenarios' results from one boot, which pytest-xdist's workers share."""
    base = tmp_path_factory.getbasetemp()
    output_directory = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "kernel"
    output_directory.mkdir(exist_ok=True)
    with (output_directory / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (output_directory / "results.json").exists():
            boot_guest("scenarios", output_directory)
    return ScenarioResults(json.loads((output_directory / "results.json").read_text()))
