"""A participant's position in the visit's schedule, and what is due next."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from protocol.design.schedule import ScheduledTask
from protocol.design.steps import BreathStep, DrinkStep, DriveStep, ReleaseStep, WaitStep
from protocol.session import safety
from protocol.session.visit import Visit

LAP_MIDPOINT_DELAY_S = 90  # from seating a participant to the middle of their lap
MAX_UNTESTED_S = 30 * 60


class SchedulePosition(NamedTuple):
    remaining: list[ScheduledTask]
    due_s: float | None  # when the wait at the head of `remaining` ends
    ended_s: dict[str, float]  # end time of each finished task, by key


@dataclass(frozen=True)
class VisitState(Visit):
    @cached_property
    def schedule_position(self) -> SchedulePosition:
        required_tasks = [task for task in self.tasks if task.key in self.outcomes or self._is_needed(task)]
        last_done_index = max(
            (index for index, task in enumerate(required_tasks) if task.key in self.outcomes), default=-1
        )
        ended_s: dict[str, float] = {}
        previous_s = self.entries[0].time_s
        for index, task in enumerate(required_tasks):
            if task.key in self.outcomes:
                ended_s[task.key] = previous_s = self.outcomes[task.key].time_s
            elif isinstance(task.step, WaitStep):
                end_s = ended_s.get(task.wait_origin_key, previous_s) + 60 * task.step.minutes
                if self.now_s < end_s and index > last_done_index:
                    return SchedulePosition(required_tasks[index:], end_s, ended_s)
                ended_s[task.key] = previous_s = max(end_s, previous_s)
            # A drink omitted at the stop level stays omitted, even if that reading is later corrected.
            elif index > last_done_index or not isinstance(task.step, DrinkStep):
                return SchedulePosition(required_tasks[index:], None, ended_s)
        return SchedulePosition([], None, ended_s)

    @property
    def task(self) -> ScheduledTask | None:
        """The next task, or None once the visit is over."""
        return next(iter(self.schedule_position.remaining), None)

    @property
    def timer_s(self) -> float | None:
        """The time at which the current wait or drink ends, or the next release test is due."""
        step = self.task.step if self.task else None
        if isinstance(step, DrinkStep) and self.open_drink:
            return self.open_drink.first_sip_s + 60 * step.minutes
        if isinstance(step, ReleaseStep) and safety.get_release_refusal(self):
            return self._next_release_test_s
        return self.schedule_position.due_s

    def _is_needed(self, task: ScheduledTask) -> bool:
        if self.ending:
            return self.ending.kind == "stopped" and isinstance(task.step, ReleaseStep)
        if isinstance(task.step, DrinkStep):
            return self.open_drink is not None or not safety.find_stop_level_tests(self)
        if isinstance(task.step, DriveStep) and len(task.earlier_laps) >= task.step.laps:
            return not self._has_plateaued(task.earlier_laps, task.step)
        return True

    def _has_plateaued(self, lap_keys: tuple[str, ...], step: DriveStep) -> bool:
        """Return whether the last lap improved on the earlier best by less than `step.level_within`."""
        lap_details = [self.outcomes[key].detail for key in lap_keys if key in self.outcomes]
        scores: list[float] = [detail["score"] for detail in lap_details if "score" in detail]
        return len(scores) >= step.laps and scores[-1] > (1 - step.level_within) * min(scores[:-1])

    @property
    def needs_fresh_reading(self) -> bool:
        """Whether a lap started now would be unlabelled, as after a long wait for the wheel."""
        rules = self.plan.breath
        if not self.drinks or self.drinks[-1].has_mouth_alcohol_at(self.now_s, rules.mouth_alcohol_min):
            return False
        is_tested_after = any(
            isinstance(task.step, BreathStep) for task in self.schedule_position.remaining[1:2]
        )
        max_age_s = MAX_UNTESTED_S if is_tested_after else 60 * rules.reach_min - LAP_MIDPOINT_DELAY_S
        oldest_s = max(self.now_s - max_age_s, self.drinks[-1].first_sip_s)
        return not any(test.time_s >= oldest_s for test in self.valid_tests)

    @property
    def is_record_check_due(self) -> bool:
        """Whether the next action is to confirm the record of drinks."""
        is_busy = self.open_drink or self.active_lap
        return bool(self.task) and not is_busy and safety.needs_record_check(self)

    @property
    def is_breath_test_due(self) -> bool:
        """Whether the next action is a breath test."""
        if self.is_record_check_due:
            return False
        match self.task.step if self.task else None:
            case BreathStep():
                return True
            case DriveStep():
                return self.needs_fresh_reading and not self.active_lap
            case DrinkStep():
                return not (self.open_drink or safety.get_dose_sheet_refusal(self)) and bool(
                    safety.get_dose_refusal(self)
                )
            case ReleaseStep():
                return bool(safety.get_release_refusal(self))
        return False

    @property
    def is_dose_sheet_due(self) -> bool:
        """Whether a sheet is due: after weighing for an upcoming drink, and when `dose_inputs` changes."""
        remaining_kinds = [task.step.do for task in self.schedule_position.remaining]
        can_be_mixed = (
            "drink" in remaining_kinds
            and "weigh" not in remaining_kinds
            and not (self.open_drink or safety.get_dose_sheet_refusal(self))
        )
        return can_be_mixed and bool(
            safety.get_mixing_refusal(self)
            or (self.plan.blinding.is_blind and not self.find_last_entry("dose sheet shown"))
        )

    @property
    def awaits_release(self) -> bool:
        return bool(
            self.task and isinstance(self.task.step, ReleaseStep) and safety.get_release_refusal(self)
        )

    @property
    def max_test_interval_s(self) -> float:
        """The maximum interval between the breath tests of a dosed participant who awaits release."""
        return max(MAX_UNTESTED_S, 60 * self.safety.release_gap_min)

    @property
    def test_deadline_s(self) -> float | None:
        """When `max_test_interval_s` expires. No reading affects it, so a blinded console may show it."""
        if self.last_drank_s is None or not self.awaits_release:
            return None
        return max([self.last_drank_s, *(test.time_s for test in self.tests)]) + self.max_test_interval_s

    def estimate_time_at_level_s(self, g_per_l: float) -> float | None:
        """Estimate when BAC will fall to `g_per_l`. This is for planning, and never permits a release."""
        if not self.valid_tests or (
            self.drinks and self.valid_tests[-1].time_s < self.drinks[-1].first_sip_s
        ):
            return None
        last_test, rate_g_per_l_h = self.valid_tests[-1], self.plan.dosing.elimination_g_per_l_h
        return (
            max(last_test.time_s, safety.get_absorption_end_s(self))
            + 3600 * max(last_test.g_per_l - g_per_l, 0) / rate_g_per_l_h
        )

    @property
    def _next_release_test_s(self) -> float:
        """The time of the next useful breath test. During the hold, it is the same in every arm."""
        if not self.tests or (self.last_drank_s is None and not self.tests[-1].g_per_l):
            return self.now_s
        gap_s, last_s = 60 * self.safety.release_gap_min, self.tests[-1].time_s
        deadline_s = self.test_deadline_s or last_s + self.max_test_interval_s
        if last_s < (hold_end_s := safety.get_hold_end_s(self)):
            return min(deadline_s, hold_end_s)
        expected_s = max(
            self.estimate_time_at_level_s(self.safety.release_g_per_l) or 0.0,
            safety.get_elimination_end_s(self),
        )
        return min(deadline_s, max(last_s + gap_s, expected_s, safety.get_absorption_end_s(self)))
