"""Vehicle and camera transforms. They depend only on the pose, so a replay renders like the original lap."""

import math
from typing import Literal, NamedTuple

import numpy as np

from racer.interfaces.scene import Camera, Pose
from racer.sim.track_arrays import interpolate_at_distance
from tracks.geometry import Floats, Track

NEAR_M, FAR_M = 0.25, 4000.0
REFERENCE_ASPECT = 16 / 9


class CameraMount(NamedTuple):
    ahead_m: float
    up_m: float
    tilt_down_deg: float
    vertical_fov_deg: float
    road_alignment: float  # 0 follows the kart's heading, and 1 the road's
    right_m: float = 0.0


MountName = Camera | Literal["front", "seat"]

MOUNTS: dict[MountName, CameraMount] = {
    "chase": CameraMount(ahead_m=-4.7, up_m=2.15, tilt_down_deg=8.5, vertical_fov_deg=56, road_alignment=0.3),
    "bonnet": CameraMount(ahead_m=-0.42, up_m=1.0, tilt_down_deg=7, vertical_fov_deg=58, road_alignment=0),
    "front": CameraMount(ahead_m=0.5, up_m=1.6, tilt_down_deg=12, vertical_fov_deg=38, road_alignment=0),
    "seat": CameraMount(
        ahead_m=-0.1, up_m=1.22, tilt_down_deg=3, vertical_fov_deg=36, road_alignment=0, right_m=-0.37
    ),
}


class Viewpoint(NamedTuple):
    eye_m: Floats
    to_clip: Floats  # from world coordinates relative to `eye_m`


def make_rotation(heading_rad: float = 0.0, pitch_rad: float = 0.0, roll_rad: float = 0.0) -> Floats:
    """Return the rotation of a model facing +y. Positive angles turn right, pitch up and roll right."""
    ch, sh, cp, sp = math.cos(heading_rad), math.sin(heading_rad), math.cos(pitch_rad), math.sin(pitch_rad)
    heading_and_pitch = np.array([[ch, sh * cp, -sh * sp], [-sh, ch * cp, -ch * sp], [0.0, sp, cp]])
    if not roll_rad:
        return heading_and_pitch
    cr, sr = math.cos(roll_rad), math.sin(roll_rad)
    return np.asarray(heading_and_pitch @ [[cr, 0, sr], [0, 1, 0], [-sr, 0, cr]])


def make_transform(rotation_matrix: Floats, translation: Floats | tuple[float, float, float]) -> Floats:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = rotation_matrix, translation
    return matrix


class WorldPose:
    """A track-relative pose converted to world coordinates."""

    def __init__(self, track: Track, pose: Pose) -> None:
        self._pose = pose
        # Track has a vectorised equivalent, which is several times slower for a single point.
        x, y, z, heading_rad, grade = (
            interpolate_at_distance(stations, track.length_m, float(pose.distance_m))
            for stations in (*track.centre_m.T, track.heading_rad, track.grade)
        )
        self._road = make_rotation(heading_rad, math.atan(grade))
        self._on_road_m = (x, y, z) + pose.offset_m * self._road[:, 0]
        self.position_m = self._on_road_m - (0, 0, pose.drop_m)
        tumble_rad = 0.9 * math.tanh(pose.drop_m / 4)
        roll_rad = math.copysign(tumble_rad, pose.offset_m)
        self.attitude = self._road @ make_rotation(pose.heading_rad, -0.5 * tumble_rad, roll_rad)

    def compute_model_to_clip(self, view: Viewpoint) -> Floats:
        """Return the model-to-clip matrix of a model at this pose."""
        return view.to_clip @ make_transform(self.attitude, self.position_m - view.eye_m)

    def compute_viewpoint(
        self, camera: MountName, aspect: float, field_of_view_deg: float | None = None
    ) -> Viewpoint:
        """`field_of_view_deg` is horizontal, and renders a first-person camera at true scale."""
        mount, pose = MOUNTS[camera], self._pose
        # The camera never rolls, even across a slope: a tilting horizon causes motion sickness.
        forward = (
            self._road
            @ make_rotation(pose.heading_rad - mount.road_alignment * math.sin(pose.heading_rad))[:, 1]
        )
        heading_rad, pitch_rad = math.atan2(forward[0], forward[1]), math.asin(forward[2])
        eye_m = self._on_road_m + make_rotation(heading_rad, pitch_rad) @ (
            mount.right_m,
            mount.ahead_m,
            mount.up_m,
        )
        pitch_rad -= math.radians(mount.tilt_down_deg)
        if camera == "chase":  # stays at road level and tracks the falling kart
            pitch_rad -= math.atan2(mount.up_m + pose.drop_m, -mount.ahead_m) - math.atan2(
                mount.up_m, -mount.ahead_m
            )
        else:
            eye_m[2] -= pose.drop_m
        right, ahead, up = make_rotation(heading_rad, pitch_rad).T
        # A narrow window shows more sky and ground, rather than less of the road.
        zoom = min(1, (aspect / REFERENCE_ASPECT) ** 0.5) / math.tan(math.radians(mount.vertical_fov_deg) / 2)
        if field_of_view_deg and camera != "chase":
            zoom = aspect / math.tan(math.radians(field_of_view_deg) / 2)
        to_clip = np.zeros((4, 4))
        to_clip[:, :3] = right * zoom / aspect, up * zoom, ahead * (FAR_M + NEAR_M) / (FAR_M - NEAR_M), ahead
        to_clip[2, 3] = -2 * FAR_M * NEAR_M / (FAR_M - NEAR_M)
        return Viewpoint(eye_m, to_clip)
