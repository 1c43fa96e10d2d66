"""Each lap's labels, such as BAC. They are never stored in the lap file."""

import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from telemetry.laps.lap import Lap
from telemetry.study import StudyStore
from telemetry.study.access import allow_hidden_reads
from telemetry.study.answers import Answer, read_answers
from telemetry.study.clock import SAME_VISIT_S
from telemetry.study.readings import (
    EPSILON_G_PER_L,
    METER_ERROR_G_PER_L,
    BreathTest,
    Drink,
    Labelling,
    read_breath_tests,
    read_drinks,
)
from telemetry.study.visits import (
    PLACEBO,
    TREATMENT_CONDITION,
    LapVisitStep,
    VisitRecord,
    read_lap_conditions,
    read_lap_visit_steps,
    read_visit_records,
)

Limb = Literal["rising", "peak", "falling"]

# a straight line says little about the curve between readings further apart
MAX_INTERPOLATION_SPAN_S = 90 * 60

MAX_TIME_TO_PEAK_S = 90 * 60  # of the first sip


class BacLevel(NamedTuple):
    g_per_l: float
    limb: Limb | None = None


@dataclass(frozen=True)
class BreathCurve:
    """One subject's readings, as a function of time."""

    tests: list[BreathTest]
    drinks: list[Drink]
    labelling: Labelling
    is_supervised: bool  # any drink would have been recorded
    visit_starts_s: list[float]  # of all but the first

    def interpolate_level(
        self, time_s: float, lap_s: tuple[float, float], *, meant_sober: bool = False
    ) -> BacLevel | None:
        """`time_s` is a moment of the lap that runs between the times in `lap_s`."""
        tests = self._select_tests(time_s)
        before = next((test for test in reversed(tests) if test.time_s <= time_s), None)
        after = next((test for test in tests if test.time_s > time_s), None)
        if before and before.g_per_l == 0:
            has_drunk = any(0 <= time_s - drink.first_sip_s <= SAME_VISIT_S for drink in self.drinks)
            if after and after.g_per_l > 0 and not has_drunk:
                # A drink that nobody recorded lies between them, and only the lap's role says on which side.
                if meant_sober:
                    return BacLevel(0.0)
                before = None
            elif self.is_supervised and not has_drunk:
                return BacLevel(0.0)
        max_distance_s, neighbours = 60 * self.labelling.reach_min, [test for test in (before, after) if test]
        if before and after and after.time_s - before.time_s <= MAX_INTERPOLATION_SPAN_S:
            is_near = min(lap_s[0] - before.time_s, after.time_s - lap_s[1]) <= max_distance_s
            fraction = (time_s - before.time_s) / (after.time_s - before.time_s)
            g_per_l = before.g_per_l + fraction * (after.g_per_l - before.g_per_l)
        elif nearest := min(neighbours, key=lambda test: abs(test.time_s - time_s), default=None):
            is_near, g_per_l = abs(nearest.time_s - time_s) <= max_distance_s, nearest.g_per_l
        else:
            return None
        return (
            BacLevel(g_per_l, self._classify_limb(tests, time_s, g_per_l) if g_per_l else None)
            if is_near
            else None
        )

    def _select_tests(self, time_s: float) -> list[BreathTest]:
        """The valid tests with no drink or visit boundary between them and `time_s`."""
        segment = self._segments[bisect_right(self._boundaries_s, time_s)]
        return [test for test in segment if abs(test.time_s - time_s) <= SAME_VISIT_S]

    @cached_property
    def _boundaries_s(self) -> list[float]:
        return sorted([*self.visit_starts_s, *(drink.first_sip_s for drink in self.drinks)])

    @cached_property
    def _segments(self) -> list[list[BreathTest]]:
        """The tests free of mouth alcohol, split at each of `_boundaries_s`."""
        segments: list[list[BreathTest]] = [[] for _ in range(len(self._boundaries_s) + 1)]
        for test in self.tests:
            if not any(
                drink.has_mouth_alcohol_at(test.time_s, self.labelling.mouth_alcohol_min)
                for drink in self.drinks
            ):
                segments[bisect_right(self._boundaries_s, test.time_s)].append(test)
        return segments

    def _classify_limb(self, tests: list[BreathTest], time_s: float, g_per_l: float) -> Limb | None:
        """Judged from the highest reading, and never on a difference that is within the meter's error."""
        if sum(test.g_per_l > 0 for test in tests) < 2:
            return None
        peak = max(tests, key=lambda test: test.g_per_l)
        min_peak_g_per_l = peak.g_per_l - METER_ERROR_G_PER_L - EPSILON_G_PER_L
        if g_per_l < min_peak_g_per_l:
            return "rising" if time_s < peak.time_s else "falling"
        lower_s = [test.time_s for test in tests if test.g_per_l < min_peak_g_per_l]
        has_fallen = any(lower > peak.time_s for lower in lower_s)
        has_risen = any(lower < peak.time_s for lower in lower_s) or any(
            0 <= peak.time_s - drink.first_sip_s <= MAX_TIME_TO_PEAK_S for drink in self.drinks
        )
        if has_risen:
            return "rising" if peak is tests[-1] and not has_fallen else "peak"
        return "falling" if has_fallen else None


def add_arm(study: StudyStore, subject: str, arm: str, is_placebo: bool) -> None:
    study.db.insert("arms", [(subject, arm, is_placebo)])


def read_label_names(study: StudyStore) -> list[str]:
    """A blinded study returns these too."""
    with allow_hidden_reads(study):
        return LabelIndex(study).names


class LabelIndex:
    """Reads everything at construction, so it outlives the connection. `subjects` limits what is read."""

    def __init__(self, study: StudyStore, subjects: Iterable[str] | None = None) -> None:
        self._direct_labels: defaultdict[tuple[str, int], dict[str, float]] = defaultdict(dict)
        subjects = list(study.list_subjects() if subjects is None else subjects)
        query = "SELECT * FROM labels WHERE subject IN (SELECT value FROM json_each(?)) ORDER BY rowid"
        for subject, number, name, value in study.db.execute(query, [json.dumps(subjects)]):
            self._direct_labels[subject, number][name] = value
        self._excluded_laps = study.read_excluded_laps()
        self._arms: dict[str, tuple[str, int]] = {
            subject: (arm, is_placebo) for subject, arm, is_placebo in study.db.execute("SELECT * FROM arms")
        }
        labelling = Labelling(**study.get_setting("labelling", {}))
        self._max_distance_s = 60 * labelling.reach_min
        label_by_questionnaire = study.get_setting("labelling_answers", {})
        self._ratings: dict[str, list[tuple[str, Answer]]] = {}  # each with the label that it gives
        self._curves = {}
        self._visit_records: dict[str, dict[int, VisitRecord]] = {}
        self._visit_steps: dict[str, dict[int, LapVisitStep]] = {}
        self._conditions = {subject: read_lap_conditions(study, subject) for subject in subjects}
        for subject in subjects:
            records = read_visit_records(study, subject)
            self._visit_records[subject] = {record.visit: record for record in records}
            self._ratings[subject] = [
                (label_by_questionnaire[answer.questionnaire], answer)
                for answer in (read_answers(study, subject) if label_by_questionnaire else [])
                if answer.questionnaire in label_by_questionnaire and answer.item == "total"
            ]
            self._visit_steps[subject] = read_lap_visit_steps(study, subject)
            if tests := read_breath_tests(study, subject):
                drinks = read_drinks(study, subject)
                # An import's start is only that of its first lap, which the visit's readings may precede.
                starts_s = [
                    record.started_s for record in records[1:] if record.started_s and subject in self._arms
                ]
                is_supervised = bool(drinks) or subject in self._arms
                self._curves[subject] = BreathCurve(tests, drinks, labelling, is_supervised, starts_s)

    @property
    def names(self) -> list[str]:
        names = {name for labels in self._direct_labels.values() for name in labels}
        names |= {name for ratings in self._ratings.values() for name, _ in ratings}
        return sorted(names | {"bac"} if self._curves else names)

    @property
    def condition_names(self) -> list[str]:
        names = {
            name for laps in self._conditions.values() for conditions in laps.values() for name in conditions
        }
        return sorted(names - {TREATMENT_CONDITION})

    def get_conditions(self, lap: Lap) -> dict[str, str]:
        """The lap's cells in a run list's columns of words."""
        return self._conditions.get(lap.info.subject, {}).get(lap.info.number, {})

    def get_labels(self, lap: Lap, at_s: float | None = None) -> dict[str, float]:
        """The known labels by name. `bac` is in g/l, at `at_s` into the lap or else at its middle."""
        if self.is_excluded(lap):
            return {}
        level = self._interpolate_level(lap, at_s)
        measured = {"bac": round(level.g_per_l, 4)} if level else {}
        return (
            measured
            | self._get_rating_labels(lap)
            | self._direct_labels.get((lap.info.subject, lap.info.number), {})
        )

    def get_limb(self, lap: Lap) -> Limb | None:
        """None for a sober lap, and where the readings are too few to tell."""
        level = self._interpolate_level(lap)
        return level.limb if level else None

    def has_readings(self, subject: str) -> bool:
        return subject in self._curves

    def get_arm(self, subject: str) -> str | None:
        return self._arms[subject][0] if subject in self._arms else None

    def get_visit_step(self, lap: Lap) -> LapVisitStep:
        return self._visit_steps.get(lap.info.subject, {}).get(lap.info.number, LapVisitStep())

    def get_visit_record(self, lap: Lap) -> VisitRecord:
        """The record of the lap's visit, with the lap's own treatment if the visit had several."""
        visit = self.get_visit_step(lap).visit
        record = self._visit_records.get(lap.info.subject, {}).get(visit, VisitRecord(visit))
        if treatment := self.get_conditions(lap).get(TREATMENT_CONDITION):
            return record._replace(treatment=treatment, is_placebo=treatment.casefold() == PLACEBO)
        return record

    def is_sober(self, lap: Lap) -> bool:
        """True unless its BAC label exceeds the meter's error."""
        return self.get_labels(lap).get("bac", 0.0) <= METER_ERROR_G_PER_L

    def is_excluded(self, lap: Lap) -> bool:
        """Whether the experimenter had this lap driven again."""
        return (lap.info.subject, lap.info.number) in self._excluded_laps

    def _interpolate_level(self, lap: Lap, at_s: float | None = None) -> BacLevel | None:
        curve, started = self._curves.get(lap.info.subject), lap.info.started
        if curve is None or started is None:
            return None
        start_s = started.timestamp()
        time_s = start_s + (lap.duration_s / 2 if at_s is None else at_s)
        return curve.interpolate_level(
            time_s, (start_s, start_s + lap.duration_s), meant_sober=lap.info.role != "test"
        )

    def _get_rating_labels(self, lap: Lap) -> dict[str, float]:
        """Labels from the nearest answer to each questionnaire that has a `label`."""
        if not (lap.info.started and (ratings := self._ratings.get(lap.info.subject))):
            return {}
        middle_s = lap.info.started.timestamp() + lap.duration_s / 2
        near = [(abs(answer.time_s - middle_s), name, answer.value) for name, answer in ratings]
        max_distance_s = self._max_distance_s + lap.duration_s / 2
        return {name: value for gap_s, name, value in sorted(near, reverse=True) if gap_s <= max_distance_s}
