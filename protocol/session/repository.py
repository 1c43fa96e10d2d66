"""Read participants' visits from a study, and record their steps."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from protocol.catalog import ProtocolVersion
from protocol.design.dosing import Body
from protocol.design.schedule import ScheduledTask
from protocol.design.schema import ProtocolDefinition
from protocol.design.steps import DrinkStep, DriveStep, ReleaseStep, WeighStep, is_safeguard
from protocol.session import drink_receipts, safety
from protocol.session.forms import NO_OVERRIDE, LapRequest, Override, require_override
from protocol.session.visit_loader import VisitLoader
from protocol.session.visit_state import VisitState
from telemetry.errors import InputError
from telemetry.laps.lap import Lap
from telemetry.laps.quality import get_quality_warnings
from telemetry.study import StudyStore, event_log, readings
from telemetry.study.access import allow_hidden_reads
from telemetry.study.visits import (
    LapVisitStep,
    VisitRecord,
    add_visit_record,
    assign_lap_to_step,
    read_visit_records,
)

LAUNCH_S = 10.0
CLOCK_OFFSET_SETTING = "clock_ahead_s"  # a dry run's clock offset


class ParticipantRepository:
    """Each method is one transaction, so its changes are on disk when it returns.

    The safety rules need a blinded study's hidden values, so the returned visits contain them. The study's
    connection stays blinded.
    """

    def __init__(
        self,
        study: StudyStore,
        clock: Callable[[], float] | None = None,
        *,
        proposed: ProtocolVersion | None = None,
    ) -> None:
        if not study.count_setting_values("protocol"):
            raise InputError(f"{study.path} has no protocol. Start one with racer session.")
        self.study, self.loader = study, VisitLoader(study, proposed)
        self.clock = clock or (
            lambda: study.get_time().timestamp() + study.get_setting(CLOCK_OFFSET_SETTING, 0.0)
        )

    @property
    def seed(self) -> int:
        return self.loader.seed

    @property
    def versions(self) -> list[ProtocolVersion]:
        return self.loader.versions

    @property
    def plan(self) -> ProtocolDefinition:
        return self.versions[-1].plan

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Open a study transaction in which hidden values can be read."""
        with self.study.transaction(), allow_hidden_reads(self.study):
            yield

    def list_subjects(self) -> list[str]:
        return event_log.find_subjects_with_entry(self.study, "enrolled")

    def get_visit(self, subject: str) -> VisitState:
        """Return `subject`'s active visit, or else their last."""
        return self.loader.load_visit(subject, self.clock())

    def list_visits(self, subject: str) -> list[VisitState]:
        """Return `subject`'s visits, oldest first, including any that was later repeated."""
        last_visit = self.get_visit(subject)
        return [
            *(replace(earlier, now_s=last_visit.now_s) for earlier in last_visit.iter_earlier_visits()),
            last_visit,
        ]

    def read_breath_samples(self, subject: str) -> dict[int, readings.BreathSample]:
        with allow_hidden_reads(self.study):
            return readings.read_breath_samples(self.study, subject)

    def read_study_log(self) -> list[event_log.LogEntry]:
        with allow_hidden_reads(self.study):
            return event_log.read_entries(self.study, None)

    def add_log_entry(
        self,
        subject: str,
        kind: event_log.LogEntryKind,
        step: str = "",
        text: str = "",
        detail: Mapping[str, Any] | None = None,
        *,
        time_s: float | None = None,
        version: ProtocolVersion | None = None,
    ) -> None:
        """Log an entry, made now and under the visit's version unless `time_s` or `version` is given.

        Until a study is amended, only an enrolment stores its version.
        """
        if version or len(self.versions) > 1:
            detail = {**(detail or {}), "version": (version or self.get_visit(subject).version).index}
        event_log.add_entry(
            self.study, subject, event_log.LogEntry(time_s or self.clock(), kind, step, text, detail or {})
        )

    def store_visit_record(self, subject: str) -> None:
        """Store the visit's treatment for analysis, unless it is already stored."""
        with self.transaction():
            visit = self.get_visit(subject)
            visit_record = VisitRecord(visit.number, visit.name, started_s=visit.entries[0].time_s)
            if treatment := visit.treatment:
                visit_record = visit_record._replace(
                    treatment=treatment.name,
                    is_placebo=treatment.placebo,
                    target_g_per_l=treatment.target_g_per_l,
                )
            if read_visit_records(self.study, subject)[-1:] != [visit_record]:
                add_visit_record(self.study, subject, visit_record)

    def record_body(
        self, subject: str, body: Body, reason: str = "", override: Override = NO_OVERRIDE
    ) -> None:
        """Record `body` as the weigh step if that is due, or else as a correction for `reason`."""
        with self.transaction():
            visit = self.get_visit(subject)
            key = visit.task.key if visit.task and isinstance(visit.task.step, WeighStep) else ""
            warnings = safety.get_body_warnings(body, visit.body)
            for other_visit in map(
                self.get_visit, event_log.find_subjects_with_body(self.study, body._asdict())
            ):
                if other_visit.subject != subject and other_visit.body == body and other_visit.task:
                    warnings.append(
                        f"{other_visit.subject} has the very same figures. "
                        f"If those are wrong, correct {other_visit.subject}'s body."
                    )
            text = "; ".join(filter(None, [reason, require_override(warnings, override)]))
            self.add_log_entry(
                subject, "done" if key else "body corrected", key, text, {"body": body._asdict()}
            )

    def acknowledge_alarm(self, subject: str, action: str) -> None:
        if tests := safety.find_stop_level_tests(self.get_visit(subject)):
            g_per_l, number = max((max(test.samples_g_per_l), test.number) for test in tests)
            self.add_log_entry(
                subject, "alarm acknowledged", "", action, {"g_per_l": g_per_l, "test": number}
            )

    def start_drink(self, subject: str) -> None:
        with self.study.transaction():
            visit = self.get_visit(subject)
            if refusal := safety.get_dose_refusal(visit) or safety.get_mixing_refusal(visit):
                raise InputError(f"{subject} cannot be given a drink: {refusal}.")
            if not (visit.task and isinstance(visit.task.step, DrinkStep)) or visit.open_drink:
                raise InputError(f"{subject} is not due a drink.")
            self.store_visit_record(subject)  # an amendment may have changed the target
            ethanol_g = visit.compute_drink_amounts_g()[visit.task.key]
            readings.add_drink(self.study, subject, readings.Drink(visit.now_s, None, ethanol_g))
        drink_receipts.add_receipt(self.study, subject, visit.now_s)

    def finish_drink(self, subject: str, note: str = "") -> None:
        with self.study.transaction():
            visit = self.get_visit(subject)
            if visit.pending_drinks and visit.open_drink:
                readings.add_drink(self.study, subject, visit.open_drink._replace(last_sip_s=visit.now_s))
                minutes = (visit.now_s - visit.open_drink.first_sip_s) / 60
                self.add_log_entry(subject, "done", visit.pending_drinks[0].key, note, {"minutes": minutes})

    def void_drink(self, subject: str, reason: str) -> None:
        """Void the last recorded drink, if it was never served, and return the visit to that step."""
        with self.study.transaction():
            visit = self._require_idle_visit(subject)
            if not visit.drinks or visit.task is None:
                raise InputError(f"{subject} has no drink to strike out.")
            drink = visit.drinks[-1]
            served_keys = [entry.step for entry in visit.outcomes.values() if "minutes" in entry.detail]
            earlier_g_per_l = [
                test.g_per_l for test in visit.console_tests if test.time_s < drink.first_sip_s
            ]
            later_tests = [test for test in visit.tests if test.time_s > drink.first_sip_s]
            if (
                not later_tests
                or later_tests[-1].is_imported
                or any(test.g_per_l > max(earlier_g_per_l[-1:], default=0) for test in later_tests)
            ):
                raise InputError(
                    "Striking out a drink lets it be served again, so a breath test since the first sip must "
                    "first show that it was not drunk."
                )
            readings.add_drink(self.study, subject, drink, is_struck_out=True)
            drink_receipts.remove_receipts(self.study, subject, drink.first_sip_s)
            for entry in visit.outcomes.values():
                if entry.time_s > drink.first_sip_s and "lap" in entry.detail:
                    self.study.exclude_lap(subject, entry.detail["lap"], "the drink had not been served")
            self.add_log_entry(
                subject,
                "drink struck out",
                "" if visit.open_drink or not served_keys else served_keys[-1],
                reason,
            )

    def start_lap(self, visit: VisitState) -> LapRequest:
        task = visit.task
        assert task and isinstance(task.step, DriveStep)
        with self.study.transaction():
            number = self.study.reserve_lap(visit.subject)
            assign_lap_to_step(self.study, visit.subject, number, LapVisitStep(visit.number, task.key))
            self.add_log_entry(visit.subject, "lap started", task.key, detail={"lap": number})
        seed = int(np.random.default_rng([self.seed, 2, visit.allocation.position, number]).integers(2**32))
        source = visit.version.track_sources[task.track]
        return LapRequest(
            visit.subject,
            number,
            task.step.role,
            source,
            seed,
            self.clock(),
            task.step.minutes,
            task.step.camera,
            frozenset(task.step.shows),
        )

    def finish_lap(self, subject: str, lap: Lap | None) -> None:
        with self.study.transaction():
            started = self.get_visit(subject).active_lap
            if started is None:
                return
            if lap and lap.complete:
                warnings = get_quality_warnings(lap)
                quality = "; ".join([f"{lap.duration_s:.1f} s", *(warnings or ["clean"])])
                detail = {**started.detail, "score": _compute_lap_score(lap), "has_warnings": bool(warnings)}
                self.add_log_entry(subject, "done", started.step, quality, detail)
                return
            quit_reasons = [event.detail for event in lap.events if event.kind == "quit"] if lap else []
            reason = (quit_reasons[-1] or "stopped from the game's window") if quit_reasons else "interrupted"
            self.add_log_entry(subject, "lap failed", started.step, reason, started.detail)
            self.study.exclude_lap(subject, started.detail["lap"], reason)

    def list_active_laps(self) -> list[tuple[str, int]]:
        """Return (subject, lap number) for each active lap. After a crash, these need recovery."""
        started = {subject: self.get_visit(subject).active_lap for subject in self.list_subjects()}
        return [(subject, entry.detail["lap"]) for subject, entry in started.items() if entry]

    def get_skippable_task(self, visit: VisitState) -> ScheduledTask:
        if visit.task is None:
            raise InputError(f"{visit.subject}'s day is over.")
        if is_safeguard(visit.task.step):
            raise InputError(f"{visit.task.key!r} protects the participant, so it cannot be skipped.")
        if visit.open_drink:
            raise InputError(f"{visit.subject} has begun this drink. Record the last sip, with a note.")
        return visit.task

    def skip_task(self, subject: str, key: str, reason: str) -> None:
        with self.study.transaction():
            if self.get_skippable_task(self._require_idle_visit(subject)).key != key:
                raise InputError(f"{subject} is no longer at {key!r}.")
            self.add_log_entry(subject, "skipped", key, reason)

    def get_repeatable_task(self, visit: VisitState) -> ScheduledTask:
        """Return the last task that was done or skipped, or raise InputError if it cannot be repeated."""
        tasks = {task.key: task for task in visit.tasks}
        task = tasks.get(next(reversed(visit.outcomes), ""))
        if (
            task is None
            or visit.find_last_entry("stopped", "left early")
            or isinstance(task.step, ReleaseStep)
        ):
            raise InputError(f"{visit.subject} has no step that can be repeated.")
        was_drunk = isinstance(task.step, DrinkStep) and visit.outcomes[task.key].kind == "done"
        if was_drunk or visit.open_drink:
            raise InputError("Nothing can be repeated across a drink, and a drink is never served twice.")
        return task

    def repeat_task(self, subject: str, key: str, reason: str) -> None:
        with self.study.transaction():
            visit = self._require_idle_visit(subject)
            task = self.get_repeatable_task(visit)
            if task.key != key:
                raise InputError(f"{key!r} is no longer {subject}'s last step.")
            self.add_log_entry(subject, "repeated", task.key, reason)
            if number := visit.outcomes[task.key].detail.get("lap"):
                self.study.exclude_lap(subject, number, reason)

    def stop_visit(self, subject: str, reason: str) -> None:
        """End driving and dosing for this visit. The release step is still required."""
        self._end_visit(subject, "stopped", reason)

    def record_early_departure(self, subject: str, reason: str) -> None:
        self._end_visit(subject, "left early", reason)

    def _end_visit(self, subject: str, kind: event_log.LogEntryKind, reason: str) -> None:
        with self.study.transaction():
            visit = self._require_idle_visit(subject)
            if visit.task is None:
                raise InputError(f"{subject}'s day is already over.")
            self.finish_drink(subject, "it was cut short, so they may have had less")
            self.add_log_entry(subject, kind, visit.task.key, reason)

    def release_participant(self, subject: str, note: str = "") -> None:
        with self.study.transaction():
            visit = self.get_visit(subject)
            if refusal := safety.get_release_refusal(visit):
                raise InputError(f"{subject} cannot be released: {refusal}.")
            if not (visit.task and isinstance(visit.task.step, ReleaseStep)):
                raise InputError(f"{subject} has steps left. Stop their day first.")
            self.add_log_entry(subject, "done", visit.task.key, note)

    def _require_idle_visit(self, subject: str) -> VisitState:
        visit = self.get_visit(subject)
        if visit.active_lap:
            raise InputError(f"{subject} is driving. Abort the lap, or let it finish.")
        return visit


def _compute_lap_score(lap: Lap) -> float:
    """Return the SDLP in metres for a lane-keeping task, or else the lap time. Lower is better."""
    if lap.info.road.lane_width_m is None or lap.duration_s < 2 * LAUNCH_S:
        return round(lap.duration_s, 2)
    return round(float(lap.samples["lane_offset_m"][lap.time_s >= LAUNCH_S].std()), 4)
