"""Measures of a window of driving. One function computes each measure, both live and offline."""

# Importing a module registers its measures, so this order is the order of the columns.
from telemetry.measures import paper, lane, steering, summary_statistics, extended, detection, car_following  # noqa: I001
from telemetry.measures.baseline import Baseline
from telemetry.measures.registry import MEASURES, Measure, select_measures
from telemetry.measures.window import Thresholds, Window, MeasureContext

__all__ = [
    "MEASURES",
    "Baseline",
    "Measure",
    "MeasureContext",
    "Thresholds",
    "Window",
    "car_following",
    "detection",
    "extended",
    "lane",
    "paper",
    "select_measures",
    "steering",
    "summary_statistics",
]
