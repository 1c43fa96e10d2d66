"""Format clones, their laps and experiment results as text and tables."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

from models.pilotnet.clone import CloneMetadata
from models.style.agreement import StyleCounts
from racer.cli.output import format_table
from racer.clones.autonomy import compute_autonomy, count_accidents, count_interventions
from racer.clones.experiment_results import CloneExperimentResults, DrivingSummary
from racer.clones.matching import CloneMatch
from telemetry.laps.lap import Lap

MEASURE_TITLES = {"operations": "N", "jitter_deg": "jitter (deg)", "speed_mps": "bend speed (m/s)"}


def format_clone_metadata(metadata: CloneMetadata) -> Iterator[str]:
    origin, speed_profile, validation = metadata.origin, metadata.pace, metadata.validation
    epochs_text = f"{metadata.epochs} passes" if metadata.epochs > 1 else "one pass"
    yield (
        f"Learnt from {metadata.frames:,} pictures of {', '.join(origin.tracks)}, "
        f"driven by {', '.join(origin.subjects)}, in {epochs_text}."
    )
    if metadata.kept_epoch and metadata.epochs > 1:
        yield f"Kept pass {metadata.kept_epoch}, which did best on stretches set aside for choosing."
    ridge_deg = validation.ridge_error_deg
    ridge_text = "" if ridge_deg is None else f", and ridge regression on a thumbnail {ridge_deg:.1f}"
    yield (
        f"Steering error on held-out stretches ({validation.frames:,} pictures): "
        f"{validation.error_deg:.1f} degrees RMS. "
        f"A constant gives {validation.constant_error_deg:.1f}{ridge_text}."
    )
    if validation.error_deg >= validation.constant_error_deg:
        yield "It is no better than the constant. Give it more driving, or more --frames and --epochs."
    elif ridge_deg is not None and validation.error_deg >= ridge_deg:
        yield "It is no better than ridge regression."
    dynamics_text = (
        f", cornering at {speed_profile.corner_mps2:.1f} m/s², braking at {speed_profile.braking_mps2:.1f} "
        f"and accelerating at {speed_profile.accelerating_mps2:.1f}"
    )
    top_speed_kmh = speed_profile.top_speed_mps * 3.6
    yield f"Pace: at most {top_speed_kmh:.0f} km/h{dynamics_text if origin.camera == 'racer' else ''}."


def summarise_laps(laps: Sequence[Lap]) -> dict[str, Any]:
    return {
        "track": laps[0].info.road.name,
        "laps": len(laps),
        "finished": sum(lap.complete for lap in laps),
        "seconds": round(sum(lap.duration_s for lap in laps), 2),
        "accidents": sum(map(count_accidents, laps)),
        "interventions": sum(map(count_interventions, laps)),
        "autonomy": compute_autonomy(laps),
    }


def format_lap_summary(laps: Sequence[Lap]) -> str:
    return (
        "Finished {finished} of {laps} laps of {track} in {seconds:.1f} s. "
        "Accidents: {accidents}.\n"
        "Interventions, for an accident or for leaving the lane: {interventions}. Autonomy: {autonomy:.1%}."
    ).format(**summarise_laps(laps))


def format_match(match: CloneMatch, subject: str, results: CloneExperimentResults) -> Iterator[str]:
    yield f"{subject} is {_format_style(match.rider_counts)}, over {match.rider_counts.total} bends."
    yield (
        f"The nearest clone is {match.pair.name}: {_format_style(match.clone_counts)}, "
        f"{match.distance:.2f} SD away."
    )
    if results.simulated:
        yield "It is a clone of a simulated driver."


def format_experiment_results(results: CloneExperimentResults) -> Iterator[str]:
    feature_sets = [model.feature_set for model in results.style_models]
    rows = [["clone", *MEASURE_TITLES.values(), *(f"type ({name})" for name in feature_sets), "autonomy"]]
    for pair in results.pairs:
        sides = pair.original, pair.clone
        cells = [" > ".join(f"{getattr(side, name):.2f}" for side in sides) for name in MEASURE_TITLES]
        style_cells = [
            " > ".join(side.tallies[name].style or "none" for side in sides) for name in feature_sets
        ]
        rows.append([pair.name, *cells, *style_cells, f"{pair.clone.autonomy:.1%}"])
    yield f"Each original > its clone, on {results.track}"
    yield format_table(rows)

    original = results.compute_similarity("original")
    similarities = [results.compute_similarity("clone"), results.compute_similarity("control")]
    groups = [[getattr(pair, side) for pair in results.pairs] for side in ("original", "clone", "control")]
    rows = [["", "originals", "clones", "controls"]]
    rows += [
        [name, *(_format_total(group, name) for group in groups)]
        for name in ("laps", "finished", "accidents")
    ]
    rows.append(["autonomy", *(f"{fmean(summary.autonomy for summary in group):.1%}" for group in groups)])
    for name, title in MEASURE_TITLES.items():
        cells = [
            f"{similarity.means[name]:.2f} (r = {similarity.correlations[name]:.2f})"
            for similarity in similarities
        ]
        rows.append([title, f"{original.means[name]:.2f}", *cells])
    for name in feature_sets:
        agreement_cells = [
            "{same} of {drivers} (chance {same_by_chance:.1f})".format(**similarity.types[name])
            for similarity in similarities
        ]
        rows.append([f"same type ({name})", "", *agreement_cells])
    yield "\nAll together. A control is the shared network, not fine-tuned, at the driver's pace."
    yield format_table(rows)


def _format_total(group: Sequence[DrivingSummary], name: str) -> str:
    return str(sum(getattr(summary, name) for summary in group))


def _format_style(counts: StyleCounts) -> str:
    return (counts.style or "between two styles") + (
        " (a near tie)" if counts.style and counts.is_near_tie else ""
    )
