"""Laps with their labels, and the one rule for which are scored and which are a subject's baseline."""

import glob
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from pathlib import Path

from telemetry.laps.lap import Lap, LapInfo
from telemetry.laps.lapfile import read_lap, read_lap_header
from telemetry.measures import Baseline, MeasureContext
from telemetry.study import DATABASE, StudyStore
from telemetry.study.access import allow_hidden_reads
from telemetry.study.checksums import read_verified_lap
from telemetry.study.labels import LabelIndex, Limb
from telemetry.study.visits import LapVisitStep, read_lap_visit_steps


@dataclass(frozen=True)
class LabelledLap:
    """A lap with its labels, treatment and measure context."""

    lap: Lap
    context: MeasureContext
    labels: Mapping[str, float]
    limb: Limb | None
    arm: str | None
    is_set_aside: bool
    visit: int
    step: str
    treatment: str | None
    is_placebo: bool  # on this visit
    target_g_per_l: float | None
    labels_at: Callable[[float], Mapping[str, float]]  # that many seconds in, since BAC moves in a long lap
    conditions: Mapping[str, str] = field(default_factory=dict)

    def get_exclusion_reason(self, label: str, personal_baseline: bool) -> str | None:
        if self.lap.info.role == "practice":
            return "practice"
        if not self.lap.complete:
            return "incomplete"
        if personal_baseline and self.lap.info.role == "baseline":
            return "serving as the personal baseline"
        return None if label in self.labels else f"with no {label} label"


def read_labelled_laps(study: StudyStore, subject: str | None = None) -> Iterator[LabelledLap]:
    """Yield the laps of `subject`, or of all. At most one subject's baseline laps stay in memory."""
    labels, pattern = (
        (LabelIndex(study, [subject]), glob.escape(subject)) if subject else (LabelIndex(study), "*")
    )
    for driver, laps in groupby(study.iter_laps(pattern), lambda lap: lap.info.subject):
        context = load_subject_context(study, driver, labels)
        yield from (attach_labels(lap, context, labels) for lap in laps)


def read_unlabelled_laps(study: StudyStore, subject: str) -> Iterator[LabelledLap]:
    """As `read_labelled_laps` with no label or treatment, so a blinded study returns them too."""
    context = load_subject_context(study, subject)
    positions = read_lap_visit_steps(study, subject)
    excluded = study.read_excluded_laps()
    for lap in study.iter_laps(glob.escape(subject)):
        is_set_aside = (subject, lap.info.number) in excluded
        position = positions.get(lap.info.number, LapVisitStep())
        yield LabelledLap(
            lap, context, {}, None, None, is_set_aside, *position, None, False, None, lambda _: {}
        )


def attach_labels(lap: Lap, context: MeasureContext, labels: LabelIndex) -> LabelledLap:
    record, (visit, step) = labels.get_visit_record(lap), labels.get_visit_step(lap)
    return LabelledLap(
        lap,
        context,
        labels.get_labels(lap),
        labels.get_limb(lap),
        labels.get_arm(lap.info.subject),
        labels.is_excluded(lap),
        visit,
        step,
        record.treatment,
        record.is_placebo,
        record.target_g_per_l,
        partial(labels.get_labels, lap),
        labels.get_conditions(lap),
    )


def load_subject_context(
    study: StudyStore, subject: str, labels: LabelIndex | None = None, laps: Iterable[Lap] | None = None
) -> MeasureContext:
    """`laps` supplies the subject's laps where they are in memory and not in files."""
    with allow_hidden_reads(study):  # only to tell whether a baseline lap was sober
        label_index = labels or LabelIndex(study, [subject])
    if laps is None:  # they are read only if a measure asks, by when the study may be closed
        checksums = study.read_checksums(subject)
        laps = (
            read_verified_lap(path, sha256) for path, sha256 in checksums.items() if _has_baseline_tag(path)
        )
    baseline = (
        lap
        for lap in laps
        if lap.info.role == "baseline"
        and lap.complete
        and not label_index.is_excluded(lap)
        and label_index.is_sober(lap)
    )
    visits = {number: visit_step.visit for number, visit_step in read_lap_visit_steps(study, subject).items()}
    return MeasureContext(study.thresholds, SameDayBaseline(baseline, visits))


class SameDayBaseline(Baseline):
    """Prefers the laps of the same visit, where that visit has any on the track."""

    def __init__(self, laps: Iterable[Lap], visits: Mapping[int, int]) -> None:
        super().__init__(laps)
        self._visits = visits

    def select_laps(self, info: LapInfo) -> tuple[Lap, ...]:
        visit = self._visits.get(info.number, 1)
        same_day = Baseline(
            lap for lap in self.laps if self._visits.get(lap.info.number, 1) == visit
        ).select_laps(info)
        is_on_track = any(lap.info.road.name == info.road.name for lap in same_day)
        return same_day if is_on_track else super().select_laps(info)


def read_lap_with_context(path: Path) -> tuple[Lap, MeasureContext]:
    """A lap file outside a study has the default thresholds and no baseline."""
    study_path = path.resolve().parent.parent.parent
    if (study_path / DATABASE).is_file():
        with StudyStore(study_path) as study:
            if sha256 := study.get_checksum(path.resolve()):
                lap = read_verified_lap(path, sha256)
                return lap, load_subject_context(study, lap.info.subject)
    return read_lap(path), MeasureContext()


def _has_baseline_tag(path: Path) -> bool:
    """Reads only the header, to avoid parsing every other lap twice."""
    return read_lap_header(path).get("role") == "baseline"
