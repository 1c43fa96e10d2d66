"""The report's conclusion on the estimator. docs/report.md lists the rules that select its sentences."""

from collections.abc import Iterator

from models.effects.inference import ALPHA
from models.effects.text_format import format_p_value
from models.evaluation.bootstrap import BootstrapInterval
from models.evaluation.skill import MIN_SKILL_SUBJECTS
from models.report.validation_results import (
    CONSTANT,
    LINEAR,
    NETWORK,
    NEW_SUBJECT,
    NEW_SUBJECT_AND_TRACK,
    ORDER,
    PAPER,
    ROLLING,
    ValidationResults,
)


def build_conclusion(validation: ValidationResults) -> list[str]:
    """Return the summary paragraphs, conclusion first."""
    if NEW_SUBJECT not in validation.comparisons:
        return [
            f"There is no evidence that the network can {validation.target.task_description} "
            "in a person it has not seen, since that could not be tested.",
            validation.split_errors[NEW_SUBJECT],
        ]
    if validation.subject_count < MIN_SKILL_SUBJECTS:
        comparison, target = validation.comparisons[NEW_SUBJECT], validation.target
        network, constant, order = (
            comparison.compute_score(predictor).value for predictor in (NETWORK, CONSTANT, ORDER)
        )
        return [
            f"There is no evidence either way on whether the network can {target.task_description} "
            f"in a person it has not seen: {validation.subject_count} subjects are too few to tell.",
            f"Its {target.metric_name} on them is {network:.3f}, where "
            f"a constant has {constant:.3f} and a guess "
            f"from lap order {order:.3f}. With so few people, the intervals on this page are too narrow.",
        ]
    opening = " ".join([_describe_evidence(validation), *_iter_caveats(validation)])
    return [opening, " ".join(_describe_scores(validation)), " ".join(_describe_order_baseline(validation))]


def _describe_evidence(validation: ValidationResults) -> str:
    claim = f"the network can {validation.target.task_description} in a person it has not seen"
    skill, permutation_result = validation.skill, validation.permutation_result
    if skill.is_passed:
        return (
            f"There is evidence that {claim}, and lap order does not explain it ({format_p_value(skill.p)})."
        )
    if (
        permutation_result
        and permutation_result.p < ALPHA
        and validation.comparisons[NEW_SUBJECT].compute_gain(CONSTANT).value > 0
    ):
        return (
            f"Driving changes along with {validation.target.title} "
            f"({format_p_value(permutation_result.p)}), but there is no "
            "evidence that this is more than an effect of lap order, such as practice or fatigue."
        )
    return f"There is no evidence that {claim}: it has not passed the test for skill."


def _iter_caveats(validation: ValidationResults) -> Iterator[str]:
    """Yield the caveats that belong in the first paragraph."""
    comparison = validation.comparisons[NEW_SUBJECT]
    if validation.skill.is_passed and not comparison.compute_gain(CONSTANT).low > 0:
        yield "The signal is faint: one prediction alone is not clearly better than a constant guess."
    if validation.skill.is_passed and comparison.compute_gain(ORDER).high < 0:
        yield "Lap order alone gives a better guess."
    linear, network, constant = (
        comparison.compute_score(predictor).value for predictor in (LINEAR, NETWORK, CONSTANT)
    )
    if min(validation.target.compute_gain(linear, other) for other in (network, constant)) > 0:
        qualifier = (
            "clearly better" if comparison.compute_gain(LINEAR).high < 0 else "better, though not clearly,"
        )
        yield (
            f"A linear model does {qualifier} than the network: "
            f"its {validation.target.metric_name} is {linear:.3f}, "
            f"against {network:.3f}."
        )


def _describe_scores(validation: ValidationResults) -> Iterator[str]:
    target, comparisons = validation.target, validation.comparisons
    comparison, name = comparisons[NEW_SUBJECT], "AUROC" if target.classifies else "mean error"
    score = comparison.compute_score()
    value = f"{score.value:.3f}" if target.classifies else target.append_unit(f"{score.value:.3f}")
    yield (
        f"On a new person its {name} is {value} (95% confidence interval {score.low:.3f} to "
        f"{score.high:.3f}), where a constant has {comparison.compute_score(CONSTANT).value:.3f}."
    )
    if NEW_SUBJECT_AND_TRACK in comparisons:
        new_track = comparisons[NEW_SUBJECT_AND_TRACK]
        yield (
            f"On a new person on a new track it is {new_track.compute_score().value:.3f}, which is "
            f"{_describe_gain(new_track.compute_gain(CONSTANT))} the constant."
        )
    if ROLLING in comparisons:
        rolling = comparisons[ROLLING].compute_score().value
        yield f"Robinel and Puzenat's holdout, which keeps those tested in training, gives {rolling:.3f}."
    rankings = [
        f"{_describe_gain(comparison.compute_gain(other))} {label} "
        f"({comparison.compute_score(other).value:.3f})"
        for other, label in ((LINEAR, "a linear model"), (PAPER, "Robinel and Puzenat's recipe"))
        if other in comparison.predictions
    ]
    if comparison.compute_gain(CONSTANT).value > 0:
        yield f"The network is {', and '.join(rankings)}."


def _describe_order_baseline(validation: ValidationResults) -> Iterator[str]:
    comparison = validation.comparisons[NEW_SUBJECT]
    order = comparison.compute_score(ORDER).value
    if validation.target.compute_gain(order, comparison.compute_score(CONSTANT).value) > 0:
        ranking = _describe_gain(comparison.compute_gain(ORDER))
        yield f"The network is {ranking} a guess from lap order ({order:.3f}), which never sees the driving."
    else:
        yield "A guess from lap order alone does no better than a constant."
    yield validation.skill.summary_text
    if (
        not validation.skill.is_passed
        and validation.target.is_bac
        and not validation.dataset.is_placebo.any()
    ):
        yield "A placebo arm, as in the controlled protocol, is the way to tell alcohol from order."


def _describe_gain(gain: BootstrapInterval) -> str:
    return "better than" if gain.low > 0 else "worse than" if gain.high < 0 else "not clearly different from"
