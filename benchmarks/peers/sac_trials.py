"""One SAC run, timed to a return. It imports no torch, since RLtools with MKL refuses to load beside it."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from entropy_training.gym_task import open_task

Actor = Callable[[np.ndarray], np.ndarray]  # the mean actions, as the task takes them, for a batch of observations
CHECK_GROWTH = 1.1
WARM_UP_ROUNDS = 4  # of updates; they leave nothing to compile


class Goal(NamedTuple):
    task: str
    target: float  # mean return
    cap: float  # seconds
    first_check: float  # seconds
    episodes: int
    length: int  # most steps in an episode
    best_reward: float  # of one step
    test_seed: int = 1000


class Outcome(NamedTuple):
    seconds: float  # infinite if the run met its cap
    steps: int
    last_return: float
    best_return: float


class Trial:
    """A learner calls `start` before its first step, then `goes_on` after each round of updates.

    The clock is the CPU time of the whole process, and stands still during a test of the actor.
    """

    def __init__(self, goal: Goal) -> None:
        self.goal, self.outcome = goal, Outcome(math.inf, 0, -math.inf, -math.inf)
        self._test, self._due = open_task(goal.task, goal.episodes, goal.test_seed), goal.first_check

    def start(self, actor: Actor) -> None:
        self._actor, self._began = actor, time.process_time()

    def goes_on(self, steps: int, updates: int) -> bool:
        goal, seconds = self.goal, time.process_time() - self._began
        if seconds < min(self._due, goal.cap):
            return True
        while self._due <= seconds:
            self._due *= CHECK_GROWTH
        capped = seconds >= goal.cap
        earned = self._mean_return(-math.inf if capped else goal.target)
        reached = earned >= goal.target
        self.outcome = Outcome(seconds if reached else math.inf, steps, earned, max(earned, self.outcome.best_return))
        self._began = time.process_time() - seconds
        return not (reached or capped)

    def _mean_return(self, needed: float) -> float:
        """Over the same episodes every time. It gives up, with -inf, once `needed` is out of reach."""
        test, goal = self._test, self.goal
        test.seed(goal.test_seed)
        observations, running, total = test.reset(), np.ones(test.count, bool), 0.0
        for left in reversed(range(goal.length)):
            observations, rewards, terminated, truncated = test.step(self._actor(observations))
            total += float(rewards[running].sum()) / test.count
            ended = terminated | truncated
            running &= ~ended
            if not running.any():
                break
            if total + left * goal.best_reward * running.mean() < needed:
                return -math.inf
            if ended.any():
                observations = test.reset(ended)
        return total


class WarmUp(Trial):
    """A few updates, and no test."""

    _rounds = 0

    def goes_on(self, steps: int, updates: int) -> bool:
        self._rounds += updates > 0
        return self._rounds < WARM_UP_ROUNDS
