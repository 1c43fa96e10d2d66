"""Record and correct breath samples at the console."""

import math
from dataclasses import asdict
from datetime import datetime
from typing import NamedTuple

from protocol.design.steps import BreathStep
from protocol.readings import breathalyser
from protocol.readings.breathalyser import Breathalyser, read_breathalyser
from protocol.session.forms import NO_OVERRIDE, Override, require_override
from protocol.session.repository import ParticipantRepository
from protocol.session.visit_state import VisitState
from telemetry.errors import InputError
from telemetry.study import event_log, readings
from telemetry.study.readings import BreathSample, BreathTest

MAX_TEST_DURATION_S = 5 * 60


def get_breathalyser(repository: ParticipantRepository) -> Breathalyser:
    if device := read_breathalyser(repository.study):
        return device
    raise InputError("The study has no breathalyser yet. Set it up first.")


def get_incomplete_test(visit: VisitState) -> BreathTest | None:
    """Return `visit`'s last breath test if it is recent and still needs a sample, or else None."""
    if not visit.tests or (last_test := visit.tests[-1]).is_imported or visit.is_before_restart(last_test):
        return None
    is_recent = visit.now_s - last_test.time_s <= MAX_TEST_DURATION_S
    return last_test if is_recent and not breathalyser.is_complete(last_test, visit.plan.breath) else None


def record_breath_sample(
    repository: ParticipantRepository, subject: str, raw_value: str, override: Override = NO_OVERRIDE
) -> None:
    with repository.transaction():
        visit, device = repository.get_visit(subject), get_breathalyser(repository)
        g_per_l, test = device.parse_g_per_l(raw_value), get_incomplete_test(visit)
        warnings = _get_warnings(visit, g_per_l, visit.now_s, test.number if test else 0)
        if visit.task is None and len(visit.plan.calendar) > visit.number:
            warnings.append(
                f"{subject}'s visit is over. Is it the right person, and has the next been started?"
            )
        reason = require_override(warnings, override)
        number = test.number if test else readings.get_next_test_number(repository.study, subject)
        sample = BreathSample(
            subject, number, visit.now_s, g_per_l, raw_value, device.unit, device.ratio, device.device
        )
        readings.add_breath_sample(repository.study, sample._replace(reason=reason))
        _finish_breath_step(repository, subject)


class SampleCorrection(NamedTuple):
    """Changes to a breath sample. A field that is left at its default is unchanged."""

    raw_value: str = ""
    owner: str = ""
    time_s: float | None = None
    is_void: bool = False


def correct_breath_sample(
    repository: ParticipantRepository,
    subject: str,
    sample_id: int,
    correction: SampleCorrection,
    reason: str,
    override: Override = NO_OVERRIDE,
) -> None:
    """Apply `correction` to sample `sample_id`, with the same plausibility checks as for a new sample.

    A sample whose owner or time changes joins any test of that owner at that time.
    """
    with repository.transaction():
        original = repository.read_breath_samples(subject)[sample_id]
        voided = original._replace(g_per_l=None, typed="")
        sample = voided if correction.is_void else _apply_correction(repository, original, correction)
        warnings = []
        if sample.g_per_l is not None:
            warnings = _get_warnings(
                _find_visit(repository, sample), sample.g_per_l, sample.time_s, sample.test
            )
        old_visit = _find_visit(repository, original)
        if (original.g_per_l or 0) >= old_visit.safety.stop_g_per_l and old_visit.unserved_drinks:
            warnings.append("That blow reached the stop level. Without it, they may be served another drink.")
        reason = "; ".join(filter(None, [reason, require_override(warnings, override)]))
        if sample.subject == subject:
            _store_correction(repository, sample_id, sample, reason)
        else:
            _store_correction(repository, sample_id, voided, reason)
            readings.add_breath_sample(repository.study, sample._replace(corrects=None, reason=reason))
        _finish_breath_step(repository, sample.subject)


def _apply_correction(
    repository: ParticipantRepository, sample: BreathSample, correction: SampleCorrection
) -> BreathSample:
    if correction.raw_value:
        g_per_l = Breathalyser(sample.unit, sample.ratio).parse_g_per_l(correction.raw_value)
        sample = sample._replace(g_per_l=g_per_l, typed=correction.raw_value)
    if not (correction.owner or correction.time_s):
        return sample
    if sample.g_per_l is None:
        raise InputError("That blow was struck out. Give it its value too.")
    owner = repository.study.resolve_subject(correction.owner or sample.subject)
    sample = sample._replace(subject=owner, time_s=correction.time_s or sample.time_s)
    visit = _find_visit(repository, sample)
    if not visit.entries[0].time_s <= sample.time_s <= visit.now_s:
        raise InputError(f"Time: it must lie between the start of {owner}'s first visit and now.")
    nearby_tests = [
        test for test in visit.tests if abs(test.time_s - sample.time_s) <= MAX_TEST_DURATION_S / 2
    ]
    return sample._replace(
        test=nearby_tests[-1].number
        if nearby_tests
        else readings.get_next_test_number(repository.study, owner)
    )


def _find_visit(repository: ParticipantRepository, sample: BreathSample) -> VisitState:
    visits = repository.list_visits(sample.subject)
    return next((visit for visit in reversed(visits) if visit.entries[0].time_s <= sample.time_s), visits[0])


def correct_unit(
    repository: ParticipantRepository,
    correct_device: Breathalyser,
    reason: str,
    since_s: float = -math.inf,
    override: Override = NO_OVERRIDE,
) -> None:
    """Reinterpret in `correct_device`'s unit each sample entered for the current device since `since_s`."""
    study, wrong_device = repository.study, get_breathalyser(repository)
    with repository.transaction():
        corrected, warnings = dict[int, BreathSample](), []
        for subject in study.list_subjects():
            subject_samples = {
                sample_id: sample._replace(
                    g_per_l=correct_device.parse_g_per_l(breathalyser.split_unit(sample.typed)[0]),
                    unit=correct_device.unit,
                    ratio=correct_device.ratio,
                )
                for sample_id, sample in repository.read_breath_samples(subject).items()
                if (sample.unit, sample.ratio, sample.device)
                == (wrong_device.unit, wrong_device.ratio, wrong_device.device)
                and sample.time_s >= since_s
                and sample.g_per_l is not None
                and not sample.import_number
            }
            corrected |= subject_samples
            if subject_samples and not _are_samples_plausible(repository, list(subject_samples.values())):
                warnings.append(f"In {correct_device.unit}, {subject}'s readings would not fit their drink.")
        reason = "; ".join(filter(None, [reason, require_override(warnings, override)]))
        study.add_setting("breathalyser", asdict(correct_device))
        text = f"from {wrong_device.unit} to {correct_device.unit}: {reason}"
        event_log.add_entry(study, None, event_log.LogEntry(repository.clock(), "unit mended", text=text))
        for sample_id, sample in corrected.items():
            _store_correction(repository, sample_id, sample, "")


def _are_samples_plausible(repository: ParticipantRepository, samples: list[BreathSample]) -> bool:
    """Return whether at least half of one participant's nonzero `samples` are plausible for their dose."""
    is_plausible = [
        not breathalyser.get_plausibility_warnings(
            sample.g_per_l, sample.time_s, [], visit.drinks, visit.plan.breath, visit.body
        )
        for sample in samples
        if sample.g_per_l and (visit := _find_visit(repository, sample))
    ]
    return 2 * sum(is_plausible) >= len(is_plausible)


def get_day_start_s(repository: ParticipantRepository) -> float:
    """Return today's midnight, or the start of an active visit that began before it."""
    midnight = datetime.fromtimestamp(repository.clock()).replace(hour=0, minute=0, second=0)
    active_visits = (visit for visit in map(repository.get_visit, repository.list_subjects()) if visit.task)
    return min([midnight.timestamp(), *(visit.entries[0].time_s for visit in active_visits)])


def _store_correction(
    repository: ParticipantRepository, sample_id: int, sample: BreathSample, reason: str
) -> None:
    readings.add_breath_sample(repository.study, sample._replace(corrects=sample_id, reason=reason))


def _get_warnings(visit: VisitState, g_per_l: float, time_s: float, test_number: int) -> list[str]:
    earlier_tests = [test for test in visit.tests if test.number != test_number and test.time_s <= time_s]
    warnings = breathalyser.get_plausibility_warnings(
        g_per_l, time_s, earlier_tests, visit.drinks, visit.plan.breath, visit.body
    )
    texts = [warning.text for warning in warnings]
    if any(warning.suggests_wrong_unit for warning in warnings):
        texts.append("If the unit is wrong, cancel and correct the device.")
    return texts


def _finish_breath_step(repository: ParticipantRepository, subject: str) -> None:
    visit = repository.get_visit(subject)
    if not (visit.task and isinstance(visit.task.step, BreathStep) and visit.tests):
        return
    test = visit.tests[-1]
    previous_entry = visit.find_last_entry("enrolled", "visit started", "done", "skipped", "repeated")
    is_new = previous_entry is not None and test.time_s > previous_entry.time_s and not test.is_imported
    is_fresh = is_new and visit.now_s - test.time_s <= 60 * visit.plan.breath.reach_min
    is_passed = test.g_per_l == 0 or not visit.task.step.must_be_zero
    if is_fresh and is_passed and breathalyser.is_complete(test, visit.plan.breath):
        repository.add_log_entry(subject, "done", visit.task.key, detail={"test": test.number})
