"""A demonstration, and the steps left to its goal from each of its states."""

from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from entropy_policies.registry import ROBOTS, robot_spec
from entropy_sim.task import TaskSpec

if TYPE_CHECKING:
    from entropy_policies.spec import GoalRegion


class Outcome(Enum):
    GOOD = auto()  # to be imitated
    FAILED = auto()  # its last state is a failure
    UNKNOWN = auto()  # it only shows the dynamics


class Episode(NamedTuple):
    """Action i answers observation i. It is NaN where the record has a gap before the next observation."""

    observations: np.ndarray
    actions: np.ndarray
    outcome: Outcome


def goal_region(spec: TaskSpec) -> "GoalRegion | None":
    """The goal region of a robot's task, if the task observes any of its errors."""
    goal = robot_spec(spec.name).calibration.goal if spec.name in ROBOTS else None
    return goal if goal and goal.bounds(spec) else None


def steps_left(spec: TaskSpec, episode: Episode, failure_steps: int) -> np.ndarray:
    """For each state: 0 at the goal, infinite in the last steps of a failure, and NaN where the record does not tell.

    In a task without a goal region, the goal is the last state of a good episode.
    """
    rows = np.arange(len(episode.observations), dtype=float)
    left, inside = np.full(len(rows), np.nan), np.zeros(len(rows), bool)
    if goal := goal_region(spec):
        within = [np.linalg.norm(episode.observations[:, mask], axis=1) < radius for mask, radius in goal.bounds(spec)]
        inside = np.logical_and.reduce(within)
    if episode.outcome is Outcome.FAILED:
        left[-failure_steps:] = np.inf
        left[inside] = 0  # or the estimator would tell failures from good episodes by their speed or their bends
    elif episode.outcome is Outcome.GOOD and not goal:
        left = rows[::-1]
    elif episode.outcome is Outcome.GOOD and goal and len(rows) >= goal.dwell:
        settled = np.asarray(sliding_window_view(inside, goal.dwell).all(axis=1))
        arrivals = np.where(settled, rows[: len(settled)], np.nan)
        left[: len(settled)] = np.fmin.accumulate(arrivals[::-1])[::-1] - rows[: len(settled)]
    return left
