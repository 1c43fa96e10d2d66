"""Error analysis for held-out subjects: agreement with the breathalyser, per-subject error, false alarms."""

from collections.abc import Iterator

import numpy as np
from sklearn.metrics import roc_curve

from models.data.dataset import Dataset
from models.data.target import DECISION_THRESHOLD
from models.evaluation.bootstrap import BootstrapInterval, SubjectBootstrap
from models.evaluation.metrics import compute_auroc, compute_loss
from models.report.elements import (
    COLOURS,
    GREY,
    Block,
    Cell,
    Chart,
    Percentage,
    ReportTable,
    Section,
    create_figure,
    escape_plot_text,
)
from models.report.validation_results import CONSTANT, LINEAR, NETWORK, ORDER, PAPER, PredictorComparison
from telemetry.laps.lap import Floats

MAX_VECTOR_POINTS = 3000  # larger scatter plots are rasterized, or the SVG would take megabytes
AGREEMENT_SDS = 1.96
CURVE_COLOURS = dict(zip((NETWORK, ORDER, LINEAR, PAPER), COLOURS, strict=False))


def build_agreement_section(dataset: Dataset, comparison: PredictorComparison) -> Section:
    test_set, target = dataset.take(comparison.out_of_fold.rows), comparison.target
    blocks: list[Block] = ["Every prediction here was made by a network that had never seen that person."]
    blocks += (
        _build_classifier_blocks(test_set, comparison)
        if target.classifies
        else _build_regression_blocks(comparison)
    )
    if target.limit is not None and np.ptp((test_set.labels > target.limit).astype(int)):
        blocks += _build_roc_blocks(test_set, comparison, target.limit)
    blocks += [_build_subject_table(test_set, comparison), _build_prediction_table(test_set, comparison)]
    return Section("How close are the predictions?", blocks)


def _build_regression_blocks(comparison: PredictorComparison) -> Iterator[Block]:
    truth, estimates, target = comparison.out_of_fold.truth, comparison.out_of_fold.network, comparison.target
    errors, format_heading = estimates - truth, target.format_heading
    bias = comparison.bootstrap.compute_interval(comparison.bootstrap.compute_mean(errors))
    half_width = AGREEMENT_SDS * errors.std(ddof=1)
    figure, (scatter_panel, agreement_panel) = create_figure(2, 3.8)
    scatter_style = {"s": 12, "alpha": 0.55, "linewidths": 0, "rasterized": len(truth) > MAX_VECTOR_POINTS}
    scatter_panel.scatter(truth, estimates, **scatter_style)
    scatter_panel.axline((truth.mean(), truth.mean()), slope=1, color=GREY, linewidth=1)
    axis_limits = (
        min(scatter_panel.get_xlim()[0], scatter_panel.get_ylim()[0]),
        max(scatter_panel.get_xlim()[1], scatter_panel.get_ylim()[1]),
    )
    scatter_panel.set(
        xlabel=format_heading("measured"),
        ylabel=format_heading("predicted"),
        xlim=axis_limits,
        ylim=axis_limits,
    )
    agreement_panel.scatter((truth + estimates) / 2, errors, **scatter_style)
    for level, style in ((bias.value, "-"), (bias.value - half_width, "--"), (bias.value + half_width, "--")):
        agreement_panel.axhline(level, color=GREY, linewidth=1, linestyle=style)
    agreement_panel.set(
        xlabel=format_heading("mean of the two"), ylabel=format_heading("predicted less measured")
    )
    caption = (
        f"Left: predicted against measured {target.title}, with the line of equality. Right: Bland-Altman "
        f"plot, with the bias and the limits of agreement, {AGREEMENT_SDS} standard deviations either side."
    )
    yield Chart("predicted-and-bland-altman", caption, figure)
    row: list[Cell] = [bias, bias.value - float(half_width), bias.value + float(half_width)]
    note = (
        "Sober laps can only be overestimated, and lie on the Bland-Altman plot's rising line."
        if target.is_bac and (truth == 0).any()
        else ""
    )
    yield ReportTable(
        "bland-altman",
        format_heading("Agreement") + ".",
        ["bias", "lower limit", "upper limit"],
        [row],
        note=note,
    )


def _build_classifier_blocks(test_set: Dataset, comparison: PredictorComparison) -> Iterator[Block]:
    figure, (panel,) = create_figure(height_in=3)
    if comparison.target.kind == "yes_or_no":
        for value in (0, 1):
            outputs = comparison.out_of_fold.network[comparison.out_of_fold.truth == value]
            panel.hist(outputs, np.linspace(0, 1, 21), alpha=0.6, label=f"labelled {value}")
        panel.set(xlabel="network's output", ylabel="predictions")
        panel.legend(frameon=False)
    else:
        panel.scatter(
            test_set.labels,
            comparison.out_of_fold.network,
            s=12,
            alpha=0.55,
            rasterized=len(test_set) > MAX_VECTOR_POINTS,
        )
        panel.axvline(comparison.target.limit, color=GREY, linewidth=1)
        panel.set(xlabel=escape_plot_text(f"measured {comparison.target.title}"), ylabel="network's output")
    yield Chart("predicted-and-measured", f"The network's output against {comparison.target.title}.", figure)
    yield "A Bland-Altman plot compares two amounts, so there is none for a yes-or-no task."


def _build_roc_blocks(test_set: Dataset, comparison: PredictorComparison, limit: float) -> Iterator[Block]:
    is_positive = (test_set.labels > limit).astype(float)
    figure, (panel,) = create_figure(height_in=3.8)
    rows: list[list[Cell]] = []
    for name, predicted in comparison.predictions.items():
        if name == CONSTANT:
            panel.plot([0, 1], [0, 1], ":", color=GREY, label=f"{name}, 0.50")
            rows.append([name, BootstrapInterval(0.5, 0.5, 0.5), None, None])
            continue
        style = {"color": CURVE_COLOURS[name], "linewidth": 2.4 if name == NETWORK else 1.2}
        panel.plot(
            *roc_curve(is_positive, predicted)[:2],
            label=f"{name}, {compute_auroc(is_positive, predicted):.2f}",
            **style,
        )
        alarms = predicted > _get_cutoff(comparison, limit)
        rates = Percentage(alarms[is_positive == 1].mean()), Percentage(1 - alarms[is_positive == 0].mean())
        rows.append(
            [
                name,
                comparison.bootstrap.compute_interval(
                    comparison.bootstrap.compute_auroc(is_positive, predicted)
                ),
                *rates,
            ]
        )
    panel.set(xlabel="false alarms (1 - specificity)", ylabel="sensitivity", aspect="equal")
    panel.legend(title="AUROC", loc="center left", bbox_to_anchor=(1.02, 0.5), frameon=False)
    yield Chart("roc", f"ROC curves for {comparison.target.positive_class_name}.", figure)
    caption = (
        f"Detecting {comparison.target.positive_class_name}, "
        f"with predictions cut at {_format_cutoff(comparison, limit)}."
    )
    yield ReportTable("detection", caption, ["predictor", "AUROC", "sensitivity", "specificity"], rows)


def _get_cutoff(comparison: PredictorComparison, limit: float) -> float:
    return comparison.target.decision_threshold or limit


def _format_cutoff(comparison: PredictorComparison, limit: float) -> str:
    return (
        f"{DECISION_THRESHOLD:g}"
        if comparison.target.classifies
        else comparison.target.append_unit(f"{limit:g}")
    )


def _build_subject_table(test_set: Dataset, comparison: PredictorComparison) -> ReportTable:
    truth, target, has_arms = comparison.out_of_fold.truth, comparison.target, any(test_set.arms)
    rows: list[list[Cell]] = []
    for subject in np.unique(test_set.subjects).tolist():
        subject_mask = test_set.subjects == subject
        losses = [
            compute_loss(truth[subject_mask], predicted[subject_mask], target.classifies)
            for predicted in comparison.predictions.values()
        ]
        bias = float(np.mean(comparison.out_of_fold.network[subject_mask] - truth[subject_mask]))
        row = [
            subject,
            *([str(test_set.arms[subject_mask][0])] if has_arms else []),
            len(set(test_set.laps[subject_mask])),
            *([float(test_set.labels[subject_mask].max())] if target.kind != "yes_or_no" else []),
        ]
        rows.append([*row, bias, *(1 - value if target.classifies else value for value in losses)])
    max_label_header = (
        ["highest BAC" if target.is_bac else "highest label"] if target.kind != "yes_or_no" else []
    )
    header = ["subject", *(["arm"] if has_arms else []), "laps", *max_label_header, "network's bias"]
    header += [f"{target.metric_name}: {predictor}" for predictor in comparison.predictions]
    note = "AUROC is blank where all of a subject's laps are on one side." if target.classifies else ""
    return ReportTable("by-subject", "Each subject, held out.", header, rows, len(rows) > 40, note)


def _build_prediction_table(test_set: Dataset, comparison: PredictorComparison) -> ReportTable:
    predictions = comparison.predictions
    columns = (
        test_set.subjects,
        test_set.laps,
        test_set.tracks,
        test_set.starts_s,
        test_set.labels,
        *predictions.values(),
    )
    rows = list(zip(*(column.tolist() for column in columns), strict=True))
    header = [
        "subject",
        "lap",
        "track",
        "start (s)",
        "label",
        *(f"prediction: {predictor}" for predictor in predictions),
    ]
    return ReportTable("predictions", "Every held-out prediction.", header, rows, folded=True)


def build_alarm_section(dataset: Dataset, comparison: PredictorComparison) -> Section:
    title = "Does it raise false alarms?"
    target = comparison.target
    test_set = dataset.take(comparison.out_of_fold.rows)
    if target.limit is None:
        return Section(title, [f"An alarm needs a threshold for {target.title}. Give one with --threshold."])
    is_zero, is_placebo = test_set.labels == 0, test_set.is_placebo
    is_late = test_set.positions > _compute_median_positions(test_set)
    zero_label = "sober laps" if target.is_bac else "laps labelled 0"
    groups = {
        f"{zero_label} other than with placebo" if is_placebo.any() else zero_label: is_zero & ~is_placebo,
        "placebo": is_placebo,
        "placebo, earlier half of the day": is_placebo & ~is_late,
        "placebo, later half of the day": is_placebo & is_late,
        f"true alarms, for comparison: {target.positive_class_name}": test_set.labels > target.limit,
    }
    rows: list[list[Cell]] = []
    for name, mask in groups.items():
        if mask.any():
            bootstrap = SubjectBootstrap(test_set.subjects[mask], comparison.config.seed)
            alarms = (
                comparison.predictions[predictor][mask] > _get_cutoff(comparison, target.limit)
                for predictor in (NETWORK, ORDER)
            )
            rates = [
                BootstrapInterval(
                    *map(Percentage, bootstrap.compute_interval(bootstrap.compute_mean(is_alarm)))
                )
                for is_alarm in alarms
            ]
            counts = len(set(test_set.subjects[mask])), int(mask.sum())
            rows.append([name, *counts, float(comparison.out_of_fold.network[mask].mean()), *rates])
    header = ["laps", "subjects", "predictions", "mean prediction", "alarms: network", "alarms: lap order"]
    caption = f"How often a new person's prediction is over {_format_cutoff(comparison, target.limit)}."
    remark = (
        "A model that reads fatigue or practice as alcohol raises more alarms late in a placebo day."
        if is_placebo.any()
        else (
            "The study has no placebo arm, so it cannot show how a long day alone would read."
            if target.is_bac
            else ""
        )
    )
    note = f"Resampling gives no interval for 0% or 100%, which does not make them certain. {remark}"
    return Section(title, [ReportTable("false-alarms", caption, header, rows, note=note)])


def _compute_median_positions(dataset: Dataset) -> Floats:
    """Return, for each row of `dataset`, the median lap position of its visit."""
    visits = dataset.visit_indices
    return np.array([np.median(dataset.positions[visits == visit]) for visit in range(visits.max() + 1)])[
        visits
    ]
