"""The schema of each kind of step in a visit."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from telemetry.laps.lap import Role
from tracks.toml_loader import NormalisedKeyword, StrictModel, normalise_keyword

MAX_DRIVE_MINUTES = 120

Minutes = Annotated[float, Field(gt=0, le=600)]
Respondent = Annotated[Literal["participant", "experimenter"], NormalisedKeyword]
Count = Annotated[int, Field(ge=1, le=100)]
AnyCaseDo = BeforeValidator(
    lambda step: (
        step | {"do": normalise_keyword(step["do"])} if isinstance(step, dict) and "do" in step else step
    )
)


class BaseStep(StrictModel):
    name: str = Field(min_length=1, max_length=40)
    say: str = Field(default="", max_length=600)  # shown to the participant


class ChecklistStep(BaseStep):
    """Passed or failed as a whole, so that the study never stores which item failed."""

    do: Literal["consent", "eligibility"]
    checklist: list[str] = Field(default_factory=list)

    @property
    def items(self) -> list[str]:
        """The statements that passing the step confirms."""
        return self.checklist or [self.name]


class WeighStep(BaseStep):
    do: Literal["weigh"]


class BreathStep(BaseStep):
    do: Literal["breath"]
    must_be_zero: bool = False


class AskStep(BaseStep):
    do: Literal["ask"]
    questionnaire: str
    answered_by: Respondent = "experimenter"
    # name of the label that the total gives to nearby laps
    label: str | None = Field(default=None, pattern=r"^[a-z][a-z0-9_]{0,31}$")
    stop_above: float | None = None  # a higher total stops driving and dosing


class GuessStep(BaseStep):
    """The participant and the experimenter each guess the treatment."""

    do: Literal["guess"]
    answered_by: Respondent = "experimenter"


class ExternalTestStep(BaseStep):
    """A test that is run outside racer, whose results are entered at the console."""

    do: Literal["outside"]
    instructions: str = Field(default="", max_length=600)  # for the experimenter
    results: list[Annotated[str, Field(min_length=1, max_length=40)]] = Field(min_length=1, max_length=20)


class DriveStep(BaseStep):
    do: Literal["drive"]
    tracks: list[str] = Field(min_length=1, max_length=10)
    role: Annotated[Role, NormalisedKeyword] = "test"
    laps: Count = 1  # of each track
    max_laps: Count | None = None  # continue up to this lap count until performance plateaus
    level_within: float = Field(default=0.05, gt=0, lt=1)
    counterbalance: bool = False
    minutes: float | None = Field(default=None, ge=0.1, le=MAX_DRIVE_MINUTES)  # duration of a timed drive
    camera: Annotated[Literal["chase", "bonnet"], NormalisedKeyword] = "chase"
    shows: list[Annotated[Literal["stopwatch", "progress"], NormalisedKeyword]] = Field(
        default=["stopwatch", "progress"]
    )

    @model_validator(mode="after")
    def _validate_laps_and_tracks(self) -> Self:
        if self.max_laps is not None and not 2 <= self.laps <= self.max_laps:
            raise ValueError(
                f"laps must be from 2 to max_laps, got laps = {self.laps}, max_laps = {self.max_laps}. "
                "Detecting a plateau takes two laps"
            )
        if len({track.lower() for track in self.tracks}) < len(self.tracks):
            raise ValueError("a track is listed twice. Use laps to drive it more than once")
        return self


class DrinkStep(BaseStep):
    do: Literal["drink"]
    minutes: Minutes = 10.0  # time allowed for drinking
    share: float = Field(default=1.0, gt=0, le=1)  # fraction of the total dose


class WaitStep(BaseStep):
    do: Literal["wait"]
    minutes: Minutes  # from the end of the previous step


class ReleaseStep(BaseStep):
    do: Literal["release"]


Step = (
    ChecklistStep
    | WeighStep
    | BreathStep
    | AskStep
    | GuessStep
    | ExternalTestStep
    | DriveStep
    | DrinkStep
    | WaitStep
    | ReleaseStep
)


class RepeatStep(BaseStep):
    do: Literal["repeat"]
    times: list[Count] = Field(min_length=1)  # cycled through by enrolment position
    every_min: Minutes | None = None
    steps: list[Annotated[Step, Field(discriminator="do"), AnyCaseDo]] = Field(min_length=1)

    @field_validator("times", mode="before")
    @classmethod
    def _coerce_to_list(cls, times: object) -> object:
        return times if isinstance(times, list) else [times]


AnyStep = Annotated[Step | RepeatStep, Field(discriminator="do"), AnyCaseDo]


def is_safeguard(step: Step) -> bool:
    """Return whether `step` protects the participant, and so cannot be skipped."""
    return isinstance(step, ChecklistStep | WeighStep | ReleaseStep) or (
        isinstance(step, BreathStep) and step.must_be_zero
    )


def flatten_steps(steps: Sequence[Step | RepeatStep]) -> Iterator[Step]:
    """Yield `steps` in order, with each repeat expanded to its maximum count."""
    for step in steps:
        yield from step.steps * max(step.times) if isinstance(step, RepeatStep) else [step]
