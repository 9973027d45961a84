"""The world for training: cars in the plane, integrated in one kernel."""

import numpy as np

from entropy_sim.kernels import kernel
from entropy_sim.rotations import quaternion, turned
from entropy_sim.vectors import plus, store, vector
from entropy_sim.vehicle.chassis import Chassis
from entropy_sim.vehicle.constants import SUBSTEPS
from entropy_sim.vehicle.forces import SUBSTEP, steer_and_push
from entropy_sim.vehicle.world import VehicleWorld


class BatchedWorld(VehicleWorld):
    def _move(self) -> None:
        _move_all(self.car, self.robots)


@kernel
def _move_all(car: Chassis, robots: np.ndarray) -> None:
    """Semi-implicit Euler, as in PyBullet."""
    for _ in range(SUBSTEPS):
        for index in range(len(robots)):
            robot = robots[index]
            x, y, torque = steer_and_push(car, robot)
            store(robot.velocity, 0, plus(vector(robot.velocity), (x, y, 0.0), SUBSTEP / robot.mass))
            robot.rates[2] += SUBSTEP * torque / robot.inertia[2]
            store(robot.position, 0, plus(vector(robot.position), vector(robot.velocity), SUBSTEP))
            store(robot.attitude, 0, turned(quaternion(robot.attitude), (0.0, 0.0, SUBSTEP * robot.rates[2])))
