"""The world for checking and for ROS: PyBullet carries each car on frictionless wheels, and the tyre model grips."""

from collections.abc import Sequence

import numpy as np

from entropy_sim.faults import Fault
from entropy_sim.kernels import kernel
from entropy_sim.vectors import store
from entropy_sim.vehicle import constants as c
from entropy_sim.vehicle.chassis import Chassis
from entropy_sim.vehicle.forces import SUBSTEP, steer_and_push
from entropy_sim.vehicle.world import ORIGIN, Pose, VehicleWorld
from entropy_sim.worlds.bullet import Bodies


class BulletWorld(VehicleWorld):
    def __init__(
        self, count: int, seed: int, faults: Sequence[Fault] = (), gui: bool = False, start: Pose = ORIGIN
    ) -> None:
        super().__init__(count, seed, faults, start)
        self._bodies, self._gui = Bodies(self.robots, c.URDF, SUBSTEP, c.GRAVITY, gui), gui

    def close(self) -> None:
        self._bodies.close()

    def _move(self) -> None:
        self._bodies.move(c.SUBSTEPS, _push_all, self.car)
        if self._gui:
            self._bodies.look_at(self.robots["position"][0].tolist(), 4.0)


@kernel
def _push_all(car: Chassis, robots: np.ndarray, wrenches: np.ndarray) -> None:
    for index in range(len(robots)):
        x, y, torque = steer_and_push(car, robots[index])
        store(wrenches[index], 0, (x, y, 0.0, 0.0, 0.0, torque))
