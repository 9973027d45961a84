"""Collecting steps for BAC, and keeping a window of the latest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from typing_extensions import Self

from entropy_training.learners.bayesian.actor import Actor
from entropy_training.learners.learner import Learner


class Steps(NamedTuple):
    """Consecutive steps. Each field is [step, env, ...]."""

    observations: Tensor
    draws: Tensor
    rewards: Tensor
    next_observations: Tensor  # at an episode's end, its true last one
    terminated: Tensor
    ended: Tensor

    @classmethod
    def stack(cls, steps: Sequence[Sequence[np.ndarray]], device: torch.device) -> Self:
        return cls(*(torch.from_numpy(np.array(column)).to(device) for column in zip(*steps, strict=True)))


class Collector:
    def __init__(self, learner: Learner, actor: Actor) -> None:
        self._learner, self._actor = learner, actor
        self.latest = torch.from_numpy(learner.task.reset().copy())

    def step(self) -> tuple[np.ndarray, ...]:
        """Take one step in every environment, and return it as a row of `Steps`."""
        learner, actor, before = self._learner, self._actor, self.latest.numpy().copy()
        outputs = actor.outputs(actor.features(actor.states(self.latest.to(learner.device))))
        draws = actor.head.draw(outputs, learner.generator)
        after, rewards, terminated, truncated = map(np.copy, learner.task.step(actor.head.task_actions(draws)))
        ended = terminated | truncated
        any_ended = ended.any()
        learner.count_step(rewards, ended if any_ended else None)
        self.latest.numpy()[:] = learner.task.reset(ended) if any_ended else after
        return before, draws.cpu().numpy(), rewards, after, terminated, ended


class Window:
    """The last `length` steps of every environment, oldest first."""

    def __init__(self, length: int, num_envs: int, observation_size: int, draw_size: int, device: torch.device) -> None:
        def zeros(dtype: torch.dtype, *shape: int) -> Tensor:
            return torch.zeros(length, num_envs, *shape, dtype=dtype, device=device)

        observations, next_observations = (zeros(torch.float32, observation_size) for _ in range(2))
        draws, rewards = zeros(torch.float64, draw_size), zeros(torch.float64)
        self._steps = Steps(observations, draws, rewards, next_observations, zeros(torch.bool), zeros(torch.bool))
        self._added = torch.zeros((), dtype=torch.int64)

    def add(self, steps: Steps) -> None:
        for kept, new in zip(self._steps, steps, strict=True):
            kept.copy_(torch.cat([kept[len(new) :], new]))
        self._added += len(steps.rewards)

    def steps(self) -> Steps:
        return Steps(*(kept[-int(self._added) :] for kept in self._steps))

    def state_tensors(self) -> list[Tensor]:
        return [*self._steps, self._added]
