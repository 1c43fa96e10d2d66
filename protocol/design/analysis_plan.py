"""The analysis plan that a protocol prespecifies."""

import difflib
from collections.abc import Collection
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from telemetry.measures import select_measures
from tracks.errors import DefinitionError
from tracks.toml_loader import NormalisedKeyword, StrictModel

OutcomeName = Annotated[str, Field(min_length=1, max_length=200)]

KNOWN_COLUMNS = ("step", "block", "track", "dose", "limb", "site", "sex", "age", "height_cm", "weight_kg")
MAX_SDLP_MARGIN_M = 0.2  # about a sober driver's whole SDLP


class PlannedAnalysis(StrictModel):
    """An outcome is a measure, "MEASURE on TRACK", or "QUESTIONNAIRE.SCORE"."""

    primary_outcome: OutcomeName | None = None
    secondary_outcomes: list[OutcomeName] | None = Field(default=None, max_length=200)
    margin: float | None = None  # non-inferiority margin in the primary's unit; negative if lower is worse
    reference: OutcomeName | None = None
    by: OutcomeName | None = None
    factors: list[OutcomeName] = Field(default_factory=list, max_length=4)
    covariates: list[OutcomeName] = Field(default_factory=list, max_length=20)
    ignore: list[OutcomeName] = Field(default_factory=list, max_length=200)
    scale: Annotated[Literal["linear", "log"], NormalisedKeyword] = "linear"
    baseline: bool = True
    variances: Annotated[Literal["auto", "equal", "unequal"], NormalisedKeyword] = "auto"
    sample_size: str = Field(default="", max_length=2000)  # how the number of subjects was chosen

    @model_validator(mode="after")
    def _validate_margin(self) -> Self:
        if self.margin is not None and self.primary_outcome is None:
            raise ValueError("a margin needs a primary_outcome, whose unit it is in")
        if self.margin == 0:
            raise ValueError("margin cannot be 0. Make it positive where higher is worse, or else negative")
        return self

    def validate_outcomes(
        self, origin: str, tracks: Collection[str], answer_sources: Collection[str]
    ) -> None:
        """Raise DefinitionError if an outcome names an unknown measure, questionnaire or track.

        A typo that is found after the first participant cannot be corrected. `answer_sources` names the
        questionnaires and external tests. This is not a pydantic validator, because a stored protocol must
        load even where user-defined measures are not loaded.
        """
        measures = select_measures("all")
        names = {measure.name for measure in measures}
        set_names = {"all", *(measure.group for measure in measures)}
        for outcome in filter(None, [self.primary_outcome, *(self.secondary_outcomes or [])]):
            quantity, _, track = (part.strip().lower() for part in outcome.partition(" on "))
            is_measure = quantity in names or (quantity in set_names and outcome != self.primary_outcome)
            if not is_measure and not any(quantity.startswith(f"{name.lower()}.") for name in answer_sources):
                raise DefinitionError(
                    f"{origin}: analysis: {outcome!r} is not a measure, such as sdlp_m, nor a score that "
                    "this protocol asks for, such as sleepiness.total. "
                    "--measures loads user-defined measures."
                )
            if track and track not in map(str.lower, tracks):
                raise DefinitionError(
                    f"{origin}: analysis: no drive step uses track {track!r}. Use {', '.join(tracks)}."
                )

    def validate_model(self, origin: str, treatments: Collection[str]) -> None:
        """Raise DefinitionError for a misspelt reference or column, or an SDLP margin in centimetres."""
        if self.reference and self.reference.lower() not in map(str.lower, treatments):
            raise DefinitionError(
                f"{origin}: analysis: invalid reference {self.reference!r}. Use {', '.join(treatments)}."
            )
        for name in filter(None, [self.by, *self.factors, *self.covariates]):
            # Any other name may be a column that is imported later.
            matches = difflib.get_close_matches(name.lower(), KNOWN_COLUMNS, 1, cutoff=0.65)
            if matches and matches[0] != name.lower():
                raise DefinitionError(
                    f"{origin}: analysis: unknown column {name!r}. Did you mean {matches[0]}?"
                )
        is_sdlp = (self.primary_outcome or "").lower().startswith("sdlp_m")
        if is_sdlp and self.margin and abs(self.margin) >= MAX_SDLP_MARGIN_M:
            raise DefinitionError(
                f"{origin}: analysis: margin is in metres, "
                f"and {self.margin:g} m is more than a sober driver's "
                f"SDLP. For {self.margin:g} cm, write {self.margin / 100:g}."
            )
