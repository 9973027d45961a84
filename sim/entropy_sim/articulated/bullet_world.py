"""The world for checking and for ROS: PyBullet, whose contacts and integrator the policy has not been trained on."""

from collections.abc import Sequence

import numpy as np
import pybullet
from transforms3d.quaternions import quat2mat

from entropy_sim.articulated.description import Description
from entropy_sim.articulated.mjcf import GRAVITY, substeps
from entropy_sim.articulated.urdf import urdf_file
from entropy_sim.articulated.world import ArticulatedWorld
from entropy_sim.faults import Fault
from entropy_sim.kernels import kernel
from entropy_sim.rotations import axes_of, product, quaternion, to_body, to_world
from entropy_sim.vectors import clamp, cross, minus, plus, store, vector
from entropy_sim.worlds.bullet import FLOOR, FLOOR_GROUP, ROBOT_GROUP, BulletBackend

_LONGEST_SUBSTEP = 0.0025  # s
_FASTEST = 1000.0  # rad/s or m/s
_CREEP = 0.01  # the speed below which dry friction is viscous
_MOTOR = np.dtype(
    [(name, float) for name in ("command", "gain", "kp", "kd", "effort", "damping", "friction", "stiffness", "rest")]
)


class BulletWorld(BulletBackend, ArticulatedWorld):
    """PyBullet has no armature, so each joint's is added to its link's inertia about the joint's axis."""

    gravity = GRAVITY

    def __init__(
        self, count: int, seed: int, faults: Sequence[Fault] = (), gui: bool = False, *, robot: Description
    ) -> None:
        self._substeps = substeps(robot, _LONGEST_SUBSTEP)
        self.urdf, self.substep = urdf_file(robot), robot.period / self._substeps
        self.joint_names = robot.layout.joints
        super().__init__(count, seed, faults, gui, robot=robot)
        first, client = self._bodies[0]
        names = [pybullet.getJointInfo(first, index, client)[1].decode() for index in range(len(robot.joints))]
        self._joints = [names.index(joint.name) for joint in robot.joints]
        self._links = [-1] * robot.floating + self._joints
        for client in self._clients:
            pybullet.changeDynamics(FLOOR, -1, lateralFriction=1.0, physicsClientId=client)  # it multiplies the links'
        for body, client in self._bodies:
            for link in (-1, *self._joints):
                meets = robot.floor and link in self._links
                pybullet.setCollisionFilterGroupMask(body, link, ROBOT_GROUP * meets, FLOOR_GROUP * meets, client)
        self._motors, self._actuated = np.zeros((count, len(names)), _MOTOR), [one.joint for one in robot.actuators]
        self._motors["stiffness"] = [joint.stiffness for joint in robot.joints]
        self._motors["rest"] = [joint.spring_rest for joint in robot.joints]
        self._centre = np.array([*robot.links[0].centre.position, *robot.links[0].centre.attitude])
        self._readings, self._drives = np.zeros((count, len(names), 2)), np.zeros((count, 2, len(names)))
        self._left = np.full_like(self._kinematic(), np.nan)

    def _kinematic(self) -> np.ndarray:
        names = "position", "attitude", "velocity", "rates", "joint_positions", "joint_velocities"
        return np.hstack([self.robots[name] for name in names])

    def _move(self) -> None:
        robots, joints = self.robots, self._joints
        if len(changed := self._changed()):
            self._adopt(changed)
        self._readings[..., 0], self._readings[..., 1] = robots["joint_positions"], robots["joint_velocities"]
        for index in np.flatnonzero((self._kinematic() != self._left).any(axis=1)).tolist():
            self._place(index)
        self._motors["command"][:, self._actuated] = self.due
        for _ in range(self._substeps):
            _drive_all(self._motors, self._readings, self._drives)
            for (body, client), (speeds, efforts) in zip(self._bodies, self._drives.tolist(), strict=True):
                pybullet.setJointMotorControlArray(
                    body,
                    joints,
                    pybullet.VELOCITY_CONTROL,
                    targetVelocities=speeds,
                    forces=efforts,
                    physicsClientId=client,
                )
            for client in self._clients:
                pybullet.stepSimulation(client)
            self._readings[:] = [
                [joint[:2] for joint in pybullet.getJointStates(body, joints, client)] for body, client in self._bodies
            ]
        robots["joint_positions"], robots["joint_velocities"] = self._readings[..., 0], self._readings[..., 1]
        if self.robot.floating:
            self._motion[:] = [
                sum(pybullet.getBasePositionAndOrientation(body, client) + pybullet.getBaseVelocity(body, client), ())
                for body, client in self._bodies
            ]
            _read_bases(robots, self._centre, self._motion)
        self._left = self._kinematic()

    def _sense(self) -> None:
        super()._sense()
        self._show()

    def _place(self, index: int) -> None:
        """Tell PyBullet of a robot's motion, which a reset or a push has changed."""
        (body, client), motion = self._bodies[index], self._motion[index]
        for joint, reading in zip(self._joints, self._readings[index].tolist(), strict=True):
            pybullet.resetJointState(body, joint, *reading, client)
        if self.robot.floating:
            _write_base(self.robots, index, self._centre, motion)
            pybullet.resetBasePositionAndOrientation(body, motion[:3], motion[3:7], client)
            pybullet.resetBaseVelocity(body, motion[7:10], motion[10:], client)

    def _adopt(self, rows: np.ndarray) -> None:
        robot, motors, (gains, efforts) = self.robot, self._motors, self.actuation(rows)
        places = rows[:, None], np.array(self._actuated)
        motors["gain"][places], motors["kp"][places], motors["kd"][places] = np.moveaxis(gains, -1, 0)
        motors["effort"][places] = efforts
        for name in ("damping", "friction"):
            motors[name][rows] = np.outer(self.robots["damping"][rows], [getattr(one, name) for one in robot.joints])
        for row, masses in zip(rows.tolist(), self.masses(rows).tolist(), strict=True):
            (body, client), grip = self._bodies[row], self.robots["friction"][row]
            for index, link, mass in zip(self._links, robot.moving, masses, strict=True):
                inertia = np.multiply(link.inertia, mass / link.mass)
                if link.joint and not link.joint.slides:
                    inertia += link.joint.armature * np.square(link.joint.axis @ quat2mat(link.centre.attitude))
                pybullet.changeDynamics(body, index, mass, grip, localInertiaDiagonal=inertia, physicsClientId=client)


@kernel
def _drive_all(motors: np.ndarray, readings: np.ndarray, drives: np.ndarray) -> None:
    """Express each joint's effort as a velocity motor's target and limit.

    The target is the speed at which damping would cancel the effort. So no damping can overshoot, however stiff.
    """
    for robot in range(len(motors)):
        for joint in range(motors.shape[1]):
            motor, position, speed = motors[robot, joint], readings[robot, joint, 0], readings[robot, joint, 1]
            asked = motor.gain * motor.command - motor.kp * position - motor.kd * speed
            passive = motor.damping + motor.friction / max(abs(speed), _CREEP)
            effort = clamp(asked, -motor.effort, motor.effort) - passive * speed
            effort -= motor.stiffness * (position - motor.rest)
            damping = passive + motor.kd * (abs(asked) < motor.effort)
            drives[robot, 0, joint] = clamp(speed + effort / (damping + 1e-9), -_FASTEST, _FASTEST)
            drives[robot, 1, joint] = abs(effort)


@kernel
def _read_bases(robots: np.ndarray, centre: np.ndarray, motions: np.ndarray) -> None:
    """PyBullet gives the motion of the base's principal axes, which lie at `centre`. Its quaternions have w last."""
    for index in range(len(robots)):
        robot, motion = robots[index], motions[index]
        (x, y, z, w), rates = quaternion(motion, 3), vector(motion, 10)
        attitude = product((w, x, y, z), (centre[3], -centre[4], -centre[5], -centre[6]))
        arm = to_world(axes_of(attitude), vector(centre))
        store(robot.position, 0, minus(vector(motion), arm))
        store(robot.attitude, 0, attitude)
        store(robot.velocity, 0, minus(vector(motion, 7), cross(rates, arm)))
        store(robot.rates, 0, to_body(axes_of(attitude), rates))


@kernel
def _write_base(robots: np.ndarray, index: int, centre: np.ndarray, motion: np.ndarray) -> None:
    robot = robots[index]
    axes = axes_of(quaternion(robot.attitude))
    arm, rates = to_world(axes, vector(centre)), to_world(axes, vector(robot.rates))
    w, x, y, z = product(quaternion(robot.attitude), quaternion(centre, 3))
    store(motion, 0, plus(vector(robot.position), arm))
    store(motion, 3, (x, y, z, w))
    store(motion, 7, plus(vector(robot.velocity), cross(rates, arm)) + rates)
