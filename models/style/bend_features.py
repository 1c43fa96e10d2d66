"""Features of each bend of each lap."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from models.data.dataset import Indices
from models.style.bends import compute_moving_mean, find_bends
from models.style.motion import MotionInMind, compute_motion_in_mind, compute_velocity
from telemetry.laps.lap import Floats, Lap, describe_source
from telemetry.measures import Thresholds, Window
from telemetry.measures.paper import actions

JITTER_MEAN_S = 0.5
MIN_SPEED_MPS = 1.0


@dataclass(frozen=True, eq=False)
class BendFeatures:
    """One row per bend, in driving order. NaN where the recording cannot support a value."""

    thresholds: Thresholds
    subjects: NDArray[np.str_]
    laps: Indices  # lap numbers
    sources: NDArray[np.str_]
    tracks: NDArray[np.str_]
    starts_s: Floats
    ends_s: Floats
    operations: Floats  # the paper's N
    velocity_change: Floats  # of v = 1/N, since the lap's previous bend
    jitter_deg: Floats
    # These three are NaN after an accident or at a standstill, where the driver did not choose the speed.
    speed_mps: Floats
    acceleration_mps2: Floats
    sideways_mps2: Floats

    def __len__(self) -> int:
        return len(self.laps)

    @property
    def motion(self) -> MotionInMind:
        return compute_motion_in_mind(compute_velocity(self.operations), self.velocity_change)

    @property
    def simulated(self) -> bool:
        return any(source.startswith(("simulated", "clone")) for source in set(self.sources.tolist()))

    def take(self, rows: Indices | NDArray[np.bool_]) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in COLUMNS})

    def group_rows_by_subject(self) -> dict[str, Indices]:
        order = np.argsort(self.subjects, kind="stable")
        subjects, start_indices = np.unique(self.subjects[order], return_index=True)
        return dict(zip(subjects.tolist(), np.split(order, start_indices[1:]), strict=False))


COLUMNS = [field.name for field in fields(BendFeatures) if field.name != "thresholds"]


def extract_bends(lap: Lap, thresholds: Thresholds, from_s: float = 0.0) -> BendFeatures:
    """A bend's features use no sample after its end, so a partial lap gives the same rows as a full one."""
    bends = find_bends(lap, from_s)
    windows = [Window(lap, start_s, end_s, thresholds) for start_s, end_s in bends]
    operations = np.array([actions(window) for window in windows])
    starts_s, ends_s = np.reshape(bends, (-1, 2)).T
    speed_mps, acceleration_mps2, sideways_mps2 = np.reshape(
        [_compute_kinematics(window) for window in windows], (-1, 3)
    ).T
    return BendFeatures(
        thresholds,
        subjects=np.full(len(bends), lap.info.subject),
        laps=np.full(len(bends), lap.info.number),
        sources=np.full(len(bends), describe_source(lap.info)),
        tracks=np.full(len(bends), lap.info.road.name),
        starts_s=starts_s,
        ends_s=ends_s,
        operations=operations,
        velocity_change=np.diff(compute_velocity(operations), prepend=np.nan),
        jitter_deg=np.array([_compute_jitter_deg(window) for window in windows]),
        speed_mps=speed_mps,
        acceleration_mps2=acceleration_mps2,
        sideways_mps2=sideways_mps2,
    )


def extract_bends_from_laps(laps: Iterable[Lap], thresholds: Thresholds) -> BendFeatures:
    return concatenate_bends([extract_bends(lap, thresholds) for lap in laps], thresholds)


def concatenate_bends(parts: Sequence[BendFeatures], thresholds: Thresholds) -> BendFeatures:
    columns = {name: np.concatenate([getattr(part, name) for part in parts] or [[]]) for name in COLUMNS}
    return BendFeatures(thresholds, **columns)


def compute_nanmean(values: ArrayLike) -> float:
    valid_values = np.asarray(values)[~np.isnan(values)]
    return float(valid_values.mean()) if len(valid_values) else math.nan


def _compute_jitter_deg(bend: Window) -> float:
    """Return the RMS of the steering angle about its moving mean, which is zero for a linear ramp."""
    angle_deg = bend["steering_deg"]
    return math.sqrt(
        compute_nanmean((angle_deg - compute_moving_mean(bend.time_s, angle_deg, JITTER_MEAN_S)) ** 2)
    )


def _compute_kinematics(bend: Window) -> tuple[float, float, float]:
    """Return mean speed, mean longitudinal acceleration, and lateral acceleration at the tightest part."""
    channels, missing = bend.lap.samples, (math.nan,) * 3
    if "speed_mps" not in channels or ("contact" in channels and (bend["contact"] > 0).any()):
        return missing
    is_valid = ~np.isnan(bend["speed_mps"])
    time_s, speed_mps = bend.time_s[is_valid], bend["speed_mps"][is_valid]
    if len(speed_mps) < 2 or speed_mps.mean() < MIN_SPEED_MPS:
        return missing
    sideways_mps2 = math.nan
    if "curvature_per_m" in channels:
        curvature_per_m = np.abs(bend["curvature_per_m"][is_valid])
        tightest = curvature_per_m >= np.median(curvature_per_m)
        sideways_mps2 = compute_nanmean((curvature_per_m * speed_mps**2)[tightest])
    return speed_mps.mean(), (speed_mps[-1] - speed_mps[0]) / (time_s[-1] - time_s[0]), sideways_mps2
