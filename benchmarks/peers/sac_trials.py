"""What is measured of a SAC run. It imports no torch, since RLtools with MKL refuses to load beside it."""

import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from benchmarks.peers.narrow import open_task

Actor = Callable[[np.ndarray], np.ndarray]  # the mean actions, as the task takes them, for a batch of observations
TEST_SEED = 1000
CHECK_GROWTH = 1.1


class Goal(NamedTuple):
    target: float  # mean return
    cap: float  # seconds
    first_check: float  # seconds
    episodes: int
    length: int  # most steps in an episode
    best_reward: float  # of one step


GOALS = {
    "Pendulum-v1": Goal(-200, 10, 0.05, 10, 200, 0),
    "quadrotor": Goal(250, 20, 0.3, 32, 400, 1),
    "Hopper-v5": Goal(1500, 45, 4, 3, 1000, math.inf),  # standing still earns about 1,000
}


class Trial:
    """A learner calls `start` before its first step, then `goes_on` after each round of updates.

    The clock is the CPU time of the whole process, and stands still during a test of the actor.
    """

    def __init__(self, task: str) -> None:
        self.goal, self.result = GOALS[task], dict[str, float]()
        self._test = open_task(task, self.goal.episodes, TEST_SEED)

    def start(self, actor: Actor) -> None:
        self._actor, self._began = actor, time.process_time()

    def goes_on(self, steps: int, updates: int) -> bool:
        now = time.process_time()
        finished = self.finished(now - self._began, steps, updates)
        self._began += time.process_time() - now
        return not finished

    def finished(self, seconds: float, steps: int, updates: int) -> bool:
        raise NotImplementedError

    def mean_return(self, needed: float = -math.inf) -> float:
        """Over the same episodes every time. It gives up, with -inf, once `needed` is out of reach."""
        test, goal = self._test, self.goal
        test.seed(TEST_SEED)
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


class Compilation(Trial):
    """Long enough to leave nothing to compile."""

    _rounds = 0

    def finished(self, seconds: float, steps: int, updates: int) -> bool:
        self._rounds += updates > 0
        return self._rounds > 3


class Speed(Trial):
    SKIPPED, SECONDS = 20, 3.0
    _first: tuple[float, int] | None = None

    def finished(self, seconds: float, steps: int, updates: int) -> bool:
        if self._first is None:
            self._first = (seconds, updates) if updates >= self.SKIPPED else None
            return False
        elapsed = seconds - self._first[0]
        self.result = {"updates a second": (updates - self._first[1]) / elapsed}
        return elapsed >= self.SECONDS


class Race(Trial):
    """A run that meets the cap takes infinitely long."""

    _due = 0.0

    def finished(self, seconds: float, steps: int, updates: int) -> bool:
        goal = self.goal
        if seconds < min(max(self._due, goal.first_check), goal.cap):
            return False
        self._due = seconds * CHECK_GROWTH
        reached = self.mean_return(goal.target) >= goal.target
        self.result = {
            "seconds": seconds if reached else math.inf,
            "steps, thousands": steps / 1000 if reached else math.inf,
        }
        return reached or seconds >= goal.cap


class Returns(Trial):
    def __init__(self, task: str, marks: Sequence[int]) -> None:
        super().__init__(task)
        self._marks = list(marks)

    def finished(self, seconds: float, steps: int, updates: int) -> bool:
        if steps >= self._marks[0]:
            self.result[f"return at {self._marks.pop(0)} steps"] = self.mean_return()
        return not self._marks
