"""Build one participant's schedule for a visit: a task for each step, and for each lap."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from protocol.design.allocation import Allocation, get_track_order
from protocol.design.schema import VisitPlan
from protocol.design.steps import DriveStep, RepeatStep, Step, WaitStep


class ScheduledTask(NamedTuple):
    key: str  # identifies the task in the log and on the console
    step: Step
    track: str = ""
    earlier_laps: tuple[str, ...] = ()  # keys of this step's earlier laps on the same track
    wait_origin_key: str = ""  # key of the task whose end starts this wait; empty for the previous task


def build_schedule(plan: VisitPlan, allocation: Allocation, seed: int) -> list[ScheduledTask]:
    order_indices = count(allocation.rank)

    def iter_tasks(step: Step, prefix: str = "") -> Iterator[ScheduledTask]:
        if not isinstance(step, DriveStep):
            yield ScheduledTask(prefix + step.name, step)
            return
        tracks = (
            get_track_order(step.tracks, seed, next(order_indices)) if step.counterbalance else step.tracks
        )
        lap_count = step.max_laps or step.laps
        keys = {
            track: [
                f"{prefix}{step.name}: {track}{f' {lap + 1}' if lap_count > 1 else ''}"
                for lap in range(lap_count)
            ]
            for track in tracks
        }
        for lap in range(lap_count):
            for track in tracks:
                yield ScheduledTask(keys[track][lap], step, track, tuple(keys[track][:lap]))

    tasks: list[ScheduledTask] = []
    for step in plan.steps:
        if not isinstance(step, RepeatStep):
            tasks += iter_tasks(step)
            continue
        block_start_key = ""
        for repetition in range(step.times[allocation.position % len(step.times)]):
            name = f"{step.name} {repetition + 1}"
            if block_start_key and step.every_min:
                wait = WaitStep(do="wait", name=name, minutes=step.every_min)
                tasks.append(ScheduledTask(f"wait for {name}", wait, wait_origin_key=block_start_key))
            block = [task for inner_step in step.steps for task in iter_tasks(inner_step, f"{name}, ")]
            tasks += block
            block_start_key = block[0].key
    return tasks
