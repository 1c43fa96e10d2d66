"""The result types of `evaluate`."""

from __future__ import annotations  # so that inspect.signature needs none of the slow imports

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

from racer.api.study import make_dataframe
from telemetry.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame

METRIC_NAMES = ("mae", "auroc", "accuracy", "sensitivity", "specificity")


@dataclass(frozen=True)
class Scores:
    """The cross-validated scores of one predictor. A score that does not apply to the target is None.

    Attributes
    ----------
    mae : float or None
        The mean absolute error of a continuous target, in its unit.
    auroc, accuracy, sensitivity, specificity : float or None
        The scores of a binary target, from 0 to 1.
    baselines : dict of str to Scores
        The scores of each baseline predictor, such as "constant" and "order". Empty for a baseline.
    """

    mae: float | None
    auroc: float | None
    accuracy: float | None
    sensitivity: float | None
    specificity: float | None
    baselines: dict[str, Scores]

    @classmethod
    def from_details(cls, scores: dict[str, Any]) -> Self:
        """Internal: build from one holdout's entry in `Evaluation.details`."""
        baselines: dict[str, Scores] = {
            name: cls.from_details(baseline) for name, baseline in scores.get("baselines", {}).items()
        }
        return cls(**{name: scores.get(name) for name in METRIC_NAMES}, baselines=baselines)


@dataclass(frozen=True)
class Evaluation:
    """The result of `evaluate`, which is also stored with each model.

    Attributes
    ----------
    cv : str
        The cross-validation scheme.
    simulated : bool
        Whether the laps were simulated. If so, the scores test the software and say nothing about people.
    subjects, laps : int
        The numbers of subjects and laps that were used.
    scores : Scores or None
        The scores under `cv`. None for a model of a single subject.
    held_out_subjects : Scores or None
        The scores on held-out subjects. None if there is only one subject.
    details : dict
        Everything that `racer evaluate --json` prints.
    """

    cv: str
    simulated: bool
    subjects: int
    laps: int
    scores: Scores | None
    held_out_subjects: Scores | None
    details: dict[str, Any] = field(repr=False)

    @classmethod
    def from_details(cls, details: dict[str, Any]) -> Self:
        """Internal: build from the `details` that `racer evaluate --json` prints."""
        scores = Scores.from_details(details) if "baselines" in details else None
        held_out = details["held_out_subjects"]
        cv, simulated, subjects, laps = (details[name] for name in ("cv", "simulated", "subjects", "laps"))
        return cls(cv, simulated, subjects, laps, scores, held_out and Scores.from_details(held_out), details)

    def table(self) -> DataFrame:
        """Tabulate the scores of the network and of each baseline.

        Returns
        -------
        pandas.DataFrame
            One row per `cv` and `predictor`, with the scores that apply to the target, and `simulated`.

        Examples
        --------
        >>> list(racer.evaluate("my-study", features="paper").table())
        ['cv', 'predictor', 'mae', 'simulated']
        """
        rows = [
            [cv, predictor, *(getattr(predictor_scores, name) for name in METRIC_NAMES), self.simulated]
            for cv, scores in {self.cv: self.scores, "subject": self.held_out_subjects}.items()
            if scores
            for predictor, predictor_scores in {"network": scores, **scores.baselines}.items()
        ]
        return make_dataframe(["cv", "predictor", *METRIC_NAMES, "simulated"], rows).dropna(axis=1, how="all")

    def live(self) -> DataFrame:
        """Tabulate the scores of the live estimate on held-out subjects.

        Returns
        -------
        pandas.DataFrame
            One row per driving duration `after_s`, with scores such as the interval's `coverage`.

        Raises
        ------
        InputError
            If `evaluate` was called without `live=True`, or the study has fewer than four subjects.

        Examples
        --------
        >>> result = racer.evaluate("my-study", live=True, features="paper")
        >>> coverage = result.live().set_index("after_s").coverage
        """
        if not (rows := self.details.get("live")):
            raise InputError(
                "The live estimate was not scored: it requires live=True and at least four subjects."
            )
        return make_dataframe([*rows[0], "simulated"], [[*row.values(), self.simulated] for row in rows])
