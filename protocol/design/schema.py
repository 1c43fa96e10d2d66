"""The schema of a protocol file, validated on load."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from itertools import islice
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from protocol.design import questionnaires
from protocol.design.analysis_plan import PlannedAnalysis
from protocol.design.questionnaires import Questionnaire
from protocol.design.steps import (
    AnyStep,
    AskStep,
    BaseStep,
    BreathStep,
    Count,
    DrinkStep,
    DriveStep,
    Minutes,
    ReleaseStep,
    RepeatStep,
    Step,
    flatten_steps,
)
from telemetry.measures import Thresholds
from telemetry.study.readings import Labelling
from tracks.toml_loader import NormalisedKeyword, StrictModel

MAX_STEPS = 1_000  # for one participant, counting each lap
MAX_TRACKS = 50


class Arm(StrictModel):
    name: str = Field(min_length=1, max_length=40)
    placebo: bool = False
    targets_g_per_l: list[Annotated[float, Field(gt=0, le=1.5)]] = Field(default_factory=list, max_length=50)
    places: Count = 1  # slots for each target in an allocation block

    @model_validator(mode="after")
    def _validate_targets(self) -> Self:
        if self.placebo and self.targets_g_per_l:
            raise ValueError(f"targets_g_per_l must be empty when placebo = true, got {self.targets_g_per_l}")
        return self


class Treatment(StrictModel):
    name: str = Field(min_length=1, max_length=40)
    placebo: bool = False
    target_g_per_l: float = Field(default=0.0, ge=0, le=1.5)

    @model_validator(mode="after")
    def _validate_target(self) -> Self:
        if self.placebo == bool(self.target_g_per_l):
            raise ValueError("give either target_g_per_l or placebo = true")
        return self


class VisitPlan(StrictModel):
    name: str = Field(min_length=1, max_length=30)
    times: int = Field(default=1, ge=1, le=20)  # number of days on which the visit is made
    steps: list[AnyStep] = Field(min_length=1)

    @property
    def has_drink(self) -> bool:
        return any(isinstance(step, DrinkStep) for step in flatten_steps(self.steps))


class BreathRules(StrictModel):
    blows: Literal[1, 2] = 2
    agree_within_g_per_l: float = Field(default=0.05, gt=0, le=0.5)
    mouth_alcohol_min: float = Field(default=Labelling.mouth_alcohol_min, ge=0, le=60)
    reach_min: float = Field(default=Labelling.reach_min, gt=0, le=60)


class DosingSettings(StrictModel):
    peak_after_min: Minutes = 45.0
    elimination_g_per_l_h: float = Field(default=0.15, ge=0.05, le=0.3)
    spirit_percent: float = Field(default=40.0, ge=3, le=96)
    drink_ml: float = Field(default=400.0, gt=0, le=3000)  # with mixer, the same in every arm


class SafetyLimits(StrictModel):
    max_dose_g: float = Field(default=70.0, gt=0, le=150)
    max_dose_g_per_kg: float = Field(default=0.9, gt=0, le=1.5)
    stop_g_per_l: float = Field(default=1.0, gt=0, le=2)
    release_g_per_l: float = Field(default=0.2, ge=0, le=0.8)
    release_gap_min: Minutes = 10.0  # minimum interval between the two release readings
    min_age: int = Field(default=18, ge=16, le=99)


class BlindingSettings(StrictModel):
    participant_sees: list[Annotated[Literal["reading", "arm", "estimate"], NormalisedKeyword]] = Field(
        default_factory=list
    )
    console_hides: list[Annotated[Literal["arm", "dose", "readings", "estimate"], NormalisedKeyword]] = Field(
        default_factory=list
    )
    dispenser: bool = False  # a dispenser records every breath sample, on a separate screen
    hold_min: float = Field(default=0, ge=0, le=720)  # from the last sip, for every treatment

    def is_hidden(self, value_name: str) -> bool:
        """Return whether the console hides `value_name`."""
        return self.dispenser or value_name in self.console_hides

    @property
    def is_blind(self) -> bool:
        return self.is_hidden("arm") or self.is_hidden("dose")


class ProtocolDefinition(StrictModel):
    name: str = Field(min_length=1, max_length=40)
    description: str = ""
    subjects: int = Field(default=14, ge=1)  # planned sample size; racer simulate's default
    seed: int | None = Field(default=None, ge=0)  # allocation seed; random if omitted
    arms: list[Arm] = Field(default=[Arm(name="all")], min_length=1, max_length=20)
    treatments: list[Treatment] = Field(default_factory=list, max_length=8)  # a crossover's treatments
    washout_days: int = Field(default=1, ge=1, le=365)  # calendar days from a drink to the next visit
    language: str = "en"  # participant's screen: a built-in code, or a path relative to the protocol
    breath: BreathRules = BreathRules()
    dosing: DosingSettings = DosingSettings()
    safety: SafetyLimits = SafetyLimits()
    blinding: BlindingSettings = BlindingSettings()
    analysis: PlannedAnalysis = PlannedAnalysis()
    reasons: dict[str, Annotated[str, Field(pattern=r"\S")]] = Field(default_factory=dict)  # see limits.py
    measures: dict[str, Annotated[float, Field(ge=0.001)]] = Field(default_factory=dict)
    questionnaires: dict[str, Questionnaire] = Field(default_factory=dict)
    steps: list[AnyStep] = Field(default_factory=list)  # for a single-visit protocol
    visits: list[VisitPlan] = Field(default_factory=list, max_length=20)

    def get_questionnaire(self, name: str) -> Questionnaire:
        return self.questionnaires.get(name) or questionnaires.BUILT_IN[name.lower()]

    @cached_property
    def calendar(self) -> list[VisitPlan]:
        """Every visit that a participant makes, in order, with repeated visits expanded."""
        return [
            visit.model_copy(
                update={"name": f"{visit.name} {repetition + 1}" if visit.times > 1 else visit.name}
            )
            for visit in self.visits or [VisitPlan.model_construct(name="", steps=self.steps)]
            for repetition in range(visit.times)
        ]

    def iter_steps(self) -> Iterator[Step]:
        for visit in self.calendar:
            yield from flatten_steps(visit.steps)

    @property
    def track_names(self) -> list[str]:
        drive_steps = [step for step in self.iter_steps() if isinstance(step, DriveStep)]
        return list(dict.fromkeys(track for step in drive_steps for track in step.tracks))

    @property
    def targets_g_per_l(self) -> list[float]:
        """The targets of every treatment or arm, with 0 for one that has no alcohol."""
        targets = [treatment.target_g_per_l for treatment in self.treatments]
        return targets or [target for arm in self.arms for target in arm.targets_g_per_l or [0.0]]

    @property
    def treatment_slots(self) -> list[tuple[str, bool]]:
        """Each treatment's name and placebo flag, on which a crossover's allocation depends."""
        return [(treatment.name, treatment.placebo) for treatment in self.treatments]

    @property
    def treatment_names(self) -> list[str]:
        """The names of the treatments or arms, which are the choices in a guess step."""
        return [treatment.name for treatment in self.treatments or self.arms]

    @model_validator(mode="after")
    def _validate_definition(self) -> Self:
        if bool(self.steps) == bool(self.visits):
            raise ValueError("give either steps, for one visit, or visits that each have steps")
        steps = list(islice(self.iter_steps(), MAX_STEPS + 1))
        extra_lap_count = sum(
            len(step.tracks) * (step.max_laps or step.laps) - 1
            for step in steps
            if isinstance(step, DriveStep)
        )
        if len(steps) + extra_lap_count > MAX_STEPS:
            raise ValueError(
                f"one participant would have more than the limit of {MAX_STEPS:,} steps and laps"
            )
        if not self.track_names:
            raise ValueError('the protocol has no drive step. Add a step with do = "drive"')
        if len(self.track_names) > MAX_TRACKS:
            raise ValueError(f"the protocol names more than the limit of {MAX_TRACKS} tracks")
        self._validate_names()
        self._validate_questionnaires([step for step in steps if isinstance(step, AskStep)])
        self._validate_doses()
        earlier_steps: list[Step] = []
        for visit in self.calendar:
            try:
                _validate_visit(visit_steps := list(flatten_steps(visit.steps)), earlier_steps)
            except ValueError as error:
                raise ValueError(f"visit {visit.name!r}: {error}" if visit.name else str(error)) from error
            earlier_steps += visit_steps
        return self

    def _validate_names(self) -> None:
        step_lists = [visit.steps for visit in self.calendar]
        groups: list[Sequence[Arm | Treatment | VisitPlan | BaseStep]] = [
            self.arms,
            self.treatments,
            self.calendar,
        ]
        groups += [
            *step_lists,
            *(step.steps for steps in step_lists for step in steps if isinstance(step, RepeatStep)),
        ]
        for group in groups:
            for name, count in Counter(item.name for item in group).items():
                if count > 1:
                    raise ValueError(
                        f"the name {name!r} is used twice. Step, visit and arm names must be unique"
                    )
        _require_known_names("measures", set(self.measures), set(asdict(Thresholds())))

    def _validate_questionnaires(self, steps: list[AskStep]) -> None:
        custom_names = {
            step.questionnaire for step in steps if step.questionnaire.lower() not in questionnaires.BUILT_IN
        }
        _require_known_names("questionnaire", custom_names, {*self.questionnaires, *questionnaires.BUILT_IN})
        if any(step.label == "bac" for step in steps):
            raise ValueError("only breath readings give the label bac. Choose another name")

    def _validate_doses(self) -> None:
        dosed_visit_count = sum(visit.has_drink for visit in self.calendar)
        targets = {arm.name: max(arm.targets_g_per_l, default=0) for arm in self.arms}
        if self.treatments:
            targets = {treatment.name: treatment.target_g_per_l for treatment in self.treatments}
            if "arms" in self.model_fields_set:
                raise ValueError(
                    "give either arms, one for each person, or treatments, which each person has in turn"
                )
            if dosed_visit_count != len(self.treatments):
                raise ValueError(
                    f"{len(self.treatments)} treatments need as many visits with a drink, "
                    f"not {dosed_visit_count}"
                )
        elif dosed_visit_count:
            for arm in self.arms:
                if not arm.placebo and not arm.targets_g_per_l:
                    raise ValueError(f"the arm {arm.name!r} needs targets_g_per_l, or placebo = true")
        elif any(targets.values()):
            raise ValueError('an arm has targets_g_per_l, but no step has do = "drink"')
        for name, target_g_per_l in targets.items():
            if target_g_per_l > self.safety.stop_g_per_l:
                raise ValueError(
                    f"{name!r} has a target of {target_g_per_l:g} g/l, which exceeds "
                    f"safety.stop_g_per_l = {self.safety.stop_g_per_l:g}"
                )


def _validate_visit(steps: list[Step], earlier_steps: list[Step]) -> None:
    """Validate the order of safeguards. Only consent and weighing may be in `earlier_steps`."""
    if any(isinstance(step, ReleaseStep) for step in steps[:-1]):
        raise ValueError("release must be the last step")
    if not (drink_indices := [index for index, step in enumerate(steps) if isinstance(step, DrinkStep)]):
        return
    intake_steps = steps[: drink_indices[0]]
    for required_kind, candidate_steps in (
        ("consent", earlier_steps + intake_steps),
        ("eligibility", intake_steps),
        ("weigh", earlier_steps + intake_steps),
    ):
        if not any(step.do == required_kind for step in candidate_steps):
            raise ValueError(f'a step with do = "{required_kind}" must come before the first drink')
    if not any(isinstance(step, BreathStep) and step.must_be_zero for step in intake_steps):
        raise ValueError("a breath step with must_be_zero = true must come before the first drink")
    for index, end_index in zip(drink_indices, [*drink_indices[1:], len(steps)], strict=True):
        if not any(isinstance(step, BreathStep) for step in steps[index:end_index]):
            raise ValueError(f"a breath step must follow {steps[index].name!r}, before any further drink")
    if not isinstance(steps[-1], ReleaseStep):
        raise ValueError('a protocol with a drink must end with do = "release"')
    if sum(step.share for step in steps if isinstance(step, DrinkStep)) > 1.000001:
        raise ValueError("the drink steps' shares add up to more than 1. Set share on each")


def _require_known_names(setting: str, used_names: set[str], valid_names: set[str]) -> None:
    if unknown := sorted(used_names - valid_names):
        raise ValueError(f"{setting}: there is no {unknown[0]!r}. Use {', '.join(sorted(valid_names))}")
