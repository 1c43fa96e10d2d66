"""Building, transforming and lighting meshes.

A mesh has shape (triangle, corner, 9): position, colour, and a pattern that only some shaders read. Winding
is anticlockwise, seen from outside. A model stands at the origin, facing +y.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tracks.geometry import Floats

Mesh = NDArray[np.float32]
Colour = tuple[float, float, float]

VERTEX_LAYOUT = (3, 3, 3)
POSITION, COLOUR, PATTERN = slice(0, 3), slice(3, 6), slice(6, 9)
EMPTY_MESH: Mesh = np.empty((0, 3, 9), np.float32)

SUN_DIRECTION = np.array([-0.58, -0.42, 0.70])
SUNLIGHT = np.array([0.56, 0.50, 0.38])
SKYLIGHT = np.array([0.60, 0.64, 0.74])


def unpack_rgb(code: int) -> Colour:
    return (code >> 16) / 255, (code >> 8 & 255) / 255, (code & 255) / 255


def join_meshes(*meshes: Mesh) -> Mesh:
    return np.concatenate([EMPTY_MESH, *meshes])


def make_vertices(position: ArrayLike, colour: ArrayLike, pattern: ArrayLike = 0.0) -> Mesh:
    parts = np.broadcast_arrays(np.asarray(position), np.asarray(colour), np.asarray(pattern))
    return np.concatenate(parts, axis=-1, dtype=np.float32)


def split_quads(corners: Mesh) -> Mesh:
    """Return two triangles for each four vertices on axis -2 of `corners`."""
    return corners.reshape(-1, 4, 9)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3, 9)


def get_cell_corners(grid: Mesh) -> Mesh:
    """Return the four corners of each cell of `grid`. Seen from outside, rows go up and columns go right."""
    return np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]], axis=-2)


def build_lathe(profile: Sequence[tuple[float, float]], sides: int, colour: ArrayLike) -> Mesh:
    """Revolve `profile`, (radius, height) points from the lowest, about z. `colour` may be per point."""
    radius, height = np.array(profile).T[:, :, None]
    angle = (np.arange(sides + 1) + 0.5) * 2 * np.pi / sides
    rings = np.stack(np.broadcast_arrays(radius * np.cos(angle), radius * np.sin(angle), height), axis=-1)
    mesh = split_quads(get_cell_corners(make_vertices(rings, np.reshape(colour, (-1, 1, 3)))))
    return np.asarray(mesh[np.linalg.norm(_compute_normals(mesh), axis=1) > 1e-9])


def build_sphere(radius: float, colour: ArrayLike, sides: int = 6, bands: int = 4) -> Mesh:
    angles = np.linspace(0, np.pi, bands + 1)
    return build_lathe([(radius * np.sin(angle), -radius * np.cos(angle)) for angle in angles], sides, colour)


def build_box(base: ArrayLike, size: ArrayLike, colour: Colour, taper: tuple[float, float] = (1, 1)) -> Mesh:
    """`base` is the centre of the bottom face, and `taper` scales the top face in x and y."""
    bottom = np.array([[-0.5, -0.5, 0], [0.5, -0.5, 0], [0.5, 0.5, 0], [-0.5, 0.5, 0], [-0.5, -0.5, 0]])
    top = bottom * (*taper, 1) + (0, 0, 1)
    rings = make_vertices(np.stack([bottom, top]) * np.asarray(size) + np.asarray(base), colour)
    return join_meshes(
        split_quads(get_cell_corners(rings)), split_quads(rings[1, :4]), split_quads(rings[0, 3::-1])
    )


def transform_mesh(mesh: Mesh, translation: ArrayLike = 0.0, matrix: ArrayLike | None = None) -> Mesh:
    result = mesh.copy()
    if matrix is not None:
        result[..., POSITION] = mesh[..., POSITION] @ np.transpose(matrix)
    result[..., POSITION] += np.asarray(translation, np.float32)
    return result


def scatter_instances(
    model: Mesh,
    positions: Floats,
    heading_rad: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
    tint: ArrayLike = 1.0,
) -> Mesh:
    """Return a copy of `model` at each of `positions`. Other arguments are scalars or per instance."""
    heading, size = np.reshape(heading_rad, (-1, 1, 1)), np.reshape(scale, (-1, 1, 1))
    x, y, z = (model[..., axis] * size for axis in range(3))
    instances = np.repeat(model[None], len(positions), axis=0)
    instances[..., 0] = x * np.cos(heading) + y * np.sin(heading)
    instances[..., 1] = y * np.cos(heading) - x * np.sin(heading)
    instances[..., 2] = z
    instances[..., POSITION] += positions[:, None, None]
    instances[..., COLOUR] *= np.reshape(tint, (-1, 1, 1, 1))
    return instances.reshape(-1, 3, 9)


def compute_unit_normals(mesh: Mesh) -> Mesh:
    normals = _compute_normals(mesh)
    return np.asarray(normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-12))


def apply_lighting(mesh: Mesh) -> Mesh:
    """Bake directional and ambient light into the vertex colours."""
    normals = compute_unit_normals(mesh)
    light = SKYLIGHT * (0.9 + 0.1 * normals[:, 2:]) + SUNLIGHT * (normals @ SUN_DIRECTION).clip(0)[:, None]
    result = mesh.copy()
    result[..., COLOUR] = (mesh[..., COLOUR] * light[:, None]).clip(0, 1)
    return result


def _compute_normals(mesh: Mesh) -> Mesh:
    first, second, third = mesh[..., POSITION].swapaxes(0, 1)
    return np.asarray(np.cross(second - first, third - first))
