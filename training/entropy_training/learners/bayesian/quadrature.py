"""Bayesian quadrature of the policy gradient, and the posterior of the value that comes with it."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from entropy_training.graph import Graph
from entropy_training.learners.bayesian.actor import Actor
from entropy_training.learners.bayesian.critic import Critic, Dictionary, Posterior, Variances
from entropy_training.learners.bayesian.doubles import constant
from entropy_training.learners.bayesian.experience import Steps
from entropy_training.learners.bayesian.settings import BacSettings

DAMPING = 1e-4  # added to the Fisher matrix, whose features have unit std
_BLOCK = 8192  # steps whose features are held at once


class Gradient(NamedTuple):
    """The posterior of the policy gradient, averaged over the states visited, and the Fisher matrix."""

    mean: Tensor
    covariance: Tensor
    fisher: Tensor


class Value(NamedTuple):
    """The critic's posterior over the value of a state."""

    critic: Critic
    posterior: Posterior

    def mean(self, states: Tensor) -> Tensor:
        return self.critic.value_features(states) @ self.posterior.mean[self.critic.values]

    def metric(self, states: Tensor, focus: float) -> Tensor:
        """A metric of trace 1 for the state kernel, with the share `focus` along the value's gradients."""
        grads = self.critic.dictionary.state_grads(states, self.posterior.mean[self.critic.gaussian])
        products, even = grads.T @ grads, torch.full_like(grads[0], 1 / grads.shape[1]).diag()
        return even.lerp(products / products.trace(), focus) if products.trace() > 1e-200 else even

    def std(self, states: Tensor) -> Tensor:
        """The value's posterior std. What the dictionary cannot express of a state keeps its prior variance."""
        features = self.critic.value_features(states)
        return ((features @ self._change()) * features).sum(1).clamp_min(0).sqrt()

    def build_std(self, graph: Graph, states: str) -> str:
        change, features = self._change(), self.critic.build(graph, states)
        # The first feature is 1, so it gives a constant and a linear term.
        grads = graph.node("Gemm", features, constant(graph, change[1:, 1:]), constant(graph, 2 * change[0, 1:]))
        terms = graph.node("ReduceSum", graph.node("Mul", grads, features), np.array([1]), keepdims=0)
        variance = graph.single(graph.node("Add", terms, constant(graph, change[0, 0])))
        return graph.node("Sqrt", graph.node("Relu", variance))

    def _change(self) -> Tensor:
        """The matrix M for which the variance, x^T Cov x + prior * (1 - |Gaussian features|^2), is x^T M x."""
        covariance = self.posterior.covariance[self.critic.values, self.critic.values]
        signs = torch.zeros_like(covariance[0])
        signs[0], signs[self.critic.gaussian] = 1, -1
        return covariance + self.posterior.variances.state * signs.diag()


def fisher_root(fisher: Tensor) -> Tensor:
    """The Cholesky factor of the damped Fisher matrix. Undamped, a softmax's is singular."""
    return torch.linalg.cholesky(fisher + torch.full_like(fisher[0], DAMPING).diag())


def estimate(
    actor: Actor, steps: Steps, settings: BacSettings, alpha: float, metric: Tensor, variances: Variances | None = None
) -> tuple[Gradient, Value]:
    """Infer the policy gradient and the value, with `alpha` times the policy's entropy added to each reward."""
    shape, states = steps.rewards.shape, actor.states(steps.observations)
    features = actor.features(states.flatten(0, 1))
    outputs, fisher = actor.outputs(features), actor.fisher(features)
    # With G = L L^T, the Fisher kernel u^T G^-1 u' is the product of L^-1 u and L^-1 u'.
    whitening = torch.linalg.solve_triangular(fisher_root(fisher), torch.ones_like(fisher[0]).diag(), upper=False).T
    scores = actor.by_parameters(features, actor.head.score(outputs, steps.draws.flatten(0, 1))) @ whitening
    entropies, entropy_grads = actor.head.entropy(outputs)

    dictionary = Dictionary(settings.dictionary, torch.linalg.cholesky(metric) / settings.width, settings.novelty)
    dictionary.admit(states.transpose(0, 1).flatten(0, 1))
    trace = settings.trace if settings.critic == "steps" else None
    critic = Critic(dictionary, len(fisher), settings.gamma, trace, states.shape[2] * settings.quadratic)
    rewards, next_states = steps.rewards + alpha * entropies.view(shape), actor.states(steps.next_observations)
    columns = (states, scores.unflatten(0, shape), rewards, next_states, steps.terminated, steps.ended)
    for block in zip(*(column.split(_BLOCK // shape[1]) for column in columns), strict=True):
        critic.observe(*block)
    posterior, advantages = critic.posterior(variances), critic.advantages

    # The gradient is E[u Q]. A score's mean over actions is 0, so the value drops out, and E[u u^T] is G.
    integral = fisher @ whitening
    mean = integral @ posterior.mean[advantages] + alpha * actor.by_parameters(features, entropy_grads).mean(0)
    covariance = integral @ posterior.covariance[advantages, advantages] @ integral.T
    return Gradient(mean, covariance, fisher), Value(critic, posterior)
