"""Audit a study for missing or damaged data, protocol deviations, late steps and rig changes."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from itertools import pairwise
from typing import Literal, NamedTuple

from protocol.catalog import ProtocolVersion, load_protocol_versions
from protocol.design.limits import find_unusual_values
from protocol.design.steps import BreathStep, DrinkStep, DriveStep, ReleaseStep, WaitStep, WeighStep
from protocol.readings import breathalyser
from protocol.session import safety
from protocol.session.blinding import is_blind_active
from protocol.session.repository import ParticipantRepository
from protocol.session.visit_state import VisitState
from protocol.session.withdrawal import find_unfinished_withdrawals
from telemetry.errors import InputError
from telemetry.laps.lap import Lap, LapInfo, format_lap_name
from telemetry.laps.quality import get_quality_warnings
from telemetry.status_output import track_progress
from telemetry.study import StudyStore, event_log
from telemetry.study.access import allow_hidden_reads
from telemetry.study.checksums import read_verified_laps
from telemetry.study.erasure import find_foreign_files
from telemetry.study.labels import LabelIndex
from telemetry.study.readings import read_breath_samples

# The device settings that change what a participant feels or sees. Event paths and the like do not.
RIG_SETTING_LABELS = {
    "range_deg": "wheel range in degrees",
    "driver": "wheel driver",
    "spring": "spring",
    "force_feedback": "force feedback",
    "steering": "steering calibration",
    "throttle": "accelerator calibration",
    "brake": "brake calibration",
    "pedals_usb_id": "pedals",
    "screen_camera": "camera",
    "screen_monitor": "monitor",
    "screen_px": "screen size",
    "screen_cm": "screen width and distance in cm",
    "screen_refresh_hz": "refresh rate in Hz",
    "screen_renderer": "renderer",
}


def find_rig_changes(laps: Iterable[LapInfo]) -> Iterator[tuple[str, str]]:
    """Yield (subject, description) for each human-driven lap on a changed rig. `laps` are in time order.

    A setting that a lap does not record, as with a keyboard or an older racer, is not a change.
    """
    previous_rig: dict[str, str] = {}
    for lap in laps:
        if lap.driver != "person":
            continue
        settings = lap.device.settings
        rig = {"controls": lap.device.name} | {
            label: settings[name] for name, label in RIG_SETTING_LABELS.items() if name in settings
        }
        changes = [
            f"{setting} from {previous_rig[setting]} to {value}"
            for setting, value in rig.items()
            if previous_rig.get(setting, value) != value
        ]
        if changes:
            yield lap.subject, f"the rig changed before lap {lap.name}: {'; '.join(changes)}"
        previous_rig |= rig


LATENESS_TOLERANCE_S = 10 * 60


def find_late_steps(visit: VisitState) -> Iterator[str]:
    """Describe each step that was late after a wait, unless it was done under an earlier protocol version."""
    ended_s = visit.schedule_position.ended_s
    for wait, following in pairwise(visit.tasks):
        outcome = visit.outcomes.get(following.key)
        if not (isinstance(wait.step, WaitStep) and outcome and {wait.key, following.key} <= ended_s.keys()):
            continue
        start_s = ended_s.get(wait.wait_origin_key)
        due_s = start_s + 60 * wait.step.minutes if start_s else ended_s[wait.key]
        if (late_s := outcome.time_s - due_s) > LATENESS_TOLERANCE_S and visit.get_version_index(
            outcome
        ) == visit.version.index:
            yield f"{following.key!r} was {late_s / 60:.0f} min late"


def find_untested_intervals(visit: VisitState, clock: Callable[[], float]) -> Iterator[str]:
    """Describe each overdue breath test while a dosed participant awaited release.

    `clock` is called only if the participant is still waiting.
    """
    release_key = visit.tasks[-1].key
    last_entry = visit.outcomes.get(release_key) or visit.find_last_entry("left early")
    next_key = visit.task.key if visit.task else last_entry.step if last_entry else None
    if visit.last_drank_s is None or next_key != release_key:
        return
    waiting_since_s = max(
        entry.time_s
        for entry in visit.entries
        if entry.kind in ("done", "skipped", "stopped") and entry.step != release_key
    )
    end_s = last_entry.time_s if last_entry else clock()
    times_s = [test.time_s for test in visit.tests if visit.last_drank_s < test.time_s < end_s]
    for previous_s, next_s in pairwise([visit.last_drank_s, *times_s, end_s]):
        if next_s - max(previous_s + visit.max_test_interval_s, waiting_since_s) > LATENESS_TOLERANCE_S:
            yield (
                f"no breath test for {(next_s - previous_s) / 60:.0f} min before release, "
                f"where one is due every {visit.max_test_interval_s / 60:g}"
            )


SORT_RANKS = {"damaged": 0, "missing": 0, "deviation": 1, "note": 2}
DEVIATIONS: tuple[event_log.LogEntryKind, ...] = (
    "skipped",
    "repeated",
    "lap failed",
    "stopped",
    "left early",
    "adverse event",
    "visit missed",
    "dropped out",
    "undone",
    "body corrected",
    "drink struck out",
    "drink recovered",
    "unblinded",
)
STUDY_EVENTS = {
    "amended": "the protocol was amended",
    "withdrawn": "a participant withdrew and was erased",
    "unit mended": "the breathalyser's unit was mended",
    "unmasked": "the blind was broken",
}


class AuditFinding(NamedTuple):
    kind: Literal["damaged", "missing", "deviation", "note"]
    subject: str
    text: str


def audit_study(study: StudyStore) -> list[AuditFinding]:
    """Return the sorted findings. While the blind is active, omit those that would reveal a treatment."""
    with allow_hidden_reads(study):
        if corruption := study.db.check_integrity():
            return [
                AuditFinding(
                    "damaged", "", f"the database is corrupt ({corruption}). Restore it from a backup"
                )
            ]
        if not study.db.is_read_only:
            study.finish_imports()
        versions = load_protocol_versions(study)
        should_hide_readings = any(
            version.plan.blinding.is_hidden("readings") for version in versions
        ) and is_blind_active(study)
        findings = [*_audit_laps(study), *_audit_study_records(study)]
        if not should_hide_readings:
            findings += _audit_breath_samples(study)
        if versions:
            findings += [finding for version in versions for finding in _audit_protocol(version)]
            findings += _audit_participants(study, should_hide_readings)
    return sorted(findings, key=lambda finding: (SORT_RANKS[finding.kind], finding.subject))


def _audit_participants(study: StudyStore, should_hide_readings: bool) -> Iterator[AuditFinding]:
    # With the clock at 0, a wait counts as finished only once a later step is.
    repository, clock = ParticipantRepository(study, lambda: 0.0), ParticipantRepository(study).clock
    saved_laps = {(file.subject, file.number) for file in study.list_lap_records()}
    for subject in repository.list_subjects():
        visits = repository.list_visits(subject)
        if len(repository.versions) > 1:
            yield AuditFinding("note", subject, _describe_versions(visits))
        for visit in visits:
            texts = [*find_late_steps(visit), *find_untested_intervals(visit, clock)]
            texts += [] if should_hide_readings else iter_reading_warnings(visit)
            findings = [
                *_audit_visit(visit, saved_laps),
                *(AuditFinding("deviation", subject, text) for text in texts),
            ]
            findings += _audit_dose_sheets(visit) if visit.plan.blinding.is_blind else []
            prefix = f"{visit.name}: " if visit.name else ""
            yield from (finding._replace(text=prefix + finding.text) for finding in findings)


def iter_reading_warnings(visit: VisitState) -> Iterator[str]:
    """Yield the plausibility warnings that need all of `visit`'s readings, not just one."""
    if not (expected := visit.expected_bac):
        return
    if (scale := expected.estimate_scale(visit.valid_tests)) != 1:
        direction = "high" if scale > 1 else "low"
        yield f"the readings as a whole are too {direction} for the dose. Check the breathalyser's unit"
    for test in expected.find_outliers(visit.valid_tests):
        yield f"breath test {test.number} does not fit the others. Check its value, its time and whose it is"


def _audit_study_records(study: StudyStore) -> Iterator[AuditFinding]:
    if study.path.stat().st_mode & 0o077:
        yield AuditFinding("deviation", "", f"others can open the folder. Run chmod 700 {study.path}")
    entries = event_log.read_entries(study, None)
    for entry in entries:
        if entry.kind in STUDY_EVENTS:
            yield AuditFinding("deviation", "", f"{STUDY_EVENTS[entry.kind]}: {entry.text}")
    if opening_count := sum(entry.kind == "dispenser screen opened" for entry in entries):
        yield AuditFinding(
            "note", "", f"openings of the dispenser's screen, which shows treatments: {opening_count}"
        )
    for path in find_foreign_files(study):
        yield AuditFinding(
            "note", "", f"{path} is not racer's. If a sync tool made it, it may hold lost records"
        )
    for subject in find_unfinished_withdrawals(study):
        yield AuditFinding("damaged", subject, "their erasure was interrupted. Run racer withdraw again")


def _audit_breath_samples(study: StudyStore) -> Iterator[AuditFinding]:
    for subject in study.list_subjects():
        for sample in read_breath_samples(study, subject).values():
            if sample.reason:
                action = (
                    "struck out" if sample.g_per_l is None else "corrected" if sample.corrects else "kept"
                )
                yield AuditFinding(
                    "deviation", subject, f"a blow of breath test {sample.test} was {action}: {sample.reason}"
                )


def _audit_laps(study: StudyStore) -> Iterator[AuditFinding]:
    labels, checksums, lap_infos = LabelIndex(study), study.read_checksums(), []
    for path in sorted(
        {study.get_lap_path(file.subject, file.number) for file in study.list_lap_records()}
        - checksums.keys()
    ):
        yield AuditFinding("missing", path.parent.name, f"lap {path.stem} is gone from {path.parent}")
    for path in sorted(set(study.find_lap_files()) - checksums.keys()):
        yield AuditFinding(
            "damaged", path.parent.name, f"{path} has no checksum: this study did not record it"
        )
    for path, future in zip(
        track_progress(checksums, "Checking laps"), read_verified_laps(checksums), strict=True
    ):
        try:
            lap = future.result()
        except InputError as error:
            yield AuditFinding("damaged", path.parent.name, str(error))
            continue
        lap_infos.append(lap.info)
        if not labels.is_excluded(lap):
            yield from _audit_recording(lap, labels)
    sorted_infos = sorted(lap_infos, key=lambda info: info.started.timestamp() if info.started else 0)
    yield from (AuditFinding("deviation", *change) for change in find_rig_changes(sorted_infos))


def _audit_recording(lap: Lap, labels: LabelIndex) -> Iterator[AuditFinding]:
    subject, lap_labels = lap.info.subject, labels.get_labels(lap)
    needs_bac = labels.has_readings(subject)
    is_unlabelled = "bac" not in lap_labels if needs_bac else bool(labels.names) and not lap_labels
    if is_unlabelled and lap.complete and lap.info.role != "practice":
        cause = ": no breath reading is near enough" if needs_bac else ""
        yield AuditFinding("missing", subject, f"lap {lap.info.name} is unlabelled{cause}")
    if lap.info.role == "baseline" and not labels.is_sober(lap):
        yield AuditFinding("deviation", subject, f"lap {lap.info.name} was not sober, so it is no baseline")
    if warnings := get_quality_warnings(lap):
        yield AuditFinding("deviation", subject, f"lap {lap.info.name}: {'; '.join(warnings)}")


def _audit_visit(visit: VisitState, saved_laps: set[tuple[str, int]]) -> Iterator[AuditFinding]:
    subject, rules = visit.subject, visit.plan.breath
    if remaining := [
        task.key for task in visit.schedule_position.remaining if not isinstance(task.step, WaitStep)
    ]:
        yield AuditFinding("missing", subject, f"steps not done: {len(remaining)}, from {remaining[0]!r} on")
    for entry in visit.entries:
        if entry.kind == "visit started" and entry.text:
            yield AuditFinding("deviation", subject, f"the visit was repeated: {entry.text}")
        elif entry.detail.get("is_replacement"):
            yield AuditFinding("deviation", subject, "they replace someone who left the study")
        elif entry.kind in DEVIATIONS:
            step = f" at {entry.step!r}" if entry.step else ""
            yield AuditFinding("deviation", subject, f"{entry.kind}{step}: {entry.text}")
    tests = {test.number: test for test in visit.tests}
    for task in visit.tasks:
        outcome = visit.outcomes.get(task.key)
        if outcome is None or outcome.kind != "done":
            continue
        if isinstance(task.step, BreathStep):
            test = tests.get(outcome.detail["test"])
            if test is None:
                yield AuditFinding("missing", subject, f"the reading for {task.key!r} was struck out")
            elif not breathalyser.is_complete(test, rules) or (task.step.must_be_zero and test.g_per_l):
                yield AuditFinding(
                    "deviation", subject, f"as corrected, {task.key!r} does not meet the protocol"
                )
        elif isinstance(task.step, DriveStep):
            number = outcome.detail["lap"]
            if (subject, number) not in saved_laps:
                yield AuditFinding(
                    "missing", subject, f"lap {format_lap_name(subject, number)} was never saved"
                )
        elif isinstance(task.step, DrinkStep | ReleaseStep | WeighStep) and outcome.text:
            yield AuditFinding("deviation", subject, f"note on {task.key!r}: {outcome.text}")
        if (
            isinstance(task.step, DrinkStep)
            and outcome.detail.get("minutes", 0) > task.step.minutes + LATENESS_TOLERANCE_S / 60
        ):
            yield AuditFinding("deviation", subject, f"{task.key!r} took {outcome.detail['minutes']:.0f} min")
    if safety.find_stop_level_tests(visit):
        yield AuditFinding("deviation", subject, "a reading reached the stop level, which ends dosing")


def _audit_protocol(version: ProtocolVersion) -> Iterator[AuditFinding]:
    prefix = f"protocol version {version.number}: " if version.index else "the protocol: "
    yield from (AuditFinding("deviation", "", prefix + violation.message) for violation in version.violations)
    for setting, message in find_unusual_values(version.plan):
        if reason := version.plan.reasons.get(setting):
            yield AuditFinding("note", "", f"{prefix}{message} Reason: {reason}")
        else:
            yield AuditFinding("deviation", "", f"{prefix}{message} It gives no reason.")


def _audit_dose_sheets(visit: VisitState) -> Iterator[AuditFinding]:
    """Yield each use of `racer dose-sheet`: a deviation if it bypasses the dispenser's screen."""
    has_dispenser = visit.plan.blinding.dispenser
    for entry in visit.entries:
        if entry.kind == "dose sheet shown" and entry.detail.get("is_command", not has_dispenser):
            moment = datetime.fromtimestamp(entry.time_s, visit.zone)
            text = f"racer dose-sheet showed their treatment at {moment:%F %H:%M}"
            yield AuditFinding("deviation" if has_dispenser else "note", visit.subject, text)


def _describe_versions(visits: list[VisitState]) -> str:
    """Return text such as "screening under version 1; test 1 under version 1, then 2"."""
    descriptions = []
    for visit in visits:
        indices = sorted({*map(visit.get_version_index, visit.entries), visit.version.index})
        numbers = ", then ".join(str(index + 1) for index in indices)
        descriptions.append(f"{visit.name or 'their visit'} under version {numbers}")
    return "; ".join(descriptions)
