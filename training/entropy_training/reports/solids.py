"""A robot's shapes as convex solids with flat faces, which the playback draws."""

import numpy as np

from entropy_sim.geometry import Geometry, Shape
from entropy_training.json_file import Json

_SIDES = 12  # of a round shape
_LATITUDES = np.radians([-90, -55, -20, 20, 55, 90])
_BONE = 0.15  # its width, as a share of its length
# In place of a robot whose URDF is not at hand: a body and its red nose.
MARKER = [
    Shape("", "box", np.array(size), np.vstack([np.column_stack([np.eye(3), place]), np.eye(4)[3]]), np.array(rgba))
    for size, place, rgba in [
        ((0.2, 0.12, 0.04), (0, 0, 0), (0.6, 0.6, 0.6, 1)),
        ((0.04, 0.04, 0.04), (0.12, 0, 0), (0.9, 0.3, 0.2, 1)),
    ]
]


def shapes_of(geometry: Geometry) -> list[Shape]:
    """Its shapes. A page holds no meshes, so a link that has one is drawn as a rod to each of its joints."""
    meshes = {shape.link: shape.rgba for shape in geometry.shapes if shape.mesh}
    ends = [(joint.parent, joint.origin[:3, 3]) for joint in geometry.joints if joint.parent in meshes]
    rods = [_rod(link, end, meshes[link]) for link, end in ends if end.any()]
    return [shape for shape in geometry.shapes if not shape.mesh] + rods


def solid(shape: Shape) -> Json:
    """Its corners in its link's frame, and its faces, each counterclockwise from outside."""
    if shape.kind == "box":
        sides, radii, heights = 4, np.full(2, np.sqrt(2)), np.array([-1.0, 1.0])
    elif shape.kind == "cylinder":
        sides, radii, heights = _SIDES, np.ones(2), np.array([-1.0, 1.0])
    else:  # two half spheres, which a capsule holds apart
        round_part = shape.size[0] / (shape.size[2] or 1)
        sides, radii = _SIDES, np.cos(_LATITUDES)
        heights = round_part * np.sin(_LATITUDES) + (1 - round_part) * np.sign(_LATITUDES)
    around = (np.arange(sides) + 0.5) * 2 * np.pi / sides
    rings = np.dstack(
        [np.outer(radii, np.cos(around)), np.outer(radii, np.sin(around)), np.outer(heights, [1] * sides)]
    )
    corners = rings.reshape(-1, 3) * shape.size / 2 @ shape.origin[:3, :3].T + shape.origin[:3, 3]
    index = np.arange(len(corners)).reshape(-1, sides)
    beside = np.roll(index, -1, axis=1)
    walls = np.dstack([index[:-1], beside[:-1], beside[1:], index[1:]]).reshape(-1, 4)
    faces = [index[0, ::-1].tolist(), index[-1].tolist(), *walls.tolist()]
    return {"link": shape.link, "corners": corners.round(5).tolist(), "faces": faces, "rgb": shape.rgba[:3].tolist()}


def _rod(link: str, end: np.ndarray, rgba: np.ndarray) -> Shape:
    origin, length = np.eye(4), np.linalg.norm(end)
    across = np.linalg.svd(end[None])[2][1]  # any unit vector at right angles
    origin[:3] = np.column_stack([across, np.cross(end / length, across), end / length, end / 2])
    return Shape(link, "cylinder", length * np.array([_BONE, _BONE, 1]), origin, rgba)
