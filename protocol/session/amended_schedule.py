"""Apply a later protocol version to a participant who enrolled under an earlier one."""

import math
from collections.abc import Iterator
from itertools import takewhile

from protocol.design.schedule import ScheduledTask
from protocol.design.schema import ProtocolDefinition
from protocol.design.steps import ChecklistStep, DrinkStep, WaitStep, flatten_steps, is_safeguard
from protocol.session.visit import Visit
from protocol.session.visit_state import VisitState
from telemetry.study.event_log import LogEntry

CONSOLE_VALUES = ("arm", "dose", "readings", "estimate")


def merge_tasks(visit: Visit) -> list[ScheduledTask]:
    """Adapt `visit.tasks`, newly built from `visit.version`, to the steps done under earlier versions.

    A new step whose position has already been passed is dropped, unless it is a safeguard and no drink has
    been served. Checklist items that the participant has never confirmed are asked before any further drink.
    """
    completed_keys = _get_completed_keys(visit)
    passed, upcoming = _split_tasks(visit.tasks, completed_keys)
    retained = [task for task in passed if task.key in completed_keys or isinstance(task.step, WaitStep)]
    has_drunk = any(isinstance(task.step, DrinkStep) for task in retained)
    inserted: list[ScheduledTask] = []
    if not has_drunk or any(isinstance(task.step, DrinkStep) for task in upcoming):
        inserted += _make_checklist_tasks(visit, passed, upcoming)
    if not has_drunk:
        inserted += [
            task
            for task in passed
            if task not in retained and is_safeguard(task.step) and not isinstance(task.step, ChecklistStep)
        ]
    # A leading wait stays first, because its timer is running.
    wait_count = len(list(takewhile(lambda task: isinstance(task.step, WaitStep), upcoming)))
    return [*retained, *upcoming[:wait_count], *inserted, *upcoming[wait_count:]]


def impose_limits(plan: ProtocolDefinition, newest: ProtocolDefinition) -> ProtocolDefinition:
    """Return `plan` with the limits and highest target of `newest`, for when `newest` cannot apply in full.

    A study can hold an amendment that was never validated against a participant, or that was made after they
    had finished.
    """
    max_g_per_l = max(newest.targets_g_per_l) or math.inf
    hold_min = max(plan.blinding.hold_min, newest.blinding.hold_min)
    return plan.model_copy(
        update={
            **{name: getattr(newest, name) for name in ("safety", "dosing", "breath", "washout_days")},
            "blinding": plan.blinding.model_copy(update={"hold_min": hold_min}),
            "arms": [
                arm.model_copy(
                    update={"targets_g_per_l": [min(target, max_g_per_l) for target in arm.targets_g_per_l]}
                )
                for arm in plan.arms
            ],
            "treatments": [
                treatment.model_copy(update={"target_g_per_l": min(treatment.target_g_per_l, max_g_per_l)})
                for treatment in plan.treatments
            ],
        }
    )


def find_design_conflict(visit: Visit, plan: ProtocolDefinition) -> str | None:
    """Return why `plan` cannot apply to this participant, or None. Their allocation has no effect on it."""
    old_plan = visit.plan
    if old_plan.treatment_slots != plan.treatment_slots:
        return "it changes the treatments"
    arms = {arm.name: arm for arm in plan.arms}
    for old_arm in visit.enrolment_plan.arms:
        arm, old_targets = arms.get(old_arm.name), old_arm.targets_g_per_l
        if arm is None or (arm.placebo, len(arm.targets_g_per_l)) != (old_arm.placebo, len(old_targets)):
            return (
                f"the arm {old_arm.name!r} must keep its name and its number of targets. "
                "To drop a dose, replace it with a lower one"
            )
        if arm.targets_g_per_l != old_targets and sorted(arm.targets_g_per_l) == sorted(old_targets):
            return f"the arm {arm.name!r} must keep its targets in their order"
    old_visits, visits = old_plan.calendar[: visit.number], plan.calendar[: visit.number]
    if [planned.has_drink for planned in old_visits] != [planned.has_drink for planned in visits]:
        return "a visit that has begun must keep its position, and whether it has a drink"
    if old_plan.blinding.is_blind and (revealed := _find_revealed_values(old_plan, plan)):
        return f"it would break the blind by showing the {revealed[0]}"
    return None


def find_step_conflict(
    visit: VisitState, old_tasks: list[ScheduledTask], tasks: list[ScheduledTask]
) -> str | None:
    """Return why an active `visit` cannot change from `old_tasks` to `tasks` (both unmerged), or None."""
    if visit.open_drink:
        return "a drink is under way. Record its last sip first"
    kinds = {task.key: task.step.do for task in tasks}
    reached_keys = {entry.step for entry in visit.entries if entry.step}
    for task in old_tasks:
        if task.key in reached_keys and kinds.get(task.key) != task.step.do:
            return f"it removes or renames {task.key!r}, which they have reached"
    remaining_keys = {task.key for task in visit.schedule_position.remaining}
    for task in _split_tasks(tasks, set(visit.outcomes))[0]:
        if task.key in remaining_keys and not is_safeguard(task.step):
            return f"it moves {task.key!r} before a step that they have done"
    return None


def _get_completed_keys(visit: Visit) -> set[str]:
    return {
        key for key, entry in visit.outcomes.items() if visit.get_version_index(entry) < visit.version.index
    }


def _split_tasks(
    tasks: list[ScheduledTask], completed_keys: set[str]
) -> tuple[list[ScheduledTask], list[ScheduledTask]]:
    """Return the tasks up to and including the last completed one, and the rest."""
    count = max((index + 1 for index, task in enumerate(tasks) if task.key in completed_keys), default=0)
    return tasks[:count], tasks[count:]


def _make_checklist_tasks(
    visit: Visit, passed: list[ScheduledTask], upcoming: list[ScheduledTask]
) -> Iterator[ScheduledTask]:
    """Yield at most one checklist task of each kind, for the new items of checklists already passed."""
    earlier_visits = list(visit.iter_earlier_visits())
    steps = [task.step for task in passed]
    for number in sorted({earlier.number for earlier in earlier_visits} - {visit.number}):
        steps += flatten_steps(visit.plan.calendar[number - 1].steps)
    entries = [entry for earlier in earlier_visits for entry in earlier.entries]
    entries += [entry for entry in visit.entries if visit.get_version_index(entry) < visit.version.index]
    covered = {item for task in upcoming if isinstance(task.step, ChecklistStep) for item in task.step.items}
    covered.update(*(_get_confirmed_items(entry, visit.enrolment_plan) for entry in entries))
    for kind in ("consent", "eligibility"):
        items = [
            item
            for step in steps
            if isinstance(step, ChecklistStep) and step.do == kind
            for item in step.items
        ]
        if new_items := list(dict.fromkeys(item for item in items if item not in covered)):
            name = f"{kind}, version {visit.version.number}"
            yield ScheduledTask(name, ChecklistStep(do=kind, name=name, checklist=new_items))


def _get_confirmed_items(entry: LogEntry, enrolment_plan: ProtocolDefinition) -> list[str]:
    """Return the items that `entry` confirmed. One with no checklist was made under `enrolment_plan`."""
    checklist_steps = (
        step
        for step in enrolment_plan.iter_steps()
        if isinstance(step, ChecklistStep) and entry.kind == "done"
    )
    if "checklist" in entry.detail:
        return list(entry.detail["checklist"])
    return [
        item
        for checklist_step in checklist_steps
        if entry.step.endswith(checklist_step.name)
        for item in checklist_step.items
    ]


def _find_revealed_values(old_plan: ProtocolDefinition, plan: ProtocolDefinition) -> list[str]:
    old, new = old_plan.blinding, plan.blinding
    return [
        *(
            f"{value} on the console"
            for value in CONSOLE_VALUES
            if old.is_hidden(value) and not new.is_hidden(value)
        ),
        *(f"{value} to participants" for value in new.participant_sees if value not in old.participant_sees),
        *(
            ["treatment through the time of release, with no hold"]
            if old.hold_min and not new.hold_min
            else []
        ),
    ]
