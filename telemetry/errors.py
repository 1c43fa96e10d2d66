import errno
import shlex
import sys


class InputError(Exception):
    """An error that the user can correct. The message names the cause and the fix."""


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def format_install_hint(extra: str) -> str:
    """The command that installs `extra` with racer's interpreter: the pip on PATH may be another's."""
    return f"Run: {shlex.quote(sys.executable)} -m pip install 'racer[{extra}]'"
