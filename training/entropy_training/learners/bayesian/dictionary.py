"""Online sparsification: a bounded set of inducing points for the Gaussian state kernel."""

import math

import numpy as np
import torch
from torch import Tensor

from entropy_training.graph import Graph
from entropy_training.learners.bayesian.doubles import constant

_ROUNDING = 1e-10  # a novelty below this is a repeated state
_CANDIDATES = 8  # for each slot. Neighbouring steps are alike, so more would only cost time.


def _kernel(left: Tensor, right: Tensor) -> Tensor:
    """exp(-|left - right|^2 / 2), for every pair of rows."""
    return (left.square().sum(1, keepdim=True) + right.square().sum(1)).addmm_(left, right.T, beta=-0.5).exp_()


class Dictionary:
    """Inducing points. With L L^T their kernel matrix, features(s) = L^-1 k(points, s), and 0 for unused slots.

    A product of features approximates the kernel. A state's novelty, 1 - |features|^2, is what they miss of it.
    A new point adds a feature and leaves the others alone, so sums over earlier states stay valid.
    """

    def __init__(self, capacity: int, stretch: Tensor, novelty: float) -> None:
        """The kernel compares states @ stretch."""
        self.capacity, self.count, self.device = capacity, 0, stretch.device
        self._stretch, self._novelty = stretch, max(novelty, _ROUNDING)
        self._points = stretch.new_zeros(capacity, len(stretch))
        self._whitening = stretch.new_zeros(capacity, capacity)  # L^-T

    def features(self, states: Tensor) -> Tensor:
        return _kernel(states @ self._stretch, self._points) @ self._whitening

    def state_grads(self, states: Tensor, weights: Tensor) -> Tensor:
        """The gradient of features @ weights with respect to each state."""
        states = states @ self._stretch
        terms = _kernel(states, self._points) * (self._whitening @ weights)
        return (terms @ self._points - terms.sum(1, keepdim=True) * states) @ self._stretch.T

    def admit(self, states: Tensor) -> None:
        """Add the most novel of these states, until none is novel enough or the dictionary is full."""
        states = states[:: math.ceil(len(states) / (_CANDIDATES * self.capacity))]
        features, states = self.features(states), states @ self._stretch
        kernel = _kernel(states, states)
        novelties = 1 - features.square().sum(1)
        while self.count < self.capacity:
            best = int(novelties.argmax())
            if (novelty := float(novelties[best])) <= self._novelty:
                break
            # A step of the pivoted Cholesky factorisation.
            known, scale, place = features[best], novelty**-0.5, self.count
            self._points[place] = states[best]
            self._whitening[:, place] = self._whitening.mv(known).mul_(-scale)
            self._whitening[place, place] = scale
            features[:, place] = added = torch.addmv(kernel[best], features, known, beta=scale, alpha=-scale)
            novelties.addcmul_(added, added, value=-1)
            self.count += 1

    def build(self, graph: Graph, states: str) -> str:
        """Write `features` into an ONNX graph."""
        node, points = graph.node, self._points
        states = node("MatMul", states, constant(graph, self._stretch))
        exponents = node("Gemm", states, constant(graph, points.T), constant(graph, -points.square().sum(1) / 2))
        own = node("Mul", node("ReduceSum", node("Mul", states, states), np.array([1])), graph.double(0.5))
        return node("MatMul", node("Exp", node("Sub", exponents, own)), constant(graph, self._whitening))
