"""A simulated robot: in its default world, which for ours is PyBullet, or in RotorPy."""

from collections.abc import Sequence

import numpy as np

from entropy_ctrl.drivers.link import Link
from entropy_ctrl.parameters import DriverParameters
from entropy_ctrl.robots import Robot
from entropy_policies.bags.layout import SIMULATED
from entropy_sim.fault_schedule import FaultSchedule
from entropy_sim.faults import Fault, parse_faults
from entropy_sim.worlds.world import COMMAND_HISTORY


class Simulation(Link):
    paced = False
    world_name = ""
    _schedule: FaultSchedule

    def __init__(self, robot: Robot, parameters: DriverParameters) -> None:
        self._robot, self._first_faults = robot, parse_faults(parameters.fault)
        self._world = world = robot.world(parameters.seed, self._first_faults, parameters.gui, self.world_name)
        world.robots["slot_mask"] = COMMAND_HISTORY - 1  # room for a latency that is injected later
        world.reset()
        world.changes.load_kernel()
        world.step(robot.rest[None])  # loads every kernel before the first period
        world.seed(parameters.seed)
        self.reset()

    def step(self, command: np.ndarray | None) -> None:
        self._running |= command is not None
        if self._running:
            self.braking = self._emergency_stop(self.state, command)
            self._world.step(self.braking[None])
            self._sense()

    def crash(self) -> str | None:
        return self._robot.spec.crash if self._world.robots["crashed"][0] else None

    def set_faults(self, faults: Sequence[Fault]) -> Sequence[Fault]:
        schedule = self._schedule.changed(faults, int(self._world.robots["steps"][0]))
        self._world.set_faults(schedule.faults)
        self._schedule = schedule
        return schedule.faults

    def status_values(self) -> dict[str, object]:
        return {SIMULATED: round(int(self._world.robots["steps"][0]) * self._robot.period, 6)}

    def reset(self) -> None:
        self._schedule = FaultSchedule(self._first_faults, self._robot.period)
        self._world.set_faults(self._first_faults)
        self._world.reset()
        # The world waits for the first command, so that faults are timed from it and a seed repeats exactly.
        self._running = False
        self._emergency_stop = self._robot.emergency_stop()
        self.braking = None
        self._sense()

    def close(self) -> None:
        self._world.close()

    def _sense(self) -> None:
        self.state = self._world.states[0]
        if self._robot.spec.state.joints:
            self.truth = self._world.truth(0)


class RotorPySimulation(Simulation):
    world_name = "rotorpy"
