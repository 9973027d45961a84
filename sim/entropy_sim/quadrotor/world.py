"""What both worlds share: each robot's own build, faults, command delay, crashes and sensors."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from entropy_sim.faults import Fault
from entropy_sim.kernels import kernel
from entropy_sim.quadrotor import constants as c
from entropy_sim.quadrotor.airframe import CRAZYFLIE, Airframe, airframe
from entropy_sim.quadrotor.forces import ROBOT, SUBSTEP, reachable
from entropy_sim.randomness import uniform
from entropy_sim.robot_constants import Constants
from entropy_sim.vectors import axes_of, norm, quaternion, store, vector
from entropy_sim.worlds.world import World, delayed, estimate, hold_command

FAULTS = ("motor", "payload", "wind", "latency", "noise", "push")
_MOTOR, _PAYLOAD, _WIND, _LATENCY, _NOISE, _PUSH = range(len(FAULTS))
_FLOOR_MARGIN = 0.05  # a tilted rotor meets the floor well before the centre does


class QuadrotorWorld(World):
    """Quadrotors start on the floor at the origin, and take rotor speeds."""

    record: np.dtype = ROBOT
    frame = CRAZYFLIE

    def __init__(self, count: int, seed: int, faults: Sequence[Fault] = ()) -> None:
        super().__init__(np.zeros(count, self.record), seed, c.PERIOD, faults, "quadrotor", FAULTS)

    def reset(self) -> np.ndarray:
        _renew_all(self.frame, self.robots, self.states)
        return self.states

    def step(self, commands: np.ndarray) -> np.ndarray:
        self._take(commands)
        self._move()
        _sense_all(self.robots, self.states)
        return self.states

    def _adopt(self, constants: Constants) -> None:
        self.frame = airframe(constants)

    def _take(self, commands: np.ndarray) -> None:
        _begin_period(self.robots, commands, self._faults)

    def _move(self) -> None:
        self._integrate(c.SUBSTEPS)

    @abstractmethod
    def _integrate(self, substeps: int) -> None:
        """Apply the force model, with the rotors' targets as they are."""


@kernel
def renew(frame: Airframe, robot: Any) -> None:
    """Draw a sound robot within the tolerances, at rest on the floor."""
    robot.mass = frame.mass * uniform(robot, 1 - c.MASS_SPREAD, 1 + c.MASS_SPREAD)
    for axis in range(3):
        robot.inertia[axis] = frame.inertia[axis] * uniform(robot, 1 - c.INERTIA_SPREAD, 1 + c.INERTIA_SPREAD)
        robot.position[axis] = robot.velocity[axis] = robot.rates[axis] = robot.wind[axis] = 0.0
    robot.response = 1 - math.exp(-SUBSTEP / (c.MOTOR_LAG * uniform(robot, 1 - c.LAG_SPREAD, 1 + c.LAG_SPREAD)))
    robot.position[2] = c.REST_HEIGHT
    store(robot.attitude, 0, (1.0, 0.0, 0.0, 0.0))
    store(robot.strength, 0, (1.0, 1.0, 1.0, 1.0))
    robot.noise = robot.delay = 1.0
    robot.steps = 0
    robot.crashed = False
    hold_rotors(robot, 0.0)


@kernel
def hold_rotors(robot: Any, speed: float) -> None:
    """As if this speed had long been commanded."""
    for rotor in range(4):
        robot.rotors[rotor] = speed
        hold_command(robot, rotor, speed)


@kernel
def sense(robot: Any, sensed: np.ndarray) -> None:
    estimate(robot, (c.POSITION_NOISE, c.ATTITUDE_NOISE, c.VELOCITY_NOISE, c.RATE_NOISE), sensed)


@kernel
def _inject(robot: Any, kind: int, size: float) -> None:
    if kind == _MOTOR:
        robot.strength[0] = size
    elif kind == _PAYLOAD:
        robot.mass *= 1 + size
    elif kind == _WIND:
        robot.wind[0] = size
    elif kind == _LATENCY:
        robot.delay = 1 + size / c.PERIOD
    elif kind == _NOISE:
        robot.noise = size
    elif kind == _PUSH:
        robot.velocity[1] += size


@kernel
def _delay(robot: Any, command: np.ndarray) -> None:
    for rotor in range(4):
        target = delayed(robot, rotor, reachable(command[rotor]))
        robot.targets[rotor] = 0.0 if robot.crashed else target


@kernel
def _is_crashing(robot: Any) -> bool:
    x, y, z = vector(robot.position)
    if not (abs(x) < c.VOLUME_HALF_WIDTH and abs(y) < c.VOLUME_HALF_WIDTH and z < c.VOLUME_HEIGHT):
        return True
    # Judged before the step, because the floor takes the speed away within it.
    clearance = z + robot.velocity[2] * c.PERIOD - c.REST_HEIGHT
    if clearance > _FLOOR_MARGIN:
        return False
    tipped = axes_of(quaternion(robot.attitude))[2][2] < math.cos(c.CRASH_TILT)
    return tipped or (clearance < _FLOOR_MARGIN / 5 and norm(vector(robot.velocity)) > c.CRASH_SPEED)


@kernel
def suffer(robot: Any, faults: np.ndarray) -> None:
    """The faults that are due, and a crash."""
    for row in range(len(faults)):
        if faults[row, 2] == robot.steps:
            _inject(robot, int(faults[row, 0]), faults[row, 1])
    robot.crashed |= _is_crashing(robot)


@kernel
def _begin_period(robots: np.ndarray, commands: np.ndarray, faults: np.ndarray) -> None:
    for index in range(len(robots)):
        robot = robots[index]
        suffer(robot, faults)
        _delay(robot, commands[index])
        robot.steps += 1


@kernel
def _sense_all(robots: np.ndarray, states: np.ndarray) -> None:
    for index in range(len(robots)):
        sense(robots[index], states[index])


@kernel
def _renew_all(frame: Airframe, robots: np.ndarray, states: np.ndarray) -> None:
    for index in range(len(robots)):
        renew(frame, robots[index])
    _sense_all(robots, states)
