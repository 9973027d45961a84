"""The world for checking and for ROS: PyBullet moves every link, and finds every contact with the floor."""

from collections.abc import Sequence

import numpy as np
import pybullet

from entropy_sim.faults import Fault
from entropy_sim.kernels import kernel
from entropy_sim.opencat import constants as c
from entropy_sim.opencat.imu import sense
from entropy_sim.opencat.world import PASS, PASSES, OpenCatWorld, ramp
from entropy_sim.worlds.bullet import FLOOR, FLOOR_GROUP, ROBOT_GROUP, BulletBackend

SUBSTEP = PASS / 2


class BulletWorld(BulletBackend, OpenCatWorld):
    """PyBullet's joint motors act in place of a force model."""

    urdf, substep, gravity, camera_distance = c.URDF, SUBSTEP, c.GRAVITY, 0.5

    def __init__(self, count: int, seed: int, faults: Sequence[Fault] = (), gui: bool = False) -> None:
        super().__init__(count, seed, faults, gui)
        for client in self._clients:
            pybullet.changeDynamics(FLOOR, -1, lateralFriction=1.0, physicsClientId=client)  # it multiplies the paws'
        first, client = self._bodies[0]
        links = range(pybullet.getNumJoints(first, client))
        names = [pybullet.getJointInfo(first, link, client)[1].decode() for link in links]
        self._joints, self._head = [names.index(name) for name in c.JOINTS], names.index("head")
        self._paws = [names.index(f"{leg.name}_paw") for leg in c.LEGS]
        for body, client in self._bodies:
            for link in links:
                pybullet.setCollisionFilterGroupMask(body, link, ROBOT_GROUP, FLOOR_GROUP, client)

    def drive(self, targets: np.ndarray) -> None:
        """Command the servos. Each follows with its lag, top speed and torque. A limp one only has friction."""
        robots, limp = self.robots, self.robots["limp"][:, None]
        for index in robots["edited"].nonzero()[0].tolist():
            body, client = self._bodies[index]
            self._adopt_parameters(body, client, robots[index])
        gains = np.where(limp, 0.0, -np.expm1(-SUBSTEP / robots["lag"][:, None])).repeat(len(self._joints), 1)
        torques = np.where(limp, c.LIMP_TORQUE, robots["torques"])
        rows = zip(self._bodies, (targets + robots["trims"]).tolist(), torques.tolist(), gains.tolist(), strict=True)
        for (body, client), angles, forces, gain in rows:
            pybullet.setJointMotorControlArray(
                body,
                self._joints,
                pybullet.POSITION_CONTROL,
                angles,
                forces=forces,
                positionGains=gain,
                physicsClientId=client,
            )

    def simulate(self, substeps: int) -> None:
        for _ in range(substeps):
            self._simulate(1, lambda robots, wrenches: None)
            _sense_all(self.robots)

    def read_joints(self) -> None:
        """Copy the joints' angles and speeds into the records."""
        joints = [pybullet.getJointStates(body, self._joints, client) for body, client in self._bodies]
        self.robots["angles"] = [[joint[0] for joint in body] for body in joints]
        self.robots["speeds"] = [[joint[1] for joint in body] for body in joints]
        self._follow_with_camera()

    def _move(self) -> None:
        for this_pass in range(PASSES):
            _ramp_all(self.robots, this_pass, self._targets)
            self.drive(self._targets)
            self.simulate(round(PASS / SUBSTEP))
        self.read_joints()

    def _adopt_parameters(self, body: int, client: int, robot: np.void) -> None:
        pybullet.changeDynamics(body, self._head, robot["head_mass"], physicsClientId=client)
        for paw in self._paws:
            pybullet.changeDynamics(body, paw, lateralFriction=robot["friction"], physicsClientId=client)
        for joint, angle, speed in zip(self._joints, robot["angles"], robot["speeds"], strict=True):
            pybullet.resetJointState(body, joint, angle, speed, client)
            # Only this call takes a top speed, which then stays.
            pybullet.setJointMotorControl2(
                body, joint, pybullet.POSITION_CONTROL, maxVelocity=robot["top_speed"], physicsClientId=client
            )
        robot["edited"] = False


@kernel
def _sense_all(robots: np.ndarray) -> None:
    for index in range(len(robots)):
        sense(robots[index], SUBSTEP)


@kernel
def _ramp_all(robots: np.ndarray, this_pass: int, targets: np.ndarray) -> None:
    for index in range(len(robots)):
        ramp(robots[index], this_pass, targets[index])
