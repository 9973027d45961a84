"""The parameter table of a described robot. Each row that a reset draws is a field of the robot's record."""

import re
from dataclasses import replace

from entropy_sim.articulated.description import Description
from entropy_sim.parameters import (
    LINK,
    NOISE,
    PUSH,
    Parameter,
    Parameters,
    around,
    factor,
    latency,
    link_delay,
    payload,
)

_LIGHTEST, _HEAVIEST = 0.1, 30.0  # times a link's mass in the model


def mass_names(robot: Description) -> list[str]:
    return _names("mass", [link.name for link in robot.moving])


def motor_names(robot: Description) -> list[str]:
    return _names("motor", [joint.name for joint in robot.actuated])


def _names(kind: str, parts: list[str]) -> list[str]:
    """As `--fault` can spell them. Any that would then be the same are numbered."""
    names = [re.sub(r"[^a-z0-9]+", "_", f"{kind}_{part.lower()}") for part in parts]
    return [name if names.count(name) == 1 else f"{name}_{index}" for index, name in enumerate(names)]


def _drawn(
    name: str, subject: str, spread: float, fitted: bool = True, nominal: float = 1.0, unit: str = ""
) -> Parameter:
    """A factor that healthy robots draw within a share `spread` of its nominal value, and a fault of its name."""
    row = factor(name, subject.replace("{", "{{").replace("}", "}}"), {name: 1}, 1.5 * spread * fitted, 0.002)
    return replace(row, fault=name).drawn(nominal, unit, around(nominal, spread), (0.1 * nominal, 3 * nominal))


def table_of(robot: Description) -> Parameters:
    """Unless a floating robot walks, only its base's mass is identified: a replay hardly tells the others apart."""
    rows, controls = [], {one.control for one in robot.actuators}
    for name, link in zip(mass_names(robot), robot.moving, strict=True):
        fitted = robot.walks or not (robot.floating and link.joint)
        row = _drawn(name, f"the mass of {link.name}", 0.1, fitted, link.mass, "kg")
        rows.append(replace(row, bounds=(_LIGHTEST * link.mass, _HEAVIEST * link.mass), search=(_LIGHTEST, _HEAVIEST)))
    for name, joint in zip(motor_names(robot), robot.actuated, strict=True):
        rows.append(_drawn(name, f"the effort of {joint.name}", 0.05 if controls == {"effort"} else 0.1))
    if "position" in controls:
        rows.append(_drawn("kp", "the gain kp", 0.1))
    if controls != {"effort"}:
        rows.append(_drawn("kd", "the gain kd", 0.2))
    if any(joint.damping or joint.friction for joint in robot.joints):
        rows.append(_drawn("damping", "the joints' damping and friction", 0.3))
    if robot.floor:
        rows.append(_drawn("friction", "the grip on the floor", 0.4, nominal=0.85))
    if robot.floating:
        total = sum(link.mass for link in robot.links)
        load = replace(payload(0, {rows[0].name: total}), is_factor=False, bounds=(0, 3), search=(0, 3))
        rows += [load, PUSH]
    delays = latency(robot.period, robot.period / 2), link_delay("link_delay", robot.period, (0, robot.period / 4))
    return Parameters(robot.name, *rows, *delays, replace(NOISE, tolerance=0), *LINK)
