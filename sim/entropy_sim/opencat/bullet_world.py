"""The world for checking and for ROS: PyBullet moves every link, and finds every contact with the floor.

PyBullet's friction depends on the heading (see BULLET_ANISOTROPY), and would halve the rate of a turn. It is Coulomb's
when the robot faces midway between the world's axes. So each robot is turned that way for a step, and back after it.
"""

import math
from collections.abc import Sequence

import numpy as np
import pybullet

from entropy_sim.faults import Fault
from entropy_sim.kernels import kernel
from entropy_sim.opencat import constants as c
from entropy_sim.opencat.body import turn
from entropy_sim.opencat.imu import sense, vertical
from entropy_sim.opencat.legs import LEG, aim_legs
from entropy_sim.opencat.masses import masses_of
from entropy_sim.opencat.world import PASS, PASSES, OpenCatWorld, ramp
from entropy_sim.rotations import about_z, axes_of, quaternion, to_world, yaw_of
from entropy_sim.vectors import cross, minus, plus, scaled, store, vector
from entropy_sim.worlds.bullet import FLOOR, FLOOR_GROUP, ROBOT_GROUP, BulletBackend

SUBSTEP = PASS / 2
_TURN = np.dtype([("yaw", float), ("about", float, 3)])


class BulletWorld(BulletBackend, OpenCatWorld):
    """PyBullet's joint motors act in place of a force model."""

    urdf, substep, gravity, joint_names = c.URDF, SUBSTEP, c.GRAVITY, c.JOINTS

    def __init__(self, count: int, seed: int, faults: Sequence[Fault] = (), gui: bool = False) -> None:
        super().__init__(count, seed, faults, gui)
        self._turns, self._legs = np.zeros(count, _TURN), np.zeros(len(c.LEGS), LEG)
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
        _turn_all(self.robots, self._turns)
        for _ in range(substeps):
            self._simulate(1, _pull_downhill, self._legs)
            _sense_all(self.robots)
        _turn_all_back(self.robots, self._turns)

    def read_joints(self) -> None:
        """Copy the joints' angles and speeds into the records."""
        joints = [pybullet.getJointStates(body, self._joints, client) for body, client in self._bodies]
        self.robots["angles"] = [[joint[0] for joint in body] for body in joints]
        self.robots["speeds"] = [[joint[1] for joint in body] for body in joints]
        self._show()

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
def _turn_all(robots: np.ndarray, turns: np.ndarray) -> None:
    for index in range(len(robots)):
        turns[index].yaw = math.pi / 4 - yaw_of(robots[index])
        store(turns[index].about, 0, vector(robots[index].position))
        turn(robots[index], turns[index].yaw)


@kernel
def _turn_all_back(robots: np.ndarray, turns: np.ndarray) -> None:
    for index in range(len(robots)):
        robot, yaw, about = robots[index], -turns[index].yaw, vector(turns[index].about)
        store(robot.position, 0, plus(about, to_world(axes_of(about_z(yaw)), minus(vector(robot.position), about))))
        turn(robot, yaw)


@kernel
def _pull_downhill(legs: np.ndarray, robots: np.ndarray, wrenches: np.ndarray) -> None:
    """What a slope changes of gravity, which a client has for all its robots. It acts at the common centre of mass."""
    for index in range(len(robots)):
        robot = robots[index]
        aim_legs(robot, legs)
        masses = masses_of(robot, legs)
        force = scaled(minus((0.0, 0.0, 1.0), vertical(robot)), masses.total * c.GRAVITY)
        store(wrenches[index], 0, force + cross(to_world(axes_of(quaternion(robot.attitude)), masses.centre), force))


@kernel
def _sense_all(robots: np.ndarray) -> None:
    for index in range(len(robots)):
        sense(robots[index], SUBSTEP)


@kernel
def _ramp_all(robots: np.ndarray, this_pass: int, targets: np.ndarray) -> None:
    for index in range(len(robots)):
        ramp(robots[index], this_pass, targets[index])
