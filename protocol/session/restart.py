"""Confirm a participant's drink record after a restart, since the study may be a restored backup."""

from protocol.design.steps import ChecklistStep, WaitStep, WeighStep
from protocol.session import drink_receipts
from protocol.session.forms import (
    YES_OR_NO,
    Answers,
    FieldError,
    Form,
    FormField,
    format_clock_time,
    parse_choice,
    parse_clock_time,
)
from protocol.session.repository import ParticipantRepository
from protocol.session.visit_loader import RESTART_SETTING
from protocol.session.visit_state import VisitState
from telemetry.errors import InputError
from telemetry.study import readings

IS_DRINK_MISSING = FormField("is_missing", "Any drink that is not listed?", YES_OR_NO)
LAST_SIP = FormField("last_sip", "If so, its last sip, such as 14:05")
MAX_RECALL_S = 11 * 3600  # under 12 hours, so that a time such as 2:05 has one meaning
LOST_STEP_TEXT = "it is missing from the record"


class RestartGuard:
    """One instance for each run of the console, which calls `detect_restart` before every step."""

    def __init__(self, repository: ParticipantRepository) -> None:
        self._repository = repository
        self._record_size: tuple[int, int] | None = None

    def detect_restart(self) -> None:
        """Record a restart on the first call, and whenever a backup has been copied over the open study."""
        record_size = self._repository.study.measure_record()
        if self._record_size is None or record_size < self._record_size:
            self._repository.study.add_setting(RESTART_SETTING, self._repository.clock())
        self._record_size = record_size


def make_record_check_form(repository: ParticipantRepository, visit: VisitState) -> Form:
    subject = visit.subject
    drink_times = ", ".join(format_clock_time(drink.first_sip_s) for drink in visit.drinks)
    text = (
        "If the study was restored from a backup, its record may lack a drink that was served here today.\n\n"
        f"Drinks on record for this visit: {drink_times or 'none'}.\n"
        f"Protocol on record: version {visit.version.number}.\n\n"
        f"Ask {subject}, and whoever serves the drinks. If nobody is sure, answer yes "
        "and leave the time empty."
    )
    if lost_drinks_s := _find_lost_drinks_s(repository, visit):
        lost_text = (
            f"This computer recorded a drink at {format_clock_time(lost_drinks_s[0])} that the study lacks."
        )
        text = f"{lost_text} Answer yes.\n\n{text}"

    def submit(answers: Answers) -> None:
        time_text = answers[LAST_SIP.name].strip()
        if parse_choice(answers, IS_DRINK_MISSING) == "yes":
            recover_drink(repository, subject, time_text)
        elif lost_drinks_s:
            raise FieldError(IS_DRINK_MISSING, f"answer yes. {lost_text}")
        elif time_text:
            raise FieldError(LAST_SIP, "leave it empty, or answer yes above.")
        else:
            repository.add_log_entry(subject, "record confirmed")

    return Form("record", "Check the record", text, [IS_DRINK_MISSING, LAST_SIP], submit, subject)


def _find_lost_drinks_s(repository: ParticipantRepository, visit: VisitState) -> list[int]:
    """Return the first sip of each recent drink that has a receipt but is not on record."""
    visits = repository.list_visits(visit.subject)
    recorded_s = {int(drink.first_sip_s) for each_visit in visits for drink in each_visit.drinks}
    return [
        first_sip_s
        for first_sip_s in drink_receipts.list_receipts(repository.study, visit.subject)
        if first_sip_s not in recorded_s and visit.now_s - first_sip_s < drink_receipts.MAX_RECEIPT_AGE_S
    ]


def recover_drink(repository: ParticipantRepository, subject: str, last_sip_text: str) -> None:
    """Record the next planned drink as finished at `last_sip_text`, or now, and earlier steps as skipped.

    Checklists and weighing stay pending, since they can be repeated after a drink.
    """
    with repository.transaction():
        visit = repository.get_visit(subject)
        if not visit.is_record_check_due:
            raise InputError(f"{subject}'s record is no longer in question.")
        recalled_s = _parse_last_sip(visit, last_sip_text) if last_sip_text else visit.now_s
        last_sip_s = max(recalled_s, visit.entries[0].time_s)  # an earlier time would belong to another visit
        for task in visit.schedule_position.remaining:
            if task in visit.prerequisites and not isinstance(
                task.step, WaitStep | ChecklistStep | WeighStep
            ):
                repository.add_log_entry(subject, "skipped", task.key, LOST_STEP_TEXT, time_s=last_sip_s)
        drink_key = visit.unserved_drinks[0].key
        repository.store_visit_record(subject)
        drink = readings.Drink(last_sip_s, last_sip_s, visit.compute_drink_amounts_g().get(drink_key))
        readings.add_drink(repository.study, subject, drink)
        repository.add_log_entry(subject, "done", drink_key, detail={"minutes": 0}, time_s=last_sip_s)
        text = f"its amount is as planned, and its last sip is put at {format_clock_time(recalled_s)}"
        repository.add_log_entry(subject, "drink recovered", drink_key, text)
    for first_sip_s in _find_lost_drinks_s(repository, visit)[:1]:
        drink_receipts.remove_receipts(repository.study, subject, first_sip_s)


def _parse_last_sip(visit: VisitState, text: str) -> float:
    """Parse `text` as a past time that follows every step and test recorded before the restart."""
    recorded_s = [entry.time_s for entry in visit.outcomes.values()] + [
        test.time_s for test in visit.console_tests
    ]
    before_restart_s = [time_s for time_s in recorded_s if time_s < (visit.restarted_s or 0)]
    earliest_s = max([visit.now_s - MAX_RECALL_S, visit.last_drank_s or 0, *before_restart_s])
    last_sip_s = parse_clock_time(text, (earliest_s + visit.now_s) / 2, LAST_SIP)
    if not earliest_s - 60 < last_sip_s <= visit.now_s:  # a typed time has no seconds
        raise FieldError(LAST_SIP, f"it must lie between {format_clock_time(earliest_s)} and now.")
    return min(max(last_sip_s, earliest_s + 1), visit.now_s)
