"""Quadrotors that take thrust and rates over a radio, and whose firmware drives the rotors."""

import numpy as np

from entropy_sim.kernels import Record, kernel
from entropy_sim.quadrotor import constants as c
from entropy_sim.quadrotor import firmware
from entropy_sim.quadrotor.airframe import Airframe
from entropy_sim.quadrotor.batched_world import BatchedWorld
from entropy_sim.quadrotor.forces import ROBOT
from entropy_sim.quadrotor.parameters import RATES_PARAMETERS
from entropy_sim.quadrotor.world import QuadrotorWorld, begin_period
from entropy_sim.vectors import clamp
from entropy_sim.worlds.world import delayed, draw


class RatesWorld(QuadrotorWorld):
    record = np.dtype([*firmware.FIELDS, ("radio", float), *((name, ROBOT[name]) for name in ROBOT.names or ())], True)
    parameters = RATES_PARAMETERS

    def reset(self) -> np.ndarray:
        super().reset()
        _equip_all(self.ranges, self.robots)
        return self.states

    def _take(self, commands: np.ndarray) -> None:
        _begin_period(self.frame, self.robots, commands)

    def _move(self) -> None:
        for _ in range(c.SUBSTEPS):
            _regulate_all(self.frame, self.robots)
            self._integrate(1)


class BatchedRatesWorld(RatesWorld, BatchedWorld):
    pass


@kernel
def reachable(frame: Airframe, part: int, value: float) -> float:
    """Limit one part of a command to what can be sent. Thrust is off, or the frame's least or more."""
    if part:
        return clamp(value, -frame.max_rates[part - 1], frame.max_rates[part - 1])
    return clamp(value, frame.min_collective, firmware.MAX_THRUST) if value > 0 else 0.0


@kernel
def equip(ranges: Record, robot: Record, radio_delay: float) -> None:
    """Give a newly drawn robot its firmware, and a radio with this delay in seconds."""
    robot.radio = radio_delay / c.PERIOD
    robot.delay = 1 + robot.radio
    robot.thrust_scale = draw(robot, ranges.thrust)
    robot.detuning[:] = 0.0
    firmware.restart(robot)


@kernel
def _equip_all(ranges: Record, robots: np.ndarray) -> None:
    for index in range(len(robots)):
        equip(ranges, robots[index], (ranges.radio_delay[0, 0] + ranges.radio_delay[0, 1]) / 2)


@kernel
def _begin_period(frame: Airframe, robots: np.ndarray, commands: np.ndarray) -> None:
    for index in range(len(robots)):
        robot = robots[index]
        begin_period(frame, robot)
        for part in range(4):
            command = commands[index, part] if part else commands[index, part] / frame.power
            robot.setpoint[part] = delayed(robot, part, reachable(frame, part, command))
        robot.steps += 1


@kernel
def _regulate_all(frame: Airframe, robots: np.ndarray) -> None:
    for index in range(len(robots)):
        firmware.regulate(frame, robots[index])
