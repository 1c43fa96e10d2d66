"""A study's log of crashes. It holds stack frames and exception types, and never a message or a variable.

Either of those could hold a treatment, a dose or a reading.
"""

import faulthandler
import os
import threading
import traceback
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from telemetry.files import PRIVATE_FILE_MODE

CRASH_LOG_NAME = "crash.log"


def log_crash(study_path: Path, program: str, error: BaseException) -> str:
    """Append the traceback of `error` and of its causes, and return a message for the screen."""
    lines = [f"{datetime.now().astimezone():%F %T %z}: {program} crashed\n"]
    cause: traceback.TracebackException | None = traceback.TracebackException.from_exception(error)
    while cause:
        lines += [f"{cause.exc_type_str} at:\n", *cause.stack.format()]
        cause = cause.__cause__ or cause.__context__
    with suppress(OSError), open(_open_log(study_path), "w", encoding="utf-8") as file:
        file.writelines([*lines, "\n"])
    return f"{type(error).__name__}. See {study_path / CRASH_LOG_NAME}."


def install_crash_handlers(study_path: Path, program: str) -> None:
    """Also log a fatal signal, such as a driver's segmentation fault, and an exception in any thread."""
    threading.excepthook = lambda hook: log_crash(study_path, program, hook.exc_value or hook.exc_type())
    with suppress(OSError):
        faulthandler.enable(_open_log(study_path))


def _open_log(study_path: Path) -> int:
    return os.open(study_path / CRASH_LOG_NAME, os.O_WRONLY | os.O_APPEND | os.O_CREAT, PRIVATE_FILE_MODE)
