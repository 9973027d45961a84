"""The Bittle as URDF. `python -m entropy_sim.opencat.description` writes `bittle.urdf` anew from the constants."""

import math
from xml.etree import ElementTree

from entropy_sim.opencat import constants as c
from entropy_sim.vectors import Vector

_ZERO = (0.0, 0.0, 0.0)
_GYM_RIGHT_ANGLE = 1.57  # contacts magnify the difference within an episode
_GYM_PAW_CONTACT = f"""<contact><friction_anchor/>
<lateral_friction value="{c.PAW_FRICTION}"/><spinning_friction value="{c.PAW_SPINNING_FRICTION}"/>
<stiffness value="{c.PAW_STIFFNESS}"/><damping value="{c.PAW_DAMPING}"/></contact>"""
_PAW_CONTACT = f'<contact><stiffness value="{c.PAW_STIFFNESS}"/><damping value="{c.PAW_DAMPING}"/></contact>'
_COLOUR = '<material name="shell"><color rgba="0.95 0.75 0.15 1"/></material>'


def box_inertia(mass: float, size: Vector) -> Vector:
    x, y, z = (mass * side * side / 12 for side in size)
    return y + z, x + z, x + y


def _spaced(numbers: Vector) -> str:
    return " ".join(map(str, numbers))


def _origin(position: Vector, angles: Vector = _ZERO) -> str:
    return f'<origin xyz="{_spaced(position)}" rpy="{_spaced(angles)}"/>'


def _box(size: Vector) -> str:
    return f'<geometry><box size="{_spaced(size)}"/></geometry>'


def _cylinder(radius: float, length: float, origin: str) -> str:
    return f'{origin}<geometry><cylinder radius="{radius}" length="{length}"/></geometry>'


def _joint(parent: str, child: str, origin: str, limits: tuple[float, float] | None = None) -> str:
    """Named after the link that it carries."""
    hinge = ""
    if limits:
        servo = f'effort="{c.SERVO_TORQUES[1]}" velocity="{c.SERVO_SPEEDS[1]}"'
        hinge = f'<axis xyz="0 1 0"/><limit lower="{limits[0]}" upper="{limits[1]}" {servo}/>'
    ends = f'<parent link="{parent}"/><child link="{child}"/>'
    return f'<joint name="{child}" type="{"revolute" if limits else "fixed"}">{ends}{origin}{hinge}</joint>'


def urdf(as_in_gym: bool = False) -> str:
    """opencat-gym's model has no head, each link's mass on its joint, and discs for paws that cannot twist."""

    def link(name: str, mass: float, shape: str, size: Vector, centre: float = 0.0, contact: str = "") -> str:
        x, y, z = _ZERO if as_in_gym else box_inertia(mass, size)  # without one, PyBullet takes it from the shape
        inertia = f'<inertia ixx="{x:.4g}" iyy="{y:.4g}" izz="{z:.4g}" ixy="0" ixz="0" iyz="0"/>'
        inertial = f'{"" if as_in_gym else _origin((0, 0, -centre or 0))}<mass value="{mass}"/>{inertia}'
        visual = "" if as_in_gym else f'<visual>{shape}<material name="shell"/></visual>'
        parts = f"<inertial>{inertial}</inertial>{visual}<collision>{shape}</collision>{contact}"
        return f'<link name="{name}">{parts}</link>'

    def block(name: str, mass: float, size: Vector) -> str:
        return link(name, mass, _box(size), size)

    def rod(name: str, mass: float, length: float, centre: float) -> str:
        shape = _cylinder(c.LEG_RADIUS, length, _origin((0, 0, -length / 2)))
        return link(name, mass, shape, (2 * c.LEG_RADIUS, 2 * c.LEG_RADIUS, length), centre)

    parts = [
        _COLOUR,
        block("base_link", c.TORSO_MASS, c.TORSO_SIZE),
        block("battery", c.BATTERY_MASS, c.BATTERY_SIZE),
        _joint("base_link", "battery", _origin((0, 0, -c.BATTERY_DROP))),
    ]
    if as_in_gym:
        right_angle, contact = _GYM_RIGHT_ANGLE, _GYM_PAW_CONTACT
        pad = _cylinder(c.PAW_RADIUS, c.PAW_WIDTH, _origin(_ZERO, (right_angle, 0, 0)))
    else:
        right_angle, contact = math.pi / 2, _PAW_CONTACT
        pad = f'<geometry><sphere radius="{c.PAW_RADIUS}"/></geometry>'
        parts += [block("head", c.HEAD_MASS, c.HEAD_SIZE), _joint("base_link", "head", _origin(c.HEAD_PLACE))]
    for leg in c.LEGS:
        hip, knee, paw = (f"{leg.name}_{part}" for part in ("hip", "knee", "paw"))
        hip_range = c.JOINT_RANGE if leg.x > 0 else c.BACK_HIP_RANGE
        knee_origin = _origin((0, -leg.y * c.KNEE_INSET, -c.UPPER_LENGTH), (0, -right_angle, 0))
        parts += [
            rod(hip, c.UPPER_MASS, c.UPPER_LENGTH, c.UPPER_CENTRE),
            rod(knee, c.LOWER_MASS, c.LOWER_LENGTH, c.LOWER_CENTRE),
            link(paw, c.PAW_MASS, pad, (2 * c.PAW_RADIUS,) * 3, contact=contact),
            _joint("base_link", hip, _origin((leg.x * c.HIP_X, leg.y * c.HIP_Y, 0)), hip_range),
            _joint(hip, knee, knee_origin, c.JOINT_RANGE),
            _joint(knee, paw, _origin((0, 0, -c.LOWER_LENGTH), (0, -right_angle, 0))),
        ]
    robot = ElementTree.fromstring(f'<robot name="bittle">{"".join(parts)}</robot>')
    robot.insert(0, ElementTree.Comment(" Written by description.py. "))
    ElementTree.indent(robot)
    return f'<?xml version="1.0"?>\n{ElementTree.tostring(robot, "unicode")}\n'


if __name__ == "__main__":
    c.URDF.write_text(urdf())
