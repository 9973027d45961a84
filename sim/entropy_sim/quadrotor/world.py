"""What both worlds share: each robot's own build, faults, command delay, crashes and sensors."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from entropy_sim.faults import Fault
from entropy_sim.kernels import kernel
from entropy_sim.quadrotor import constants as c
from entropy_sim.quadrotor import state
from entropy_sim.quadrotor.forces import COMMAND_HISTORY, ROBOT, SUBSTEP, reachable
from entropy_sim.randomness import normal_vector, streams, uniform
from entropy_sim.vectors import axes_of, norm, plus, quaternion, store, to_body, turned, vector

FAULTS = ("motor", "payload", "wind", "latency", "noise", "push")
_MOTOR, _PAYLOAD, _WIND, _LATENCY, _NOISE, _PUSH = range(len(FAULTS))
_FLOOR_MARGIN = 0.05  # a tilted rotor meets the floor well before the centre does


class World(ABC):
    """`count` quadrotors that do not meet. `robots` holds the truth about each, and `states` what it senses."""

    def __init__(self, count: int, seed: int, faults: Sequence[Fault] = ()) -> None:
        self.robots = np.zeros(count, ROBOT)
        self.states = np.zeros((count, state.STATE_SIZE))
        rows = [(FAULTS.index(fault.name), fault.size, round(fault.start / c.PERIOD)) for fault in faults]
        self._faults = np.array(rows, dtype=float).reshape(-1, 3)
        self.robots["slot_mask"] = (COMMAND_HISTORY if any(fault.name == "latency" for fault in faults) else 2) - 1
        self.seed(seed)

    def seed(self, seed: int) -> None:
        self.robots["stream"] = streams(seed, len(self.robots))

    def reset(self) -> np.ndarray:
        """Stand a newly drawn robot on the floor at the origin, in every place, and return the states."""
        _renew_all(self.robots, self.states)
        return self.states

    def step(self, commands: np.ndarray) -> np.ndarray:
        """Take rotor speeds in answer to `states`, and advance a period. They act from the period after."""
        _begin_period(self.robots, commands, self._faults)
        self._move()
        _sense_all(self.robots, self.states)
        return self.states

    def close(self) -> None:  # noqa: B027
        """Release the simulator, if there is one."""

    @abstractmethod
    def _move(self) -> None:
        """Apply the force model to `robots` for one period."""


@kernel
def renew(robot: Any) -> None:
    """Draw a sound robot within the tolerances, at rest on the floor."""
    robot.mass = c.MASS * uniform(robot, 1 - c.MASS_SPREAD, 1 + c.MASS_SPREAD)
    for axis in range(3):
        robot.inertia[axis] = c.INERTIA[axis] * uniform(robot, 1 - c.INERTIA_SPREAD, 1 + c.INERTIA_SPREAD)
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
        for age in range(robot.slot_mask + 1):
            robot.commands[age, rotor] = speed


@kernel
def sense(robot: Any, sensed: np.ndarray) -> None:
    noise = robot.noise
    attitude = turned(quaternion(robot.attitude), normal_vector(robot, noise * c.ATTITUDE_NOISE))
    velocity = plus(vector(robot.velocity), normal_vector(robot, noise * c.VELOCITY_NOISE))
    store(sensed, state.POSITION, plus(vector(robot.position), normal_vector(robot, noise * c.POSITION_NOISE)))
    store(sensed, state.ATTITUDE, attitude)
    store(sensed, state.VELOCITY, to_body(axes_of(attitude), velocity))
    store(sensed, state.RATES, plus(vector(robot.rates), normal_vector(robot, noise * c.RATE_NOISE)))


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
    periods = int(robot.delay)
    for rotor in range(4):
        speed = reachable(command[rotor])
        robot.commands[robot.steps & robot.slot_mask, rotor] = speed
        newer = robot.commands[(robot.steps - periods) & robot.slot_mask, rotor]
        older = robot.commands[(robot.steps - periods - 1) & robot.slot_mask, rotor]
        robot.targets[rotor] = 0.0 if robot.crashed else newer + (robot.delay - periods) * (older - newer)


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
def _begin_period(robots: np.ndarray, commands: np.ndarray, faults: np.ndarray) -> None:
    for index in range(len(robots)):
        robot = robots[index]
        for row in range(len(faults)):
            if faults[row, 2] == robot.steps:
                _inject(robot, int(faults[row, 0]), faults[row, 1])
        robot.crashed |= _is_crashing(robot)
        _delay(robot, commands[index])
        robot.steps += 1


@kernel
def _sense_all(robots: np.ndarray, states: np.ndarray) -> None:
    for index in range(len(robots)):
        sense(robots[index], states[index])


@kernel
def _renew_all(robots: np.ndarray, states: np.ndarray) -> None:
    for index in range(len(robots)):
        renew(robots[index])
    _sense_all(robots, states)
