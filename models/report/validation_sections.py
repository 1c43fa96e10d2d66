"""The report sections on validation: generalisation, comparison with baselines, and the permutation test."""

from collections.abc import Iterator

import numpy as np

from models.data.target import Target
from models.evaluation.bootstrap import RESAMPLE_COUNT
from models.evaluation.permutation import PermutationTest
from models.report.elements import (
    COLOURS,
    GREY,
    Block,
    Cell,
    Chart,
    ReportTable,
    Section,
    create_figure,
    escape_plot_text,
)
from models.report.validation_results import NETWORK, NEW_SUBJECT, PredictorComparison, ValidationResults
from telemetry.laps.lap import Floats

PERMUTATION_TITLE = "Permutation test"


def build_generalisation_section(validation: ValidationResults) -> Section:
    target, comparisons = validation.target, validation.comparisons
    blocks: list[Block] = [
        "Each row holds something out, trains on the rest, and repeats until every lap has been tested. The "
        "linear model is a ridge regression on the network's measures. “Lap order” knows only where a lap "
        f"falls in its driver's sequence. Brackets hold 95% confidence intervals from {RESAMPLE_COUNT:,} "
        "resamples of whole subjects."
    ]
    if comparisons:
        predictors = list(
            dict.fromkeys(
                predictor for comparison in comparisons.values() for predictor in comparison.predictions
            )
        )
        rows: list[list[Cell]] = [
            [
                name,
                *(
                    comparison.compute_score(predictor) if predictor in comparison.predictions else None
                    for predictor in predictors
                ),
            ]
            for name, comparison in comparisons.items()
        ]
        direction = "higher" if target.classifies else "lower"
        caption = f"Held-out {target.metric_name}; {direction} is better."
        blocks.append(ReportTable("held-out-scores", caption, ["held out", *predictors], rows))
    for reason in dict.fromkeys(validation.split_errors.values()):
        untested = [name for name, error in validation.split_errors.items() if error == reason]
        blocks.append(f"Not tested on {', nor on '.join(untested)}. {reason}")
    if NEW_SUBJECT in comparisons:
        blocks += _build_predictor_blocks(comparisons[NEW_SUBJECT])
    return Section("Does it work on someone new?", blocks)


def _build_predictor_blocks(comparison: PredictorComparison) -> Iterator[Block]:
    figure, (panel,) = create_figure(height_in=2.4)
    for row, predictor in enumerate(comparison.predictions):
        value, low, high = comparison.compute_score(predictor)
        colour = COLOURS[0] if predictor == NETWORK else GREY
        panel.plot([low, high], [row, row], "-", value, row, "o", color=colour)
    panel.set_yticks(range(len(comparison.predictions)), list(comparison.predictions))
    panel.set(
        xlabel=escape_plot_text(comparison.target.metric_name), ylim=(len(comparison.predictions) - 0.5, -0.5)
    )
    panel.set_xlim((None, 1.01) if comparison.target.classifies else (0, None))
    yield Chart(
        "new-subject-scores", "Each predictor on a new person, with its 95% confidence interval.", figure
    )
    rows: list[list[Cell]] = [
        [other, comparison.compute_gain(other)] for other in comparison.predictions if other != NETWORK
    ]
    caption = "The network's lead on a new person. It is clear where the interval lies above 0."
    note = (
        "A predictor that knows nothing often falls below 0.5, because holding out a subject tips the "
        "others' balance the opposite way. Beating such a predictor shows nothing; beating 0.5 does."
        if comparison.target.classifies
        and any(comparison.compute_score(predictor).value < 0.5 for predictor in comparison.predictions)
        else ""
    )
    yield ReportTable(
        "new-subject-gains", caption, ["over", f"lead in {comparison.target.metric_name}"], rows, note=note
    )


def build_permutation_section(validation: ValidationResults, permutation_result: PermutationTest) -> Section:
    target = validation.target
    blocks: list[Block] = [
        f"{validation.skill.summary_text} This is the rule that racer train and the game follow too.",
        "A weaker test shuffles labels among each subject's own laps, and trains every network again; p is "
        "the share of tries, the real one included, that score at least as well on held-out subjects. Where "
        "the label rises through the day, practice or fatigue is enough to pass it.",
    ]
    if not len(permutation_result.permuted):
        return Section(PERMUTATION_TITLE, [*blocks, "Here, shuffling would change no label."])
    (observed,), permuted = (
        _convert_to_scores(losses, target)
        for losses in (np.array([permutation_result.observed]), permutation_result.permuted)
    )
    figure, (panel,) = create_figure(height_in=2.8)
    panel.hist(permuted, bins=30, color="#b8bec8")
    panel.axvline(observed, color=COLOURS[0])
    panel.set(xlabel=escape_plot_text(target.metric_name), ylabel="permutations")
    panel.locator_params(axis="x", nbins=6)
    panel.locator_params(axis="y", integer=True)
    header = ["permutations", f"real {target.metric_name}", "median when permuted", "p"]
    row: list[Cell] = [len(permuted), float(observed), float(np.median(permuted)), permutation_result.p]
    note = format_grouping_note(permutation_result.fold_count, validation.subject_count)
    blocks.append(
        ReportTable("permutation-tests", "Labels shuffled within each subject.", header, [row], note=note)
    )
    blocks.append(
        Chart("permutation-tests", "Scores with labels shuffled. The line is the real score.", figure)
    )
    return Section(PERMUTATION_TITLE, blocks)


def format_grouping_note(fold_count: int, subject_count: int) -> str:
    note = (
        f"To save time, subjects are held out in {fold_count} groups here, "
        "so scores differ a little from above."
    )
    return note if fold_count < subject_count else ""


def _convert_to_scores(losses: Floats, target: Target) -> Floats:
    return 1 - losses if target.classifies else losses
