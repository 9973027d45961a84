"""The Bittle of `opencat-sprint`, alone on a floor in a PyBullet world of its own."""

import math
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import pybullet
import pybullet_data

from entropy_sim.opencat import constants as c
from entropy_sim.opencat.description import urdf
from entropy_sim.vectors import Vector

PHYSICS_STEP = 1 / 240  # s, PyBullet's default
START_HEIGHT = 0.08  # m
START_ANGLES = (math.radians(50), 0.0) * len(c.LEGS)

_TORQUES = (c.SERVO_TORQUE,) * len(c.JOINTS)


class Body:
    """One simulated Bittle. As in the paper, PyBullet's defaults apply, its damping included."""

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
            path.write_text(urdf(as_in_gym=True))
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
        """The angular velocity in rad/s, in the world frame."""
        return pybullet.getBaseVelocity(self.id, self.client)[1]

    def front_leg_contacts(self) -> int:
        """How many of the four front leg links touch anything. Paws do not count."""
        contacts = pybullet.getContactPoints(self.id, physicsClientId=self.client)
        touching = {link for contact in contacts for body, link in (contact[1:4:2], contact[2:5:2]) if body == self.id}
        return len(touching & self._front_legs)

    def close(self) -> None:
        if pybullet.isConnected(self.client):
            pybullet.disconnect(self.client)
