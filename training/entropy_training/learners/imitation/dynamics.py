"""The dynamics model, f(s, a): the state that follows an action, or a whole chunk of them."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from entropy_training.graph import Graph
from entropy_training.learners.imitation.regressor import Regressor, as_rows, normaliser_of
from entropy_training.learners.imitation.tracing import name_of, stand_in

_STD_ROWS = 8192


class Dynamics(Regressor):
    """A network that predicts the change of state, fitted by mean squared error on standardised targets.

    Args:
        states: [sample, number], in the task's own units.
        actions: The action, or the flattened chunk of actions, taken in each state.
        next_states: The state that followed.
        generator: Draws the weights and the minibatches, and sets the device.
        hidden: The widths of the hidden layers.
        batch: Samples in a minibatch.
        lr: The peak learning rate.
    """

    def __init__(
        self,
        states: np.ndarray | Tensor,
        actions: np.ndarray | Tensor,
        next_states: np.ndarray | Tensor,
        generator: torch.Generator,
        hidden: Sequence[int] = (64, 64),
        batch: int = 256,
        lr: float = 1e-2,
    ) -> None:
        states, actions, next_states = (as_rows(rows, generator.device) for rows in (states, actions, next_states))
        self._size, inputs, changes = states.shape[1], torch.cat([states, actions], 1), next_states - states
        super().__init__((inputs.shape[1], *hidden, self._size), generator, batch, lr)
        self.normaliser = normaliser_of(inputs)
        self._inputs, self._mean, self._std = self.normaliser(inputs), changes.mean(0), changes.std(0, correction=0)
        self._targets = (changes - self._mean) / self._std.clamp(min=1e-12)

    def __call__(self, states: Tensor, actions: Tensor) -> Tensor:
        return self.linearised(states, actions)[0]

    def linearised(self, states: Tensor, actions: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """Return the next states, and a function that backpropagates a gradient from them to the actions."""
        outputs, sums = self._forward(self.normaliser(torch.cat([states, actions], 1)))
        scale = self.normaliser.scale[self._size :]
        return (
            states + outputs * self._std + self._mean,
            lambda grad: self._backward(sums, grad * self._std, self._size) * scale,
        )

    def error_std(self) -> Tensor:
        """The root mean square error of each number of the state, on the training data."""
        every = max(1, len(self._inputs) // _STD_ROWS)
        errors = self._forward(self._inputs[::every])[0] - self._targets[::every]
        return (errors.square().mean(0).sqrt() * self._std).clamp(min=1e-6)

    def surprise(self, states: Tensor, actions: Tensor, next_states: Tensor) -> Tensor:
        """Each sample's RMS error in units of `error_std`. It is near 1 while the dynamics are unchanged."""
        errors = (next_states - self(states, actions)) / self.error_std()
        return ((errors * errors).sum(1) / self._size).sqrt()

    def build(self, graph: Graph, states: str, actions: str) -> str:
        """Write the prediction of the next states into an ONNX graph."""
        return name_of(self(stand_in(graph, states), stand_in(graph, actions)))

    def _minibatch(self) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        rows = self._draw(self.batch, len(self._inputs))
        return self._inputs[rows], lambda outputs: self._squared_error(outputs, self._targets[rows])
