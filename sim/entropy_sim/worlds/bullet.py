"""Rigid bodies over a floor in PyBullet, pushed by a robot's force model."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pybullet

from entropy_sim.faults import Fault
from entropy_sim.kernels import kernel
from entropy_sim.rotations import axes_of, quaternion, to_body, to_world
from entropy_sim.vectors import store, vector
from entropy_sim.worlds.window import Window
from entropy_sim.worlds.world import World

FLOOR = 0  # the first body of each client
# Robots pass through each other, but a client still tests every pair that overlaps, at every step. It takes 36 MB.
PER_CLIENT = 200
FLOOR_GROUP, ROBOT_GROUP = 1, 2
# Columns of a body's motion as PyBullet has it: the quaternion's w is last, and rates are in the world frame.
_POSITION, _ATTITUDE, _VELOCITY, _RATES = slice(0, 3), slice(3, 7), slice(7, 10), slice(10, 13)


class BulletBackend(World):
    """Gives a robot's world one PyBullet body for each record, and keeps the record's `BODY` fields in step with it.

    Args:
        gui: Whether to show the first robot in a window. The other arguments are the world's.
    """

    urdf: Path
    # A plain rigid body takes 0.6 of the time of PyBullet's multibody. It suits only one link that stays level:
    # for one substep after an edit, it keeps its former inertia in the world frame.
    rigid = False
    substep: float  # s
    gravity: float  # m/s^2
    joint_names: Sequence[str] = ()  # of the record's `angles`, if it has any

    def __init__(
        self, count: int, seed: int, faults: Sequence[Fault] = (), gui: bool = False, **options: object
    ) -> None:
        super().__init__(count, seed, faults, **options)
        self._window = Window(self.urdf, self.joint_names) if gui else None
        self._clients = [_connect(self.substep, self.gravity, self.rigid) for _ in range(0, count, PER_CLIENT)]
        clients = [self._clients[index // PER_CLIENT] for index in range(count)]
        flags = pybullet.URDF_IGNORE_VISUAL_SHAPES  # they take nine tenths of the time to load
        load = partial(pybullet.loadURDF, str(self.urdf), useMaximalCoordinates=self.rigid, flags=flags)
        self._bodies = [(load(physicsClientId=client), client) for client in clients]
        for body, client in self._bodies:
            pybullet.setCollisionFilterGroupMask(body, -1, ROBOT_GROUP, FLOOR_GROUP, client)
            # PyBullet damps every body unless told not to. Drag belongs to the force model.
            pybullet.changeDynamics(body, -1, linearDamping=0, angularDamping=0, physicsClientId=client)
        self._motion = np.zeros((count, 13))
        self._wrenches = np.zeros((count, 6))
        self._as_left = np.full((count, 17), np.nan)
        self._edited = np.zeros(count, dtype=bool)

    def close(self) -> None:
        if self._window:
            self._window.close()
        while self._clients:  # only once, since PyBullet gives a client's number out again
            if pybullet.isConnected(client := self._clients.pop()):
                pybullet.disconnect(client)

    def _show(self) -> None:
        """Send the first robot to the window, if there is one."""
        if self._window:
            robot = self.robots[0]
            self._window.show(robot["position"], robot["attitude"], robot["angles"] if self.joint_names else ())

    def _simulate(self, substeps: int, push_all: Callable[..., None], *nominal: object) -> None:
        """Step PyBullet. Before each substep, `push_all(*nominal, robots, wrenches)` gives world-frame wrenches."""
        self._adopt_edits()
        for _ in range(substeps):
            push_all(*nominal, self.robots, self._wrenches)
            rows = zip(self._bodies, self._wrenches.tolist(), self._motion.tolist(), strict=True)
            for (body, client), push, motion in rows:
                pybullet.applyExternalForce(body, -1, push[:3], motion[_POSITION], pybullet.WORLD_FRAME, client)
                pybullet.applyExternalTorque(body, -1, push[3:], pybullet.WORLD_FRAME, client)
            for client in self._clients:
                pybullet.stepSimulation(client)
            self._motion[:] = [
                sum(pybullet.getBasePositionAndOrientation(body, client) + pybullet.getBaseVelocity(body, client), ())
                for body, client in self._bodies
            ]
            _read_motion(self.robots, self._motion)
        _note_edits(self.robots, self._as_left, self._edited)

    def _adopt_edits(self) -> None:
        """Tell PyBullet what a reset, a fault or the caller has changed in `robots` since the last period."""
        _note_edits(self.robots, self._as_left, self._edited)
        for index in self._edited.nonzero()[0].tolist():
            robot, (body, client), motion = self.robots[index], self._bodies[index], self._motion[index]
            _write_motion(self.robots, index, motion)
            pybullet.changeDynamics(
                body, -1, mass=robot["mass"], localInertiaDiagonal=robot["inertia"].tolist(), physicsClientId=client
            )
            pybullet.resetBasePositionAndOrientation(body, motion[_POSITION], motion[_ATTITUDE], client)
            pybullet.resetBaseVelocity(body, motion[_VELOCITY], motion[_RATES], client)


def _connect(substep: float, gravity: float, rigid: bool) -> int:
    client = pybullet.connect(pybullet.DIRECT)
    pybullet.setGravity(0, 0, -gravity, client)
    pybullet.setTimeStep(substep, client)
    plane = pybullet.createCollisionShape(pybullet.GEOM_PLANE, physicsClientId=client)
    pybullet.createMultiBody(0, plane, useMaximalCoordinates=rigid, physicsClientId=client)
    pybullet.setCollisionFilterGroupMask(FLOOR, -1, FLOOR_GROUP, ROBOT_GROUP, client)
    return client


@kernel
def _note_edits(robots: np.ndarray, as_left: np.ndarray, edited: np.ndarray) -> None:
    """Flag the robots whose `BODY` differs from its copy in `as_left`, and renew that copy."""
    for index in range(len(robots)):
        robot = robots[index]
        pose = vector(robot.position) + quaternion(robot.attitude)
        now = pose + vector(robot.velocity) + vector(robot.rates) + vector(robot.inertia) + (robot.mass,)
        edited[index] = False
        for column in range(len(now)):
            edited[index] |= as_left[index, column] != now[column]
        store(as_left[index], 0, now)


@kernel
def _read_motion(robots: np.ndarray, motions: np.ndarray) -> None:
    for index in range(len(robots)):
        robot, motion = robots[index], motions[index]
        x, y, z, w = quaternion(motion, 3)
        store(robot.position, 0, vector(motion, 0))
        store(robot.attitude, 0, (w, x, y, z))
        store(robot.velocity, 0, vector(motion, 7))
        store(robot.rates, 0, to_body(axes_of((w, x, y, z)), vector(motion, 10)))


@kernel
def _write_motion(robots: np.ndarray, index: int, motion: np.ndarray) -> None:
    robot = robots[index]
    w, x, y, z = quaternion(robot.attitude)
    rates = to_world(axes_of((w, x, y, z)), vector(robot.rates))
    store(motion, 0, vector(robot.position) + (x, y, z, w) + vector(robot.velocity) + rates)  # noqa: RUF005
