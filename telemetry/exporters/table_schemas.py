"""Columns and rows of the exported laps, readings, drinks, answers and participants."""

from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from telemetry.laps.lap import describe_source
from telemetry.study import StudyStore, event_log
from telemetry.study.answers import read_answers
from telemetry.study.labelled_laps import LabelledLap
from telemetry.study.labels import LabelIndex
from telemetry.study.readings import read_breath_samples, read_breath_tests, read_drinks
from telemetry.study.visits import VisitRecord, find_visit_record, read_visit_records
from telemetry.tabular.writer import Cells, Column

SUBJECT_COLUMN = Column("subject", "The subject's pseudonym.")
VISIT_COLUMNS = (
    Column("visit", "The visit's number in the protocol, from 1."),
    Column("treatment", "What was given on that visit."),
    Column("target_g_per_l", "The BAC that the visit's dose aimed at.", "g/l"),
    Column("step", "The step of the protocol, or of the run list."),
)
# Quasi-identifiers, which external data could link to a subject. The dose is computed from body measurements.
IDENTIFYING_COLUMNS = frozenset(
    {"sex", "age", "height_cm", "weight_kg", "ethanol_g", "started", "time", "device"}
)
LAP_COLUMNS = (
    Column("lap", "The lap's position among the subject's laps, from 1."),
    Column("role", "practice, baseline or test."),
    Column("track", "The track's name."),
    Column("source", "Who or what drove, and with what. Laps of different sources are not comparable."),
    Column("complete", "1 if the lap was finished, and 0 if it was cut short."),
    Column("set_aside", "1 if the experimenter had the lap driven again. Such a lap has no labels."),
    Column("arm", "The arm of the protocol that the subject was allocated to."),
    Column("limb", "Whether the BAC was rising, at its peak or falling."),
    *VISIT_COLUMNS,
)
BAC_COLUMN = Column(
    "bac", "Blood alcohol at the middle of the lap or window, from breath readings or as imported.", "g/l"
)


class LapMetadata:
    """Metadata, label and condition columns of a lap. Headings avoid `reserved_names`, the other columns.

    Conditions are free text, which could identify a subject, so they need `identifying`.
    """

    def __init__(self, study: StudyStore, reserved_names: Collection[str], identifying: bool = True) -> None:
        labels = LabelIndex(study)
        self._label_names, self._condition_names = labels.names, labels.condition_names if identifying else []
        used_names = {*reserved_names, *(column.name for column in LAP_COLUMNS)}
        self.columns = list(LAP_COLUMNS)
        for kind, names in (("label", self._label_names), ("condition", self._condition_names)):
            for name in names:
                heading = name
                while heading in used_names or (heading != name and heading in names):
                    heading = f"{kind}_{heading}"
                used_names.add(heading)
                description = f"The {kind} {name}, as it was given."
                self.columns.append(BAC_COLUMN if heading == "bac" else Column(heading, description))
        self.condition_columns = self.columns[len(LAP_COLUMNS) + len(self._label_names) :]

    def get_cells(self, labelled_lap: LabelledLap, at_s: float | None = None) -> list[object]:
        """Return the cells of `columns`, with labels at `at_s` into the lap, by default its midpoint."""
        lap, info = labelled_lap.lap, labelled_lap.lap.info
        labels = (
            labelled_lap.labels if at_s is None else {**labelled_lap.labels, **labelled_lap.labels_at(at_s)}
        )
        return [
            *(info.number, info.role, info.road.name, describe_source(info), lap.complete),
            *(labelled_lap.is_set_aside, labelled_lap.arm, labelled_lap.limb),
            *(
                labelled_lap.visit,
                labelled_lap.treatment,
                labelled_lap.target_g_per_l,
                labelled_lap.step or None,
            ),
            *map(labels.get, self._label_names),
            *map(labelled_lap.conditions.get, self._condition_names),
        ]


ItemTexts = Mapping[tuple[str, str], str]  # by questionnaire and item


class TimedTable(NamedTuple):
    """A timestamped table. `rows(study, subject)` yields (timestamp, cells of `columns`)."""

    name: str
    description: str
    time_description: str
    columns: tuple[Column, ...]
    rows: Callable[[StudyStore, str], Iterator[tuple[datetime, Cells]]]


def _make_visit_lookup(
    study: StudyStore, subject: str
) -> Callable[[float, str | None], tuple[datetime, Cells]]:
    """Return a function from `time_s` and `step` to a UTC datetime and the cells of VISIT_COLUMNS."""
    visits = read_visit_records(study, subject)
    visits_by_number = {record.visit: record for record in visits}

    def lookup_visit(time_s: float, step: str | None) -> tuple[datetime, Cells]:
        visit_number = find_visit_record(visits, time_s).visit
        record = visits_by_number.get(visit_number, VisitRecord())
        return datetime.fromtimestamp(time_s, UTC), (
            visit_number,
            record.treatment,
            record.target_g_per_l,
            step,
        )

    return lookup_visit


def _iter_reading_rows(study: StudyStore, subject: str) -> Iterator[tuple[datetime, Cells]]:
    test_results = {test.number: test.g_per_l for test in read_breath_tests(study, subject)}
    steps = {
        entry.detail["test"]: entry.step
        for entry in event_log.read_entries(study, subject)
        if entry.kind == "done" and "test" in entry.detail
    }
    lookup_visit = _make_visit_lookup(study, subject)
    for sample in sorted(read_breath_samples(study, subject).values(), key=lambda sample: sample.time_s):
        if sample.g_per_l is not None:
            timestamp, visit_cells = lookup_visit(sample.time_s, steps.get(sample.test))
            input_cells = (sample.typed, sample.unit, sample.ratio, sample.device, bool(sample.corrects))
            yield (
                timestamp,
                (sample.test, sample.g_per_l, test_results[sample.test], *input_cells, *visit_cells),
            )


def _iter_drink_rows(study: StudyStore, subject: str) -> Iterator[tuple[datetime, Cells]]:
    drink_entries = [entry for entry in event_log.read_entries(study, subject) if "minutes" in entry.detail]
    lookup_visit = _make_visit_lookup(study, subject)
    for first_sip_s, last_sip_s, ethanol_g, _ in read_drinks(study, subject):
        step = next(
            (entry.step for entry in drink_entries if last_sip_s and 0 <= entry.time_s - last_sip_s < 60),
            None,
        )
        timestamp, visit_cells = lookup_visit(first_sip_s, step)
        yield timestamp, (last_sip_s and last_sip_s - first_sip_s, ethanol_g, *visit_cells)


def _iter_answer_rows(
    item_texts: ItemTexts, study: StudyStore, subject: str
) -> Iterator[tuple[datetime, Cells]]:
    lookup_visit = _make_visit_lookup(study, subject)
    for time_s, step, questionnaire, item, value in read_answers(study, subject):
        timestamp, (*visit_cells, _) = lookup_visit(time_s, step)
        yield (
            timestamp,
            (step, questionnaire, item, value, item_texts.get((questionnaire, item)), *visit_cells),
        )


READINGS_TABLE = TimedTable(
    "readings",
    "One row for each blow into the breathalyser, as last corrected. Struck-out blows are left out.",
    "When the subject blew.",
    (
        Column("test", "Shared by the subject's blows that make one breath test."),
        Column("bac", "Blood alcohol from this blow.", "g/l"),
        Column("test_bac", "The breath test's result: the mean of its two closest blows.", "g/l"),
        Column("typed", "The reading as it was typed."),
        Column("unit", "The unit of the typed reading."),
        Column("ratio", "The ratio of blood to breath that converted a breath unit."),
        Column("device", "The breathalyser."),
        Column("corrected", "1 if this replaces what was first typed."),
        *VISIT_COLUMNS,
    ),
    _iter_reading_rows,
)
DRINKS_TABLE = TimedTable(
    "drinks",
    "One row for each drink.",
    "The first sip.",
    (
        Column("drinking_s", "From the first sip to the last.", "s"),
        Column("ethanol_g", "Ethanol as served: 0 for a placebo.", "g"),
        *VISIT_COLUMNS,
    ),
    _iter_drink_rows,
)


def list_timed_tables(item_texts: ItemTexts) -> list[TimedTable]:
    answers = TimedTable(
        "answers",
        "One row for each item or score of a questionnaire, guess at the treatment, or result from outside.",
        "When it was answered.",
        (
            VISIT_COLUMNS[-1],
            Column("questionnaire", "The questionnaire's name."),
            Column("item", "An item's number from 1, or the name of a score or result."),
            Column("value", "The answer or the score."),
            Column("text", "What the item asks."),
            *VISIT_COLUMNS[:-1],
        ),
        partial(_iter_answer_rows, item_texts),
    )
    return [READINGS_TABLE, DRINKS_TABLE, answers]


BODY_COLUMNS = (
    Column("sex", "As used for body water."),
    Column("age", "At the last weighing.", "years"),
    Column("height_cm", "At the last weighing.", "cm"),
    Column("weight_kg", "At the last weighing.", "kg"),
)
PARTICIPANT_COLUMNS = (
    SUBJECT_COLUMN,
    Column("arm", "Their arm, or in a crossover their order of treatments."),
    Column("visits", "How many of the protocol's visits they began."),
    Column("visits_missed", "How many were recorded as missed."),
    Column("dropped_out", "1 if they left the study before its end."),
    Column("replacement", "1 if they took over a place that was left."),
    *BODY_COLUMNS,
)


def iter_participant_rows(study: StudyStore) -> Iterator[Cells]:
    labels = LabelIndex(study)
    for subject in study.list_subjects():
        entries = event_log.read_entries(study, subject)
        kinds = [entry.kind for entry in entries]
        body = event_log.find_last_body(entries)
        yield (
            subject,
            labels.get_arm(subject),
            len({visit.visit for visit in read_visit_records(study, subject)}) or 1,
            kinds.count("visit missed"),
            "dropped out" in kinds,
            any(entry.detail.get("is_replacement") for entry in entries),
            *(body.get(column.name) for column in BODY_COLUMNS),
        )
