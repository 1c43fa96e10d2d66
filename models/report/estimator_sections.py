"""The report sections on how well driving predicts a label, offline and live."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from models.data.dataset import Dataset
from models.data.dataset_builder import load_datasets, require_examples
from models.data.target import Target
from models.data.training_config import LIVE_WINDOW_S, TrainingConfig
from models.effects.text_format import format_count
from models.learners.registry import METHODS
from models.live.evaluation import LiveScores, score_live
from models.live.metric_labels import PERCENT_FORMAT, SECONDS_FORMAT, LiveMetricRow, list_metric_rows
from models.report.conclusion import build_conclusion
from models.report.elements import Block, Cell, Percentage, ReportTable, Section
from models.report.error_analysis import build_agreement_section, build_alarm_section
from models.report.importance import build_importance_section
from models.report.paper_laps import build_lap_section
from models.report.paper_windows import WINDOWS_S, build_window_section
from models.report.validation_results import NEW_SUBJECT, run_validation
from models.report.validation_sections import build_generalisation_section, build_permutation_section
from telemetry.measures.paper import MIN_RATE_HZ
from telemetry.study import StudyStore
from telemetry.study.labels import LabelIndex


def build_live_section(live_scores: LiveScores, target: Target, window_s: float) -> Section:
    blocks: list[Block] = [
        f"A model is trained on {window_s:g} s windows, as racer train does, and the game's own estimator "
        "follows people whom it never saw. It shows the range of labels that their driving does not rule "
        "out, and a number only once that is narrow. Scores elsewhere on this page are of the bare output."
    ]
    if not live_scores.skill.is_passed:
        blocks.append(
            "The model has shown no skill, so the game shows no estimate, and any figures below are of what "
            f"it withholds. What would help: {'; '.join(live_scores.suggestions)}."
        )
    if live_scores.by_time:
        header = ["after up to", *(f"{row['after_s']} s" for row in live_scores.by_time)]
        rows = [
            [metric.name, *_build_metric_cells(metric)]
            for metric in list_metric_rows(live_scores.by_time, target)
        ]
        caption = f"On screen, in {live_scores.by_time[0]['drives']} drives by new people."
        blocks.append(ReportTable("live-estimate", caption, header, rows))
    return Section("What would the screen show?", blocks)


def _build_metric_cells(metric: LiveMetricRow) -> list[Cell]:
    if metric.format == PERCENT_FORMAT:
        return [None if value is None else Percentage(value) for value in metric.values]
    return [round(value or 0) if metric.format == SECONDS_FORMAT else value for value in metric.values]


@dataclass(frozen=True)
class EstimatorSections:
    summary: Sequence[str]  # paragraphs, the conclusion first
    sections: Sequence[Section] = ()
    dataset: Dataset | None = None


def build_estimator_sections(
    study: StudyStore,
    config: TrainingConfig,
    permutation_count: int,
    pool: bool,
    jobs: int | None,
    is_optional: bool,
) -> EstimatorSections:
    """Build the estimator sections. With `is_optional`, a study with no scorable lap is not an error."""
    label_names = LabelIndex(study).names
    if not label_names and config.target == "bac":
        return EstimatorSections(
            [
                "This study has no breath readings or other labels, so no estimator can be trained or "
                "tested. To add readings, use racer import readings."
            ]
        )
    paper_config = config.to_paper_config()
    lap_config = replace(paper_config, window_s=None, personal_baseline=False)
    window_configs = {length_s: replace(lap_config, window_s=length_s) for length_s in WINDOWS_S}
    live_window_s = config.window_s or LIVE_WINDOW_S
    live_config = replace(config, window_s=live_window_s)
    configs = list(dict.fromkeys([config, live_config, paper_config, lap_config, *window_configs.values()]))
    datasets = dict(zip(configs, load_datasets(study, configs, pool, jobs), strict=True))
    dataset = datasets[config]
    if not len(dataset) and is_optional and config.target in ("bac", *label_names):
        reason = f"No estimator can be trained or tested, since no lap can be scored on {config.target}."
        return EstimatorSections([reason], dataset=dataset)
    require_examples(dataset, study)
    live_scores = (
        score_live(study, datasets[live_config], live_config, jobs) if len(datasets[live_config]) else None
    )
    validation = run_validation(
        dataset,
        datasets[paper_config],
        config,
        permutation_count,
        jobs,
        live_scores.skill if live_scores else None,
    )
    sections = [build_generalisation_section(validation)] if validation.comparisons else []
    if (comparison := validation.comparisons.get(NEW_SUBJECT)) and validation.permutation_result:
        sections += [build_permutation_section(validation, validation.permutation_result)]
        if live_scores:
            sections += [build_live_section(live_scores, validation.target, live_window_s)]
        sections += [build_agreement_section(dataset, comparison), build_alarm_section(dataset, comparison)]
        sections += [build_importance_section(dataset, config, jobs)]
    if np.isnan(datasets[lap_config].inputs).all():
        reason = f"They cannot be run, since their measures need {MIN_RATE_HZ:g} samples a second."
        sections += [Section("Robinel and Puzenat's experiments", [reason])]
    else:
        target = datasets[lap_config].get_target(lap_config)
        window_datasets = {length_s: datasets[window_configs[length_s]] for length_s in WINDOWS_S}
        sections += [
            build_lap_section(datasets[lap_config], lap_config, jobs),
            build_window_section(window_datasets, lap_config, target, jobs),
        ]
    paragraphs = build_conclusion(validation)
    summary_section = Section(
        f"Estimating {validation.target.title} from driving", [*paragraphs, _describe_scope(dataset, config)]
    )
    return EstimatorSections(paragraphs, [summary_section, *sections], dataset)


def _describe_scope(dataset: Dataset, config: TrainingConfig) -> str:
    laps = format_count(len(set(dataset.laps)), "lap")
    subjects = format_count(len(set(dataset.subjects)), "subject")
    sample_unit = f"{len(dataset):,} windows of {config.window_s:g} s" if config.window_s else "whole laps"
    baseline = ", against each subject's own baseline" if config.personal_baseline else ""
    measures = "Robinel and Puzenat's" if config.features == "paper" else config.features.replace(",", ", ")
    return (
        f"This rests on {laps} of {subjects}. “The network” is {METHODS[config.learner].display_name} with "
        f"{measures} measures, on {sample_unit}{baseline}. The recipe of Robinel and Puzenat (2011) "
        "is one plain network with four measures."
    )
