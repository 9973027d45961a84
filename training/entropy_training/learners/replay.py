"""The replay buffer of the off-policy learners."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from entropy_training.learners.settings import require_room


class Transitions(NamedTuple):
    """n-step transitions. Each field is [sample, number]."""

    actions: Tensor  # from -1 to 1
    observations: Tensor
    next_observations: Tensor
    rewards: Tensor  # the discounted sum over the n steps
    discounts: Tensor  # of the next observation's value; 0 where the episode terminated
    skipped: Tensor  # the summed discounts of the intermediate steps


class ReplayBuffer:
    """A ring buffer of float32 rows, allocated once."""

    def __init__(self, capacity: int, observation_size: int, action_size: int, device: torch.device) -> None:
        self._widths = [action_size, observation_size, observation_size, 1, 1, 1]
        require_room(f"buffer_size={capacity}", capacity * sum(self._widths))
        self._rows = torch.empty(capacity, sum(self._widths), dtype=torch.float32, device=device)
        self.added = 0

    @property
    def filled(self) -> Tensor:
        return self._rows[: self.added]

    def split(self, rows: Tensor) -> Transitions:
        return Transitions(*rows.split_with_sizes(self._widths, -1))

    def both_observations(self, rows: Tensor) -> Tensor:
        """View the observations and next observations together, as [2, sample, number]."""
        start, size = self._widths[:2]
        return rows[:, start : start + 2 * size].unflatten(1, (2, size)).transpose(0, 1)

    def add(self, rows: Tensor) -> None:
        start = self.added % len(self._rows)
        room = min(len(rows), len(self._rows) - start)
        self._rows[start : start + room] = rows[:room]
        if room < len(rows):
            self._rows[: len(rows) - room] = rows[room:]
        self.added += len(rows)

    def draw(self, generator: torch.Generator, out: Tensor) -> None:
        filled = min(self.added, self._rows.shape[0])
        chosen = torch.randint(filled, out.shape[:1], generator=generator, device=generator.device)
        torch.index_select(self._rows, 0, chosen, out=out)

    def empty_rows(self, *shape: int) -> Tensor:
        return self._rows.new_zeros(*shape, self._rows.shape[1])


def accumulate_n_step(steps: Transitions, ended: np.ndarray, n_step: int, gamma: float) -> None:
    """Turn single steps [step, env, number] into n-step transitions, in place, within each episode and rollout."""
    following = steps.next_observations.numpy()
    rewards, discounts, skipped = (part.numpy()[..., 0] for part in (steps.rewards, steps.discounts, steps.skipped))
    first, envs = np.ogrid[: len(ended), : ended.shape[1]]
    episode_last = np.minimum.accumulate(np.where(ended, first, len(ended) - 1)[::-1])[::-1]
    further = np.minimum(n_step - 1, episode_last - first)
    singles, sums = rewards.copy(), rewards.copy()
    for ahead in range(1, n_step):
        sums[:-ahead] += gamma**ahead * singles[ahead:] * (further[:-ahead] >= ahead)
    fading = (gamma ** np.arange(n_step))[further]
    rewards[:], skipped[:] = sums, gamma * (1 - fading) / (1 - gamma)
    following[:], discounts[:] = following[first + further, envs], fading * discounts[first + further, envs]
