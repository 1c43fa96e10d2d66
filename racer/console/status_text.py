"""The console's status text for a participant, without what the protocol's blinding hides."""

import math
from collections.abc import Callable, Iterator
from datetime import date
from typing import NamedTuple

from protocol.design.steps import (
    AskStep,
    BreathStep,
    ChecklistStep,
    DrinkStep,
    DriveStep,
    ExternalTestStep,
    GuessStep,
    ReleaseStep,
    WaitStep,
    WeighStep,
)
from protocol.readings.breathalyser import Breathalyser
from protocol.session import safety
from protocol.session.enrolment import Appointment
from protocol.session.forms import format_clock_time
from protocol.session.refusals import Rule
from protocol.session.visit_state import VisitState
from telemetry.study.clock import DAY_S
from telemetry.study.event_log import LogEntry


class TimerText(NamedTuple):
    text: str = ""
    is_due: bool = False


def format_timer(visit: VisitState, due_s: float | None) -> TimerText:
    """Return the time left until `due_s`, or the time since the current step became due."""
    if due_s is None and visit.schedule_position.ended_s:
        last_key = next(reversed(visit.schedule_position.ended_s))
        due_s = (
            None
            if last_key in visit.outcomes or visit.task is None
            else visit.schedule_position.ended_s[last_key]
        )
    if due_s is None or visit.active_lap:
        return TimerText()
    is_due = due_s <= visit.now_s
    return TimerText(f"{'due +' if is_due else ''}{format_duration(abs(due_s - visit.now_s))}", is_due)


def format_duration(duration_s: float) -> str:
    """Format `duration_s` in at most eight characters."""
    total_s = math.ceil(duration_s)
    if total_s >= DAY_S:
        return f"{total_s // DAY_S} d"
    hours, minutes, seconds = total_s // 3600, total_s // 60 % 60, total_s % 60
    return f"{hours}:{minutes:02d}:{seconds:02d}" if hours else f"{minutes}:{seconds:02d}"


def is_test_overdue(visit: VisitState) -> bool:
    return visit.test_deadline_s is not None and visit.test_deadline_s <= visit.now_s


def describe_next_action(visit: VisitState, active_subject: str | None) -> str:
    if visit.task is None:
        if ending := visit.find_last_entry("dropped out", "left early", "stopped"):
            return ending.kind.capitalize()
        return "Finished"
    if visit.is_record_check_due:
        return "Check the record"
    if is_test_overdue(visit):
        return "Breath test DUE"
    if visit.plan.blinding.dispenser and visit.is_breath_test_due:
        return "Wait for release" if isinstance(visit.task.step, ReleaseStep) else "With the dispenser"
    match step := visit.task.step:
        case ChecklistStep():
            return f"Confirm {step.do}"
        case WeighStep():
            return "Measure and weigh"
        case BreathStep():
            is_above_zero = step.must_be_zero and visit.valid_tests and visit.valid_tests[-1].g_per_l > 0
            return "Not zero: test again" if is_above_zero else "Breath test"
        case AskStep() | GuessStep() if active_subject == visit.subject:
            return "Answering"
        case AskStep() | GuessStep():
            return "Questionnaire"
        case ExternalTestStep():
            return "Outside test"
        case DriveStep() if visit.active_lap:
            return "Driving"
        case DriveStep() if visit.needs_fresh_reading and not active_subject:
            return "Breath test and drive"
        case DriveStep():
            return f"Drive, after {active_subject}" if active_subject else "Drive"
        case DrinkStep() if visit.open_drink:
            return "Record the last sip"
        case DrinkStep() if visit.is_dose_sheet_due and safety.get_mixing_refusal(visit):
            return "Wait for the drink"
        case DrinkStep() if visit.is_breath_test_due:
            return "Breath test, then drink"
        case DrinkStep():
            return "No drink allowed" if safety.get_dose_refusal(visit) else "Serve the drink"
        case WaitStep():
            return "Wait"
        case ReleaseStep():
            return "Test for release" if safety.get_release_refusal(visit) else "Release"


def get_displayed_timer_s(visit: VisitState, *, is_blind: bool) -> float | None:
    """Return when the displayed timer expires.

    The best time for a release test depends on the readings, so with `is_blind` only the test deadline
    and the end of the hold are used.
    """
    if is_blind and visit.awaits_release:
        hold_end_s, deadline_s = safety.get_hold_end_s(visit), visit.test_deadline_s
        return min(hold_end_s, deadline_s) if deadline_s and hold_end_s > visit.now_s else deadline_s
    return visit.timer_s


def format_appointment(appointment: Appointment, today: date) -> str:
    return "Due: start the visit" if appointment.earliest <= today else f"Due {appointment.earliest:%a %d %b}"


def format_last_reading(
    visit: VisitState, device: Breathalyser | None, is_hidden: Callable[[str], bool]
) -> str:
    if not visit.tests or device is None:
        return ""
    return (
        "hidden"
        if is_hidden("readings")
        else f"{device.format_reading(visit.tests[-1].g_per_l)} {device.unit}"
    )


def iter_status_lines(
    visit: VisitState, device: Breathalyser | None, is_hidden: Callable[[str], bool]
) -> Iterator[str]:
    step = visit.task.step if visit.task else None
    if safety.find_stop_level_tests(visit):
        yield "A reading reached the stop level: no more alcohol."
    if step and (violations := visit.version.violations):
        yield f"No drink: {Rule.FORBIDDEN_SETTING.format(violations[0].setting)}."
    if visit.awaits_release and (hold_end_s := safety.get_hold_end_s(visit)) > visit.now_s:
        yield f"Everyone is held until {format_clock_time(hold_end_s)}."
    if not is_hidden("readings"):
        yield from _iter_reading_notes(visit, device)
    if (
        isinstance(step, DrinkStep)
        and not (visit.open_drink or visit.version.violations)
        and (refusal := safety.get_dose_sheet_refusal(visit) or safety.get_mixing_refusal(visit))
    ):
        yield f"No drink: {refusal}."
    if len(visit.plan.treatment_names) > 1 and visit.treatment:
        yield (
            f"{'Treatment' if visit.plan.treatments else 'Arm'}: "
            f"{'hidden' if is_hidden('arm') else visit.treatment.name}"
        )
    if visit.dose and not is_hidden("dose") and not is_hidden("arm"):
        if visit.unserved_drinks:
            yield f"Dose: {visit.dose.ethanol_g:.0f} g{', capped' if visit.dose.is_capped else ''}"
        if visit.drinks:
            yield f"Dose served: {sum(drink.ethanol_g or 0 for drink in visit.drinks):.0f} g"
    if visit.version.index:
        yield f"Protocol version {visit.version.number}"


def _iter_reading_notes(visit: VisitState, device: Breathalyser | None) -> Iterator[str]:
    step, release_g_per_l = visit.task.step if visit.task else None, visit.safety.release_g_per_l
    if (
        isinstance(step, BreathStep)
        and step.must_be_zero
        and visit.valid_tests
        and visit.valid_tests[-1].g_per_l
    ):
        yield "Not zero. Test again, or have the visit stopped with x on the console."
    if isinstance(step, DrinkStep) and visit.is_breath_test_due:
        yield f"No drink yet: {safety.get_dose_refusal(visit)}."
    if isinstance(step, ReleaseStep) and (refusal := safety.get_release_refusal(visit)):
        yield f"No release yet: {refusal}."
    if isinstance(step, ReleaseStep) and device and device.unit != "g/l":
        yield f"{release_g_per_l:g} g/l shows as {device.format_reading(release_g_per_l)} {device.unit}."
    release_s, zero_s = visit.estimate_time_at_level_s(release_g_per_l), visit.estimate_time_at_level_s(0.0)
    if step and release_s and zero_s and visit.valid_tests[-1].g_per_l:
        release_text = (
            f"release level {format_clock_time(release_s)}, "
            if visit.valid_tests[-1].g_per_l > release_g_per_l
            else ""
        )
        yield f"Rough estimate: {release_text}zero {format_clock_time(zero_s)}"


def format_log_entry(subject: str, entry: LogEntry) -> str:
    description = (
        entry.step
        if entry.kind == "done"
        else " ".join(filter(None, [entry.kind, entry.step and f"({entry.step})"]))
    )
    return (
        f"{format_clock_time(entry.time_s)} {subject} {description}{f': {entry.text}' if entry.text else ''}"
    )


def needs_attention(entry: LogEntry) -> bool:
    if entry.kind == "done":
        return bool(entry.detail.get("has_warnings"))
    return entry.kind not in (
        "enrolled",
        "visit started",
        "note",
        "dose sheet shown",
        "record confirmed",
        "dispenser screen opened",
    )
