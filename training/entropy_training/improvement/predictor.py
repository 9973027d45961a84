"""How far many candidate robots miss a bag's states, when each is given the bag's commands."""

from collections import defaultdict

import numpy as np

from entropy_sim.alterations import Alterations
from entropy_sim.catalogue import make_task
from entropy_sim.robot_constants import STOCK, Constants
from entropy_sim.worlds.task import RobotTask
from entropy_sim.worlds.world import COMMAND_HISTORY, World
from entropy_training.improvement.evidence import Evidence
from entropy_training.improvement.robots import Robot

BLOCK = 5  # steps whose misses are summed. Noise averages out, and a wrong model does not.
_DRAWS = 2048


def robot_task(name: str, count: int, seed: int, constants: Constants = STOCK) -> RobotTask:
    """In the batched world, with room for any delay."""
    task = make_task(name, count, seed, world="batched", **({"constants": constants} if constants else {}))
    assert isinstance(task, RobotTask)
    task.world.robots["slot_mask"] = COMMAND_HISTORY - 1
    return task


class Predictor:
    """The batched world, run along the bag as an observer: after each step it is drawn a little towards the state."""

    def __init__(self, task: str, robot: Robot, evidence: Evidence) -> None:
        self._task, self._robot, self._evidence = task, robot, evidence
        self._worlds: dict[int, World] = {}
        drawn = robot_task(task, _DRAWS, 0, robot.constants)
        drawn.reset()
        self._nominal = drawn.world.robots[:1].copy()
        for field in self._nominal.dtype.names or ():
            if self._nominal[field].dtype == float:
                self._nominal[field] = drawn.world.robots[field].mean(axis=0)
        self._nominal["attitude"], self._nominal["commands"] = (1, 0, 0, 0), evidence.commands[0]
        self._starts = np.arange(0, len(evidence.states), BLOCK)
        counts = np.add.reduceat(evidence.weights.any(axis=1), self._starts, dtype=int)
        self._kept = counts > 0
        self._scales = 1 / (np.sqrt(counts[self._kept])[:, None, None] * np.array(robot.sigmas)[:, None])
        self.rows = self._starts[self._kept]  # the first of each block

    def misses(self, before: np.ndarray, after: np.ndarray, onsets: np.ndarray | int) -> np.ndarray:
        """[candidate, block, part, axis] in units of the sensor noise, for robots that change at their onset's row."""
        count, evidence, robot = len(before), self._evidence, self._robot
        if count not in self._worlds:
            self._worlds[count] = robot_task(self._task, count, 0, robot.constants).world
        world, due = self._worlds[count], defaultdict(list)
        robots, commands = world.robots, np.zeros((count, len(robot.actuators)))
        robots[:], world.states[:] = self._nominal, evidence.states[0]
        Alterations(robot.parameters, robots.dtype, before).apply(robots, np.arange(count))
        change = Alterations(robot.parameters, robots.dtype, after - before)
        for index, onset in enumerate(np.broadcast_to(onsets, count).tolist()):
            due[onset].append(index)
        sums = np.zeros((len(self._starts), count, len(robot.sigmas), 3))
        misses = np.zeros_like(sums[0])
        for row, (sensed, share) in enumerate(zip(evidence.states, evidence.corrections.tolist(), strict=True)):
            robot.correct(robots, sensed, share, misses)
            sums[row // BLOCK] += evidence.weights[row] * misses
            if row in due:
                change.apply(robots, np.array(due[row]))
            commands[:] = evidence.commands[row]
            world.step(commands)
        return np.nan_to_num(sums[self._kept].swapaxes(0, 1) * self._scales, nan=1e3).clip(-1e3, 1e3)
