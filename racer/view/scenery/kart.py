"""Meshes of the kart's parts, each with its pivot at the origin. The kart is 1.3 m wide and 2.2 m long."""

import numpy as np

from racer.view.scenery.meshes import (
    COLOUR,
    Mesh,
    apply_lighting,
    build_box,
    build_lathe,
    build_sphere,
    join_meshes,
    transform_mesh,
    unpack_rgb,
)

PAINT, TRIM, DARK = unpack_rgb(0xE8402A), unpack_rgb(0xF7F7F4), unpack_rgb(0x2A2D35)
METAL, SUIT, TYRE = unpack_rgb(0xA7AEB9), unpack_rgb(0x2762C4), unpack_rgb(0x26272B)

WHEEL_RADIUS_M = 0.2
FRONT_HUBS_M = ((-0.53, 0.68, WHEEL_RADIUS_M), (0.53, 0.68, WHEEL_RADIUS_M))
REAR_HUBS_M = ((-0.53, -0.68, WHEEL_RADIUS_M), (0.53, -0.68, WHEEL_RADIUS_M))
STEERING_HUB_M = (0.0, 0.27, 0.6)

Z_TO_X = [[0, 0, 1], [0, 1, 0], [-1, 0, 0]]
Z_TO_BACK = [[1, 0, 0], [0, 0, -1], [0, 1, 0]]


def build_body() -> Mesh:
    exhaust = build_lathe([(0.05, 0), (0.06, 0.3), (0.04, 0.3), (0, 0.29)], 8, [METAL, METAL, DARK, DARK])
    mirrored_parts = [
        part
        for side in (-1, 1)
        for part in (
            build_box((side * 0.49, 0, 0.1), (0.3, 0.82, 0.2), PAINT, taper=(0.7, 0.85)),
            build_box((side * 0.49, 0, 0.3), (0.07, 0.66, 0.006), TRIM),
            build_box((side * 0.3, -0.97, 0.2), (0.035, 0.12, 0.38), DARK),
            build_box((side * 0.5, -0.98, 0.52), (0.025, 0.3, 0.14), TRIM),
            transform_mesh(exhaust, (side * 0.15, -0.78, 0.32), Z_TO_BACK),
        )
    ]
    return apply_lighting(
        join_meshes(
            build_box((0, 0, 0.07), (0.76, 1.95, 0.07), DARK),
            build_box((0, 0.69, 0.13), (0.56, 0.78, 0.24), PAINT, taper=(0.6, 0.72)),
            build_box((0, 0.69, 0.37), (0.1, 0.56, 0.004), TRIM),
            build_box((0, 1.0, 0.09), (1.16, 0.2, 0.1), PAINT, taper=(0.92, 0.5)),
            build_box((0, 0.35, 0.3), (0.05, 0.08, 0.29), DARK),
            build_box((0, -0.5, 0.14), (0.52, 0.16, 0.48), DARK, taper=(0.75, 0.5)),
            build_box((0, -0.74, 0.14), (0.5, 0.3, 0.27), METAL, taper=(0.85, 0.85)),
            build_box((0, -1.05, 0.12), (1.2, 0.1, 0.1), DARK, taper=(0.96, 0.7)),
            build_box((0, -0.98, 0.58), (1.0, 0.26, 0.035), PAINT, taper=(1, 0.8)),
            build_box((0, -0.98, 0.615), (0.16, 0.2, 0.004), TRIM),
            *(build_box((0, y, WHEEL_RADIUS_M - 0.02), (0.9, 0.04, 0.04), METAL) for y in (-0.68, 0.68)),
            *mirrored_parts,
        )
    )


def build_driver() -> Mesh:
    helmet = build_sphere(0.165, [TRIM] * 3 + [PAINT] * 2 + [TRIM] * 4, sides=14, bands=8)
    arm = build_box((0, 0, 0), (0.1, 0.52, 0.1), SUIT)
    arms = [
        transform_mesh(arm, (side * 0.21, 0, 0.6), np.array([[1, -side * 0.14, 0], [0, 1, 0], [0, -0.15, 1]]))
        for side in (-1, 1)
    ]
    return apply_lighting(
        join_meshes(
            transform_mesh(helmet, (0, -0.28, 0.92)),
            build_box((0, -0.31, 0.2), (0.38, 0.26, 0.46), SUIT, taper=(1.35, 0.9)),
            build_box((0, -0.31, 0.66), (0.51, 0.234, 0.11), SUIT, taper=(0.6, 0.7)),
            build_box((0, 0.1, 0.14), (0.36, 0.6, 0.18), SUIT, taper=(0.9, 0.7)),
            *arms,
        )
    )


def build_wheel() -> Mesh:
    """The axle is x. The wheel rotates, so its shading is uniform, with a faint tread to show the spin."""
    half_profile = [(0, 0.09), (0.1, 0.1), (0.11, 0.12), (0.17, 0.12), (WHEEL_RADIUS_M, 0.085)]
    shades = [METAL, TRIM, TYRE, unpack_rgb(0x3A3C42), TYRE]
    mesh = build_lathe(
        [(radius, -z) for radius, z in half_profile] + half_profile[::-1], 16, shades + shades[::-1]
    )
    centroids = mesh.mean(axis=1)
    mesh[np.sin(2 * np.arctan2(centroids[:, 1], centroids[:, 0])) > 0, :, COLOUR] *= 0.85
    return transform_mesh(mesh, matrix=Z_TO_X)


def build_steering_wheel() -> Mesh:
    """The rotation axis is y."""
    rim = build_lathe([(0.135, 0), (0.15, -0.016), (0.166, 0), (0.15, 0.016), (0.135, 0)], 24, DARK)
    spokes = join_meshes(
        build_box((0, 0, -0.01), (0.28, 0.04, 0.015), METAL),
        build_box((0, -0.07, -0.01), (0.035, 0.14, 0.014), METAL),
    )
    mark = build_box((0, 0.15, -0.018), (0.025, 0.036, 0.036), unpack_rgb(0xFFC928))
    boss = build_lathe([(0.04, 0), (0.035, 0.02), (0, 0.022)], 12, PAINT)
    return apply_lighting(transform_mesh(join_meshes(rim, spokes, mark, boss), matrix=Z_TO_BACK))


def build_shadow() -> Mesh:
    """The vertex colours are factors for multiplicative blending with the road."""
    disc = build_lathe(
        [(1, 0.03), (0.72, 0.03), (0, 0.03)], 16, [(1, 1, 1), (0.55, 0.55, 0.6), (0.45, 0.45, 0.5)]
    )
    return transform_mesh(disc, (0.05, -0.05, 0), np.diag([1.0, 1.6, 1]))
