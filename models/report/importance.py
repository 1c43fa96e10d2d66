"""Feature importance: retrain the network without each measure, and with each measure alone."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from models.data.dataset import Dataset
from models.data.feature_groups import group_columns
from models.data.feature_vector import CHANGE_SUFFIX
from models.data.folds import Fold
from models.data.training_config import TrainingConfig
from models.evaluation.cross_validation import make_repeated_folds
from models.learners.base import Learner
from models.learners.plain import find_varying_columns
from models.learners.registry import create_learner
from models.report.elements import COLOURS, GREY, Block, Cell, Chart, ReportTable, Section, create_figure
from models.report.validation_results import CONSTANT, compare_predictors
from models.report.validation_sections import format_grouping_note
from telemetry.errors import InputError
from telemetry.laps.lap import Floats
from telemetry.measures import MEASURES
from telemetry.parallel import run_jobs

TITLE = "Which measures matter?"
MAX_PLOTTED_MEASURES = 15
MAX_UNGROUPED_MEASURES = 100


def build_importance_section(dataset: Dataset, config: TrainingConfig, jobs: int | None) -> Section:
    learner = create_learner(dataset, config)
    target, folds = learner.target, make_repeated_folds(dataset, learner)
    columns = find_varying_columns(learner.select_inputs(dataset.feature_matrix)).tolist()
    column_groups = {dataset.names[column]: [column] for column in columns}
    if len(column_groups) > MAX_UNGROUPED_MEASURES:
        feature_groups = group_columns(list(column_groups))
        column_groups = {
            group: [columns[index] for index in indices] for group, indices in feature_groups.items()
        }
    try:
        comparison = compare_predictors(dataset, None, config, folds, jobs)
    except InputError as error:
        return Section(TITLE, [str(error)])
    bootstrap, run_ablation = comparison.bootstrap, partial(_predict_ablations, dataset, learner, folds)
    results = run_jobs(run_ablation, list(column_groups.values()), "Weighing measures", jobs)
    constant, importances = comparison.resample_scores(comparison.predictions[CONSTANT]), []
    for (name, group_indices), (ablated, isolated) in zip(column_groups.items(), results, strict=True):
        ablation_loss = None if ablated is None else comparison.compute_gain(ablated)
        isolated_gain = (
            None
            if isolated is None
            else bootstrap.compute_interval(
                target.compute_gain(comparison.resample_scores(isolated), constant)
            )
        )
        importances.append(
            (
                name,
                isolated_gain,
                ablation_loss,
                _compute_correlation(dataset, group_indices[0]) if len(group_indices) == 1 else math.nan,
            )
        )
    importances.sort(key=lambda row: -row[1].value if row[1] else math.inf)

    plotted = importances[:MAX_PLOTTED_MEASURES]
    figure, panels = create_figure(2, 1.2 + 0.26 * len(plotted))
    titles = "alone, its lead over the constant", "left out, what the network loses"
    for row, (_, *intervals, _) in enumerate(plotted):
        for panel, interval in zip(panels, intervals, strict=True):
            if interval:
                panel.plot(
                    [interval.low, interval.high], [row, row], "-", interval.value, row, "o", color=COLOURS[0]
                )
    for panel, title in zip(panels, titles, strict=True):
        panel.axvline(0, color=GREY, linewidth=1)
        panel.set(xlabel=f"difference in {target.metric_name}", ylim=(len(plotted) - 0.5, -0.5), yticks=[])
        panel.set_title(title, fontsize="medium")
        panel.locator_params(axis="x", nbins=5)
    panels[0].set_yticks(range(len(plotted)), [name for name, *_ in plotted])

    rows: list[list[Cell]] = [
        [*row, _describe_column_group(dataset, column_groups[row[0]])] for row in importances
    ]
    header = ["measure", *titles, "correlation within subjects", "meaning"]
    note = format_grouping_note(len(folds), len(set(dataset.subjects)))
    blocks: list[Block] = [
        "The network is trained again on each measure alone, and on all but that one, and tested on new "
        f"people. More than {MAX_UNGROUPED_MEASURES} are weighed a view at a time. "
        "Measures that say the same thing cover for each other, so leaving one out can cost nothing. "
        f"The intervals do not allow for picking the best of {len(importances)}. Choosing measures "
        "from this list and scoring them on the same study flatters them; racer search does it fairly.",
        Chart("measures", "The measures that do best alone. Further right matters more.", figure),
        ReportTable(
            "measures",
            f"Each measure's worth in {target.metric_name}.",
            header,
            rows,
            len(rows) > MAX_PLOTTED_MEASURES,
            note,
        ),
    ]
    measures = [name.removesuffix(CHANGE_SUFFIX) for name in dataset.names]
    if unused_measures := sorted(set(measures) - {measures[column] for column in columns}):
        caption = "Measures not used: constant, beyond these recordings, or needing a personal baseline."
        rows = [[name, _describe_measure(name)] for name in unused_measures]
        blocks.append(ReportTable("measures-not-used", caption, ["measure", "meaning"], rows, folded=True))
    return Section(TITLE, blocks)


def _describe_column_group(dataset: Dataset, columns: list[int]) -> str:
    first_name = dataset.names[columns[0]]
    return (
        _describe_measure(first_name)
        if len(columns) == 1
        else f"{len(columns)} measures, such as {first_name}."
    )


def _describe_measure(name: str) -> str:
    measure = MEASURES.get(name.removesuffix(CHANGE_SUFFIX))
    return measure.description if measure else ""


def _predict_ablations(
    dataset: Dataset, learner: Learner, folds: list[Fold], columns: list[int]
) -> list[Floats | None]:
    is_selected = np.isin(np.arange(len(dataset.names)), columns)
    results: list[Floats | None] = []
    for column_mask in (~is_selected, is_selected):
        masked_dataset = replace(dataset, inputs=np.where(column_mask, dataset.inputs, np.nan))
        try:
            results.append(learner.predict_held_out(masked_dataset, folds))
        except InputError:  # every remaining input is constant in some training fold
            results.append(None)
    return results


def _compute_correlation(dataset: Dataset, column: int) -> float:
    """Return the within-subject correlation between input `column` and the label."""
    finite_rows = dataset.take(np.isfinite(dataset.inputs[:, column]))
    subject_indices = np.unique(finite_rows.subjects, return_inverse=True)[1]
    measure, label = (
        values - (np.bincount(subject_indices, values) / np.bincount(subject_indices))[subject_indices]
        for values in (finite_rows.inputs[:, column], finite_rows.labels)
    )
    if np.allclose(label, 0) or not measure.any():
        return math.nan
    return float(np.corrcoef(measure, label)[0, 1])
