"""Status messages and progress bars, on stderr."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from operator import length_hint
from typing import TYPE_CHECKING

from telemetry.text import remove_control_characters

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

PROGRESS_DELAY_S = 1.5
BAR_INTERVAL_S = 0.1
LOG_INTERVAL_S = 10.0


def print_status(message: str) -> None:
    print(remove_control_characters(message), file=sys.stderr, flush=True)


def track_progress[T](items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """After `PROGRESS_DELAY_S`, show a bar on a terminal, or else print the count at intervals."""
    total, task_id = total or length_hint(items) or None, None
    next_update_s = time.monotonic() + PROGRESS_DELAY_S
    with ExitStack() as stack:
        for count, item in enumerate(items, 1):
            yield item
            if count == total or time.monotonic() < next_update_s:
                continue
            if sys.stderr.isatty():
                if task_id is None:
                    task_id = stack.enter_context(_show_bar(description, count, total))
                _get_display().update(task_id, completed=count, refresh=True)
            else:
                print_status(f"{description}: {count}/{total or '?'}")
            next_update_s = time.monotonic() + (LOG_INTERVAL_S if task_id is None else BAR_INTERVAL_S)


@contextmanager
def _show_bar(description: str, count: int, total: int | None) -> Iterator[TaskID]:
    display = _get_display()
    task_id = display.add_task(description, total=total, completed=count)
    display.start()
    try:
        yield task_id
    finally:
        display.remove_task(task_id)
        if not display.tasks:
            display.stop()


@cache
def _get_display() -> Progress:
    """One display holds all bars, so that nested loops do not overwrite each other's."""
    from rich import console, progress

    return progress.Progress(
        progress.TextColumn("{task.description}:", markup=False),
        progress.MofNCompleteColumn(),
        progress.BarColumn(30),
        progress.TimeRemainingColumn(compact=True),
        "left",
        console=console.Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
    )
