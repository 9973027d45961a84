"""A description as MJCF, for training."""

import logging
import math
from functools import cache
from types import ModuleType
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from entropy_sim.articulated.description import Description, Link
from entropy_sim.errors import InputError

logger = logging.getLogger(__name__)

GRAVITY = 9.81


def require_mujoco() -> ModuleType:
    try:
        import mujoco
    except ImportError:
        raise InputError("to read a robot's model or to simulate it in MuJoCo, install the `mujoco` extra") from None
    if mujoco.get_mju_user_warning() is None:  # or MuJoCo prints them, and writes a log into the working directory
        mujoco.set_mju_user_warning(lambda text: _warn_once(text.partition(" Time =")[0]))
    return mujoco


@cache
def _warn_once(text: str) -> None:
    logger.warning("MuJoCo: %s", text)


def add(parent: Element, tag: str, **attributes: Any) -> Element:
    """Add an XML element. Numbers are written in full, and sequences of them with spaces between."""
    texts = {name: " ".join(map(str, np.asarray(value).ravel().tolist())) for name, value in attributes.items()}
    return ElementTree.SubElement(parent, tag, texts)


def substeps(robot: Description, longest: float = math.inf) -> int:
    """The steps of a simulator in a period."""
    return math.ceil(robot.period / min(robot.timestep, longest) - 1e-9)


def mjcf_text(robot: Description) -> str:
    """The robot's shapes meet only the floor, which is geom 0 and has their friction. The world sets the gains."""
    root = Element("mujoco")
    add(root, "compiler", angle="radian", inertiafromgeom="false")
    add(root, "size", memory="4M")
    timing = {"timestep": robot.period / substeps(robot), "integrator": "implicitfast", "tolerance": 1e-4}
    option = add(root, "option", gravity=(0, 0, -GRAVITY), iterations=20, ls_iterations=10, **timing)
    add(option, "flag", autoreset="disable", sensor="disable", island="disable")
    assets, world = add(root, "asset"), add(root, "worldbody")
    hard = {"solimp": (0.97, 0.99, 0.001), "priority": 1}  # by default a light foot sinks in by a centimetre
    add(world, "geom", type="plane", size=(0, 0, 1), contype=0, conaffinity=int(robot.floor), **hard)
    bodies: list[Element] = []
    for link in robot.links:
        bodies.append(add(bodies[link.parent] if bodies else world, "body", pos=link.position, quat=link.attitude))
        if link.joint or robot.floating:
            _fill(bodies[-1], link, assets, robot.floor)
    actuators = add(root, "actuator")
    for one in robot.actuators:
        add(actuators, "general", joint=f"joint {robot.joints[one.joint].name}", biastype="affine", forcerange=(-1, 1))
    return ElementTree.tostring(root, "unicode")


def _fill(body: Element, link: Link, assets: Element, floor: bool) -> None:
    add(body, "inertial", pos=link.centre.position, quat=link.centre.attitude, mass=link.mass, diaginertia=link.inertia)
    if joint := link.joint:
        kind = {"name": f"joint {joint.name}", "type": "slide" if joint.slides else "hinge", "axis": joint.axis}
        passive = {"damping": joint.damping, "frictionloss": joint.friction, "armature": joint.armature}
        spring = {"stiffness": joint.stiffness, "springref": joint.spring_rest}
        add(body, "joint", range=joint.limits or (0, 0), **kind, **passive, **spring)
    else:
        add(body, "freejoint")
    for shape in link.shapes:
        if shape.collides and floor:
            form: dict[str, object] = {"type": shape.kind, "size": shape.size}
            if shape.kind == "hull":
                form = {"type": "mesh", "mesh": f"hull {len(assets)}"}
                add(assets, "mesh", name=form["mesh"], vertex=shape.vertices)
            add(body, "geom", pos=shape.position, quat=shape.attitude, contype=1, conaffinity=0, **form)
