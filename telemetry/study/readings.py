"""Breath readings and drinks, as a study keeps them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from telemetry.errors import InputError
from telemetry.study import StudyStore
from telemetry.study.access import allow_hidden_reads

EPSILON_G_PER_L = 1e-9
METER_ERROR_G_PER_L = 0.05  # the most that two valid samples may differ by


@dataclass(frozen=True)
class Labelling:
    """Which readings may label a lap. A protocol sets these, as the study's setting "labelling"."""

    reach_min: float = 10.0  # the furthest that the nearest reading may be
    mouth_alcohol_min: float = 20.0  # a reading sooner than this after a sip measures the mouth


class BreathSample(NamedTuple):
    subject: str
    test: int
    time_s: float
    g_per_l: float | None  # None once voided
    typed: str
    unit: str
    ratio: float | None
    device: str
    corrects: int | None = None
    reason: str = ""
    import_number: int | None = None


class BreathTest(NamedTuple):
    number: int
    time_s: float
    g_per_l: float
    samples_g_per_l: tuple[float, ...]
    is_imported: bool = False


class Drink(NamedTuple):
    first_sip_s: float
    last_sip_s: float | None  # None while it is under way
    ethanol_g: float | None
    import_number: int | None = None

    def has_mouth_alcohol_at(self, time_s: float, mouth_alcohol_min: float) -> bool:
        """Whether a reading at this time would measure alcohol left in the mouth."""
        if self.last_sip_s is None:
            return time_s >= self.first_sip_s
        return self.first_sip_s <= time_s < self.last_sip_s + 60 * mouth_alcohol_min


def add_breath_sample(study: StudyStore, sample: BreathSample) -> None:
    study.db.insert("readings", [(None, *sample)])


def read_breath_samples(study: StudyStore, subject: str) -> dict[int, BreathSample]:
    """Each breath sample as last corrected, by the ID of its first row."""
    samples = {}
    for row_id, *fields in study.db.execute(
        "SELECT * FROM readings WHERE subject = ? ORDER BY id", [subject]
    ):
        sample = BreathSample(*fields)
        samples[sample.corrects or row_id] = sample
    return samples


def get_next_test_number(study: StudyStore, subject: str) -> int:
    return (study.db.fetch_value("SELECT max(test) FROM readings WHERE subject = ?", [subject]) or 0) + 1


def read_breath_tests(study: StudyStore, subject: str) -> list[BreathTest]:
    """The subject's breath tests, sorted by time."""
    by_test = defaultdict(list)
    for sample in read_breath_samples(study, subject).values():
        if sample.g_per_l is not None:
            by_test[sample.test].append((sample.time_s, sample.g_per_l, sample.import_number))
    tests = []
    for number, samples in by_test.items():
        times_s, values, imports = zip(*samples, strict=True)
        tests.append(
            BreathTest(number, fmean(times_s), average_closest_samples(values), values, any(imports))
        )
    return sorted(tests, key=lambda test: test.time_s)


def average_closest_samples(values_g_per_l: Sequence[float]) -> float:
    """The mean of the two closest samples, or of all pairs that tie for closest."""
    pairs = list(pairwise(sorted(values_g_per_l)))
    if not pairs:
        return values_g_per_l[0]
    closest = min(high - low for low, high in pairs)
    return fmean((low + high) / 2 for low, high in pairs if high - low <= closest + EPSILON_G_PER_L)


def add_drink(study: StudyStore, subject: str, drink: Drink, *, is_struck_out: bool = False) -> None:
    study.db.insert("drinks", [(subject, *drink, is_struck_out)])


def read_drinks(study: StudyStore, subject: str) -> list[Drink]:
    """The subject's drinks that are not voided, sorted by time."""
    rows = study.db.execute("SELECT * FROM drinks WHERE subject = ? ORDER BY first_sip_s, rowid", [subject])
    return [Drink(*row[1:-1]) for row in {row[1]: row for row in rows}.values() if not row[-1]]


def get_last_import_number(study: StudyStore) -> int:
    """0 before any import of readings."""
    tables = ("readings", "drinks")
    return max(int(study.db.fetch_value(f"SELECT max(import_number) FROM {table}") or 0) for table in tables)


def undo_last_import(study: StudyStore, reason: str) -> int:
    """Undo the latest import that is still in effect, and return the number of samples and drinks."""
    with study.transaction(), allow_hidden_reads(study):
        for number in range(get_last_import_number(study), 0, -1):
            if undone_count := _undo_import(study, number, reason):
                return undone_count
    raise InputError(f"{study.path} has no import of readings to take back.")


def _undo_import(study: StudyStore, number: int, reason: str) -> int:
    """Restore each row that import `number` last wrote to its previous value, or void it."""
    undone_count = 0
    for subject in study.list_subjects():
        rows = [
            (row[0], BreathSample(*row[1:]))
            for row in study.db.execute("SELECT * FROM readings WHERE subject = ?", [subject])
        ]
        for sample_id, sample in read_breath_samples(study, subject).items():
            if sample.import_number == number:
                before = [
                    version
                    for row_id, version in rows
                    if sample_id in (row_id, version.corrects) and (version.import_number or 0) < number
                ]
                restored = (
                    before[-1] if before else sample._replace(g_per_l=None, typed="", import_number=None)
                )
                add_breath_sample(study, restored._replace(corrects=sample_id, reason=reason))
                undone_count += 1
        drinks = study.db.execute("SELECT * FROM drinks WHERE subject = ? ORDER BY rowid", [subject])
        for last in {row[1]: row for row in drinks}.values():
            if last[4] == number:
                earlier = [row for row in drinks if row[1] == last[1] and (row[4] or 0) < number]
                study.db.insert("drinks", [earlier[-1] if earlier else (*last[:4], None, True)])
                undone_count += 1
    return undone_count
