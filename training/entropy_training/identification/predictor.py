"""The prediction errors of many candidate robots, each of which is given a bag's commands."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from entropy_sim.alterations import Alterations
from entropy_sim.robot_constants import Constants
from entropy_sim.task import Task
from entropy_sim.worlds.task import RobotTask
from entropy_sim.worlds.world import COMMAND_HISTORY
from entropy_training.identification.dataset import Dataset

BLOCK = 5  # steps whose residuals are summed. Noise averages out, and a wrong model does not.
_DRAWS = 2048  # robots whose mean is the nominal one


def batched_task(make_task: Callable[..., Task], count: int, seed: int, constants: Constants) -> RobotTask:
    """Make a robot's task in the batched world, with room for any delay."""
    task = make_task(count, seed, world="batched", constants=constants)
    assert isinstance(task, RobotTask)
    task.world.robots["slot_mask"] = COMMAND_HISTORY - 1
    return task


class Predictor:
    """Runs the batched world along a bag as an observer: each step, it is corrected towards the sensed state."""

    def __init__(self, data: Dataset) -> None:
        self._data = data
        plain = partial(data.robot.make_task, config=None)  # a variant's own randomization would move the nominal robot
        self._task = cache(lambda count: batched_task(plain, count, 0, data.constants))
        self._task(_DRAWS).reset()
        drawn = self._task(_DRAWS).world.robots
        self._nominal = drawn[:1].copy()
        for field in drawn.dtype.names or ():
            if drawn[field].dtype == float:
                self._nominal[field] = drawn[field].mean(axis=0)
        self._nominal["attitude"] = 1, 0, 0, 0
        self._nominal["commands"][..., : data.commands.shape[1]] = data.commands[0]
        self._starts = np.arange(0, len(data.states), BLOCK)
        counts = np.add.reduceat(data.weights.any(axis=1), self._starts, dtype=int)
        self._kept = counts > 0
        self._scales = 1 / (np.sqrt(counts[self._kept])[:, None, None] * data.sigmas[:, None])
        self.rows = self._starts[self._kept]  # the first of each block

    def residuals(self, before: np.ndarray, after: np.ndarray, onsets: np.ndarray | int) -> np.ndarray:
        """Return [candidate, block, part, axis] in sigmas, for deviations that change at each candidate's onset."""
        count, data, robot = len(before), self._data, self._data.robot
        world, due = self._task(count).world, defaultdict(list)
        robots, commands = world.robots, np.zeros((count, data.commands.shape[1]))
        robots[:], world.states[:] = self._nominal, data.states[0]
        Alterations(robot.parameters.identifiable, robots.dtype, before).apply(robots, np.arange(count))
        change = Alterations(robot.parameters.identifiable, robots.dtype, after - before)
        for index, onset in enumerate(np.broadcast_to(onsets, count).tolist()):
            due[onset].append(index)
        sums = np.zeros((len(self._starts), count, len(data.sigmas), 3))
        residuals = np.zeros_like(sums[0])
        for row, (sensed, gain) in enumerate(zip(data.states, data.gains.tolist(), strict=True)):
            robot.repair.correct(robots, sensed, gain, residuals)
            sums[row // BLOCK] += data.weights[row] * residuals
            if row in due:
                change.apply(robots, np.array(due[row]))
            commands[:] = data.commands[row]
            world.step(commands)
        return np.nan_to_num(sums[self._kept].swapaxes(0, 1) * self._scales, nan=1e3).clip(-1e3, 1e3)
