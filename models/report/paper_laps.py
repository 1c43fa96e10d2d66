"""The paper's experiments on whole laps: Tables I to V."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from models.data.dataset import Dataset
from models.data.folds import Fold, make_group_folds
from models.data.target import Target
from models.data.training_config import TrainingConfig
from models.evaluation.metrics import Scores
from models.report import published_results
from models.report.elements import Block, Cell, Percentage, ReportTable, Section
from models.report.paper_experiments import (
    PREDICTORS,
    MetricFunction,
    TrialResult,
    TrialRunner,
    format_headings,
    get_mean_error,
    get_success_rate,
)

MAX_TRACKS = 6
ALL_TRACKS = "all tracks"


def build_paper_configs(config: TrainingConfig, target: Target) -> dict[str, TrainingConfig]:
    """Return a config for each of the paper's two tasks, estimate and threshold, that `target` supports."""
    estimate_config = replace(config, threshold=None)
    if target.kind == "yes_or_no":
        return {"threshold": estimate_config}
    threshold_task = (
        {} if target.limit is None else {"threshold": replace(estimate_config, threshold=target.limit)}
    )
    return {"estimate": estimate_config, **threshold_task}


def build_lap_section(dataset: Dataset, config: TrainingConfig, jobs: int | None) -> Section:
    target = dataset.get_target(config)
    runner = TrialRunner(jobs)
    configs = build_paper_configs(config, target)
    blocks = list(_build_introduction(target))
    lap_counts = Counter(dict(zip(dataset.laps.tolist(), dataset.tracks.tolist(), strict=True)).values())
    tracks = sorted(track for track, _ in lap_counts.most_common(MAX_TRACKS))
    if len(lap_counts) > MAX_TRACKS:
        blocks.append(f"Of {len(lap_counts)} tracks, the {MAX_TRACKS} most driven are shown one by one.")
    if "threshold" in configs:
        blocks += _build_threshold_tables(dataset, configs["threshold"], target, tracks, runner)
        blocks += runner.pop_error_notes()
    else:
        blocks.append("Table I needs a threshold for this label. Give one with --threshold.")
    if "estimate" in configs:
        for number, track in enumerate(tracks, 1):
            result = runner.run_rolling_holdout(
                track, dataset.take(dataset.tracks == track), configs["estimate"]
            )
            blocks += [_build_tolerance_table(result, target, track, number), *runner.pop_error_notes()]
    else:
        blocks.append(f"Tables II to IV estimate an amount, and {target.title} is only ever 0 or 1.")
    if len(tracks) == 1:
        blocks.append(f"Tables IV and V need two tracks, and every scored lap is on {tracks[0]}.")
    else:
        if "estimate" in configs:
            blocks += [
                _build_mixed_track_table(
                    runner.run_rolling_holdout(ALL_TRACKS, dataset, configs["estimate"]), target
                )
            ]
        blocks += [_build_transfer_table(dataset, next(iter(configs.values())), tracks, runner)]
        blocks += runner.pop_error_notes()
    return Section("Robinel and Puzenat's experiments: whole laps", blocks)


def _build_introduction(target: Target) -> Iterator[Block]:
    yield (
        f"These repeat the experiments of Robinel and Puzenat (2011), “{published_results.TITLE}”. "
        "From here on, “network” is their recipe under their rolling holdout: "
        "test on three laps, train on the rest, and "
        "move on by one lap, so that each is tested three times. That leaves each driver's other laps in "
        "training, so “new person” gives the same figure with the driver held out. “Constant” always gives "
        "the typical label, and “lap order” knows only where a lap falls in its driver's sequence."
    )
    yield (
        "Their figures are quoted as published. They come from other people in another game, whose "
        "data is unpublished, so they are no target." + ("" if target.is_bac else " They are for BAC in g/l.")
    )


def _build_threshold_tables(
    dataset: Dataset, config: TrainingConfig, target: Target, tracks: list[str], runner: TrialRunner
) -> Iterator[ReportTable]:
    subsets = [(track, dataset.take(dataset.tracks == track)) for track in tracks]
    if len(tracks) > 1:
        subsets.append((ALL_TRACKS, dataset))
    results = [(name, runner.run_rolling_holdout(name, subset, config)) for name, subset in subsets]
    rows: list[list[Cell]] = [
        [
            name,
            result.lap_count,
            *result.count_outcomes(),
            *result.get_metric_values(get_success_rate),
            *result.get_metric_values(get_mean_error),
        ]
        for name, result in results
    ]
    blanks = [None] * (len(PREDICTORS) - 1)
    for name, (successes, failures, rate, error) in published_results.TABLE_I.items():
        rows.append([f"published: {name}", None, successes, failures, f"{rate}%", *blanks, error, *blanks])
    header = [
        "track",
        "laps",
        "successes",
        "failures",
        *format_headings("success"),
        *format_headings("mean error"),
    ]
    caption = f"Table I. Detecting {target.positive_class_name}. The network's output is cut at 0.5."
    note = "Mean error here is the distance of the output from 0 or 1."
    yield ReportTable("paper-table-1-threshold", caption, header, rows, note=note)
    metrics: dict[str, MetricFunction] = {
        "AUROC": lambda scores: scores["auroc"],
        **{key: partial(_get_percentage, key) for key in ("sensitivity", "specificity")},
    }
    rows = [
        [name, *(value for metric in metrics.values() for value in result.get_metric_values(metric))]
        for name, result in results
    ]
    header = ["track", *(heading for metric in metrics for heading in format_headings(metric))]
    yield ReportTable("paper-table-1-detection", "Table I, with figures that they do not give.", header, rows)


def _get_percentage(key: str, scores: Scores) -> float:
    return Percentage(scores[key])


def _build_tolerance_table(result: TrialResult, target: Target, track: str, number: int) -> ReportTable:
    published = {
        name: values for name, values in published_results.TABLES_II_AND_III.items() if name == track
    }
    title = {"skyline": "Table II", "snowmountain": "Table III"}.get(track, "Tables II and III")
    published = published or published_results.TABLES_II_AND_III
    rows: list[list[Cell]] = []
    for index, tolerance in enumerate(published_results.TOLERANCES):
        rate_metric = partial(get_success_rate, tolerance=tolerance)
        published_rates = [f"{rates[index]}%" for rates, _ in published.values()]
        rows.append(
            [
                f"within {tolerance}",
                *result.count_outcomes(rate_metric),
                *result.get_metric_values(rate_metric),
                *published_rates,
            ]
        )
    errors = [error for _, error in published.values()]
    rows.append(["mean error", None, None, *result.get_metric_values(get_mean_error), *errors])
    header = [target.format_heading("tolerance"), "successes", "failures", *PREDICTORS]
    caption = f"{title}. Success in estimating {target.title} on {track}, {result.lap_count} laps."
    return ReportTable(
        f"paper-table-2-3-track-{number}",
        caption,
        header + [f"published: {name}" for name in published],
        rows,
    )


def _build_mixed_track_table(result: TrialResult, target: Target) -> ReportTable:
    successes, failures, rate, error = published_results.TABLE_IV
    rows: list[list[Cell]] = [
        ["successes", result.count_outcomes()[0], None, None, None, successes],
        ["failures", result.count_outcomes()[1], None, None, None, failures],
        ["success", *result.get_metric_values(get_success_rate), f"{rate}%"],
        ["mean error", *result.get_metric_values(get_mean_error), error],
    ]
    caption = (
        f"Table IV. Estimating {target.title} on mixed tracks to within "
        f"{target.append_unit(published_results.TOLERANCE)}, {result.lap_count} laps."
    )
    note = "Their mean error repeats a cell of their Table I, perhaps by mistake."
    return ReportTable("paper-table-4-mixed", caption, ["figure", *PREDICTORS, "published"], rows, note=note)


def _build_transfer_table(
    dataset: Dataset, config: TrainingConfig, tracks: list[str], runner: TrialRunner
) -> ReportTable:
    classifies = dataset.get_target(config).classifies
    metrics: dict[str, MetricFunction] = (
        {"success": get_success_rate}
        if classifies
        else {
            f"within {tolerance}": partial(get_success_rate, tolerance=tolerance)
            for tolerance in published_results.TRANSFER_TOLERANCES
        }
    )
    metrics["mean error"] = get_mean_error
    published = {
        name: [*(f"{rate}%" for rate in rates), error]
        for name, (rates, error) in ({} if classifies else published_results.TABLE_V).items()
    }
    rows: list[list[Cell]] = []
    for source, destination in itertools.permutations(tracks, 2):
        name = f"{source} → {destination}"
        transfer_fold = Fold(
            np.flatnonzero(dataset.tracks == source), np.flatnonzero(dataset.tracks == destination)
        )
        predictions = [
            runner.predict_held_out(name, dataset, config, partial(split, transfer_fold))
            for split in (lambda fold, _: [fold], _split_fold_by_subject)
        ]
        result = TrialResult.from_predictions(len(transfer_fold.test), *predictions)
        published_cells = published.pop(name, [""] * len(metrics))
        for (title, metric), published_cell in zip(metrics.items(), published_cells, strict=True):
            rows.append([name, result.lap_count, title, *result.get_metric_values(metric), published_cell])
    for name, published_cells in published.items():
        for title, published_cell in zip(metrics, published_cells, strict=True):
            rows.append([f"published: {name}", None, title, *[None] * len(PREDICTORS), published_cell])
    header = ["trained → tested", "laps tested", "figure", *PREDICTORS, "published"]
    caption = "Table V. Trained on one track, tested on another."
    return ReportTable("paper-table-5-across-tracks", caption, header, rows, folded=len(rows) > 40)


def _split_fold_by_subject(transfer_fold: Fold, dataset: Dataset) -> list[Fold]:
    return [transfer_fold.intersect(fold) for fold in make_group_folds(dataset.subjects, "subject")]
