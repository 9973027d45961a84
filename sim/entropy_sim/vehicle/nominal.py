"""The nominal car's sideways motion for a given speed and steering: an estimate for a base that measures neither."""

import numpy as np

from entropy_sim.kernels import kernel
from entropy_sim.vehicle import constants as c
from entropy_sim.vehicle.chassis import Chassis
from entropy_sim.vehicle.forces import ROBOT, SUBSTEP, steer_and_push


class NominalCar:
    def __init__(self, car: Chassis) -> None:
        self._car, self._robots, self._owed = car, np.zeros(1, ROBOT), 0.0
        robot = self._robots[0]
        robot["mass"], robot["inertia"], robot["attitude"] = car.mass, car.inertia, (1, 0, 0, 0)
        robot["steering_lag"], robot["speed_lag"] = car.steering_lag, c.SPEED_LAG
        robot["speed_gain"] = robot["braking"] = 1
        robot["friction"], robot["stiffness"], robot["linkage"] = c.FRICTION, (c.FRONT_STIFFNESS, c.REAR_STIFFNESS), 1
        self.advance(0.0, 0.0, 0.0)  # loads the kernel, which must not wait until it is needed

    def advance(self, steering: float, speed: float, seconds: float) -> tuple[float, float]:
        """The velocity of the centre of mass to the left, and the yaw rate, after this much longer."""
        substeps = round((self._owed + seconds) / SUBSTEP)
        self._owed += seconds - substeps * SUBSTEP
        return _advance(self._car, self._robots, steering, speed, substeps)


@kernel
def _advance(car: Chassis, robots: np.ndarray, steering: float, speed: float, substeps: int) -> tuple[float, float]:
    """In the car's own frame, and with no force along it."""
    robot = robots[0]
    robot.targets[0], robot.targets[1], robot.velocity[0] = steering, speed, speed
    for _ in range(substeps):
        _, left, torque = steer_and_push(car, robot)
        robot.velocity[1] += SUBSTEP * (left / robot.mass - speed * robot.rates[2])
        robot.rates[2] += SUBSTEP * torque / robot.inertia[2]
    return robot.velocity[1], robot.rates[2]
