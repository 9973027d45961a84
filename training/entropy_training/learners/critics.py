"""The off-policy learners' Q function: the minimum over one or two networks, each with a target network."""

from functools import reduce

import torch
from torch import Tensor

from entropy_training.graph import Graph
from entropy_training.learners.mlp import Mlp
from entropy_training.learners.off_policy_settings import OffPolicySettings
from entropy_training.learners.optimisers import make_optimiser

_PIECE = 800  # samples whose activations stay in cache


class Critics:
    """Q networks from [action, observation, 1] by sample to values [1, sample], which the next call may overwrite."""

    def __init__(
        self, observation_size: int, action_size: int, settings: OffPolicySettings, generator: torch.Generator
    ) -> None:
        self._action_size = action_size
        sizes = [action_size + observation_size, *settings.critic, 1]
        self.networks = [Mlp(sizes, 0.1, False, generator, settings.bfloat16) for _ in range(settings.critics)]
        self._targets = [Mlp(sizes, 0.1, False, generator, settings.bfloat16) for _ in range(settings.critics)]
        self._optimisers = [make_optimiser(settings.optimiser, network, refresh=32) for network in self.networks]
        # A running mean, so a NaN or an infinity persists until it is checked.
        self.loss = torch.zeros(1, 1, device=generator.device)
        self.start_from(self)

    def start_from(self, other: "Critics") -> None:
        for network, target, source in zip(self.networks, self._targets, other.networks, strict=True):
            target.parameters.copy_(network.parameters.copy_(source.parameters))

    def value(self, inputs: Tensor) -> Tensor:
        """Compute Q in float32. bfloat16 would round away the differences between nearby actions."""
        value = inputs.new_empty(1, inputs.shape[1])
        for piece, out in zip(inputs.split(_PIECE, dim=1), value.split(_PIECE, dim=1), strict=True):
            out.copy_(reduce(torch.minimum, [network.forward(piece, exact=True) for network in self.networks]))
        return value

    def target_value(self, inputs: Tensor) -> Tensor:
        return reduce(torch.minimum, [target.forward(inputs) for target in self._targets])

    def action_grad(self, inputs: Tensor) -> Tensor:
        """The gradient of Q with respect to the action."""
        values = [network.forward(inputs) for network in self.networks]
        first = (values[0] <= values[-1]).float()
        grad = self.networks[0].input_gradient(first, self._action_size)
        if len(values) == 2:
            grad += self.networks[1].input_gradient(1 - first, self._action_size)
        return grad

    def fit(self, inputs: Tensor, target_q: Tensor, lr: float, tau: float) -> None:
        """Take a step on sum((Q - target_q)^2) / 2, and move the target networks by `tau`."""
        for network, target, optimiser in zip(self.networks, self._targets, self._optimisers, strict=True):
            errors = network.forward(inputs).sub_(target_q)
            self.loss.addmm_(errors, errors.T, beta=0.9, alpha=0.1 / errors.shape[1])
            network.backward(inputs, errors)
            optimiser.step(lr)
            target.parameters.lerp_(network.parameters, tau)

    def state_tensors(self) -> list[Tensor]:
        learned = [tensor for optimiser in self._optimisers for tensor in optimiser.state_tensors()]
        return learned + [target.parameters for target in self._targets]

    def double_value(self, inputs: Tensor) -> Tensor:
        """Compute Q in float64, for differences that float32 would round away."""
        values = []
        for network in self.networks:
            below = inputs[:-1]
            for weight in network.weights:
                value = torch.addmm(weight[:, -1:].double(), weight[:, :-1].double(), below)
                below = value.relu()
            values.append(value)
        return reduce(torch.minimum, values)

    def build(self, graph: Graph, inputs: str) -> str:
        """Write `double_value` into an ONNX graph."""
        return graph.node("Min", *(network.build(graph, inputs, double=True) for network in self.networks))
