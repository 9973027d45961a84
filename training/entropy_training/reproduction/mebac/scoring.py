"""Scoring a CartPole policy on many episodes at once."""

from collections.abc import Callable
from contextlib import closing

import gymnasium
import numpy as np
import torch

from entropy_training.learners.bayesian.actor import Actor

TASK = "CartPole-v1"
SCORING_SEED = 1_000_000  # starts that no run has learned from


def play(choose: Callable[[np.ndarray], np.ndarray], episodes: int) -> np.ndarray:
    """The return of each episode. `choose` gives actions for observations [episode, number]."""
    with closing(gymnasium.make_vec(TASK, episodes, "vector_entry_point")) as poles:
        observations, _ = poles.reset(seed=SCORING_SEED)
        returns, standing = np.zeros(episodes), np.ones(episodes, bool)
        while standing.any():
            observations, rewards, terminated, truncated, _ = poles.step(choose(observations))
            returns += standing * rewards
            standing &= ~(terminated | truncated)
    return returns


def logits(actor: Actor, observations: np.ndarray) -> np.ndarray:
    return actor.outputs(actor.features(actor.states(torch.from_numpy(observations)))).numpy()
