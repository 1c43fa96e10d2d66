"""Meshes of the car's parts that are visible to its driver, and of the lead car."""

import numpy as np

from racer.view.scenery import kart
from racer.view.scenery.meshes import (
    Colour,
    Mesh,
    apply_lighting,
    build_box,
    get_cell_corners,
    join_meshes,
    make_vertices,
    split_quads,
    transform_mesh,
    unpack_rgb,
)

EGO_PAINT, LEAD_PAINT = unpack_rgb(0x34588C), unpack_rgb(0xD9DDE3)
DASHBOARD = unpack_rgb(0x1D1F26)
GLASS = unpack_rgb(0x26323F)
TRIM = unpack_rgb(0x23252B)
PLATE = unpack_rgb(0xF4F4EC)
LAMP_OFF, LAMP_ON = unpack_rgb(0x4A1618), unpack_rgb(0xFF2A1E)


def build_bonnet() -> Mesh:
    """The origin is the centre of mass. The bonnet is the driver's reference for lane position."""
    across = np.linspace(-1, 1, 13)
    ahead_m, half_width_m, height_m = np.array(
        [(0.1, 0.9, 0.9), (0.95, 0.9, 0.97), (1.0, 0.89, 0.97), (1.5, 0.86, 0.95), (2.0, 0.74, 0.87)]
    ).T[..., None]
    x, y, z = across * half_width_m, ahead_m - 0.1 * across**4, height_m - 0.07 * across**4
    colours = np.array([DASHBOARD, DASHBOARD, EGO_PAINT, EGO_PAINT, EGO_PAINT])[:, None]
    return apply_lighting(split_quads(get_cell_corners(make_vertices(np.stack([x, y, z], axis=-1), colours))))


def build_lead_body() -> Mesh:
    """The origin is the centre of the rear bumper."""
    return apply_lighting(
        join_meshes(
            build_box((0, 2.27, 0.3), (1.8, 4.42, 0.68), LEAD_PAINT, taper=(0.96, 0.99)),
            build_box((0, 2.0, 0.98), (1.66, 3.0, 0.44), GLASS, taper=(0.78, 0.6)),
            build_box((0, 2.0, 1.42), (1.32, 1.84, 0.04), LEAD_PAINT, taper=(0.9, 0.9)),
            build_box((0, 0.1, 0.26), (1.78, 0.2, 0.22), TRIM),
            build_box((0, 0.04, 0.58), (0.5, 0.08, 0.11), PLATE),
            *(build_box((x, y, 0), (0.22, 0.6, 0.5), kart.TYRE) for x in (-0.78, 0.78) for y in (0.85, 3.55)),
            *(build_box((x, 3.0, 1.0), (0.18, 0.08, 0.11), TRIM) for x in (-0.95, 0.95)),
        )
    )


def build_lead_lamps(colour: Colour) -> Mesh:
    """Unlit, so that their brightness does not depend on the direction."""
    pair = (build_box((x, 0.05, 0.72), (0.44, 0.1, 0.18), colour) for x in (-0.63, 0.63))
    return join_meshes(*pair, build_box((0, 0.98, 1.35), (0.46, 0.1, 0.07), colour))


def build_lead_shadow() -> Mesh:
    return transform_mesh(kart.build_shadow(), (0, 2.3, 0), np.diag([1.35, 1.9, 1]))
