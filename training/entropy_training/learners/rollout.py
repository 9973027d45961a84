"""PPO's rollout buffer, and generalised advantage estimation."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from entropy_training.learners.distributions import Distribution
from entropy_training.learners.learner import Learner
from entropy_training.learners.mlp import Mlp, with_ones
from entropy_training.learners.normaliser import Normaliser
from entropy_training.learners.settings import require_room


def advantages(
    rewards: np.ndarray, values: np.ndarray, next_values: np.ndarray, ended: np.ndarray, gamma: float, lam: float
) -> np.ndarray:
    """Generalised advantage estimates. Arrays are [step, env]; `next_values` is 0 where an episode terminated."""
    estimates = rewards + gamma * next_values - values
    carried = np.float32(gamma * lam) * ~ended
    for step in reversed(range(len(estimates) - 1)):
        estimates[step] += carried[step] * estimates[step + 1]
    return estimates


class Rollout:
    """Collects and holds a fixed number of steps of every environment."""

    def __init__(
        self, learner: Learner, length: int, normaliser: Normaliser, actor: Mlp, distribution: Distribution
    ) -> None:
        self._learner, self._normaliser, self._actor, self._distribution = learner, normaliser, actor, distribution
        count, size, device = learner.task.count, len(learner.task.spec.observations), learner.device
        require_room(f"num_envs={count}, rollout={length}", 2 * length * count * size)
        self.latest = torch.from_numpy(learner.task.reset().copy()).to(device)
        self.observations = self.latest.repeat(length, 1, 1)
        self.inputs = torch.ones(length + 1, count, size + 1, device=device)
        self.outputs = torch.zeros(length, distribution.output_size, count, device=device)
        self.draws = torch.zeros(length, distribution.draw_size, count, device=device)
        self.rewards = np.zeros((length, count), np.float32)
        self.ended, self._truncated = np.zeros((2, length, count), bool)
        self._last_observations: list[np.ndarray] = []
        views = (self.observations, self.inputs[:-1, :, :-1], self.inputs[:-1].mT, self.outputs, self.draws)
        self._views = list(zip(*views, strict=True))

    def collect(self) -> None:
        learner, task, distribution = self._learner, self._learner.task, self._distribution
        noises = distribution.noise(*self.rewards.shape, learner.generator)
        self._last_observations.clear()
        self._truncated[:] = False
        latest = self.latest
        for step, (noise, (raw, normalised, inputs, output, draws)) in enumerate(zip(noises, self._views, strict=True)):
            self._normaliser(raw.copy_(latest), out=normalised)
            distribution.draw(output.copy_(self._actor.forward(inputs)), noise, draws)
            observations, self.rewards[step], terminated, truncated = task.step(distribution.task_actions(draws))
            ended = np.logical_or(terminated, truncated, out=self.ended[step])
            any_ended = ended.any()
            learner.count_step(self.rewards[step], ended if any_ended else None)
            if any_ended:
                self._truncated[step] = truncated & ~terminated
                self._last_observations.append(observations[self._truncated[step]])
                observations = task.reset(ended)
            latest = torch.from_numpy(observations)
        self._normaliser(self.latest.copy_(latest), out=self.inputs[-1, :, :-1])

    def values(self, critic: Callable[[Tensor], Tensor]) -> tuple[np.ndarray, np.ndarray]:
        """The value before and after each step. A truncated episode bootstraps from its true last observation."""
        values = critic(self.inputs.flatten(0, 1).T).view(self.inputs.shape[:2]).cpu().numpy()
        next_values = values[1:] * ~self.ended
        if self._truncated.any():
            last = torch.from_numpy(np.concatenate(self._last_observations)).to(self.latest.device)
            next_values[self._truncated] = critic(with_ones(self._normaliser(last))).cpu().numpy()
        return values[:-1], next_values
