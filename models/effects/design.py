"""Infer a study's design, and so its valid comparisons, from the subjects' treatments."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal

from pandas import DataFrame

from models.effects.conditions import get_treatment_doses
from models.effects.settings import ModelSettings
from telemetry.errors import InputError
from telemetry.importers.run_list import normalise_treatment
from telemetry.study.visits import PLACEBO

DesignKind = Literal["crossover", "parallel", "before and after"]

BASELINE, TEST = "baseline", "test"  # the conditions compared if there are fewer than two treatments
UNKNOWN_TREATMENT = "?"
CONTROL_NAMES = (PLACEBO, "control", "sober", "none", "baseline")
MIN_CROSSED_FRACTION = 0.25  # of subjects with two treatments, in a crossover that no protocol declares
MIN_DOSE_GAP = 0.1  # between the two lowest doses, as a fraction of the highest, to tell them apart


@dataclass(frozen=True)
class TreatmentDesign:
    kind: DesignKind
    reference: str
    treatments: tuple[str, ...]  # each is compared with the reference
    has_placebo: bool
    sequences: Mapping[str, tuple[str, ...]]  # each subject's treatments, by period
    settings: ModelSettings = field(default_factory=ModelSettings)
    returning_subjects: tuple[str, ...] = ()  # of parallel arms, whose second treatment is left out
    dose_name: str = ""
    doses: Mapping[str, float] = field(default_factory=dict)  # by treatment
    conditions: tuple[str, ...] = ()  # imported columns that vary within a visit
    factor_levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # by treatment


def assign_periods(table: DataFrame) -> DataFrame:
    """Add `period`, which counts a site's visits with a treatment from 1, and is 0 for any other visit.

    If a visit has several treatments, each is a period, in the order of its first drive.
    """
    keys = ["site", "subject", "visit", "treatment"]
    first_laps = table[~table.is_baseline & (table.treatment != "")].groupby(keys, as_index=False).lap.min()
    first_laps["order"] = first_laps.groupby(keys[:3]).lap.rank(method="first")
    first_laps["slot"] = first_laps.groupby(["visit", "order"]).ngroup()
    periods = first_laps.assign(period=first_laps.groupby("site").slot.rank(method="dense"))
    by_treatment = table[keys].merge(periods, how="left", on=keys).period
    by_visit = table[keys].merge(
        periods.groupby(["site", "visit"]).period.min(), how="left", on=["site", "visit"]
    )
    return table.assign(period=by_treatment.fillna(by_visit.period).fillna(0).to_numpy(int))


def infer_design(
    table: DataFrame,
    placebos: Collection[str],
    targets_g_per_l: Mapping[str, Collection[float]],
    allocated_sequences: Mapping[str, tuple[str, ...]],
    settings: ModelSettings,
) -> TreatmentDesign:
    """Infer the design. A subject absent from `allocated_sequences` gets the sequence observed in `table`."""
    test_rows = table[~table.is_baseline & (table.treatment != "")]
    dose_name, doses = get_treatment_doses(test_rows, targets_g_per_l)
    names = sorted(
        set(test_rows.treatment),
        key=lambda name: (name not in placebos, not _is_control(name), doses.get(name, 0), name.lower()),
    )
    sequences = {**_infer_sequences(test_rows), **allocated_sequences}
    if len(names) < 2:
        match_treatment(settings.reference or BASELINE, [BASELINE, *names])
        treatments = (names[0] if names else TEST,)
        return TreatmentDesign("before and after", BASELINE, treatments, False, sequences, settings)
    reference = (
        match_treatment(settings.reference, names)
        if settings.reference
        else find_reference(names, placebos, doses)
    )
    if reference is None:
        raise InputError(
            f"Cannot tell which of {', '.join(names):.300} the others should be compared with. "
            "Name it with --reference."
        )
    is_crossed = test_rows.groupby("subject").treatment.nunique() > 1
    is_declared = bool(allocated_sequences) and is_crossed.any()
    is_crossover = is_declared or (is_crossed.sum() > 1 and is_crossed.mean() >= MIN_CROSSED_FRACTION)
    return TreatmentDesign(
        "crossover" if is_crossover else "parallel",
        reference,
        tuple(name for name in names if name != reference),
        names[0] in placebos,
        sequences,
        settings,
        () if is_crossover else tuple(is_crossed.index[is_crossed]),
        dose_name,
        doses,
    )


def find_reference(
    names: Collection[str], placebos: Collection[str], doses: Mapping[str, float]
) -> str | None:
    """Return the only placebo, or else the only control, or else the clearly lowest dose, or else None."""
    if marked := [name for name in names if name in placebos]:
        similar = [name for name in names if name.lower().startswith(PLACEBO) and "+" not in name]
        return marked[0] if len({*marked, *similar}) == 1 else None
    if controls := [name for name in names if _is_control(name)]:
        return controls[0] if len(controls) == 1 else None
    if not doses:
        return None
    lowest, second = sorted(names, key=doses.__getitem__)[:2]
    return lowest if doses[second] - doses[lowest] > MIN_DOSE_GAP * max(doses.values()) else None


def _is_control(name: str) -> bool:
    return all(part in CONTROL_NAMES or part.endswith(" 0") for part in name.lower().split(" + "))


def match_treatment(reference: str, names: Collection[str]) -> str:
    for name in names:
        if normalise_treatment(name) == normalise_treatment(reference):
            return name
    raise InputError(f"Invalid reference {reference!r:.60}: expected one of {', '.join(names):.300}.")


def _infer_sequences(test_rows: DataFrame) -> dict[str, tuple[str, ...]]:
    """Return each subject's observed treatment sequence.

    A sequence with missed periods is replaced by the complete sequence that matches it, if exactly one does.
    """
    treatment_by_period = dict(
        zip(zip(test_rows.subject, test_rows.period, strict=True), test_rows.treatment, strict=True)
    )
    periods = sorted(set(test_rows.period))
    observed_sequences = {
        subject: tuple(treatment_by_period.get((subject, period), UNKNOWN_TREATMENT) for period in periods)
        for subject in test_rows.subject.unique()
    }
    complete_sequences = {
        sequence for sequence in observed_sequences.values() if UNKNOWN_TREATMENT not in sequence
    }

    def impute_sequence(sequence: tuple[str, ...]) -> tuple[str, ...]:
        matches = [
            candidate
            for candidate in complete_sequences
            if all(
                observed in (expected, UNKNOWN_TREATMENT)
                for observed, expected in zip(sequence, candidate, strict=True)
            )
        ]
        return matches[0] if len(matches) == 1 else sequence

    return {subject: impute_sequence(sequence) for subject, sequence in observed_sequences.items()}
