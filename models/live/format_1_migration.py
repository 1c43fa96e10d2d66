"""Convert the metadata of a format-1 model to format 2."""

from dataclasses import asdict
from typing import Any

from pydantic import TypeAdapter

from models.learners.posterior_calibration import PosteriorCalibration
from models.live.interval_calibration import IntervalCalibration

DEFAULT_WINDOW_S = 20.0


def migrate_metadata(fields: dict[str, Any]) -> dict[str, Any]:
    """Format 1's skill test ignored lap order, so `has_skill` also requires beating that baseline.

    A plain network stored nothing from which an interval calibration can be derived.
    """
    reliability = fields["reliability"] or {}
    calibration = _derive_interval_calibration(fields) if reliability else None
    return fields | {
        "format": 2,
        "calibration": reliability.get("calibration"),
        "novelty_limit": reliability.get("novelty_limit"),
        "meter": calibration and asdict(calibration),
        "has_skill": bool(
            calibration and fields["has_skill"] and _is_better_than_lap_order(fields["evaluation"])
        ),
        "skill_test": None,
    }


def add_bare_window(fields: dict[str, Any]) -> dict[str, Any]:
    """A format-1 model that was trained on whole laps gives its bare output on DEFAULT_WINDOW_S windows."""
    return fields | {"bare_window_s": fields["recipe"]["window_s"] or DEFAULT_WINDOW_S}


def _derive_interval_calibration(fields: dict[str, Any]) -> IntervalCalibration:
    calibration = TypeAdapter(PosteriorCalibration).validate_python(fields["reliability"]["calibration"])
    lowest = 0.0 if fields["recipe"]["target"] == "bac" else min(calibration.levels)
    return IntervalCalibration(
        lowest=lowest,
        highest=max(calibration.levels),
        intercept=calibration.intercept + calibration.slope * lowest,
        slope=calibration.slope,
        lasting_variance=(calibration.persistent_variance, 0.0, 0.0),
        window_variance=calibration.window_variance,
        degrees_of_freedom=max(len(fields["subjects"]) - 2, 1),
    )


def _is_better_than_lap_order(evaluation: dict[str, Any]) -> bool:
    scores = evaluation["held_out_subjects"]
    order_scores = scores["baselines"]["order"]
    return bool(
        scores["auroc"] > order_scores["auroc"] if "auroc" in scores else scores["mae"] < order_scores["mae"]
    )
