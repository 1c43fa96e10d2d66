"""Everything that `racer style` reports, as plain data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from models.style.agreement import STYLES, UNCLASSIFIED, Agreement, compute_agreement, compute_fleiss_kappa
from models.style.bend_features import BendFeatures, compute_nanmean
from models.style.bend_loading import StudyBends, read_planted_styles
from models.style.classification import OTHER_SEED_COUNT, RESAMPLES, Classification
from models.style.motion import compute_motion_in_mind, compute_velocity
from models.style.trends import (
    LapPeriod,
    compare_novice_and_veteran,
    compute_lap_styles,
    compute_practice_curves,
)
from models.style.votes import (
    Vote,
    count_votes_by_replay,
    count_votes_by_subject,
    get_voted_types,
    read_votes,
)
from telemetry.measures import Thresholds
from telemetry.study import StudyStore


@dataclass(frozen=True)
class ClusterSummary:
    clips: int
    centre: list[float]
    operations: float
    speed_mps: float
    jitter_deg: float
    overlap: float | None


@dataclass(frozen=True)
class DriverType:
    type: str | None
    counts: dict[str, int]
    shares: dict[str, float]
    near_tie: bool
    sureness: float | None
    halves: tuple[str | None, str | None]


@dataclass(frozen=True)
class ClusteringSummary:
    """The paper's Table 5 under one set of features."""

    features: list[str]
    untyped_clips: int
    clusters: dict[str, ClusterSummary]
    drivers: dict[str, DriverType]
    resamples: int
    other_seeds: int
    same_under_other_seeds: int | None
    halves: Agreement
    against_votes: Agreement | None
    against_planted: Agreement | None


@dataclass(frozen=True)
class PeriodSummary:
    laps: int
    operations: float
    type: str | None


@dataclass(frozen=True)
class VoteSummary:
    raters: int
    votes: int
    fleiss_kappa: float
    counts: dict[str, dict[str, int]]
    types: dict[str, str | None]


@dataclass(frozen=True)
class StyleSummary:
    simulated: bool
    sources: list[str]
    subjects: int
    laps: int
    clips: int
    thresholds: Thresholds
    feature_set: str  # the source of `types`, `novice` and `veteran`
    types: dict[str, str | None]
    motion: dict[str, dict[str, float]]  # the paper's Table 4, with N
    groupings: dict[str, ClusteringSummary]
    practice: dict[str, dict[str, float]]  # N by track and lap number
    novice: dict[str, PeriodSummary]
    veteran: dict[str, PeriodSummary]
    votes: VoteSummary | None
    notes: list[str]


def summarise_styles(
    study: StudyStore,
    study_bends: StudyBends,
    classifications: Sequence[Classification],
    seed: int,
    *,
    refit: bool,
) -> StyleSummary:
    """The reported types come from the first of `classifications`."""
    primary, bends = classifications[0], study_bends.bends
    votes = [vote for vote in read_votes(study) if vote.subject in primary.counts_by_subject]
    planted, laps = read_planted_styles(study), compute_lap_styles(primary, study_bends.bac_g_per_l)
    periods = compare_novice_and_veteran(laps)
    return StyleSummary(
        simulated=bends.simulated or primary.model.simulated,
        sources=list(study_bends.laps_by_source),
        subjects=len(primary.counts_by_subject),
        laps=len(laps),
        clips=len(bends),
        thresholds=bends.thresholds,
        feature_set=primary.model.feature_set,
        types={subject: style_counts.style for subject, style_counts in primary.counts_by_subject.items()},
        motion=_summarise_motion(bends),
        groupings={
            classification.model.feature_set: _summarise_clustering(
                classification, votes, planted, seed, refit
            )
            for classification in classifications
        },
        practice={
            track: {str(number): operations for number, operations in curve.items()}
            for track, curve in compute_practice_curves(laps).items()
        },
        novice={subject: _summarise_period(novice) for subject, (novice, _) in periods.items()},
        veteran={subject: _summarise_period(veteran) for subject, (_, veteran) in periods.items()},
        votes=_summarise_votes(votes) if votes else None,
        notes=_collect_notes(study, primary, refit),
    )


def _summarise_motion(bends: BendFeatures) -> dict[str, dict[str, float]]:
    """Compute each driver's row from their mean N, as the paper does from v. F1 is the mean over bends."""
    table, force = {}, bends.motion.F1
    for subject, rows in bends.group_rows_by_subject().items():
        operations = compute_nanmean(bends.operations[rows])
        motion = compute_motion_in_mind(compute_velocity(operations), np.array(np.nan))._asdict()
        table[subject] = {"N": operations, **{name: float(value) for name, value in motion.items()}}
        table[subject]["F1"] = compute_nanmean(force[rows])
    return table


def _summarise_clusters(
    classification: Classification, overlap: Mapping[str, float] | None
) -> dict[str, ClusterSummary]:
    clusters = {}
    for index, style in enumerate(STYLES):
        members = classification.bends.take(classification.styles == index)
        clusters[style] = ClusterSummary(
            len(members),
            classification.model.centres[style],
            compute_nanmean(members.operations),
            compute_nanmean(members.speed_mps),
            compute_nanmean(members.jitter_deg),
            overlap[style] if overlap else None,
        )
    return clusters


def _summarise_clustering(
    classification: Classification, votes: Sequence[Vote], planted: Mapping[str, str], seed: int, refit: bool
) -> ClusteringSummary:
    stability, (first, second) = (
        classification.compute_stability(seed, refit=refit),
        classification.classify_halves(),
    )
    driver_types = {
        subject: DriverType(
            style_counts.style,
            style_counts.counts,
            style_counts.shares,
            style_counts.is_near_tie,
            stability.sureness.get(subject),
            (first.get(subject), second.get(subject)),
        )
        for subject, style_counts in classification.counts_by_subject.items()
    }
    return ClusteringSummary(
        features=classification.model.features,
        untyped_clips=int((classification.styles == UNCLASSIFIED).sum()),
        clusters=_summarise_clusters(classification, stability.overlap),
        drivers=driver_types,
        resamples=RESAMPLES,
        other_seeds=OTHER_SEED_COUNT * refit,
        same_under_other_seeds=stability.same_under_other_seeds,
        halves=compute_agreement(first, second),
        against_votes=compute_agreement(classification.types, get_voted_types(votes)) if votes else None,
        against_planted=compute_agreement(classification.types, planted)
        if planted.keys() & classification.types.keys()
        else None,
    )


def _summarise_period(period: LapPeriod) -> PeriodSummary:
    return PeriodSummary(period.laps, period.operations, period.style_counts.style)


def _summarise_votes(votes: Sequence[Vote]) -> VoteSummary:
    counts_by_subject = count_votes_by_subject(votes)
    return VoteSummary(
        len({vote.rater for vote in votes}),
        len(votes),
        compute_fleiss_kappa(count_votes_by_replay(votes)),
        {subject: style_counts.counts for subject, style_counts in counts_by_subject.items()},
        {subject: style_counts.style for subject, style_counts in counts_by_subject.items()},
    )


def _collect_notes(study: StudyStore, classification: Classification, refit: bool) -> list[str]:
    bends, model = classification.bends, classification.model
    driver_counts = {
        track: len(set(bends.subjects[bends.tracks == track])) for track in sorted(set(bends.tracks))
    }
    sparse_tracks = ", ".join(track for track, count in driver_counts.items() if count < len(STYLES))
    unfitted_tracks = ", ".join(track for track in driver_counts if track not in model.means)
    unclassified_subjects = ", ".join(
        subject for subject in study.list_subjects() if subject not in classification.types
    )
    conditional_notes = [
        (refit, "Three styles are always found, so a type is relative to the others on the same track."),
        (
            refit and sparse_tracks,
            f"Under three people drove {sparse_tracks}, so types there say little about a driver.",
        ),
        (len(set(bends.sources)) > 1, "Sources are pooled, so a type may reflect the device or simulator."),
        (unfitted_tracks, f"The style model types no bend of {unfitted_tracks}."),
        (not refit and model.simulated, "The style model was fitted to simulated drivers."),
        (unclassified_subjects, f"No bend here was typed for {unclassified_subjects}."),
    ]
    return [note for applies, note in conditional_notes if applies]
