"""Names, units and number formats of outcomes, shared by every sentence, table and chart."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from models.effects.inference import CoefficientEstimate
from models.effects.outcomes import OutcomeVariable

OMITTED_UNITS = ("", "count", "share", "ratio", "0 to 1")
CENTIMETRE_MEASURES = ("sdlp_m",)  # conventionally reported in centimetres
MEASURE_TITLES = {
    "bac": "BAC",
    "sdlp_m": "SDLP",
    "lane_departures": "lane departure rate",
    "tlc_min_s": "minimum time to line crossing",
    "tlc_mean_s": "mean time to line crossing",
    "reversal_rate_per_min": "steering reversal rate",
    "small_reversal_rate_per_min": "small steering reversal rate",
    "high_frequency_steering": "high-frequency steering",
    "steering_sd_deg": "SD of steering angle",
    "speed_mean_mps": "mean speed",
    "speed_sd_mps": "SD of speed",
    "detection_time_s": "detection response time",
    "detection_hit_share": "detection hit rate",
    "following_delay_s": "following delay",
    "time_headway_s": "time headway",
    "gap_min_m": "minimum gap",
    "lead_collisions": "lead car collision rate",
    "collisions": "collision rate",
    "actions": "steering action rate",
    "direction_changes": "direction change rate",
}


@dataclass(frozen=True)
class OutcomeFormat:
    title: str
    unit: str  # empty if the outcome has none
    factor: float = 1.0  # from the outcome's own unit to `unit`

    @classmethod
    def for_readers(cls, outcome: OutcomeVariable, score_titles: Mapping[str, str]) -> OutcomeFormat:
        name = outcome.quantity
        title = score_titles.get(name) or MEASURE_TITLES.get(name) or name.replace("_", " ")
        title = outcome._replace(quantity=title).name
        if name in CENTIMETRE_MEASURES:
            return cls(title, "cm", 100.0)
        return cls(title, "" if outcome.unit in OMITTED_UNITS else outcome.unit.replace("1/min", "per min"))

    @classmethod
    def for_commands(cls, outcome: OutcomeVariable) -> OutcomeFormat:
        """The name that --outcome takes, and the unit that --json gives."""
        return cls(outcome.name, outcome.unit)

    @property
    def label(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title

    def name_estimate(self, is_ratio: bool) -> str:
        return f"{self.title} (ratio)" if is_ratio else self.label

    def format_number(self, value: float, precision: float, sign: str = "") -> str:
        """Format `value`, to the decimal place of the second significant digit of `precision`."""
        return f"{self.factor * value:{sign}z.{get_decimal_places(self.factor * precision)}f}"

    def format_quantity(self, value: float, precision: float, sign: str = "+") -> str:
        return f"{self.format_number(value, precision, sign)} {self.unit}".rstrip()

    def format_effect(self, value: float, estimate: CoefficientEstimate, is_ratio: bool) -> str:
        """Format a difference, or a log ratio as a ratio, with no unit and as precisely as `estimate`."""
        precision = estimate.standard_error or estimate.value
        if is_ratio:
            return f"{math.exp(min(value, 700)):.{max(2, get_decimal_places(precision))}f}"
        return self.format_number(value, precision, "+")

    def format_limits(self, estimate: CoefficientEstimate, is_ratio: bool) -> str:
        return " to ".join(
            self.format_effect(limit, estimate, is_ratio) for limit in estimate.compute_interval()
        )

    def format_inference(self, estimate: CoefficientEstimate, is_ratio: bool = False) -> str:
        return (
            f"95% confidence interval {self.format_limits(estimate, is_ratio)}; {format_p_value(estimate.p)}"
        )

    def format_estimate(self, estimate: CoefficientEstimate, is_ratio: bool = False) -> str:
        value = self.format_effect(estimate.value, estimate, is_ratio)
        size = f"a ratio of {value}" if is_ratio else f"{value} {self.unit}".rstrip()
        return f"{size} ({self.format_inference(estimate, is_ratio)})"


def capitalise(text: str) -> str:
    return text[:1].upper() + text[1:]


def format_df(df: float) -> str:
    return f"{df:.1f}".removesuffix(".0")


def get_decimal_places(error: float) -> int:
    """Return the number of decimal places that shows `error` to two significant digits."""
    return max(0, 1 - math.floor(math.log10(abs(error)))) if 1e-12 < abs(error) < math.inf else 2


def format_p_value(p: float) -> str:
    return f"p = {p:.3f}" if p >= 0.001 else "p < 0.001"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def format_list(items: Iterable[str]) -> str:
    *leading, last = items
    return f"{', '.join(leading)} and {last}" if leading else last
