import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from tracks.generate import generate_track
from tracks.geometry import Track

deterministic = settings(derandomize=True, deadline=None, database=None, max_examples=25)
tracks = st.integers(0, 2**32).map(generate_track)


def make_track(points_m):
    return Track.from_source(f'name = "test"\npoints_m = {np.asarray(points_m).tolist()}', "test")


@deterministic
@given(st.floats(30, 1000), st.sampled_from([-1, 1]))
def test_ring_has_circle_length_and_positive_curvature_when_clockwise(radius_m, clockwise):
    angle_rad = clockwise * np.linspace(0, 2 * np.pi, 36, endpoint=False)
    track = make_track(radius_m * np.c_[np.sin(angle_rad), np.cos(angle_rad), 0 * angle_rad])
    assert track.length_m == approx(2 * np.pi * radius_m, rel=1e-4)
    assert np.abs(track.curvature_per_m * radius_m - clockwise).max() < 0.01
    assert np.hypot(*track.to_world(10, 2)[:2]) == approx(radius_m - 2 * clockwise, abs=0.02)


@deterministic
@given(tracks)
def test_distance_heading_curvature_and_grade_describe_the_centre_line(track):
    east_m, north_m, up_m = np.diff(track.centre_m, axis=0).T
    step_m = np.diff(track.distance_m)

    def get_midpoints(values):
        return (values[:-1] + values[1:]) / 2

    assert np.abs(np.hypot(east_m, north_m) - step_m).max() < 1e-3
    assert np.abs(np.sin(get_midpoints(track.heading_rad)) * step_m - east_m).max() < 1e-3
    assert np.abs(get_midpoints(track.curvature_per_m) * step_m - np.diff(track.heading_rad)).max() < 1e-3
    assert np.abs(get_midpoints(track.grade) * step_m - up_m).max() < 1e-3


@deterministic
@given(tracks, st.floats(-5000, 5000), st.floats(-6, 6))
def test_world_position_offset_is_perpendicular_and_distance_wraps(track, distance_m, offset_m):
    tangent = (track.to_world(distance_m + 0.5) - track.to_world(distance_m - 0.5))[:2]
    offset_vector = (track.to_world(distance_m, offset_m) - track.to_world(distance_m))[:2]
    assert offset_vector == approx(offset_m * np.array([tangent[1], -tangent[0]]), abs=0.01)
    assert track.to_world(distance_m + track.length_m, offset_m) == approx(
        track.to_world(distance_m, offset_m), abs=1e-6
    )


@deterministic
@given(tracks, st.floats(0, 2 * np.pi), st.floats(-10_000, 10_000), st.sampled_from([-1, 1]))
def test_curvature_is_invariant_to_rigid_motion_and_negated_by_mirroring(track, turn_rad, shift_m, mirror):
    cos, sin = np.cos(turn_rad), np.sin(turn_rad)
    points_m = np.array(track.definition.points_m) * [mirror, 1, 1]
    moved = make_track(points_m @ [[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]] + shift_m)
    assert moved.length_m == approx(track.length_m)
    assert np.abs(moved.curvature_per_m - mirror * track.curvature_per_m).max() < 1e-6
