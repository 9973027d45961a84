"""The world for checking and for ROS: PyBullet carries each car on frictionless wheels, and the tyre model grips."""

import numpy as np

from entropy_sim.kernels import kernel
from entropy_sim.vectors import store
from entropy_sim.vehicle import constants as c
from entropy_sim.vehicle.chassis import Chassis
from entropy_sim.vehicle.forces import SUBSTEP, steer_and_push
from entropy_sim.vehicle.world import VehicleWorld
from entropy_sim.worlds.bullet import BulletBackend


class BulletWorld(BulletBackend, VehicleWorld):
    rigid = True
    urdf, substep, gravity = c.URDF, SUBSTEP, c.GRAVITY

    def _move(self) -> None:
        self._simulate(c.SUBSTEPS, _push_all, self.car)
        self._show()


@kernel
def _push_all(car: Chassis, robots: np.ndarray, wrenches: np.ndarray) -> None:
    for index in range(len(robots)):
        x, y, torque = steer_and_push(car, robots[index])
        store(wrenches[index], 0, (x, y, 0.0, 0.0, 0.0, torque))
