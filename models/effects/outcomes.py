"""Outcome variables: a measure, on all tracks or on one, or a questionnaire score."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from telemetry.measures import MEASURES, select_measures

DEFAULT_OUTCOME = "sdlp_m"
TRACK_SEPARATOR = " on "
# The other sets are estimator inputs. They are not conventionally reported, and testing them would reduce
# statistical power for these sets.
REPORTED_SETS = ("standard", "task", "paper")
UNREPORTED_PATTERN = re.compile(
    r"(throttle|brake|steering|speed|lane_offset)_rate_.*|(throttle|brake)_(mean|sd)"
)
SIGNED_MEANS = ("steering_mean_deg", "lane_offset_mean_m")


class OutcomeVariable(NamedTuple):
    quantity: str  # a measure, a label or a questionnaire's score
    track: str | None = None

    @classmethod
    def from_name(cls, name: str) -> OutcomeVariable:
        quantity, _, track = name.partition(TRACK_SEPARATOR)
        return cls(quantity.strip().lower(), track.strip() or None)

    @property
    def name(self) -> str:
        return f"{self.quantity}{TRACK_SEPARATOR}{self.track}" if self.track else self.quantity

    @property
    def is_count(self) -> bool:
        return self.quantity in MEASURES and MEASURES[self.quantity].is_count

    @property
    def unit(self) -> str:
        return "1/min" if self.is_count else MEASURES[self.quantity].unit if self.quantity in MEASURES else ""


def list_default_measures() -> list[str]:
    """Return the default outcome measures: those conventionally reported, and user-defined ones."""
    names = [
        measure.name
        for measure in select_measures("all")
        if (measure.group in REPORTED_SETS or measure.is_user_defined)
        and measure.name not in SIGNED_MEANS
        and not UNREPORTED_PATTERN.fullmatch(measure.name)
    ]
    return sorted(names, key=lambda name: MEASURES[name].group == "paper")


def parse_outcomes(names: Iterable[str]) -> list[OutcomeVariable]:
    """Parse `names` into unique outcomes, expanding a measure set's name to its members."""
    all_measures, outcomes = select_measures("all"), []
    for outcome in map(OutcomeVariable.from_name, names):
        members = [measure.name for measure in all_measures if outcome.quantity in ("all", measure.group)]
        outcomes += [outcome._replace(quantity=name) for name in members or [outcome.quantity]]
    return list(dict.fromkeys(outcomes))


def format_score_name(questionnaire: str, item: str) -> str:
    return f"{questionnaire}.{item}".lower()
