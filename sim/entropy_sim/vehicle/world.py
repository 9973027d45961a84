"""What the car's worlds share: domain randomization, the delay of commands, spins and sensors."""

import math
from collections.abc import Sequence

import numpy as np

from entropy_sim.faults import Fault
from entropy_sim.kernels import Record, kernel
from entropy_sim.robot_constants import Constants
from entropy_sim.variation import DEFAULT_RANGES, Randomization
from entropy_sim.vectors import clamp, store
from entropy_sim.vehicle import constants as c
from entropy_sim.vehicle.chassis import Chassis, chassis
from entropy_sim.vehicle.forces import ROBOT, heading, rotated
from entropy_sim.vehicle.parameters import PARAMETERS
from entropy_sim.worlds.world import World, begin_episode, delayed, draw, estimate, hold_command

Pose = tuple[float, float, float]  # x, y, yaw
ORIGIN = (0.0, 0.0, 0.0)


class VehicleWorld(World):
    """Cars start at rest at `start`, which is one pose or a row for each. They take a steering angle and a speed."""

    record, parameters, period, sigmas = ROBOT, PARAMETERS, c.PERIOD, c.SIGMAS

    def __init__(self, count: int, seed: int, faults: Sequence[Fault] = (), start: Pose | np.ndarray = ORIGIN) -> None:
        super().__init__(count, seed, faults)
        self.start = start

    def configure(self, constants: Constants, randomization: Randomization = DEFAULT_RANGES) -> None:
        super().configure(constants, randomization)
        self.car = chassis(constants)

    def reset(self) -> np.ndarray:
        _renew_all(self.ranges, self.robots, np.full((len(self.robots), 3), self.start, float))
        self._sense()
        return self.states

    def _take(self, commands: np.ndarray) -> None:
        _begin_period(self.car, self.robots, commands)


@kernel
def renew(ranges: Record, robot: Record, x: float, y: float, yaw: float) -> None:
    """Draw a car's parameters, and place it at rest at this pose."""
    robot.mass = draw(robot, ranges.mass)
    for axis, span in enumerate((ranges.inertia_x, ranges.inertia_y, ranges.inertia_z)):
        robot.inertia[axis] = draw(robot, span)
        robot.velocity[axis] = robot.rates[axis] = 0.0
    robot.steering_lag = draw(robot, ranges.steering_lag)
    robot.speed_lag, robot.friction = draw(robot, ranges.speed_lag), draw(robot, ranges.friction)
    store(robot.stiffness, 0, (draw(robot, ranges.front_stiffness), draw(robot, ranges.rear_stiffness)))
    robot.trim = draw(robot, ranges.trim)
    store(robot.position, 0, (x, y, c.REST_HEIGHT))
    store(robot.attitude, 0, (math.cos(yaw / 2), 0.0, 0.0, math.sin(yaw / 2)))
    robot.delay = robot.linkage = robot.speed_gain = robot.braking = 1.0
    begin_episode(robot)
    hold(robot, 0.0, 0.0)


@kernel
def hold(robot: Record, steering: float, speed: float) -> None:
    """Set the servo and the queued commands to a steady angle (rad) and speed (m/s)."""
    robot.steering = steering
    hold_command(robot, 0, steering)
    hold_command(robot, 1, speed)


@kernel
def sense(robot: Record, sensed: np.ndarray) -> None:
    estimate(robot, c.SIGMAS, sensed)


@kernel
def _bounded(value: float, low: float, high: float) -> float:
    return clamp(value, low, high) if math.isfinite(value) else 0.0


@kernel
def _begin_period(car: Chassis, robots: np.ndarray, commands: np.ndarray) -> None:
    for index in range(len(robots)):
        robot = robots[index]
        cosine, sine = heading(robot.attitude)
        forward, left = rotated(robot.velocity[0], robot.velocity[1], cosine, -sine)
        robot.crashed |= abs(left) > max(c.SPIN_SPEED, abs(forward))
        robot.targets[0] = delayed(robot, 0, _bounded(commands[index, 0], -car.max_steering_right, car.max_steering))
        speed = delayed(robot, 1, _bounded(commands[index, 1], c.MIN_SPEED, c.MAX_SPEED))
        robot.targets[1] = 0.0 if robot.crashed else speed
        robot.steps += 1


@kernel
def _renew_all(ranges: Record, robots: np.ndarray, poses: np.ndarray) -> None:
    for index in range(len(robots)):
        renew(ranges, robots[index], poses[index, 0], poses[index, 1], poses[index, 2])
