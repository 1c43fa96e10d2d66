"""Metrics for held-out predictions."""

import math
from typing import Any

import numpy as np

from models.data.target import DECISION_THRESHOLD
from telemetry.laps.lap import Floats

TOLERANCES = (0.10, 0.12, 0.14, 0.15, 0.16, 0.18, 0.20, 0.25)  # the paper's, in g/l

Scores = dict[str, Any]


def compute_metrics(truth: Floats, predicted: Floats, classifies: bool) -> Scores:
    errors = np.abs(predicted - truth)
    if not classifies:
        rates = {
            f"{tolerance:.2f}": int(np.count_nonzero(errors <= tolerance)) / len(errors)
            for tolerance in TOLERANCES
        }
        return {"mae": float(errors.mean()), "success_rate": rates}
    is_correct = (predicted > DECISION_THRESHOLD) == truth
    return {
        "auroc": compute_auroc(truth, predicted),
        "accuracy": float(is_correct.mean()),
        "sensitivity": _average_or_nan(is_correct[truth == 1]),
        "specificity": _average_or_nan(is_correct[truth == 0]),
        "mean_error": float(errors.mean()),
    }


def compute_loss(truth: Floats, predicted: Floats, classifies: bool) -> float:
    """Return the primary metric as a loss: the mean absolute error, or 1 - AUROC."""
    return 1 - compute_auroc(truth, predicted) if classifies else float(np.abs(predicted - truth).mean())


def compute_auroc(truth: Floats, predicted: Floats) -> float:
    """Return the probability that a positive outranks a negative. scikit-learn would take 1 s to import."""
    positives, negatives = predicted[truth == 1], predicted[truth == 0]
    return (
        _average_or_nan(count_outranked(positives, negatives)) / len(negatives)
        if len(negatives)
        else math.nan
    )


def count_outranked(positives: Floats, negatives: Floats) -> Floats:
    """Count the `negatives` below each of `positives`. A tie counts as 0.5."""
    ranked = np.sort(negatives)
    return (np.searchsorted(ranked, positives, "left") + np.searchsorted(ranked, positives, "right")) / 2


def _average_or_nan(values: np.ndarray[Any, Any]) -> float:
    return float(values.mean()) if len(values) else math.nan
