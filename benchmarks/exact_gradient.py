"""Small random decision processes, whose policy gradient is known exactly."""

import numpy as np
import torch
from gymnasium.spaces import Discrete
from torch import Tensor

from entropy_sim.task import Channel, TaskSpec
from entropy_training.learners.bayesian.actor import Actor
from entropy_training.learners.bayesian.experience import Steps
from entropy_training.learners.bayesian.quadrature import Gradient, estimate
from entropy_training.learners.bayesian.settings import BacSettings
from entropy_training.reproduction.mebac.monte_carlo import discounted, sampled_gradient

_CONCENTRATION = 0.5  # of the Dirichlet distribution of each action's next states


class Process:
    """A random MDP that never ends, started in its policy's stationary distribution. The observation is one-hot.

    Mean rewards are standard normal, and `noise` is the rewards' std. With one state and gamma 0 it is a bandit.
    """

    def __init__(self, states: int, actions: int, gamma: float, noise: float, seed: int) -> None:
        self._gamma, self._noise, self._random = gamma, noise, np.random.default_rng(seed)
        self._moves = torch.from_numpy(self._random.dirichlet([_CONCENTRATION] * states, (states, actions)))
        self._rewards = torch.from_numpy(self._random.normal(size=(states, actions)))
        self._observations = torch.eye(states)
        spec = TaskSpec("process", (Channel("state"),) * states, (Channel("action"),), Discrete(actions))
        self.actor = Actor(spec, 0, 1.0, torch.Generator())
        self.actor.weights.copy_(torch.from_numpy(self._random.normal(0, 0.5, self.actor.weights.shape)))
        self._features = self.actor.features(self._observations.double())
        self._policy = self.actor.outputs(self._features).softmax(1)
        self._shares = torch.einsum("sa,sat->st", self._policy, self._moves).matrix_power(1024)[0]

    def values(self, weights: Tensor, alpha: float = 0.0) -> Tensor:
        logs = (self._features @ weights.T).log_softmax(1)
        moves = torch.einsum("sa,sat->st", logs.exp(), self._moves)
        rewards = (logs.exp() * (self._rewards - alpha * logs)).sum(1)
        return torch.linalg.solve(self._observations - self._gamma * moves, rewards)

    def exact(self, alpha: float = 0.0) -> Tensor:
        """The exact policy gradient per step, by differentiating the return."""
        weights = self.actor.weights.clone().requires_grad_()
        return torch.autograd.grad((1 - self._gamma) * self._shares @ self.values(weights, alpha), weights)[0].ravel()

    def sample(self, count: int) -> Steps:
        random, policy, moves = self._random, self._policy.numpy().cumsum(-1), self._moves.numpy().cumsum(-1)
        visited, actions = [random.choice(len(policy), p=self._shares.numpy())], []
        for first, second in random.random((count, 2)):
            actions.append(policy[visited[-1], :-1].searchsorted(first))
            visited.append(moves[visited[-1], actions[-1], :-1].searchsorted(second))
        states, draws = torch.tensor(visited)[:, None], torch.tensor(actions)[:, None]
        rewards = self._rewards[states[:-1], draws] + torch.from_numpy(random.normal(0, self._noise, (count, 1)))
        observations, never = self._observations[states], torch.zeros(count, 1, dtype=torch.bool)
        return Steps(observations[:-1], draws[..., None].double(), rewards, observations[1:], never, never)

    def bayesian(self, steps: Steps, alpha: float = 0.0, **changes: object) -> Gradient:
        settings = BacSettings.for_task("process", {"gamma": self._gamma, **changes})
        return estimate(self.actor, steps, settings, alpha, self._observations.double() / len(self._observations))[0]

    def monte_carlo(self, steps: Steps) -> Tensor:
        """The Monte Carlo gradient, given the true values as its baseline and to bootstrap the last step."""
        states = torch.cat([steps.observations, steps.next_observations[-1:]])[:, 0].double()
        values = states @ self.values(self.actor.weights)
        returns = discounted(np.append(steps.rewards, values[-1]), self._gamma)
        return sampled_gradient(self.actor, steps, (torch.from_numpy(returns) - values)[:-1]).mean
