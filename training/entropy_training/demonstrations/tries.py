"""What the scripts of all tasks share."""

import numpy as np

from entropy_training.demonstrations.episodes import Episode, Outcome
from entropy_training.goals import Rollout


def as_episode(rollout: Rollout, failed: bool, steps: int | None = None) -> Episode:
    """Its first steps, or all. The last state gets the action before it again."""
    actions = rollout.actions[:steps]
    outcome = Outcome.FAILED if failed else Outcome.GOOD
    return Episode(rollout.observations[: len(actions) + 1], np.vstack([actions, actions[-1:]]), outcome)


def draw_seed(random: np.random.Generator) -> int:
    """One that no evaluation is likely to be given."""
    return int(random.integers(2**32, 2**63))
