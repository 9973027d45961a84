"""A robot's shapes and forward kinematics, read from its URDF, for drawing it."""

import os
from collections.abc import Mapping
from importlib.machinery import PathFinder
from itertools import product
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from numpy.typing import ArrayLike
from transforms3d.euler import euler2mat

from entropy_sim.errors import InputError

_GREY = "0.6 0.6 0.6 1"
_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))


class Shape(NamedTuple):
    """A solid that is fixed to a link. A cylinder or capsule lies along its own z axis."""

    link: str
    kind: str  # box, cylinder, capsule, sphere or mesh
    size: np.ndarray  # m along x, y and z; for a mesh, the factors on its coordinates
    origin: np.ndarray  # [4, 4], in the link's frame
    rgba: np.ndarray  # from 0 to 1
    mesh: Path | None = None


class Joint(NamedTuple):
    name: str
    kind: str  # as URDF names it
    parent: str
    child: str
    origin: np.ndarray  # [4, 4], in the parent's frame
    axis: np.ndarray  # a unit vector

    def motion(self, positions: np.ndarray) -> np.ndarray:
        """The transforms [..., 4, 4] for positions [...], in rad or m."""
        motion = np.tile(np.eye(4), (*positions.shape, 1, 1))
        if self.kind == "prismatic":
            motion[..., :3, 3] = positions[..., None] * self.axis
        elif self.kind in ("revolute", "continuous"):  # Rodrigues' formula
            cross, angles = np.cross(np.eye(3), self.axis), positions[..., None, None]
            motion[..., :3, :3] += np.sin(angles) * cross + (1 - np.cos(angles)) * (cross @ cross)
        return motion


class Geometry:
    """The `shapes` of a URDF: each link's visuals, or its collision shapes if it has none."""

    def __init__(self, urdf: Path) -> None:
        try:
            robot = ElementTree.parse(urdf).getroot()
            colours = {each.get("name"): _text(each, "color", "rgba", _GREY) for each in robot.iterfind(".//*[color]")}
            self.shapes = [
                _shape(link.attrib["name"], part, colours, urdf.parent)
                for link in robot.iterfind("link")
                for part in link.findall("visual") or link.findall("collision")
            ]
            joints = [_joint(joint) for joint in robot.iterfind("joint")]
            children = {joint.child for joint in joints}
            (self.base,) = {link.attrib["name"] for link in robot.iterfind("link")} - children
        except (ElementTree.ParseError, KeyError, ValueError) as error:
            raise InputError(f"{urdf}: is not the URDF of one robot: {error}") from None
        self.joints = [joint for joint in joints if joint.parent == self.base]
        for reached in self.joints:  # it grows, so that parents come before their children
            self.joints += [joint for joint in joints if joint.parent == reached.child]
            if len(self.joints) > len(joints):
                raise InputError(f"{urdf}: its joints form a loop")

    def is_rail(self, shape: Shape) -> bool:
        """Whether it belongs to a base along which the rest slides. That can be far too long to frame."""
        slides = [joint.kind == "prismatic" for joint in self.joints if joint.parent == self.base]
        return shape.link == self.base and slides == [True] and len({each.link for each in self.shapes}) > 1

    def link_poses(self, positions: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]:
        """Each link's pose [..., 4, 4] in the base's frame, for positions [...] by joint. Other joints are at 0."""
        shape = np.broadcast_shapes(*map(np.shape, positions.values()))
        poses = {self.base: np.broadcast_to(np.eye(4), (*shape, 4, 4))}
        for joint in self.joints:
            poses[joint.child] = poses[joint.parent] @ joint.origin
            if joint.name in positions:
                poses[joint.child] = poses[joint.child] @ joint.motion(np.asarray(positions[joint.name], float))
        return poses

    def corners(self, poses: Mapping[str, np.ndarray]) -> np.ndarray:
        """The corners [..., shape, 8, 3] of each shape's box, given `link_poses`. A mesh counts as a point."""
        placed = np.stack([poses[shape.link] @ shape.origin for shape in self.shapes], axis=-3)
        boxes = np.array([_CORNERS * shape.size * (shape.mesh is None) for shape in self.shapes])
        return boxes @ placed[..., :3, :3].swapaxes(-1, -2) + placed[..., None, :3, 3]

    def lowest(self, rotation: np.ndarray, poses: Mapping[str, np.ndarray]) -> np.ndarray:
        """The height [...] of its lowest point, for `link_poses` and a base at 0 turned by `rotation` [..., 3, 3]."""
        heights = []
        for shape in self.shapes:
            placed = (rotation[..., 2:, :] @ (poses[shape.link] @ shape.origin)[..., :3, :])[..., 0, :]
            (x, y, z), (width, _, length) = np.moveaxis(np.abs(placed[..., :3]), -1, 0), shape.size
            depths = {
                "box": np.abs(placed[..., :3]) @ shape.size,
                "cylinder": width * np.hypot(x, y) + length * z,
                "capsule": width + (length - width) * z,
                "sphere": width,
            }
            heights.append(placed[..., 3] - depths.get(shape.kind, 0) / 2)
        return np.min(heights or [0.0], axis=0)


def _text(parent: ElementTree.Element, tag: str, name: str, default: str) -> str:
    return next((child.get(name, default) for child in parent.iterfind(tag)), default)


def _numbers(text: str) -> np.ndarray:
    return np.array(text.split(), float)


def _origin(parent: ElementTree.Element) -> np.ndarray:
    origin, (roll, pitch, yaw) = np.eye(4), _numbers(_text(parent, "origin", "rpy", "0 0 0"))
    origin[:3, :3], origin[:3, 3] = euler2mat(roll, pitch, yaw), _numbers(_text(parent, "origin", "xyz", "0 0 0"))
    return origin


def _joint(joint: ElementTree.Element) -> Joint:
    parent, child = (_text(joint, end, "link", "") for end in ("parent", "child"))
    axis = _numbers(_text(joint, "axis", "xyz", "1 0 0"))
    axis /= np.linalg.norm(axis) or 1  # exporters give fixed joints an axis of 0
    return Joint(joint.attrib["name"], joint.attrib["type"], parent, child, _origin(joint), axis)


def _shape(link: str, part: ElementTree.Element, colours: Mapping[str | None, str], folder: Path) -> Shape:
    (solid,), mesh = part.iterfind("geometry/*"), None
    if solid.tag == "mesh":
        size, mesh = _numbers(solid.get("scale", "1")) * np.ones(3), find_resource(solid.attrib["filename"], folder)
    elif solid.tag == "box":
        size = _numbers(solid.attrib["size"])
    else:
        width = 2 * float(solid.attrib["radius"])
        size = np.array([width, width, float(solid.get("length", 0)) + width * (solid.tag != "cylinder")])
    named = colours.get(_text(part, "material", "name", ""), _GREY)
    return Shape(link, solid.tag, size, _origin(part), _numbers(_text(part, "material/color", "rgba", named)), mesh)


def find_resource(name: str, folder: Path) -> Path:
    """The file that a model in this folder names, or else where it should be.

    `package://PACKAGE/…` is looked for in and above the folder, in the sourced ROS workspaces, and among Python's
    packages, none of which is imported.
    """
    name = name.replace("\\", "/")
    if not name.startswith("package://"):
        return folder / Path(name.removeprefix("file://")).expanduser()
    package, _, tail = name.removeprefix("package://").partition("/")
    above = folder, *folder.absolute().parents
    shares = [Path(prefix, "share") for prefix in os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep) if prefix]
    shares += map(Path, filter(None, os.environ.get("ROS_PACKAGE_PATH", "").split(os.pathsep)))
    module = PathFinder.find_spec(package)
    roots = [
        *(each / package for each in (*above, *shares)),
        *map(Path, (module and module.submodule_search_locations) or ()),
    ]
    return next(filter(Path.is_file, (root / tail for root in (*roots, *above))), folder / package / tail)
