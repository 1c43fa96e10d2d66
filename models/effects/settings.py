"""What an analysis is asked to do: by a protocol in advance, or by the analyst afterwards."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Scale = Literal["linear", "log"]
Variances = Literal["auto", "equal", "unequal"]


@dataclass(frozen=True)
class ModelSettings:
    """The model's options. Column names are normalised."""

    reference: str | None = None
    by: str | None = None
    factors: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()  # imported columns of words that the model must leave out
    scale: Scale = "linear"
    baseline: bool = True
    variances: Variances = "auto"


@dataclass(frozen=True)
class AnalysisPlan:
    """What was prespecified before the first participant enrolled."""

    primary: str | None = None
    secondary: tuple[str, ...] | None = None  # None selects the default measures
    margin: float | None = None  # in the primary outcome's unit; negative where lower is worse
    settings: ModelSettings = ModelSettings()
    # By track name. Tracks with the same task differ only in their route.
    tasks: Mapping[str, object] = field(default_factory=dict, compare=False)
    score_titles: Mapping[str, str] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class AnalysisOptions:
    """What was chosen at analysis time."""

    outcomes: Sequence[str] = ()  # empty selects the prespecified outcomes
    margin: float | str | None = None  # text may end in a unit
    overrides: Mapping[str, Any] = field(default_factory=dict)  # fields of ModelSettings
    pool: bool = False
    compares_treatments: bool = True
