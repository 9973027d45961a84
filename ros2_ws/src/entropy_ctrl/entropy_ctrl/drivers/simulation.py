"""A simulated robot: in its default world, which for ours is PyBullet, or in RotorPy."""

import numpy as np

from entropy_ctrl.drivers.link import Link
from entropy_ctrl.parameters import DriverParameters
from entropy_ctrl.robots import Robot
from entropy_sim.faults import parse_faults


class Simulation(Link):
    paced = False
    world_name = ""

    def __init__(self, robot: Robot, parameters: DriverParameters) -> None:
        self._robot = robot
        self._world = world = robot.world(
            parameters.seed, parse_faults([parameters.fault]), parameters.gui, self.world_name
        )
        world.reset()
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

    def reset(self) -> None:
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
