"""Select the clone of an experiment that drives most like a rider."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from models.style.agreement import StyleCounts
from models.style.bend_features import extract_bends_from_laps
from racer.clones.experiment_results import CloneExperimentResults, ClonePair, compute_centroid
from telemetry.errors import InputError
from telemetry.laps.lap import Lap

MIN_AUTONOMY = 0.98


class CloneMatch(NamedTuple):
    pair: ClonePair
    rider_counts: StyleCounts
    clone_counts: StyleCounts
    distance: float  # between their centroids, in standard deviations of the style model's features


def match_rider(laps: Iterable[Lap], results: CloneExperimentResults) -> CloneMatch:
    """Return the nearest clone, preferring those of the rider's style.

    A clone is compared by its own laps, not by those of its original driver.
    """
    model = results.style_models[0]
    bends = extract_bends_from_laps(laps, model.thresholds)
    rider_counts, centroid = model.count_styles(bends), compute_centroid(bends, model)
    if not rider_counts.total:
        raise InputError(
            f"The rider has driven no bend of {results.track}, where the clones drove. Record a lap."
        )
    matches = [
        CloneMatch(pair, rider_counts, clone_counts, math.dist(centroid, pair.clone.place))
        for pair in results.pairs
        if (clone_counts := pair.clone.tallies.get(model.feature_set, StyleCounts())).total
        and pair.clone.autonomy >= MIN_AUTONOMY
    ]
    if not matches:
        raise InputError(
            f"None of these clones reached {MIN_AUTONOMY:.0%} autonomy, so none is offered as an autopilot. "
            "Run racer clone experiment again with more --frames or --epochs."
        )
    return min(matches, key=lambda match: (match.clone_counts.style != rider_counts.style, match.distance))
