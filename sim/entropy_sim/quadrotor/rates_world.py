"""Quadrotors that take thrust and rates over a radio, and whose firmware drives the rotors."""

import numpy as np

from entropy_sim.kernels import Record, kernel
from entropy_sim.parameters import DEFAULT_RANGES, Randomization
from entropy_sim.quadrotor import constants as c
from entropy_sim.quadrotor import firmware
from entropy_sim.quadrotor.batched_world import BatchedWorld
from entropy_sim.quadrotor.forces import ROBOT
from entropy_sim.quadrotor.parameters import RATES_PARAMETERS
from entropy_sim.quadrotor.world import QuadrotorWorld, is_crashing
from entropy_sim.robot_constants import Constants
from entropy_sim.vectors import clamp
from entropy_sim.worlds.world import delayed, draw

MAX_RATES = (4.0, 4.0, 2.5)


class RatesWorld(QuadrotorWorld):
    record = np.dtype([*firmware.FIELDS, ("radio", float), *((name, ROBOT[name]) for name in ROBOT.names or ())], True)
    parameters = RATES_PARAMETERS

    def configure(self, constants: Constants, randomization: Randomization = DEFAULT_RANGES) -> None:
        super().configure(constants, randomization)
        firmware.require_suited(self.frame)

    def reset(self) -> np.ndarray:
        super().reset()
        _equip_all(self.ranges, self.robots)
        return self.states

    def _take(self, commands: np.ndarray) -> None:
        _begin_period(self.robots, commands, self.frame.power)

    def _move(self) -> None:
        for _ in range(c.SUBSTEPS):
            _regulate_all(self.robots)
            self._integrate(1)


class BatchedRatesWorld(RatesWorld, BatchedWorld):
    pass


@kernel
def reachable(part: int, value: float) -> float:
    """Limit one part of a command to what can be sent. Thrust is off, or within its limits."""
    if part:
        return clamp(value, -MAX_RATES[part - 1], MAX_RATES[part - 1])
    return clamp(value, firmware.MIN_THRUST, firmware.MAX_THRUST) if value > 0 else 0.0


@kernel
def equip(ranges: Record, robot: Record, radio_delay: float) -> None:
    """Give a newly drawn robot its firmware, and a radio with this delay in seconds."""
    robot.radio = radio_delay / c.PERIOD
    robot.delay = 1 + robot.radio
    robot.thrust_scale = draw(robot, ranges.thrust)
    firmware.restart(robot)


@kernel
def _equip_all(ranges: Record, robots: np.ndarray) -> None:
    for index in range(len(robots)):
        equip(ranges, robots[index], (ranges.radio_delay[0, 0] + ranges.radio_delay[0, 1]) / 2)


@kernel
def _begin_period(robots: np.ndarray, commands: np.ndarray, power: float) -> None:
    for index in range(len(robots)):
        robot = robots[index]
        robot.crashed |= is_crashing(robot)
        for part in range(4):
            command = commands[index, part] if part else commands[index, part] / power
            robot.setpoint[part] = delayed(robot, part, reachable(part, command))
        robot.steps += 1


@kernel
def _regulate_all(robots: np.ndarray) -> None:
    for index in range(len(robots)):
        firmware.regulate(robots[index])
