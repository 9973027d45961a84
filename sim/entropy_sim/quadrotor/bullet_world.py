"""The quadrotor's world for checking and for ROS: PyBullet moves the bodies and handles contact."""

import numpy as np

from entropy_sim.kernels import kernel
from entropy_sim.quadrotor import constants as c
from entropy_sim.quadrotor.airframe import Airframe
from entropy_sim.quadrotor.forces import SUBSTEP, spin_rotors, wrench
from entropy_sim.quadrotor.rates_world import RatesWorld
from entropy_sim.quadrotor.world import QuadrotorWorld
from entropy_sim.rotations import axes_of, quaternion, to_world
from entropy_sim.vectors import store
from entropy_sim.worlds.bullet import BulletBackend


class BulletWorld(BulletBackend, QuadrotorWorld):
    urdf, substep, gravity = c.URDF, SUBSTEP, c.GRAVITY

    def _integrate(self, substeps: int) -> None:
        self._simulate(substeps, _spin_and_push, self.frame)
        self._show()


class BulletRatesWorld(RatesWorld, BulletWorld):
    pass


@kernel
def _spin_and_push(frame: Airframe, robots: np.ndarray, wrenches: np.ndarray) -> None:
    for index in range(len(robots)):
        robot = robots[index]
        spin_rotors(robot)
        axes = axes_of(quaternion(robot.attitude))
        force, torque = wrench(frame, robot, axes)
        store(wrenches[index], 0, force + to_world(axes, torque))
