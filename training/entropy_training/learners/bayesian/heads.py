"""BAC's action distributions, with their integrals over actions. Tensors are [sample, number]."""

import math

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor

from entropy_policies.metadata import ACTION
from entropy_training.graph import Graph
from entropy_training.learners.bounds import Bounds
from entropy_training.learners.distributions import Categorical
from entropy_training.learners.squashed import SquashedGaussian, SquashedGaussianGraph

_NODES = 16  # of the Gauss-Hermite rule over a Gaussian's noise


class Softmax:
    """Discrete actions. A head takes `size` outputs that depend on the state, then `log_stds` that do not."""

    def __init__(self, space: Discrete, device: torch.device) -> None:
        self._categorical = Categorical(space, device)
        self.size, self.log_stds, self.draw_size = int(space.n), 0, 1

    def draw(self, outputs: Tensor, generator: torch.Generator) -> Tensor:
        return (outputs + self._categorical.noise(1, len(outputs), generator)[0].T).argmax(1, keepdim=True).double()

    def task_actions(self, draws: Tensor) -> np.ndarray:
        return self._categorical.task_actions(draws.T)

    def score(self, outputs: Tensor, draws: Tensor) -> Tensor:
        """The gradient of log pi(draw) with respect to the outputs."""
        return torch.zeros_like(outputs).scatter_(1, draws.long(), 1.0) - outputs.softmax(1)

    def fisher(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return d and m, such that the score's covariance over actions is diag(d) - m m^T."""
        shares = outputs.softmax(1)
        return shares, shares

    def entropy(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """The entropy in nats, and its gradient with respect to the outputs."""
        logs = outputs.log_softmax(1)
        shares = logs.exp()
        entropy = -(shares * logs).sum(1)
        return entropy, -shares * (logs + entropy[:, None])

    def divergence(self, before: Tensor, after: Tensor) -> Tensor:
        """KL(before || after) for each sample."""
        logs = before.log_softmax(1)
        return (logs.exp() * (logs - after.log_softmax(1))).sum(1)

    def deploy(self, outputs: Tensor) -> dict[str, np.ndarray]:
        """The action without noise and the entropy, in float32."""
        return self._categorical.deploy(outputs.T.float())

    def build(self, graph: Graph, outputs: str) -> dict[str, str]:
        """Write `deploy` into an ONNX graph."""
        return self._categorical.build(graph, graph.single(outputs))


class Squashed:
    """Continuous actions, tanh(draw) of a Gaussian draw, with the same methods. Squashing changes only the entropy."""

    def __init__(self, space: Box, device: torch.device) -> None:
        self.size = self.log_stds = self.draw_size = math.prod(space.shape)
        self._bounds = Bounds(space)
        nodes, weights = torch.tensor(np.array(np.polynomial.hermite_e.hermegauss(_NODES)), device=device)
        self._nodes, self._weights = nodes[:, None, None], weights / weights.sum()

    def draw(self, outputs: Tensor, generator: torch.Generator) -> Tensor:
        mean, log_std = outputs.chunk(2, 1)
        return torch.addcmul(mean, log_std.exp(), torch.empty_like(mean).normal_(generator=generator))

    def task_actions(self, draws: Tensor) -> np.ndarray:
        return self._bounds.actions(draws.T.float().tanh())

    def score(self, outputs: Tensor, draws: Tensor) -> Tensor:
        mean, log_std = outputs.chunk(2, 1)
        noise = (draws - mean) / log_std.exp()
        return torch.cat([noise / log_std.exp(), noise.square() - 1], 1)

    def fisher(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        precision = (-2 * outputs[:, self.size :]).exp()
        return torch.cat([precision, torch.full_like(precision, 2)], 1), torch.zeros_like(outputs)

    def entropy(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        # H = log std + E[log(1 - tanh(draw)^2)] + constant, and that logarithm's slope is -2 tanh(draw).
        policy = SquashedGaussian(outputs.T.contiguous())
        grads = -2 * policy.actions(self._nodes)
        by_mean = torch.tensordot(self._weights, grads, 1)
        by_log_std = 1 + policy.std * torch.tensordot(self._weights * self._nodes.ravel(), grads, 1)
        return self._weights @ policy.neg_log_prob(self._nodes)[:, 0], torch.cat([by_mean, by_log_std]).T

    def divergence(self, before: Tensor, after: Tensor) -> Tensor:
        shift, narrowing = (before - after).chunk(2, 1)
        shift = shift / after[:, self.size :].exp()
        return ((shift.square() + (2 * narrowing).expm1()) / 2 - narrowing).sum(1)

    def deploy(self, outputs: Tensor) -> dict[str, np.ndarray]:
        policy = SquashedGaussian(outputs.T.float())
        return {ACTION: self.task_actions(policy.mean.T), "entropy": policy.entropy().cpu().numpy()}

    def build(self, graph: Graph, outputs: str) -> dict[str, str]:
        policy = SquashedGaussianGraph(graph, graph.single(outputs), self.size)
        return {ACTION: self._bounds.build(graph, graph.node("Tanh", policy.mean)), "entropy": policy.entropy()}


Head = Softmax | Squashed
