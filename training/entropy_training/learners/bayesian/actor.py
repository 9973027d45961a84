"""A policy that is linear in its features: the normalised observation, random Fourier features of it, and a one."""

import math

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from torch import Tensor

from entropy_sim.errors import InputError
from entropy_sim.task import TaskSpec
from entropy_training.graph import Graph
from entropy_training.learners.bayesian.doubles import constant
from entropy_training.learners.bayesian.heads import Head, Softmax, Squashed
from entropy_training.learners.bayesian.settings import STD_RANGE
from entropy_training.learners.normaliser import Normaliser

MAX_PARAMETERS = 512  # an update costs O(steps * n^2 + n^3)
_WAVE_FREQUENCY = 2.0  # radians for a std of the observation
_HALVINGS = 30


def make_head(spec: TaskSpec, waves: int, device: torch.device) -> Head:
    """Make the action distribution for a task. Raises InputError if its actions or its size do not suit."""
    space = spec.action_space
    if isinstance(space, Box) and not (space.is_bounded() and np.issubdtype(space.dtype, np.floating)):
        raise InputError(f"task '{spec.name}': a Box of actions must be continuous and bounded, not {space}; use ppo")
    head = Softmax(space, device) if isinstance(space, Discrete) else Squashed(space, device)
    count = head.size * (len(spec.observations) + waves + 1) + head.log_stds
    if count > MAX_PARAMETERS:
        raise InputError(
            f"task '{spec.name}': a policy with {head.size} outputs, {len(spec.observations)} observations and {waves}"
            f" waves has {count} parameters, and the Fisher kernel takes {MAX_PARAMETERS} at most; use ppo or sac"
        )
    return head


class Actor:
    """The linear policy. Its parameters are the weights row by row. A log std's row has only a bias."""

    def __init__(self, spec: TaskSpec, waves: int, std: float, generator: torch.Generator) -> None:
        size, device = len(spec.observations), generator.device
        self.head = head = make_head(spec, waves, device)
        self.normaliser = Normaliser(size, device)
        self.weights = torch.zeros(head.size + head.log_stds, size + waves + 1, dtype=torch.float64, device=device)
        self.weights[head.size :, -1] = math.log(std)
        self._frequencies = self.weights.new_empty(size, waves).normal_(
            0, _WAVE_FREQUENCY / size**0.5, generator=generator
        )
        self._phases = self.weights.new_empty(waves).uniform_(0, math.tau, generator=generator)
        free = torch.ones_like(self.weights)
        free[head.size :, :-1] = 0
        self._free = free.ravel().nonzero()[:, 0]

    def states(self, observations: Tensor) -> Tensor:
        return self.normaliser(observations).double()

    def features(self, states: Tensor) -> Tensor:
        if len(self._phases):
            states = torch.cat([states, torch.addmm(self._phases, states, self._frequencies).sin_()], 1)
        return torch.nn.functional.pad(states, (0, 1), value=1.0)

    def outputs(self, features: Tensor) -> Tensor:
        return torch.nn.functional.linear(features, self.weights)

    def by_parameters(self, features: Tensor, by_outputs: Tensor) -> Tensor:
        """Turn each sample's gradient by the outputs into its gradient by the parameters."""
        size = self.head.size
        return torch.cat([(by_outputs[:, :size, None] * features[:, None]).flatten(1), by_outputs[:, size:]], 1)

    def fisher(self, features: Tensor) -> Tensor:
        """The Fisher matrix: the score's covariance, exact over actions and averaged over these states."""
        diagonals, shares = self.head.fisher(self.outputs(features))
        blocks = torch.block_diag(*(features.T @ (features * diagonal[:, None]) for diagonal in diagonals.T))
        shares = self.by_parameters(features, shares)
        return (blocks[self._free][:, self._free] - shares.T @ shares) / len(features)

    def renormalise(self, observations: Tensor) -> None:
        """Update the normaliser, and adjust the weights so that the policy's linear part stays the same."""
        normaliser = self.normaliser
        mean, scale = normaliser.mean.double(), normaliser.scale.double()
        normaliser.update(observations)
        grads = self.weights[:, : len(mean)]
        self.weights[:, -1] += grads @ ((normaliser.mean - mean) * scale)
        grads *= scale / normaliser.scale

    def move(self, change: Tensor, features: Tensor, kl: float) -> float:
        """Add `change`, halved until the mean KL divergence on these states is within `kl`. Returns that divergence."""
        start, before = self.weights.clone(), self.outputs(features)
        for halvings in range(_HALVINGS):
            self.weights.view(-1).index_add_(0, self._free, change, alpha=0.5**halvings)
            self.weights[self.head.size :, -1].clamp_(*np.log(STD_RANGE))
            if (divergence := float(self.head.divergence(before, self.outputs(features)).mean())) <= kl:
                return divergence
            self.weights.copy_(start)
        return 0.0

    def state_tensors(self) -> list[Tensor]:
        return [self.weights, self._frequencies, self._phases, *self.normaliser.state_tensors()]

    def build(self, graph: Graph, states: str) -> str:
        """Write the map from states to outputs into an ONNX graph, in float64."""
        if len(self._phases):
            angles = graph.node("Gemm", states, constant(graph, self._frequencies), constant(graph, self._phases))
            states = graph.node("Concat", states, graph.node("Sin", angles), axis=1)
        return graph.node("Gemm", states, constant(graph, self.weights[:, :-1].T), constant(graph, self.weights[:, -1]))
