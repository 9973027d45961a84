"""A description as a URDF, for PyBullet and for drawing the robot."""

import atexit
import shutil
from functools import cache
from pathlib import Path
from tempfile import mkdtemp
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
from transforms3d.euler import mat2euler

from entropy_sim.articulated.description import Description, Link, Shape
from entropy_sim.articulated.mjcf import add

_COLOURS = (0.35, 0.4, 0.45, 1), (0.9, 0.55, 0.2, 1), (0.25, 0.5, 0.75, 1)  # by a link's depth in the tree


@cache
def urdf_file(robot: Description) -> Path:
    """Write the URDF and its meshes into a folder that lasts as long as this process."""
    folder = Path(mkdtemp(prefix="entropy-ctrl-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    root, depths = Element("robot", name=robot.name), list[int]()
    efforts = {robot.joints[one.joint].name: one.effort for one in robot.actuators}
    for link in robot.links:
        depths.append(depths[link.parent] + 1 if depths else 0)
        _add_link(root, link, depths[-1] % len(_COLOURS), folder)
        if joint := link.joint:
            kind = "prismatic" if joint.slides else "revolute" if joint.limits else "continuous"
            element = add(root, "joint", name=joint.name, type=kind)
            add(element, "parent", link=robot.links[link.parent].name)
            add(element, "child", link=link.name)
            _add_origin(element, link.transform())
            add(element, "axis", xyz=joint.axis)
            low, high = joint.limits or (-1e6, 1e6)
            add(element, "limit", lower=low, upper=high, effort=efforts.get(joint.name, 0), velocity=1000)
    ElementTree.indent(root)
    (path := folder / "robot.urdf").write_text(ElementTree.tostring(root, "unicode"), "utf-8")
    return path


def _add_origin(parent: Element, transform: np.ndarray) -> None:
    add(parent, "origin", xyz=transform[:3, 3], rpy=mat2euler(transform[:3, :3].round(8)))


def _add_link(root: Element, link: Link, colour: int, folder: Path) -> None:
    element = add(root, "link", name=link.name)
    _add_origin(inertial := add(element, "inertial"), link.centre.transform())
    add(inertial, "mass", value=link.mass)
    add(inertial, "inertia", **dict(zip(("ixx", "iyy", "izz"), link.inertia, strict=True)), ixy=0, ixz=0, iyz=0)
    for shape in link.shapes:
        for along, tag, attributes in _solids(shape, folder):
            transform = shape.transform()
            transform[:3, 3] += along * transform[:3, 2]
            for use in ("visual", "collision")[: 1 + shape.collides]:
                _add_origin(part := add(element, use), transform)
                add(add(part, "geometry"), tag, **attributes)
                if use == "visual":
                    add(add(part, "material", name=f"colour_{colour}"), "color", rgba=_COLOURS[colour])


def _solids(shape: Shape, folder: Path) -> list[tuple[float, str, dict[str, object]]]:
    """URDF's own solids that make up a shape, each with its place along the shape's z."""
    radius, half, _ = shape.size
    if shape.kind == "hull":
        return [(0, "mesh", {"filename": f"file://{_write_hull(np.array(shape.vertices), folder)}"})]
    if shape.kind == "box":
        return [(0, "box", {"size": np.multiply(2, shape.size)})]
    ends = {"sphere": (0.0,), "capsule": (-half, half), "cylinder": ()}[shape.kind]
    solids: list[tuple[float, str, dict[str, object]]] = [(end, "sphere", {"radius": radius}) for end in ends]
    return solids if shape.kind == "sphere" else [(0, "cylinder", {"radius": radius, "length": 2 * half}), *solids]


def _write_hull(vertices: np.ndarray, folder: Path) -> Path:
    from scipy.spatial import ConvexHull  # slow to import

    hull, lines = ConvexHull(vertices, qhull_options="QJ"), ["v {} {} {}".format(*row) for row in vertices.tolist()]
    for face, plane in zip(hull.simplices, hull.equations, strict=True):
        is_outward = np.cross(*(vertices[face[1:]] - vertices[face[0]])) @ plane[:3] > 0
        lines.append("f {} {} {}".format(*(face if is_outward else face[::-1]) + 1))
    (path := folder / f"hull-{sum(1 for _ in folder.iterdir())}.obj").write_text("\n".join(lines) + "\n")
    return path
