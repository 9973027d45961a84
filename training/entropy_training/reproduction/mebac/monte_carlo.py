"""The control: a Monte Carlo policy gradient, with BAC's policy and step."""

from itertools import pairwise

import numpy as np
import torch
from scipy.signal import lfilter
from torch import Tensor

from entropy_training.learners.bayesian.actor import Actor
from entropy_training.learners.bayesian.actor_critic import Bac
from entropy_training.learners.bayesian.experience import Steps
from entropy_training.learners.bayesian.quadrature import Gradient

_RIDGE = 1e-3
_TIME_SCALE = 100.0  # steps


def discounted(rewards: np.ndarray, gamma: float) -> np.ndarray:
    """The return from each step of one episode."""
    return lfilter([1], [1, -gamma], rewards[::-1])[::-1].copy()


def sampled_gradient(actor: Actor, steps: Steps, advantages: Tensor) -> Gradient:
    features = actor.features(actor.states(steps.observations.flatten(0, 1)))
    scores = actor.by_parameters(features, actor.head.score(actor.outputs(features), steps.draws.flatten(0, 1)))
    fisher = actor.fisher(features)
    return Gradient(advantages @ scores / len(scores), torch.zeros_like(fisher), fisher)


class MonteCarlo(Bac):
    """REINFORCE on whole episodes of one environment, for `rollout` steps at least. It is not resumed or exported.

    Its baseline is a regression of the last batch's returns on the observation, its square and a cubic in time.
    """

    _baseline: Tensor | None = None

    def train_step(self) -> None:
        rows = [self.collector.step()]
        while len(rows) < self.settings.rollout or not rows[-1][-1].item():
            rows.append(self.collector.step())
        steps = Steps.stack(rows, self.device)
        episodes = list(pairwise([0, *(steps.ended[:, 0].nonzero()[:, 0] + 1).tolist()]))
        rewards, observations = steps.rewards[:, 0].double().numpy(), steps.observations[:, 0]
        returns = torch.cat([torch.from_numpy(discounted(rewards[a:b], self.settings.gamma)) for a, b in episodes])
        times = torch.cat([torch.arange(b - a, dtype=torch.float64) for a, b in episodes]) / _TIME_SCALE
        regressors = torch.cat([observations, observations.square(), torch.vander(times, 4)], 1)
        advantages = returns
        if self._baseline is not None:
            # A polynomial that was fitted to short episodes runs away on longer ones.
            advantages = returns - (regressors @ self._baseline).clamp(returns.min(), returns.max())
        ridge = _RIDGE * torch.eye(regressors.shape[1])
        self._baseline = torch.linalg.solve(regressors.T @ regressors + ridge, regressors.T @ returns)
        self.episodes += len(episodes)
        self.actor.renormalise(observations)
        self.ascend(sampled_gradient(self.actor, steps, advantages - advantages.mean()), steps.observations)
