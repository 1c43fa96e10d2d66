"""The paper's real-time experiments: Table VI, Figures 3 and 4, and one network at every window length."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np
from matplotlib.ticker import PercentFormatter

from models.data.dataset import Dataset
from models.data.folds import FOLD_FACTORIES, Fold, HoldoutScheme
from models.data.target import Target
from models.data.training_config import TrainingConfig
from models.report import published_results
from models.report.elements import COLOURS, GREY, Block, Cell, Chart, ReportTable, Section, create_figure
from models.report.paper_experiments import (
    TrialResult,
    TrialRunner,
    format_headings,
    get_mean_error,
    get_success_rate,
)
from models.report.paper_laps import build_paper_configs
from telemetry.laps.lap import Floats
from telemetry.status_output import track_progress

WINDOWS_S = tuple(published_results.TABLE_VI)
TRAINING_WINDOW_S = 20

ResultsByWindow = Mapping[int, TrialResult]


def build_window_section(
    datasets: Mapping[int, Dataset], paper_config: TrainingConfig, target: Target, jobs: int | None
) -> Section:
    runner = TrialRunner(jobs)
    blocks: list[Block] = [
        "Laps of every track are cut into windows from their start, and counts become rates. Robinel and "
        "Puzenat keep only each lap's first window, and report similar results with them all. Three whole "
        "laps are held out at a time, with all their windows. A lap shorter than the window is left out."
    ]
    for kind, config in build_paper_configs(paper_config, target).items():
        is_estimate = kind == "estimate"
        task = f"detecting {target.positive_class_name}" if not is_estimate else f"estimating {target.title}"
        task += f" to within {target.append_unit(published_results.TOLERANCE)}" if is_estimate else ""
        first_window, all_windows = (
            {
                length_s: runner.run_rolling_holdout(
                    f"{length_s} s", dataset.take(dataset.starts_s <= latest_start_s), config
                )
                for length_s, dataset in track_progress(datasets.items(), "Trying window lengths")
            }
            for latest_start_s in (0, math.inf)
        )
        single_network = _evaluate_single_network(datasets, config, runner)
        if any(result.paper_scores for result in first_window.values()):
            caption = (
                f"One network, trained on {TRAINING_WINDOW_S} s windows and tested at every length: {task}."
            )
            blocks += [
                _build_window_table(
                    f"paper-table-6-{kind}-first",
                    f"Table VI. First window only: {task}.",
                    first_window,
                    is_estimate,
                ),
                _plot_window_results(
                    f"paper-figures-3-4-{kind}",
                    f"Figures 3 and 4. Window length and {task}. Baselines use the first window.",
                    first_window,
                    all_windows,
                    is_estimate,
                ),
                _build_window_table(
                    f"paper-table-6-{kind}-all", f"Table VI again. All windows: {task}.", all_windows
                ),
                _build_window_table(f"paper-one-network-{kind}", caption, single_network),
            ]
        blocks += runner.pop_error_notes()
    return Section("Robinel and Puzenat's experiments: windows", blocks)


def _evaluate_single_network(
    datasets: Mapping[int, Dataset], config: TrainingConfig, runner: TrialRunner
) -> ResultsByWindow:
    if not len(datasets[TRAINING_WINDOW_S]):
        return dict.fromkeys(datasets, TrialResult())
    pooled, lengths_s = _concatenate_by_lap(
        {length_s: dataset for length_s, dataset in datasets.items() if len(dataset)}
    )
    results = [
        runner.predict_held_out(
            "one network", pooled, config, partial(_make_single_length_folds, scheme, lengths_s)
        )
        for scheme in ("rolling", "subject")
    ]
    return {
        length_s: TrialResult.from_predictions(
            len(set(dataset.laps)),
            *(
                predictions and predictions.take(lengths_s[predictions.rows] == length_s)
                for predictions in results
            ),
        )
        for length_s, dataset in datasets.items()
    }


def _make_single_length_folds(scheme: HoldoutScheme, lengths_s: Floats, pooled: Dataset) -> list[Fold]:
    return [
        Fold(train[lengths_s[train] == TRAINING_WINDOW_S], test)
        for train, test in FOLD_FACTORIES[scheme](pooled)
    ]


def _concatenate_by_lap(datasets: Mapping[int, Dataset]) -> tuple[Dataset, Floats]:
    """Concatenate `datasets`, ordered by lap so that a fold holds out a lap at every window length.

    Also return the window length of each row.
    """
    first_dataset, *other_datasets = datasets.values()
    pooled = first_dataset.concatenate(other_datasets)
    order = np.lexsort((pooled.positions, pooled.subjects))
    lengths_s = np.repeat(np.array(list(datasets), float), [len(dataset) for dataset in datasets.values()])
    return pooled.take(order), lengths_s[order]


def _build_window_table(
    name: str, caption: str, results: ResultsByWindow, include_published: bool = False
) -> ReportTable:
    header = ["window (s)", "laps", "successes", "failures"]
    for metric_name in ("success", "mean error"):
        header += format_headings(metric_name, *(["published"] if include_published else []))
    rows = []
    for length_s, result in results.items():
        rate, error = published_results.TABLE_VI[length_s]
        row: list[Cell] = [length_s, result.lap_count, *result.count_outcomes()]
        for metric, published in ((get_success_rate, f"{rate}%"), (get_mean_error, error)):
            row += [*result.get_metric_values(metric), *([published] if include_published else [])]
        rows.append(row)
    return ReportTable(name, caption, header, rows)


def _plot_window_results(
    name: str,
    caption: str,
    first_window: ResultsByWindow,
    all_windows: ResultsByWindow,
    include_published: bool,
) -> Chart:
    figure, panels = create_figure(2, 3.8)
    for index, (panel, metric) in enumerate(zip(panels, (get_success_rate, get_mean_error), strict=True)):
        plot = partial(panel.plot, WINDOWS_S, markersize=4)
        network, new_subject, constant, order = zip(
            *(result.get_metric_values(metric) for result in first_window.values()), strict=True
        )
        plot(network, "o-", color=COLOURS[0], label="first window")
        plot(
            [result.get_metric_values(metric)[0] for result in all_windows.values()],
            "s-",
            color=COLOURS[5],
            label="all windows",
        )
        plot(new_subject, "^-", color=COLOURS[2], label="new person")
        plot(order, "--", color=COLOURS[1], label="lap order")
        plot(constant, ":", color=GREY, label="constant")
        if include_published:
            published = [
                float(row[index]) / (1 if index else 100) for row in published_results.TABLE_VI.values()
            ]
            plot(published, "x-", color="black", linewidth=0.8, label="Robinel and Puzenat")
        panel.set(xlabel="window (s)", xticks=WINDOWS_S)
    panels[0].set(ylabel="success", ylim=(0, 1.02))
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    panels[1].set(ylabel="mean error", ylim=(0, 1.1 * panels[1].get_ylim()[1]))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False)
    return Chart(name, caption, figure)
