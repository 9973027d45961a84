"""The policy of the soft learners: action = tanh(mean + std * noise). Tensors are [..., number, sample]."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from entropy_training.graph import Graph

LOG_STD_RANGE = (-20.0, 2.0)
# The trapezoid rule over the noise. Unlike Gauss-Hermite's, it stays accurate at the widest std.
_NODES = torch.linspace(-4.8, 4.8, 49)
_WEIGHTS = (-_NODES.square() / 2).softmax(0)
_LOG_DENSITY_OFFSET = math.log(2 * math.pi) / 2 + math.log(4)


class SquashedGaussian:
    """A tanh-squashed Gaussian, from an actor's output: the means, then the log stds."""

    def __init__(self, output: Tensor) -> None:
        self.mean, self._free_log_std = output.chunk(2)
        self.log_std = self._free_log_std.clamp(*LOG_STD_RANGE)
        self.std = self.log_std.exp()

    def actions(self, noise: Tensor, out: Tensor | None = None) -> Tensor:
        return torch.tanh(torch.addcmul(self.mean, self.std, noise), out=out)

    def neg_log_prob(self, noise: Tensor) -> Tensor:
        """-log pi(action), [..., 1, sample]. It uses log(1 - tanh(u)^2) = log 4 + 2u - 2 softplus(2u)."""
        unsquashed = torch.addcmul(self.mean, self.std, noise)
        terms = torch.addcmul(self.log_std, noise, noise, value=0.5)
        terms.add_(unsquashed, alpha=2).sub_(softplus(unsquashed, beta=2), alpha=4)
        return terms.add_(_LOG_DENSITY_OFFSET).sum(-2, keepdim=True)

    def backward(self, noise: Tensor, actions: Tensor, q_grad: Tensor, alpha: Tensor) -> Tensor:
        """The gradient of sum(alpha * log pi(action) - Q(action)) by the actor's output, at fixed noise."""
        by_mean = torch.ops.aten.tanh_backward(q_grad, actions).neg_().addcmul_(actions, alpha, value=2)
        by_log_std = (by_mean * self.std).mul_(noise).sub_(alpha)
        clamped = torch.ops.aten.hardtanh_backward(by_log_std, self._free_log_std, *LOG_STD_RANGE)
        return torch.cat([by_mean, clamped])

    def entropy(self) -> Tensor:
        """The entropy of each sample's policy in nats, for actions from -1 to 1."""
        nodes, weights = _NODES.to(self.mean.device), _WEIGHTS.to(self.mean.device)
        return weights @ self.neg_log_prob(nodes[:, None, None])[:, 0]


class SquashedGaussianGraph:
    """`SquashedGaussian` in an ONNX graph, where values are [sample, number]."""

    def __init__(self, graph: Graph, output: str, size: int) -> None:
        self._graph, self._size = graph, size
        self.mean, free = (graph.columns(output, start, start + size) for start in (0, size))
        self.log_std = graph.node("Clip", free, *LOG_STD_RANGE)
        self.std = graph.node("Exp", self.log_std)

    def entropy(self) -> str:
        """It uses log(1 - tanh(u)^2) = log 4 - 2|u| + 2 log sigmoid(2|u|), since ONNX Runtime's Softplus is slow."""
        node, last = self._graph.node, np.array([-1])
        pairs = node("Concat", node("Unsqueeze", self.mean, last), node("Unsqueeze", self.std, last), axis=-1)
        doubled = node("Abs", node("MatMul", pairs, 2 * torch.stack([torch.ones_like(_NODES), _NODES])))
        bends = node("MatMul", node("Log", node("Sigmoid", doubled)), 2 * _WEIGHTS[:, None])
        slopes = node("Squeeze", node("Sub", bends, node("MatMul", doubled, _WEIGHTS[:, None])), last)
        terms = node("Add", self.log_std, slopes)
        constant = self._size * (_LOG_DENSITY_OFFSET + float(_WEIGHTS @ _NODES.square()) / 2)
        return node("Add", node("ReduceSum", terms, last, keepdims=0), constant)
