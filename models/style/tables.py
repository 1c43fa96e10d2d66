"""Formatting a style summary as tables and remarks, for both the terminal and the report."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from models.style.agreement import STYLES, Agreement
from models.style.bend_features import compute_nanmean
from models.style.motion import MotionInMind
from models.style.summary import ClusteringSummary, DriverType, StyleSummary, VoteSummary

TITLES = {"handling": "cornering pace and steering jitter", "paper": "the paper's F1, Ep and acceleration"}
MISSING = "-"


class StyleTable(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    remarks: list[str]


def build_tables(summary: StyleSummary) -> Iterator[StyleTable]:
    yield build_motion_table(summary)
    for feature_set, grouping in summary.groupings.items():
        yield build_clusters_table(feature_set, grouping)
        yield build_types_table(feature_set, grouping, summary.votes)
    if summary.novice:
        yield build_practice_table(summary)
    if summary.votes:
        yield build_votes_table(summary.votes)


def build_motion_table(summary: StyleSummary) -> StyleTable:
    names = ["N", *MotionInMind._fields]
    average = {name: compute_nanmean([row[name] for row in summary.motion.values()]) for name in names}
    rows = [
        [subject, *(format_value(row[name], ".2f" if name == "N" else ".4f") for name in names)]
        for subject, row in [*summary.motion.items(), ("Average", average)]
    ]
    remark = "N is wheel operations a bend, and v = 1/N."
    return StyleTable("Motion in mind (the paper's Table 4)", ["Driver", *names], rows, [remark])


def build_clusters_table(feature_set: str, grouping: ClusteringSummary) -> StyleTable:
    rows = [
        [
            style,
            str(cluster.clips),
            *(format_value(value, ".2f") for value in (*cluster.centre, cluster.operations)),
            format_value(cluster.speed_mps * 3.6, ".1f"),
            format_value(cluster.jitter_deg, ".2f"),
            format_value(cluster.overlap, ".2f"),
        ]
        for style, cluster in grouping.clusters.items()
    ]
    remarks = ["Centres are in standard deviations."]
    if grouping.other_seeds:
        remarks.append("Stability is the overlap with the same cluster in a resample: 1 is exact.")
    remarks += get_cluster_warnings(grouping)
    header = ["Cluster", "Bends", *grouping.features, "N", "km/h", "Jitter (deg)", "Stability"]
    return StyleTable(f"Clusters by {TITLES[feature_set]}", header, rows, remarks)


def build_types_table(feature_set: str, grouping: ClusteringSummary, votes: VoteSummary | None) -> StyleTable:
    header = ["Driver", *map(str.title, STYLES), "Shares", "Type", "Sure", "First half", "Second half"]
    rows = [
        [
            subject,
            *(str(driver.counts[style]) for style in STYLES),
            " ".join(f"{format_value(fraction, '.0%'):>4}" for fraction in driver.shares.values()),
            format_driver_type(driver),
            format_value(driver.sureness, ".0%"),
            *(style or MISSING for style in driver.halves),
            *([votes.types.get(subject) or MISSING] if votes else []),
        ]
        for subject, driver in grouping.drivers.items()
    ]
    title = f"Types by {TITLES[feature_set]} (the paper's Table 5)"
    return StyleTable(
        title, header + (["Raters"] if votes else []), rows, list(_describe_stability(grouping))
    )


def build_practice_table(summary: StyleSummary) -> StyleTable:
    rows = []
    for subject, novice in summary.novice.items():
        periods = novice, summary.veteran[subject]
        cells = [format_value(period.operations, ".2f") for period in periods]
        rows.append([subject, str(novice.laps), *cells, *(period.type or MISSING for period in periods)])
    increase_count = sum(
        summary.veteran[subject].operations > first_period.operations
        for subject, first_period in summary.novice.items()
    )
    return StyleTable(
        "Novice and veteran: each driver's first and last laps",
        ["Driver", "Laps each", "Novice N", "Veteran N", "Novice type", "Veteran type"],
        rows,
        [f"N rose with practice for {increase_count} of {len(rows)} drivers."],
    )


def build_votes_table(votes: VoteSummary) -> StyleTable:
    rows = [
        [subject, *(str(counts[style]) for style in STYLES), votes.types[subject] or "tie"]
        for subject, counts in sorted(votes.counts.items())
    ]
    remark = f"Votes: {votes.votes}. Raters: {votes.raters}."
    if not math.isnan(votes.fleiss_kappa):
        remark += f" Among the raters, Fleiss' kappa is {votes.fleiss_kappa:.2f}."
    return StyleTable("Raters' votes", ["Driver", *map(str.title, STYLES), "Voted type"], rows, [remark])


def get_cluster_warnings(grouping: ClusteringSummary) -> Iterator[str]:
    speeds_mps = [cluster.speed_mps for cluster in grouping.clusters.values()]
    if speeds_mps != sorted(speeds_mps):
        yield "Speed does not rise from cautious to aggressive, so read the names with care."
    if grouping.untyped_clips:
        yield f"{grouping.untyped_clips:,} bends could not be typed."


def _describe_stability(grouping: ClusteringSummary) -> Iterator[str]:
    yield f"Sure is the share of {grouping.resamples} resamples of the bends that give the same type."
    if grouping.other_seeds:
        yield (
            f"Same type under {grouping.other_seeds} other k-means seeds: "
            f"{grouping.same_under_other_seeds} of {len(_get_classified_drivers(grouping))} drivers."
        )
    yield from describe_agreements(grouping, with_kappa=True)


def describe_agreements(grouping: ClusteringSummary, *, with_kappa: bool = False) -> Iterator[str]:
    agreements = {
        "Same type in the first and second half of their bends": grouping.halves,
        "Same type as the raters gave": grouping.against_votes,
        "Same type as was planted (simulated)": grouping.against_planted,
    }
    yield from (
        f"{label}: {_format_agreement(result, with_kappa)}" for label, result in agreements.items() if result
    )
    classified_drivers = _get_classified_drivers(grouping)
    if len(classified_drivers) > 1 and len({driver.type for driver in classified_drivers} - {None}) == 1:
        yield "Only one type was found, so these features do not tell these drivers apart."


def _get_classified_drivers(grouping: ClusteringSummary) -> list[DriverType]:
    return [driver for driver in grouping.drivers.values() if driver.sureness is not None]


def _format_agreement(result: Agreement, with_kappa: bool) -> str:
    kappa = f"; kappa {result.kappa:z.2f}" if with_kappa and not math.isnan(result.kappa) else ""
    return f"{result.same} of {result.drivers} drivers (chance gives {result.same_by_chance:.1f}{kappa})."


def format_driver_type(driver: DriverType) -> str:
    if driver.type is None:
        return "tie" if any(driver.counts.values()) else MISSING
    return f"{driver.type} (near tie)" if driver.near_tie else driver.type


def format_value(value: float | None, format_spec: str) -> str:
    return MISSING if value is None or math.isnan(value) else f"{value:z{format_spec}}"


FEATURE_DESCRIPTIONS = {
    "handling": "how hard the driver corners and how much the wheel jitters",
    "paper": "the paper's F1 and Ep, which follow from the count of wheel movements, and by acceleration",
}


def build_overview_table(summary: StyleSummary) -> StyleTable:
    grouping, votes = summary.groupings[summary.feature_set], summary.votes
    header = ["Driver", "Type", "Bends", "Share", "Sure"]
    rows = [_format_driver_row(subject, driver) for subject, driver in grouping.drivers.items()]
    if votes:
        header.append("Raters")
        for row in rows:
            row.append(votes.types.get(row[0]) or MISSING)
    remarks = [
        *_describe_terms(summary, grouping),
        "",
        *describe_agreements(grouping),
        *get_cluster_warnings(grouping),
    ]
    return StyleTable("Driving style", header, rows, remarks)


def _format_driver_row(subject: str, driver: DriverType) -> list[str]:
    bend_count, fraction = sum(driver.counts.values()), max(driver.shares.values())
    return [
        subject,
        format_driver_type(driver),
        str(bend_count),
        format_value(fraction, ".0%"),
        format_value(driver.sureness, ".0%"),
    ]


def _describe_terms(summary: StyleSummary, grouping: ClusteringSummary) -> Iterator[str]:
    yield f"Bends fall into three styles, by {FEATURE_DESCRIPTIONS[summary.feature_set]}."
    for style, cluster in grouping.clusters.items():
        if cluster.clips:
            speed = format_value(cluster.speed_mps * 3.6, ".0f")
            jitter = format_value(cluster.jitter_deg, ".1f")
            yield f"  {style.title()} bends average {speed} km/h, with {jitter} degrees of jitter."
    yield "Type is a driver's most frequent style, and Share is the part of their bends that have it."
    yield f"Sure is how often the type holds in {grouping.resamples} random redraws of the bends."
    if any(driver.near_tie and any(driver.counts.values()) for driver in grouping.drivers.values()):
        yield "In a tie two styles are level, and in a near tie the lead could be chance."
    if summary.votes:
        yield "Raters is the type that got most votes in racer rate."
