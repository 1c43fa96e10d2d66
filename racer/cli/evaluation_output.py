"""Format evaluation results as text."""

from collections.abc import Iterator
from pathlib import Path
from shlex import quote

from models.data.feature_vector import CHANGE_SUFFIX
from models.data.target import Target, make_target
from models.data.training_config import TrainingConfig
from models.evaluation.metrics import Scores
from models.evaluation.skill import SkillTest
from models.live.metric_labels import list_metric_rows
from racer.api import Model
from racer.cli.output import SIMULATED_NOTICE, format_table, wrap_paragraph

MAX_LISTED_INPUTS = 12  # --json lists all of them
SCHEME_TITLES = {
    "rolling": "Rolling 3-example holdout (the paper's; the driver's other laps are in training)",
    "subject": "Held-out subjects (what to expect of a new person)",
    "track": "Held-out tracks",
    "visit": "Held-out visits (someone it knows, on another day)",
}
CLASSIFIER_COLUMNS = {
    "auroc": "AUROC",
    "accuracy": "success",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
}


def format_evaluation(result: Scores) -> str:
    return "\n".join(
        [
            *_format_heading(result),
            *_format_omissions(result),
            *_format_score_tables(result),
            *_format_live_scores(result),
        ]
    )


def format_training_result(model: Model) -> str:
    result = model.evaluation.details
    return "\n".join([*_format_heading(result), *_format_omissions(result), *_format_live_scores(result)])


def format_live_summary(model: Model) -> str:
    """Summarise the live scores of a BAC model in one paragraph."""
    last_row = model.evaluation.details["live"][-1]
    return wrap_paragraph(
        f"For people whom it never saw, after {last_row['mean_driven_s']:.0f} s, the range held the truth in "
        f"{last_row['coverage']:.0%} of drives. It showed {last_row['detections']:.0%} of those over "
        f"the limit as over, and {last_row['false_alarms']:.0%} of the sober."
    )


def format_saved_message(model: Model, path: Path) -> str:
    metadata, command = model.stored.metadata, f"racer play --model {quote(str(path))}"
    if metadata.recipe.personal_baseline:
        command += " --subject ID"
    if model.has_skill:
        return f"\nSaved {path}. Drive with it: {command}"
    return f"\nSaved {path}. To see its output all the same: {command} --bare-output"


def _get_target(result: Scores) -> Target:
    return make_target(TrainingConfig(**result["recipe"]), is_yes_or_no="auroc" in result)


def _format_heading(result: Scores) -> Iterator[str]:
    config = result["recipe"]
    if result["simulated"]:
        yield SIMULATED_NOTICE
    task = config["target"] + ("" if config["threshold"] is None else f" over {config['threshold']:g}")
    windows_text = (
        f"{result['examples']} windows of {config['window_s']:g} s" if config["window_s"] else "whole laps"
    )
    yield (
        f"Estimating {task} ({config['features']} measures, {config['method']} method): "
        f"{result['subjects']} subjects, {result['laps']} laps, {windows_text}."
    )


def _format_omissions(result: Scores) -> Iterator[str]:
    if result["laps_left_out"]:
        reasons = (f"{count} {reason}" for reason, count in result["laps_left_out"].items())
        yield f"Laps left out: {', '.join(reasons)}."
    if omitted_inputs := [name for name in result["inputs_left_out"] if not name.endswith(CHANGE_SUFFIX)]:
        if len(omitted_inputs) > MAX_LISTED_INPUTS:
            omitted_inputs[MAX_LISTED_INPUTS:] = [f"and {len(omitted_inputs) - MAX_LISTED_INPUTS} more"]
        yield wrap_paragraph(
            f"Inputs left out, as not recorded, too short, too slow or needing a personal baseline: "
            f"{', '.join(omitted_inputs)}."
        )


def _format_score_tables(result: Scores) -> Iterator[str]:
    target = _get_target(result)
    if result["cv"] != "subject":
        yield from _format_score_table(SCHEME_TITLES[result["cv"]], result, target)
    if result["held_out_subjects"]:
        yield from _format_score_table(SCHEME_TITLES["subject"], result["held_out_subjects"], target)
    else:
        yield "\nWith one subject, nothing here says how the model would do on anyone else."


def _format_score_table(title: str, scores: Scores, target: Target) -> Iterator[str]:
    baselines = scores["baselines"]
    rows = {"network": scores, "constant": baselines["constant"], "lap order": baselines["order"]}
    if "paper" in baselines:
        rows["paper's"] = baselines["paper"]
    yield f"\n{title}, {scores['predictions']} predictions"
    if "auroc" in scores:
        header = list(CLASSIFIER_COLUMNS.values())
        cell_rows = [
            [f"{row[key]:{'.3f' if key == 'auroc' else '.1%'}}" for key in CLASSIFIER_COLUMNS]
            for row in rows.values()
        ]
    elif not target.is_bac:  # the paper's tolerances are in g/l
        header, cell_rows = [target.metric_name], [[f"{row['mae']:.3f}"] for row in rows.values()]
    else:
        first_tolerance, *other_tolerances = scores["success_rate"]
        header = [target.metric_name, f"within {first_tolerance}", *other_tolerances]
        cell_rows = [
            [f"{row['mae']:.3f}", *(f"{rate:.0%}" for rate in row["success_rate"].values())]
            for row in rows.values()
        ]
    yield format_table(
        [["", *header], *([name, *cells] for name, cells in zip(rows, cell_rows, strict=True))]
    )


def _format_live_scores(result: Scores) -> Iterator[str]:
    if "live" not in result:
        return
    skill_text = (
        "The model has shown skill." if result["has_skill"] else "NO SKILL: the game will show no estimate."
    )
    yield f"\n{skill_text}\n{wrap_paragraph(SkillTest(**result['skill_test']).summary_text)}"
    if result["would_help"]:
        yield "\n  - ".join(["What would help:", *result["would_help"]])
    if rows_by_duration := result["live"]:
        title = "What the game shows of new people" if result["has_skill"] else "What it withholds"
        yield f"\n{title}, in {rows_by_duration[0]['drives']} drives"
        rows = [
            [
                metric.name,
                *("-" if value is None else format(value, metric.format) for value in metric.values),
            ]
            for metric in list_metric_rows(rows_by_duration, _get_target(result))
        ]
        yield format_table([["after up to", *(f"{row['after_s']} s" for row in rows_by_duration)], *rows])
