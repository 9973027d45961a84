"""Gaussian-process temporal differences, with Q(s, a) = level + V(s) + A(s, a).

V has the Gaussian state kernel, through a dictionary, and may have a quadratic one. A has the Fisher kernel, which is a
product of whitened scores. So Q is linear in the features x = (1, state features, whitened score), and a few sums over
steps say all there is to know.
Each step gives an equation, reward = (x - gamma x') . weights + noise. The next state depends on that noise, so the
equations are projected onto instruments that do not: features of the step and of those before it.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from entropy_training.graph import Graph
from entropy_training.learners.bayesian.doubles import cholesky, constant

_ROUNDING = 1e-10  # a novelty below this is a repeated state
_CANDIDATES = 8  # for each slot. Neighbouring steps are alike, so more would only cost time.
_REFITS = 4
_QUADRATIC_SCALE = 0.1  # of each such feature's prior std, over the Gaussian kernel's
_LEAST_NOISE = 1e-10  # of the mean squared reward


def _kernel(left: Tensor, right: Tensor) -> Tensor:
    """exp(-|left - right|^2 / 2), for every pair of rows."""
    return (left.square().sum(1, keepdim=True) + right.square().sum(1)).addmm_(left, right.T, beta=-0.5).exp_()


class Dictionary:
    """A bounded set of inducing points for the Gaussian state kernel (online sparsification).

    With L L^T their kernel matrix, features(s) = L^-1 k(points, s), and 0 for unused slots.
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


class Quadratic:
    """The features of a quadratic kernel: each tanh(state), and each product of two. Size 0 gives none.

    A tracking task's value is near a quadratic of its errors, which few inducing points cannot express.
    """

    def __init__(self, size: int, device: torch.device) -> None:
        self._left, self._right = torch.triu_indices(size, size, device=device)
        self.count = size + len(self._left)

    def features(self, states: Tensor) -> Tensor:
        if not self.count:
            return states[:, :0]
        bounded = states.tanh().T.contiguous()  # rows are gathered several times quicker than columns
        return torch.cat([bounded, bounded[self._left] * bounded[self._right]]).mul_(_QUADRATIC_SCALE).T

    def build(self, graph: Graph, states: str) -> str:
        """Write `features` into an ONNX graph."""
        bounded = graph.node("Tanh", states)
        pairs = (graph.node("Gather", bounded, side.cpu().numpy(), axis=1) for side in (self._left, self._right))
        terms = graph.node("Concat", bounded, graph.node("Mul", *pairs), axis=1)
        return graph.node("Mul", terms, constant(graph, torch.tensor(_QUADRATIC_SCALE, dtype=torch.float64)))


class Variances(NamedTuple):
    """The weight of each kernel in the prior, and the noise."""

    level: float
    state: float
    fisher: float
    noise: float


class Posterior(NamedTuple):
    """The Gaussian posterior over the features' weights."""

    mean: Tensor
    covariance: Tensor
    variances: Variances


def _accumulate(rows: Tensor, carried: Tensor) -> Tensor:
    """In place: rows[t + 1] += carried[t] * rows[t], from the first row on."""
    views = rows.unbind()
    for before, row, share in zip(views, views[1:], carried[..., None], strict=False):
        row.addcmul_(before, share)
    return rows


class Critic:
    """The Gaussian-process critic.

    With a `trace`, the noise of each step is independent, and x' is the mean over the next action. Without one the
    model is the paper's: the noise of each return is independent, and x' has the next action taken.
    """

    def __init__(
        self, dictionary: Dictionary, parameters: int, gamma: float, trace: float | None, quadratic: int = 0
    ) -> None:
        """`quadratic` is the state's size, for a quadratic kernel, or else 0."""
        self.dictionary, self._gamma, self._trace = dictionary, gamma, trace
        self._quadratic = Quadratic(quadratic, dictionary.device)
        self._sizes = [1, dictionary.capacity + self._quadratic.count, parameters]
        self.gaussian = slice(1, 1 + dictionary.capacity)
        self.values, self.advantages = slice(0, -parameters), slice(-parameters, None)
        self._count, size = 0, sum(self._sizes)
        # Z^T Z, Z^T E and E^T E, for instruments Z and equations E, whose last column is the reward.
        self._instruments, self._cross, self._equations = (
            torch.zeros(shape, dtype=torch.float64, device=dictionary.device)
            for shape in [(size, size), (size, size + 1), (size + 1, size + 1)]
        )

    def value_features(self, states: Tensor) -> Tensor:
        ones = states.new_ones(len(states), 1)
        return torch.cat([ones, self.dictionary.features(states), self._quadratic.features(states)], 1)

    def build(self, graph: Graph, states: str) -> str:
        """Write `value_features`, less the leading 1, into an ONNX graph."""
        features = self.dictionary.build(graph, states)
        if not self._quadratic.count:
            return features
        return graph.node("Concat", features, self._quadratic.build(graph, states), axis=1)

    def observe(
        self, states: Tensor, scores: Tensor, rewards: Tensor, next_states: Tensor, terminated: Tensor, ended: Tensor
    ) -> None:
        """Add consecutive steps, each [step, env, ...]. Episodes that are unfinished after them bootstrap."""
        features = torch.cat([self.value_features(states.flatten(0, 1)).unflatten(0, rewards.shape), scores], 2)
        cut = ended.clone()
        cut[-1] = True
        goes_on = self._gamma * (~cut).double()
        equations = torch.cat([features, rewards[..., None]], 2)
        valued = sum(self._sizes[:2])
        followed = slice(0, features.shape[2] if self._trace is None else valued)
        equations[:-1, :, followed].addcmul_(features[1:, :, followed], goes_on[:-1, :, None], value=-1)
        cut &= ~terminated
        equations[..., :valued][cut] -= self._gamma * self.value_features(next_states[cut])
        if self._trace is None:
            # The noise has the covariance H H^T, and H^-1 sums each equation with those after it.
            equations = _accumulate(equations.flip(0), goes_on.flip(0)[1:]).flip(0)
        else:
            _accumulate(features, self._trace * goes_on)
        instruments, equations = features.flatten(0, 1), equations.flatten(0, 1)
        self._instruments.addmm_(instruments.T, instruments)
        self._cross.addmm_(instruments.T, equations)
        self._equations.addmm_(equations.T, equations)
        self._count += len(equations)

    def posterior(self, variances: Variances | None = None) -> Posterior:
        """Solve for the posterior. Variances that are not given maximise the evidence (MacKay's fixed point)."""
        projected = torch.linalg.solve_triangular(cholesky(self._instruments), self._cross, upper=False)
        evidence = projected.T @ projected
        if variances is not None:
            return self._solve(evidence, variances)
        unit = float(self._equations[-1, -1]) / self._count or 1.0
        longest = unit / (1 - self._gamma) ** 2
        posterior = self._solve(evidence, Variances(100 * longest, longest, unit, unit))
        for _ in range(_REFITS):
            posterior = self._solve(evidence, self._refit(posterior, _LEAST_NOISE * unit))
        return posterior

    def _solve(self, evidence: Tensor, variances: Variances) -> Posterior:
        prior = evidence.new_tensor(variances[:3]).repeat_interleave(evidence.new_tensor(self._sizes).long())
        root = cholesky(evidence[:-1, :-1] / variances.noise + prior.reciprocal().diag())
        mean = torch.cholesky_solve(evidence[:-1, -1:] / variances.noise, root)[:, 0]
        return Posterior(mean, torch.cholesky_inverse(root), variances)

    def _refit(self, posterior: Posterior, least_noise: float) -> Variances:
        mean, covariance, before = posterior
        _, states, scores = (float(part.square().sum()) for part in mean.split(self._sizes))
        # How many weights of each kind the data have determined.
        level_count, state_count, score_count = (
            len(part) - float(part.sum()) / variance
            for part, variance in zip(covariance.diagonal().split(self._sizes), before, strict=False)
        )
        signed = torch.nn.functional.pad(mean, (0, 1), value=-1.0)
        unexplained = max(1.0, self._count - level_count - state_count - score_count)
        noise = max(least_noise, float(signed @ self._equations @ signed) / unexplained)
        # A pseudo-observation of the noise's size keeps a kernel's variance from collapsing to zero.
        state = (states + noise) / (state_count + 1)
        return Variances(before.level, state, (scores + noise / self._sizes[2]) / (score_count + 1), noise)
