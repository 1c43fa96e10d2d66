"""A circuit in track coordinates: distance along the centre line, and offset to the right of it.

The world has x east, y north and z up. Headings are compass angles, so a right turn is positive in
heading, curvature, offset and steering alike.
"""

import hashlib
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.interpolate import CubicSpline
from scipy.spatial import KDTree

from tracks.definition import TrackDefinition
from tracks.errors import DefinitionError
from tracks.toml_loader import parse_toml

Floats = NDArray[np.float64]

STATION_SPACING_M = 1.0
MIN_LENGTH_M = 150.0
MAX_LENGTH_M = 30_000.0
MIN_INNER_RADIUS_M = 6.0  # of a bend's inside edge; track coordinates are singular at zero
MAX_GRADE = 0.2
MIN_CLEARANCE_M = 2.0  # between the edges of two road segments
MIN_TIMED_RADIUS_M = 250.0  # a tighter bend is a landmark, and brings the far side of the loop into sight
TIMED_DRIVE_REQUIREMENTS = (
    f"a set speed, no bend tighter than a {MIN_TIMED_RADIUS_M:g} m radius, and no city below it"
)


@dataclass(frozen=True, eq=False)
class Track:
    """The arrays hold evenly spaced stations on the centre line. The last repeats the first."""

    definition: TrackDefinition
    source: str
    distance_m: Floats
    centre_m: Floats  # shape (stations, 3): x, y, z
    heading_rad: Floats  # unwrapped
    curvature_per_m: Floats
    grade: Floats

    @classmethod
    def from_source(cls, source: str, origin: str) -> Self:
        definition = parse_toml(TrackDefinition, source, origin)
        spline = _fit_spline(np.array(definition.points_m), origin)
        distance_m, parameter = _compute_stations(spline, origin)
        centre_m, tangent, second_derivative = spline(parameter), spline(parameter, 1), spline(parameter, 2)
        tangent_norm = np.hypot(tangent[:, 0], tangent[:, 1]).clip(1e-9)
        track = cls(
            definition,
            source,
            distance_m,
            np.asfortranarray(centre_m),  # or each look-up would copy a whole axis
            heading_rad=np.unwrap(np.arctan2(tangent[:, 0], tangent[:, 1])),
            curvature_per_m=(
                tangent[:, 1] * second_derivative[:, 0] - tangent[:, 0] * second_derivative[:, 1]
            )
            / tangent_norm**3,
            grade=tangent[:, 2] / tangent_norm,
        )
        point_indices = np.interp(parameter, spline.x, np.arange(len(spline.x))).round() % (len(spline.x) - 1)
        track._check_drivable(origin, point_indices.astype(np.intp))
        if definition.minutes and not track.supports_timed_drive:
            raise DefinitionError(f"{origin}: minutes: a timed drive needs {TIMED_DRIVE_REQUIREMENTS}.")
        return track

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.source.encode()).hexdigest()

    @property
    def length_m(self) -> float:
        return float(self.distance_m[-1])

    @property
    def supports_timed_drive(self) -> bool:
        """Whether a timed drive can loop round this track without the driver noticing the repetition."""
        is_gentle = np.abs(self.curvature_per_m).max() <= 1 / MIN_TIMED_RADIUS_M
        return bool(is_gentle and self.definition.set_speed_kmh and self.definition.scenery != "sky")

    @property
    def edge_offset_m(self) -> float:
        """How far the wall or the drop is from the centre line."""
        return self.definition.width_m / 2 + self.definition.verge_m

    @property
    def lane_width_m(self) -> float:
        return self.definition.width_m / self.definition.lanes

    @property
    def lane_centre_m(self) -> float:
        """Offset of the middle of the driver's lane."""
        return (self.definition.width_m - self.lane_width_m) / 2

    def get_heading_rad(self, distance_m: ArrayLike) -> Floats:
        return self._interpolate(distance_m, self.heading_rad)

    def to_world(self, distance_m: ArrayLike, offset_m: ArrayLike = 0.0) -> Floats:
        """Convert track coordinates to world (x, y, z), on the last axis. `distance_m` wraps."""
        heading_rad = self.get_heading_rad(distance_m)
        x, y, z = (self._interpolate(distance_m, axis) for axis in self.centre_m.T)
        offsets_m = np.asarray(offset_m)
        east, north = x + offsets_m * np.cos(heading_rad), y - offsets_m * np.sin(heading_rad)
        return np.stack(np.broadcast_arrays(east, north, z), axis=-1)

    def _interpolate(self, distance_m: ArrayLike, values: Floats) -> Floats:
        return np.asarray(np.interp(np.asarray(distance_m) % self.length_m, self.distance_m, values))

    def _check_drivable(self, origin: str, point_indices: NDArray[np.intp]) -> None:
        def format_point(station: int | np.intp) -> str:
            return f"point #{point_indices[station] + 1}"

        # Heading steps catch a cusp that falls between two stations.
        turn_per_m = np.maximum(np.abs(self.curvature_per_m[:-1]), np.abs(np.diff(self.heading_rad)))
        tightest, min_radius_m = turn_per_m.argmax(), self.edge_offset_m + MIN_INNER_RADIUS_M
        if 1 / turn_per_m[tightest] < min_radius_m:
            raise DefinitionError(
                f"{origin}: the bend near {format_point(tightest)} has a radius of "
                f"{1 / turn_per_m[tightest]:.1f} m, "
                f"and a road this wide needs {min_radius_m:.1f} m. Spread the points out."
            )
        steepest = np.abs(self.grade).argmax()
        if abs(self.grade[steepest]) > MAX_GRADE:
            raise DefinitionError(
                f"{origin}: the slope near {format_point(steepest)} is {abs(self.grade[steepest]):.0%}, "
                f"and the limit is {MAX_GRADE:.0%}."
            )
        min_separation_m = 2 * self.edge_offset_m + MIN_CLEARANCE_M
        # Query more neighbours than a station's own segment has, but not all pairs: a spiral has millions.
        sampled_m = self.centre_m[:-1:4, :2]
        gap_m, nearest = KDTree(sampled_m).query(
            sampled_m, int(min_separation_m) + 4, distance_upper_bound=min_separation_m
        )
        is_close = np.isfinite(gap_m)
        pairs = 4 * np.column_stack([np.nonzero(is_close)[0], np.asarray(nearest)[is_close]])
        track_separation_m = np.abs(self.distance_m[pairs[:, 0]] - self.distance_m[pairs[:, 1]])
        overlapping = pairs[
            np.minimum(track_separation_m, self.length_m - track_separation_m) > 2 * min_separation_m
        ]
        if len(overlapping):
            first, second = overlapping[0]
            raise DefinitionError(
                f"{origin}: the road near {format_point(first)} runs into the road near "
                f"{format_point(second)}. Keep their centre lines {min_separation_m:.0f} m apart."
            )


def _fit_spline(points_m: Floats, origin: str) -> CubicSpline[np.float64]:
    is_closed = np.array_equal(points_m[0], points_m[-1])
    loop_m = points_m if is_closed else np.vstack([points_m, points_m[:1]])
    chord_m = np.hypot(*np.diff(loop_m[:, :2], axis=0).T)
    if chord_m.min() < 1:
        raise DefinitionError(f"{origin}: point #{chord_m.argmin() + 1} is less than 1 m from the next one.")
    return CubicSpline(np.concatenate([[0], chord_m.cumsum()]), loop_m, bc_type="periodic")


def _compute_stations(spline: CubicSpline[np.float64], origin: str) -> tuple[Floats, Floats]:
    """Return distances about 1 m apart in the horizontal plane, and the spline's parameter at each."""
    fine_parameter = np.linspace(0, spline.x[-1], int(4 * min(spline.x[-1], MAX_LENGTH_M)) + 2)
    arc_length_m = np.concatenate([[0], np.hypot(*np.diff(spline(fine_parameter)[:, :2], axis=0).T).cumsum()])
    if not MIN_LENGTH_M <= arc_length_m[-1] <= MAX_LENGTH_M:
        raise DefinitionError(
            f"{origin}: the lap is {arc_length_m[-1]:,.0f} m long, and must be {MIN_LENGTH_M:.0f} to "
            f"{MAX_LENGTH_M:,.0f} m. Points are in metres."
        )
    distance_m = np.linspace(0, arc_length_m[-1], round(arc_length_m[-1] / STATION_SPACING_M) + 1)
    return distance_m, np.interp(distance_m, arc_length_m, fine_parameter)
