"""Install the udev rule that gives unprivileged users access to the wheel."""

import os
import shlex
import subprocess
from collections.abc import Callable
from pathlib import Path

from telemetry.errors import InputError

# before 73-seat-late.rules, which applies uaccess
RULE_PATH = Path(__file__).with_name("70-racer-wheel.rules")
INSTALLED_RULE_PATH = Path("/etc/udev/rules.d") / RULE_PATH.name


def install_rule(log_command: Callable[[str], None]) -> None:
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    commands = [
        [*sudo, "install", "-D", "-m", "644", str(RULE_PATH), str(INSTALLED_RULE_PATH)],
        [*sudo, "udevadm", "control", "--reload"],
    ]
    for command in commands:
        log_command(shlex.join(command))
        try:
            subprocess.run(command, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise InputError(
                f"`{shlex.join(command)}` failed. Ask an administrator to copy {RULE_PATH} to "
                f"{INSTALLED_RULE_PATH.parent} and restart the machine."
            ) from error
