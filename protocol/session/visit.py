"""One participant's visit, derived entirely from the study's records, so that a crash loses no state."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, tzinfo
from functools import cached_property
from itertools import takewhile
from typing import Self

from protocol.catalog import ProtocolVersion
from protocol.design.allocation import Allocation, amend_target, get_visit_treatment
from protocol.design.dosing import Body, Dose, compute_dose
from protocol.design.schedule import ScheduledTask
from protocol.design.schema import ProtocolDefinition, SafetyLimits, Treatment
from protocol.design.steps import BreathStep, DrinkStep, ReleaseStep
from protocol.readings import breathalyser
from protocol.readings.expected_bac import ExpectedBac
from telemetry.study.event_log import LogEntry, LogEntryKind
from telemetry.study.readings import BreathTest, Drink


@dataclass(frozen=True)
class Visit:
    subject: str
    now_s: float
    zone: tzinfo | None  # the lab's time zone
    version: ProtocolVersion  # the newest while the visit is under way, and then the one that it ended under
    enrolment_version: ProtocolVersion
    allocation: Allocation  # as at enrolment
    number: int  # 1-based position in the protocol's calendar
    tasks: list[ScheduledTask]
    previous: Self | None
    entries: list[LogEntry]  # the first is the visit's start
    tests: list[BreathTest]
    drinks: list[Drink]
    restarted_s: float | None = None  # when the console last started, if after their previous visit began
    earlier_plans: tuple[ProtocolDefinition, ...] = ()  # of the versions that this visit has run under

    @property
    def plan(self) -> ProtocolDefinition:
        return self.version.plan

    @property
    def enrolment_plan(self) -> ProtocolDefinition:
        return self.enrolment_version.plan

    @property
    def safety(self) -> SafetyLimits:
        return self.plan.safety

    def get_version_index(self, entry: LogEntry) -> int:
        """Return the index of the protocol version that `entry` was made under."""
        return int(entry.detail.get("version", self.enrolment_version.index))

    def to_local_date(self, time_s: float) -> date:
        return datetime.fromtimestamp(time_s, self.zone).date()

    def iter_earlier_visits(self) -> Iterator[Self]:
        """Yield the participant's earlier visits, oldest first."""
        if self.previous:
            yield from (*self.previous.iter_earlier_visits(), self.previous)

    @cached_property
    def earlier_entries(self) -> list[LogEntry]:
        """The log entries of the participant's earlier visits."""
        return [entry for earlier in self.iter_earlier_visits() for entry in earlier.entries]

    @property
    def name(self) -> str:
        return self.plan.calendar[self.number - 1].name

    @cached_property
    def treatment(self) -> Treatment | None:
        allocation = amend_target(self.allocation, self.enrolment_plan, self.plan)
        return get_visit_treatment(self.plan, allocation, self.number)

    @cached_property
    def outcomes(self) -> dict[str, LogEntry]:
        """The "done" or "skipped" entry of each finished task, by key, in order of completion."""
        outcomes = {}
        for entry in self.entries:
            if entry.kind in ("done", "skipped"):
                outcomes[entry.step] = entry
            elif entry.kind == "repeated":
                del outcomes[entry.step]
            elif entry.kind == "drink struck out":  # the drink and all later tasks are pending again
                outcomes = {key: outcomes[key] for key in takewhile(entry.step.__ne__, outcomes)}
        return outcomes

    def find_last_entry(self, *kinds: LogEntryKind) -> LogEntry | None:
        return next((entry for entry in reversed(self.entries) if entry.kind in kinds), None)

    @cached_property
    def ending(self) -> LogEntry | None:
        return self.find_last_entry("stopped", "left early", "withdrawing")

    def has_passed(self, task: ScheduledTask) -> bool:
        return task.key in self.outcomes and self.outcomes[task.key].kind == "done"

    @cached_property
    def pending_drinks(self) -> list[ScheduledTask]:
        """The drink tasks that are neither finished nor skipped."""
        return [
            task for task in self.tasks if isinstance(task.step, DrinkStep) and task.key not in self.outcomes
        ]

    @property
    def unserved_drinks(self) -> list[ScheduledTask]:
        return self.pending_drinks[1:] if self.open_drink else self.pending_drinks

    @property
    def prerequisites(self) -> list[ScheduledTask]:
        """The tasks before the next drink."""
        return self.tasks[: self.tasks.index(self.pending_drinks[0])] if self.pending_drinks else self.tasks

    @property
    def zero_reading_tasks(self) -> list[ScheduledTask]:
        """The `must_be_zero` breath tasks before the next drink."""
        return [
            task
            for task in self.prerequisites
            if isinstance(task.step, BreathStep) and task.step.must_be_zero
        ]

    @property
    def has_unmatched_drink(self) -> bool:
        """Whether more drinks are finished than drink steps are done or skipped."""
        step_count = sum(isinstance(task.step, DrinkStep) for task in self.tasks) - len(self.pending_drinks)
        return sum(drink.last_sip_s is not None for drink in self.drinks) > step_count

    @property
    def has_consented(self) -> bool:
        """Whether consent was given on this or an earlier visit. Re-consent is an ordinary checklist."""
        return any(task.step.do == "consent" and self.has_passed(task) for task in self.tasks) or bool(
            self.previous and self.previous.has_consented
        )

    @property
    def has_release_step(self) -> bool:
        return isinstance(self.tasks[-1].step, ReleaseStep)

    @property
    def is_released(self) -> bool:
        return self.has_release_step and self.has_passed(self.tasks[-1])

    def is_before_drink(self, test: BreathTest) -> bool:
        return self.last_drank_s is not None and test.time_s < self.last_drank_s

    def is_before_restart(self, test: BreathTest) -> bool:
        return self.restarted_s is not None and test.time_s < self.restarted_s

    @property
    def active_lap(self) -> LogEntry | None:
        started = self.find_last_entry("lap started")
        if started is None:
            return None
        ended_laps = (
            entry.detail.get("lap") for entry in self.entries if entry.kind in ("done", "lap failed")
        )
        return None if started.detail["lap"] in ended_laps else started

    @property
    def open_drink(self) -> Drink | None:
        return next((drink for drink in self.drinks if drink.last_sip_s is None), None)

    @cached_property
    def last_drank_s(self) -> float | None:
        """The latest time at which the participant may have drunk, or None.

        A skipped drink counts, as it may have been drunk. So does a stop at a drink step, if a later test is
        nonzero.
        """
        times_s = [
            entry.time_s for entry in self.entries if entry.kind == "skipped" and self._is_drink(entry.step)
        ]
        if (stop := self.stop_at_drink) and any(
            test.g_per_l and test.time_s > stop.time_s for test in self.tests
        ):
            times_s.append(stop.time_s)
        return max(times_s + [drink.last_sip_s or self.now_s for drink in self.drinks], default=None)

    @property
    def stop_at_drink(self) -> LogEntry | None:
        return self.ending if self.ending and self._is_drink(self.ending.step) else None

    def _is_drink(self, key: str) -> bool:
        return any(task.key == key and isinstance(task.step, DrinkStep) for task in self.tasks)

    def has_mouth_alcohol(self, test: BreathTest) -> bool:
        return any(
            drink.has_mouth_alcohol_at(test.time_s, self.plan.breath.mouth_alcohol_min)
            for drink in self.drinks
        )

    @cached_property
    def valid_tests(self) -> list[BreathTest]:
        """The breath tests that are complete and free of mouth alcohol."""
        finished = (test for test in self.tests if breathalyser.is_complete(test, self.plan.breath))
        return [test for test in finished if not self.has_mouth_alcohol(test)]

    @cached_property
    def console_tests(self) -> list[BreathTest]:
        """The `valid_tests` that were entered at the console, up to `now_s`."""
        return [test for test in self.valid_tests if not test.is_imported and test.time_s <= self.now_s]

    @cached_property
    def body(self) -> Body | None:
        """The last recorded body measurements, from this visit or an earlier one."""
        bodies = [
            entry.detail["body"] for entry in self.earlier_entries + self.entries if "body" in entry.detail
        ]
        return Body(**bodies[-1]) if bodies else None

    @property
    def dose(self) -> Dose | None:
        """The total dose for the visit."""
        if self.body is None or self.treatment is None:
            return None
        return compute_dose(self.body, self.treatment.target_g_per_l, self.plan.dosing, self.safety)

    def compute_drink_amounts_g(self) -> dict[str, float]:
        """Return each unserved drink's ethanol by task key, capped so that the total is within `dose`."""
        if self.dose is None:
            return {}
        amounts_g = {}
        remaining_g = self.dose.ethanol_g - sum(drink.ethanol_g or 0 for drink in self.drinks)
        for task in self.unserved_drinks:
            assert isinstance(task.step, DrinkStep)
            amounts_g[task.key] = max(min(self.dose.ethanol_g * task.step.share, remaining_g), 0.0)
            remaining_g -= amounts_g[task.key]
        return amounts_g

    @property
    def dose_inputs(self) -> str:
        """A serialisation of every input to any arm's dose, so that a change also remixes a placebo."""
        dose_fractions = [task.step.share for task in self.tasks if isinstance(task.step, DrinkStep)]
        caps = [self.safety.max_dose_g, self.safety.max_dose_g_per_kg]
        return json.dumps(
            [self.body, caps, self.plan.dosing.model_dump(), self.plan.targets_g_per_l, dose_fractions]
        )

    @cached_property
    def expected_bac(self) -> ExpectedBac | None:
        return ExpectedBac(tuple(self.drinks), self.body) if self.body and self.drinks else None
