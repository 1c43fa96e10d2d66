"""Load a participant's visits from the study, each under the protocol version that applies to it."""

import math
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

from protocol.catalog import ProtocolVersion, load_protocol_versions
from protocol.design.allocation import Allocation
from protocol.design.schedule import ScheduledTask, build_schedule
from protocol.session.amended_schedule import (
    find_design_conflict,
    find_step_conflict,
    impose_limits,
    merge_tasks,
)
from protocol.session.visit_state import VisitState
from telemetry.errors import InputError
from telemetry.study import StudyStore, event_log, readings
from telemetry.study.access import allow_hidden_reads
from telemetry.tabular.dates import get_time_zone

RESTART_SETTING = "console_started_s"


class VisitLoader:
    """`proposed` is treated as the newest version without being stored, to preview an amendment."""

    def __init__(self, study: StudyStore, proposed: ProtocolVersion | None = None) -> None:
        self._study, self._proposed = study, [proposed] if proposed else []
        self._versions, self._versions_revision = load_protocol_versions(study), study.db.revision
        with allow_hidden_reads(study):
            self.seed: int = study.get_setting("allocation_seed")
        self._tasks: dict[tuple[int, Allocation, int], list[ScheduledTask]] = {}
        self._read_cached_visits = lru_cache(maxsize=4)(self._read_visits)

    @property
    def versions(self) -> list[ProtocolVersion]:
        """The protocol versions, reloaded on change, since another process may amend the protocol."""
        if (revision := self._study.db.revision) != self._versions_revision:
            self._versions_revision = revision
            if self._study.count_setting_values("protocol") != len(self._versions):
                self._versions = load_protocol_versions(self._study)
        return self._versions + self._proposed

    def load_visit(self, subject: str, now_s: float) -> VisitState:
        """Return `subject`'s latest visit. While it is active, the newest version applies to it."""
        visit = replace(self._read_cached_visits(subject, self._study.db.revision), now_s=now_s)
        newest = self.versions[-1]
        if visit.version.index == newest.index or visit.task is None:
            return visit
        if self.find_conflict(visit, newest) is None:
            return self._apply_version(visit, newest)
        return replace(visit, version=replace(visit.version, plan=impose_limits(visit.plan, newest.plan)))

    def find_conflict(self, visit: VisitState, version: ProtocolVersion) -> str | None:
        """Return why `version` cannot apply to the participant's remaining steps and visits, or None."""
        if (conflict := find_design_conflict(visit, version.plan)) or visit.task is None:
            return conflict
        return find_step_conflict(
            visit, self._get_schedule(visit, visit.version), self._get_schedule(visit, version)
        )

    def _read_visits(self, subject: str, _revision: object) -> VisitState:
        """Return the last visit, linked to the earlier ones, each under the last version in its entries."""
        study, versions = self._study, self.versions
        with allow_hidden_reads(study):
            entries = event_log.read_entries(study, subject)
            tests, drinks = readings.read_breath_tests(study, subject), readings.read_drinks(study, subject)
        if not entries or entries[0].kind != "enrolled":
            raise InputError(f"Nobody called {subject!r:.40} is enrolled in {study.path}.")
        enrolment_version, stored = versions[entries[0].detail["version"]], entries[0].detail["allocation"]
        allocation = Allocation(**stored | {"sequence": tuple(stored.get("sequence", ()))})
        zone = get_time_zone(study.get_setting("timezone", "UTC"))
        restarted_s = study.get_setting(RESTART_SETTING, -math.inf)
        starts = [index for index, entry in enumerate(entries) if entry.kind in ("enrolled", "visit started")]
        visit = None
        for start, end in pairwise([*starts, len(entries)]):
            from_s = entries[start].time_s if start else -math.inf
            until_s = entries[end].time_s if end < len(entries) else math.inf
            visit = VisitState(
                subject,
                0.0,
                zone,
                enrolment_version,
                enrolment_version,
                allocation,
                entries[start].detail.get("visit", 1),
                [],
                visit,
                entries[start:end],
                [test for test in tests if from_s <= test.time_s < until_s],
                [drink for drink in drinks if from_s <= drink.first_sip_s < until_s],
                restarted_s
                if (visit.entries if visit else entries)[0].time_s < restarted_s < until_s
                else None,
            )
            indices = sorted(set(map(visit.get_version_index, visit.entries)))
            visit = replace(visit, earlier_plans=tuple(versions[index].plan for index in indices))
            visit = self._apply_version(visit, versions[indices[-1]])
        assert visit
        return visit

    def _apply_version(self, visit: VisitState, version: ProtocolVersion) -> VisitState:
        visit = replace(visit, version=version, tasks=self._get_schedule(visit, version))
        is_amended = version.index != visit.enrolment_version.index
        return replace(visit, tasks=merge_tasks(visit)) if is_amended else visit

    def _get_schedule(self, visit: VisitState, version: ProtocolVersion) -> list[ScheduledTask]:
        if (key := (version.index, visit.allocation, visit.number)) not in self._tasks:
            self._tasks[key] = build_schedule(
                version.plan.calendar[visit.number - 1], visit.allocation, self.seed
            )
        return self._tasks[key]
