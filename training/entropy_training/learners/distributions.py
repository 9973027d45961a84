"""PPO's action distributions, with their gradients written out. Tensors are [number, sample]."""

import math

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor

from entropy_policies.metadata import ACTION
from entropy_training.graph import Graph
from entropy_training.learners.bounds import Bounds

_UNIT_ENTROPY = math.log(2 * math.pi * math.e) / 2  # of a standard normal, in nats


class Gaussian:
    """A Gaussian with a state-independent std. Draws from -1 to 1 span the action's bounds, and are clipped."""

    def __init__(self, space: Box, std: float, device: torch.device, scaled: bool = True) -> None:
        self.output_size = self.draw_size = math.prod(space.shape)
        self.parameters = torch.full((self.output_size, 1), math.log(std), device=device)
        self.gradient = torch.zeros_like(self.parameters)
        self._bounds = Bounds(space, scaled)

    def noise(self, steps: int, count: int, generator: torch.Generator) -> Tensor:
        """Draw the noise of a whole rollout, [step, number, sample]."""
        shape = (steps, self.draw_size, count)
        return torch.randn(shape, generator=generator, device=generator.device).mul_(self.parameters.exp())

    def draw(self, output: Tensor, noise: Tensor, out: Tensor) -> None:
        torch.add(output, noise, out=out)

    def task_actions(self, draws: Tensor) -> np.ndarray:
        """Convert draws to what the task's `step` takes, [sample, ...]."""
        return self._bounds.actions(draws)

    def log_probability(self, output: Tensor, draws: Tensor) -> Tensor:
        """The log probability of each draw, up to a constant."""
        self._precision = self.parameters.neg().exp_()
        self._scores = (draws - output).mul_(self._precision)
        self._squares = self._scores.square()
        return self._squares.sum(0).mul_(-0.5).sub_(self.parameters.sum())

    def backward(self, weights: Tensor, entropy_weight: float) -> Tensor:
        """Differentiate -sum(weights * the last log_probability) - entropy_weight * mean entropy.

        Returns the gradient with respect to the actor's output, and sets `gradient` for the distribution's parameters.
        """
        torch.sub(weights.sum() - entropy_weight, self._squares.mv(weights)[:, None], out=self.gradient)
        return self._scores.mul_(weights).mul_(self._precision.neg_())

    def deploy(self, output: Tensor) -> dict[str, np.ndarray]:
        """The most likely action, and any signals for the monitor."""
        # Its entropy is the same in every state, so it is no signal.
        return {ACTION: self.task_actions(output)}

    def build(self, graph: Graph, output: str) -> dict[str, str]:
        """Write `deploy` into an ONNX graph."""
        return {ACTION: self._bounds.build(graph, output)}


class StateDependentGaussian(Gaussian):
    """A Gaussian whose log std is `parameters` plus the tanh of the second half of the actor's output.

    The tanh keeps the std within a factor of e of its learned level, so that no state's exploration collapses.
    """

    def __init__(self, space: Box, std: float, device: torch.device, scaled: bool = True) -> None:
        super().__init__(space, std, device, scaled)
        self.output_size = 2 * self.draw_size

    def draw(self, output: Tensor, noise: Tensor, out: Tensor) -> None:
        mean, free = output.chunk(2)
        torch.addcmul(mean, noise, free.tanh().exp_(), out=out)

    def log_probability(self, output: Tensor, draws: Tensor) -> Tensor:
        mean, free = output.chunk(2)
        self._offsets = free.tanh()
        log_std = self._offsets + self.parameters
        self._precision = log_std.neg().exp_()
        self._scores = (draws - mean).mul_(self._precision)
        self._squares = self._scores.square()
        return log_std.add_(self._squares, alpha=0.5).sum(0).neg_()

    def backward(self, weights: Tensor, entropy_weight: float) -> Tensor:
        by_log_std = (1 - self._squares).mul_(weights).sub_(entropy_weight / len(weights))
        torch.sum(by_log_std, 1, keepdim=True, out=self.gradient)
        by_mean = self._scores.mul_(weights).mul_(self._precision.neg_())
        return torch.cat([by_mean, torch.ops.aten.tanh_backward(by_log_std, self._offsets)])

    def deploy(self, output: Tensor) -> dict[str, np.ndarray]:
        """The mean action, and the entropy before clipping, in nats."""
        mean, free = output.chunk(2)
        return super().deploy(mean) | {"entropy": (free.tanh().sum(0) + self._level()).cpu().numpy()}

    def build(self, graph: Graph, output: str) -> dict[str, str]:
        node, size = graph.node, self.draw_size
        mean, free = (graph.columns(output, start, start + size) for start in (0, size))
        offset = node("ReduceSum", node("Tanh", free), np.array([1]), keepdims=0)
        return super().build(graph, mean) | {"entropy": node("Add", offset, self._level())}

    def _level(self) -> float:
        return float(self.parameters.sum()) + self.draw_size * _UNIT_ENTROPY


class Categorical:
    """A softmax over discrete actions, with the same methods as `Gaussian`."""

    def __init__(self, space: Discrete, device: torch.device) -> None:
        self.output_size, self.draw_size, self.first = int(space.n), 1, int(space.start)
        self.parameters = self.gradient = torch.zeros(0, device=device)

    def noise(self, steps: int, count: int, generator: torch.Generator) -> Tensor:
        # Adding Gumbel noise to logits and taking the largest draws from their softmax.
        noise = torch.empty(steps, self.output_size, count, device=generator.device)
        return noise.exponential_(generator=generator).log_().neg_()

    def draw(self, output: Tensor, noise: Tensor, out: Tensor) -> None:
        out.copy_((output + noise).argmax(0))

    def task_actions(self, draws: Tensor) -> np.ndarray:
        return draws[0].cpu().numpy().astype(np.int64) + self.first

    def log_probability(self, output: Tensor, draws: Tensor) -> Tensor:
        self._logs, self._choices = output.log_softmax(0), draws.long()
        return self._logs.gather(0, self._choices)[0]

    def backward(self, weights: Tensor, entropy_weight: float) -> Tensor:
        shares = self._logs.exp()
        entropy = -(shares * self._logs).sum(0)
        error = shares * (weights + entropy_weight / len(weights) * (self._logs + entropy))
        return error.scatter_add_(0, self._choices, -weights[None])

    def deploy(self, output: Tensor) -> dict[str, np.ndarray]:
        entropy = -(output.softmax(0) * output.log_softmax(0)).sum(0)
        return {ACTION: self.task_actions(output.argmax(0, keepdim=True)), "entropy": entropy.cpu().numpy()}

    def build(self, graph: Graph, output: str) -> dict[str, str]:
        choice = graph.node("ArgMax", output, axis=1, keepdims=0)
        terms = graph.node("Mul", graph.node("Softmax", output), graph.node("LogSoftmax", output))
        entropy = graph.node("Neg", graph.node("ReduceSum", terms, np.array([1]), keepdims=0))
        return {ACTION: graph.node("Add", choice, np.array(self.first)), "entropy": entropy}


Distribution = Gaussian | Categorical
