"""The Bittle of `opencat-sprint`, alone on a floor in a PyBullet world of its own."""

import math
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import pybullet
import pybullet_data

from entropy_sim.opencat import constants as c
from entropy_sim.vectors import Vector

PHYSICS_STEP = 1 / 240  # s, PyBullet's default
START_HEIGHT = 0.08  # m
START_ANGLES = (math.radians(50), 0.0) * len(c.LEGS)

_TORQUES = (c.SERVO_TORQUE,) * len(c.JOINTS)
_ZERO = (0.0, 0.0, 0.0)
_RIGHT_ANGLE = 1.57  # as the paper's model rounds it; contacts magnify the difference within an episode
_PAW_CONTACT = f"""<contact><friction_anchor/>
<lateral_friction value="{c.PAW_FRICTION}"/><spinning_friction value="{c.PAW_SPINNING_FRICTION}"/>
<stiffness value="{c.PAW_STIFFNESS}"/><damping value="{c.PAW_DAMPING}"/></contact>"""


def _spaced(numbers: Vector) -> str:
    return " ".join(map(str, numbers))


def _origin(position: Vector, angles: Vector = _ZERO) -> str:
    return f'<origin xyz="{_spaced(position)}" rpy="{_spaced(angles)}"/>'


def _box(size: Vector) -> str:
    return f'<geometry><box size="{_spaced(size)}"/></geometry>'


def _cylinder(radius: float, length: float, origin: str) -> str:
    return f'{origin}<geometry><cylinder radius="{radius}" length="{length}"/></geometry>'


def _rod(length: float) -> str:
    return _cylinder(c.LEG_RADIUS, length, _origin((0, 0, -length / 2)))


def _link(name: str, mass: float, shape: str, contact: str = "") -> str:
    """As in the paper's model, the mass sits on the link's joint and PyBullet takes the inertia from the shape."""
    inertial = f'<inertial><mass value="{mass}"/><inertia ixx="0" iyy="0" izz="0" ixy="0" ixz="0" iyz="0"/></inertial>'
    return f'<link name="{name}">{inertial}<collision>{shape}</collision>{contact}</link>'


def _joint(parent: str, child: str, origin: str, limits: tuple[float, float] | None = None) -> str:
    """Named after the link that it carries."""
    hinge = f'<axis xyz="0 1 0"/><limit lower="{limits[0]}" upper="{limits[1]}"/>' if limits else ""
    ends = f'<parent link="{parent}"/><child link="{child}"/>'
    return f'<joint name="{child}" type="{"revolute" if limits else "fixed"}">{ends}{origin}{hinge}</joint>'


def urdf() -> str:
    parts = [
        _link("torso", c.TORSO_MASS, _box(c.TORSO_SIZE)),
        _link("battery", c.BATTERY_MASS, _box(c.BATTERY_SIZE)),
        _joint("torso", "battery", _origin((0, 0, -c.BATTERY_DROP))),
    ]
    disc = _cylinder(c.PAW_RADIUS, c.PAW_WIDTH, _origin(_ZERO, (_RIGHT_ANGLE, 0, 0)))
    for leg in c.LEGS:
        hip, knee, paw = (f"{leg.name}_{part}" for part in ("hip", "knee", "paw"))
        hip_range = c.JOINT_RANGE if leg.x > 0 else c.BACK_HIP_RANGE
        knee_origin = _origin((0, -leg.y * c.KNEE_INSET, -c.UPPER_LENGTH), (0, -_RIGHT_ANGLE, 0))
        parts += [
            _link(hip, c.UPPER_MASS, _rod(c.UPPER_LENGTH)),
            _link(knee, c.LOWER_MASS, _rod(c.LOWER_LENGTH)),
            _link(paw, c.PAW_MASS, disc, _PAW_CONTACT),
            _joint("torso", hip, _origin((leg.x * c.HIP_X, leg.y * c.HIP_Y, 0)), hip_range),
            _joint(hip, knee, knee_origin, c.JOINT_RANGE),
            _joint(knee, paw, _origin((0, 0, -c.LOWER_LENGTH), (0, -_RIGHT_ANGLE, 0))),
        ]
    return f'<robot name="bittle">{"".join(parts)}</robot>'


class Body:
    """PyBullet's defaults stand, its damping included, as they do in the paper."""

    def __init__(self) -> None:
        self.client = pybullet.connect(pybullet.DIRECT)
        self.reset()

    def reset(self) -> None:
        """Build the world anew: after `restoreState`, an episode would still depend on the contacts of the last."""
        client = self.client
        pybullet.resetSimulation(physicsClientId=client)
        pybullet.setGravity(0, 0, -c.GRAVITY, client)
        pybullet.loadURDF(str(Path(pybullet_data.getDataPath(), "plane.urdf")), physicsClientId=client)
        with TemporaryDirectory() as folder:
            path = Path(folder, "bittle.urdf")
            path.write_text(urdf())
            self.id = pybullet.loadURDF(
                str(path), (0, 0, START_HEIGHT), flags=pybullet.URDF_USE_SELF_COLLISION, physicsClientId=client
            )
        count = pybullet.getNumJoints(self.id, client)
        self.links = {pybullet.getJointInfo(self.id, index, client)[1].decode(): index for index in range(count)}
        self._joints = [self.links[name] for name in c.JOINTS]
        self._front_legs = set(self._joints[:4])
        for joint, angle in zip(self._joints, START_ANGLES, strict=True):
            pybullet.changeDynamics(self.id, joint, maxJointVelocity=c.SERVO_SPEED, physicsClientId=client)
            pybullet.resetJointState(self.id, joint, angle, physicsClientId=client)

    def command(self, angles: Sequence[float]) -> None:
        pybullet.setJointMotorControlArray(
            self.id, self._joints, pybullet.POSITION_CONTROL, angles, forces=_TORQUES, physicsClientId=self.client
        )

    def simulate(self) -> None:
        pybullet.stepSimulation(self.client)

    def angles(self) -> list[float]:
        return [state[0] for state in pybullet.getJointStates(self.id, self._joints, self.client)]

    def pose(self) -> tuple[Vector, tuple[float, float, float, float]]:
        """The position, and a quaternion with w last."""
        return pybullet.getBasePositionAndOrientation(self.id, self.client)

    def rates(self) -> Vector:
        """In the world frame."""
        return pybullet.getBaseVelocity(self.id, self.client)[1]

    def front_leg_contacts(self) -> int:
        """How many of the four front leg links touch anything. Paws do not count."""
        contacts = pybullet.getContactPoints(self.id, physicsClientId=self.client)
        touching = {link for contact in contacts for body, link in (contact[1:4:2], contact[2:5:2]) if body == self.id}
        return len(touching & self._front_legs)

    def close(self) -> None:
        if pybullet.isConnected(self.client):
            pybullet.disconnect(self.client)
