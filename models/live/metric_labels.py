"""Labels and formats of the live metrics, shared by the terminal output and the report."""

from typing import NamedTuple

from models.data.target import Target
from models.evaluation.metrics import Scores

PERCENT_FORMAT, DECIMAL_FORMAT, SECONDS_FORMAT = ".0%", ".3f", ".0f"


class LiveMetricRow(NamedTuple):
    name: str
    format: str
    values: list[float | None]  # one per checkpoint


def list_metric_rows(by_time: list[Scores], target: Target) -> list[LiveMetricRow]:
    """Return a row for each metric in `by_time`, labelled for `target`."""
    negative_name = "sober" if target.is_bac and not target.classifies else "negative"
    labels_and_formats = {
        "mean_driven_s": ("mean driving so far (s)", SECONDS_FORMAT),
        "shown": ("an estimate is shown", PERCENT_FORMAT),
        "coverage": ("its range holds the truth", PERCENT_FORMAT),
        "closed": ("the range has both ends", PERCENT_FORMAT),
        "mean_width": (target.format_heading("its mean width then"), DECIMAL_FORMAT),
        "with_number": ("a number is shown", PERCENT_FORMAT),
        "mae": (target.format_heading("its mean error then"), DECIMAL_FORMAT),
        "constant_mae": (target.format_heading("a constant's error then"), DECIMAL_FORMAT),
        "false_alarms": (f"false alarms: {negative_name}, shown as over", PERCENT_FORMAT),
        "detections": ("detections: over, shown as over", PERCENT_FORMAT),
        "false_unders": ("over, but shown as under", PERCENT_FORMAT),
    }
    return [
        LiveMetricRow(*labels_and_formats[key], [row[key] for row in by_time])
        for key in labels_and_formats
        if key in by_time[0]
    ]
