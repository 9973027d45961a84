"""The states that the deployed policy really visits."""

from typing import NamedTuple

import numpy as np

from entropy_policies.metadata import ACTION
from entropy_sim.errors import CheckFailed
from entropy_sim.task import Task
from entropy_training.learners.learner import Learner

LONGEST_EPISODE = 1000  # steps


class Visits(NamedTuple):
    """Visited states. Each array has a row for each, ordered by episode and then by step."""

    episodes: np.ndarray
    steps: np.ndarray
    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray

    def pick(self, rows: np.ndarray) -> "Visits":
        return Visits(*(part[rows] for part in self))

    def thinned(self, most: int) -> "Visits":
        """Keep at most `most` rows, in whole episodes, since a single state may decide an episode."""
        return self.pick(self.episodes < (self.episodes[most] if len(self.episodes) > most else np.inf))

    def evenly_spaced(self, count: int, within: int = LONGEST_EPISODE) -> list[int]:
        """Pick `count` rows evenly through the first episode, or through its first `within` steps."""
        length = min(within, int(np.count_nonzero(self.episodes == 0)))
        return np.unique(np.arange(count) * length // count).tolist()

    def place(self, row: int) -> str:
        return f"episode {self.episodes[row]}, step {self.steps[row]}"


def roll_out(learner: Learner, task: Task) -> Visits:
    """Run the deployed policy for one episode in each environment."""
    observations, running, rounds = task.reset().copy(), np.ones(task.count, bool), []
    for step in range(LONGEST_EPISODE):
        actions = learner.act(observations)[ACTION]
        outcome = task.step(actions)
        copies = np.arange(task.count)
        rounds.append(Visits(copies, np.full_like(copies, step), observations, actions, outcome.rewards).pick(running))
        ended = outcome.terminated | outcome.truncated
        running &= ~ended
        if not running.any():
            break
        observations = (task.reset(ended) if ended.any() else outcome.observations).copy()
    visits = Visits(*map(np.concatenate, zip(*rounds, strict=True)))
    if not all(np.isfinite(part).all() for part in visits):
        raise CheckFailed(f"task '{task.spec.name}' gave a non-finite observation or reward under this policy")
    return visits.pick(np.argsort(visits.episodes, kind="stable"))
