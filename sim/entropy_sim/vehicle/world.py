"""What both worlds share: each car's own build, faults, command delay, spins and sensors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from entropy_sim.faults import Fault
from entropy_sim.kernels import kernel
from entropy_sim.randomness import uniform
from entropy_sim.robot_constants import Constants
from entropy_sim.vectors import clamp, store
from entropy_sim.vehicle import constants as c
from entropy_sim.vehicle.chassis import F1TENTH, Chassis, chassis
from entropy_sim.vehicle.forces import ROBOT, SUBSTEP, heading, rotated
from entropy_sim.worlds.world import World, delayed, estimate, hold_command

FAULTS = ("friction", "steering", "payload", "latency", "noise", "push")
_FRICTION, _STEERING, _PAYLOAD, _LATENCY, _NOISE, _PUSH = range(len(FAULTS))

Pose = tuple[float, float, float]  # x, y, yaw
ORIGIN = (0.0, 0.0, 0.0)


class VehicleWorld(World):
    """Cars start at rest at `start`, and take a steering angle and a speed."""

    car = F1TENTH

    def __init__(self, count: int, seed: int, faults: Sequence[Fault] = (), start: Pose = ORIGIN) -> None:
        super().__init__(np.zeros(count, ROBOT), seed, c.PERIOD, faults, "vehicle", FAULTS)
        self.start = start

    def reset(self) -> np.ndarray:
        _renew_all(self.car, self.robots, self.states, *map(float, self.start))
        return self.states

    def step(self, commands: np.ndarray) -> np.ndarray:
        _begin_period(self.car, self.robots, commands, self._faults)
        self._move()
        _sense_all(self.robots, self.states)
        return self.states

    def _adopt(self, constants: Constants) -> None:
        self.car = chassis(constants)


@kernel
def _about(robot: Any, nominal: float, spread: float) -> float:
    return nominal * uniform(robot, 1 - spread, 1 + spread)


@kernel
def renew(car: Chassis, robot: Any, x: float, y: float, yaw: float) -> None:
    """Draw a sound car within the tolerances, at rest."""
    robot.mass = _about(robot, car.mass, c.MASS_SPREAD)
    for axis in range(3):
        robot.inertia[axis] = _about(robot, car.inertia[axis], c.INERTIA_SPREAD)
        robot.velocity[axis] = robot.rates[axis] = 0.0
    robot.response = 1 - math.exp(-SUBSTEP / _about(robot, c.STEERING_LAG, c.LAG_SPREAD))
    robot.speed_lag = _about(robot, c.SPEED_LAG, c.LAG_SPREAD)
    robot.friction = _about(robot, c.FRICTION, c.FRICTION_SPREAD)
    robot.stiffness[0] = _about(robot, c.FRONT_STIFFNESS, c.STIFFNESS_SPREAD)
    robot.stiffness[1] = _about(robot, c.REAR_STIFFNESS, c.STIFFNESS_SPREAD)
    robot.trim = uniform(robot, -c.LARGEST_TRIM, c.LARGEST_TRIM)
    store(robot.position, 0, (x, y, c.REST_HEIGHT))
    store(robot.attitude, 0, (math.cos(yaw / 2), 0.0, 0.0, math.sin(yaw / 2)))
    robot.noise = robot.delay = robot.linkage = 1.0
    robot.steps = 0
    robot.crashed = False
    hold(robot, 0.0, 0.0)


@kernel
def hold(robot: Any, steering: float, speed: float) -> None:
    """As if these had long been commanded."""
    robot.steering = steering
    hold_command(robot, 0, steering)
    hold_command(robot, 1, speed)


@kernel
def sense(robot: Any, sensed: np.ndarray) -> None:
    estimate(robot, (c.POSITION_NOISE, c.ATTITUDE_NOISE, c.VELOCITY_NOISE, c.RATE_NOISE), sensed)


@kernel
def _inject(robot: Any, kind: int, size: float) -> None:
    if kind == _FRICTION:
        robot.friction *= size
    elif kind == _STEERING:
        robot.linkage = size
    elif kind == _PAYLOAD:
        robot.mass *= 1 + size
        robot.inertia[2] *= 1 + size
        for axle in range(2):  # a tyre's stiffness grows more slowly than its load: here, as the root
            robot.stiffness[axle] /= math.sqrt(1 + size)
    elif kind == _LATENCY:
        robot.delay = 1 + size / c.PERIOD
    elif kind == _NOISE:
        robot.noise = size
    elif kind == _PUSH:
        cosine, sine = heading(robot.attitude)
        robot.velocity[0] -= size * sine
        robot.velocity[1] += size * cosine


@kernel
def _bounded(value: float, low: float, high: float) -> float:
    return clamp(value, low, high) if math.isfinite(value) else 0.0


@kernel
def _begin_period(car: Chassis, robots: np.ndarray, commands: np.ndarray, faults: np.ndarray) -> None:
    for index in range(len(robots)):
        robot = robots[index]
        for row in range(len(faults)):
            if faults[row, 2] == robot.steps:
                _inject(robot, int(faults[row, 0]), faults[row, 1])
        cosine, sine = heading(robot.attitude)
        forward, left = rotated(robot.velocity[0], robot.velocity[1], cosine, -sine)
        robot.crashed |= abs(left) > max(c.SPIN_SPEED, abs(forward))
        robot.targets[0] = delayed(robot, 0, _bounded(commands[index, 0], -car.max_steering_right, car.max_steering))
        speed = delayed(robot, 1, _bounded(commands[index, 1], c.MIN_SPEED, c.MAX_SPEED))
        robot.targets[1] = 0.0 if robot.crashed else speed
        robot.steps += 1


@kernel
def _sense_all(robots: np.ndarray, states: np.ndarray) -> None:
    for index in range(len(robots)):
        sense(robots[index], states[index])


@kernel
def _renew_all(car: Chassis, robots: np.ndarray, states: np.ndarray, x: float, y: float, yaw: float) -> None:
    for index in range(len(robots)):
        renew(car, robots[index], x, y, yaw)
    _sense_all(robots, states)
