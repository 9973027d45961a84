"""Quadrotors that take thrust and rates over a radio, and whose firmware drives the rotors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from entropy_sim.errors import InputError
from entropy_sim.faults import Fault
from entropy_sim.kernels import kernel
from entropy_sim.quadrotor import constants as c
from entropy_sim.quadrotor import firmware
from entropy_sim.quadrotor.batched_world import BatchedWorld
from entropy_sim.quadrotor.forces import ROBOT
from entropy_sim.quadrotor.world import QuadrotorWorld, suffer
from entropy_sim.randomness import uniform
from entropy_sim.robot_constants import Constants
from entropy_sim.vectors import clamp
from entropy_sim.worlds.world import COMMAND_HISTORY, delayed

# Seconds there and back, on top of the period that every command takes.
RADIO_DELAY, LONGEST_RADIO_DELAY = 0.02, 0.04
THRUST_SPREAD = 0.15  # for the propellers, the motors' wear and the battery
MAX_RATES = (4.0, 4.0, 2.5)
_LONGEST_DELAY = COMMAND_HISTORY - 1  # periods
_LONGEST_LATENCY = (_LONGEST_DELAY - 1) * c.PERIOD - LONGEST_RADIO_DELAY


class RatesWorld(QuadrotorWorld):
    record = np.dtype([*firmware.FIELDS, ("radio", float), *((name, ROBOT[name]) for name in ROBOT.names or ())], True)

    def __init__(self, count: int, seed: int, faults: Sequence[Fault] = (), **options: Any) -> None:
        if any(fault.name == "latency" and fault.size > _LONGEST_LATENCY for fault in faults):
            raise InputError(f"fault 'latency': on top of the radio's delay, it may be {_LONGEST_LATENCY:g} s at most")
        super().__init__(count, seed, faults, **options)
        self.robots["slot_mask"] |= 7  # room for the radio's delay

    def reset(self) -> np.ndarray:
        super().reset()
        _equip_all(self.robots)
        return self.states

    def _adopt(self, constants: Constants) -> None:
        super()._adopt(constants)
        firmware.require_suited(self.frame)

    def _take(self, commands: np.ndarray) -> None:
        _begin_period(self.robots, commands, self._faults, self.frame.power)

    def _move(self) -> None:
        for _ in range(c.SUBSTEPS):
            _regulate_all(self.robots)
            self._integrate(1)


class BatchedRatesWorld(RatesWorld, BatchedWorld):
    pass


@kernel
def reachable(part: int, value: float) -> float:
    """What can be sent of one part of a command. Thrust is off, or within its limits."""
    if part:
        return clamp(value, -MAX_RATES[part - 1], MAX_RATES[part - 1])
    return clamp(value, firmware.MIN_THRUST, firmware.MAX_THRUST) if value > 0 else 0.0


@kernel
def equip(robot: Any, radio_delay: float) -> None:
    """Give a newly drawn robot its radio and its firmware."""
    robot.radio = radio_delay / c.PERIOD
    robot.delay = 1 + robot.radio
    robot.thrust_scale = uniform(robot, 1 - THRUST_SPREAD, 1 + THRUST_SPREAD)
    firmware.restart(robot)


@kernel
def _equip_all(robots: np.ndarray) -> None:
    for index in range(len(robots)):
        equip(robots[index], RADIO_DELAY)


@kernel
def _begin_period(robots: np.ndarray, commands: np.ndarray, faults: np.ndarray, power: float) -> None:
    for index in range(len(robots)):
        robot = robots[index]
        # A latency fault sets the delay without the radio's share.
        robot.delay -= robot.radio
        suffer(robot, faults)
        robot.delay += robot.radio
        for part in range(4):
            command = commands[index, part] if part else commands[index, part] / power
            robot.setpoint[part] = delayed(robot, part, reachable(part, command))
        robot.steps += 1


@kernel
def _regulate_all(robots: np.ndarray) -> None:
    for index in range(len(robots)):
        firmware.regulate(robots[index])
