"""A recurrent actor, with backpropagation through time written out. Arrays are [number, environment].

    gate, candidate = tanh(cell @ [last state, input, 1])
    state = last state + (1 + gate) / 2 * (candidate - last state)
    gain, value = tanh(layer @ [input, 1, state])
    hidden = (1 + gain) * value
    output = head @ [input, 1, state, hidden]

It is a GRU without the reset gate, and then a gated linear unit, whose product lets the state schedule the gains.
The state stays between -1 and 1, so it cannot wind up. Steps run in NumPy, whose calls cost a third of torch's at these
sizes.
"""

import numpy as np
import torch
from torch import Tensor

from entropy_training.graph import Graph
from entropy_training.learners.mlp import split_like

_TIME_CONSTANTS = 1.5, 100.0  # steps: the range that the state's units begin with
_OUTPUT_GAIN = 0.01


class RecurrentActor:
    """The network, whose parameters and gradient are each one flat vector.

    Args:
        inputs: The size of an observation.
        state: The size of the recurrent state.
        hidden: The width of the layer after it.
        outputs: The size of an output.
    """

    def __init__(self, inputs: int, state: int, hidden: int, outputs: int, generator: torch.Generator) -> None:
        self.inputs, self.state, self.hidden = inputs, state, hidden
        read = inputs + 1 + state
        self.shapes = [(2 * state, read), (2 * hidden, read), (outputs, read + hidden)]
        self.parameters = torch.zeros(sum(rows * columns for rows, columns in self.shapes))
        self.gradient = torch.zeros_like(self.parameters)
        self.weights, self.gradients = split_like(self.parameters, self.shapes), split_like(self.gradient, self.shapes)
        for weight, gain in zip(self.weights, (0.5, 0.5, _OUTPUT_GAIN), strict=True):
            weight.normal_(0, gain / read**0.5, generator=generator)
        gates = self.weights[0][:state].mul_(0.2)
        gates[:, -1] = torch.from_numpy(np.arctanh(2 / np.geomspace(*_TIME_CONSTANTS, state) - 1))

    def __call__(self, inputs: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One step's outputs and next states."""
        window = Unrolled(self, 1, inputs.shape[1])
        window.inputs[0], window.last_states[0] = inputs, states
        return window.forward(0), window.states[0]

    def build(self, graph: Graph, inputs: str, last: str) -> tuple[str, str]:
        """Write `__call__` into a graph, where values are [sample, number]."""
        node, size = graph.node, self.state

        def halves(values: str, half: int) -> list[str]:
            squashed = node("Tanh", values)
            return [graph.columns(squashed, start, start + half) for start in (0, half)]

        def product(weight: Tensor, bias: int, *parts: str) -> str:
            others = torch.cat([weight[:, :bias], weight[:, bias + 1 :]], dim=1)
            return node("Gemm", node("Concat", *parts, axis=1), others, weight[:, bias], transB=1)

        gate, candidate = halves(product(self.weights[0], size + self.inputs, last, inputs), size)
        change = node("Mul", node("Sub", candidate, last), node("Add", node("Mul", gate, 0.5), 0.5))
        state = node("Add", last, change)
        gain, value = halves(product(self.weights[1], self.inputs, inputs, state), self.hidden)
        hidden = node("Mul", node("Add", gain, 1.0), value)
        return product(self.weights[2], self.inputs, inputs, state, hidden), state


class Unrolled:
    """An actor's activations over a window of steps, [step, number, environment], and their gradients.

    For each step in turn, fill in `inputs` and `last_states`, and call `forward`. Then call `begin_backward`,
    `backward` for each step in reverse, and `set_gradient`.
    """

    def __init__(self, actor: RecurrentActor, length: int, count: int) -> None:
        self._actor, self._weights = actor, [weight.numpy() for weight in actor.weights]
        size, hidden, read = actor.state, actor.hidden, actor.shapes[0][1]
        # Rows: last state, input, 1, state, hidden. Each layer reads a run of them.
        self._rows = rows = np.ones((length, size + read + hidden, count), np.float32)
        self._reads = rows[:, :read], rows[:, size:-hidden], rows[:, size:]
        self.last_states, self.inputs = rows[:, :size], rows[:, size : read - 1]
        self.states, self._hidden = rows[:, read:-hidden], rows[:, -hidden:]
        self._errors = [np.zeros((length, outputs, count), np.float32) for outputs, _ in actor.shapes]
        self._cell, self._layer, self.outputs = map(np.zeros_like, self._errors)
        self.output_errors = self._errors[2]
        self._carried = np.zeros((size, count), np.float32)

    def forward(self, step: int) -> np.ndarray:
        cell, last, state, hidden = self._cell[step], self.last_states[step], self.states[step], self._hidden[step]
        np.tanh(self._weights[0].dot(self._reads[0][step], cell), cell)
        gate = cell[: len(last)]
        gate *= 0.5
        gate += 0.5
        np.subtract(cell[len(last) :], last, state)
        state *= gate
        state += last
        layer = self._layer[step]
        np.tanh(self._weights[1].dot(self._reads[1][step], layer), layer)
        gain = layer[: len(hidden)]
        gain += 1
        np.multiply(gain, layer[len(hidden) :], hidden)
        return self._weights[2].dot(self._reads[2][step], self.outputs[step])

    def begin_backward(self, learned: int) -> None:
        """Prepare for `backward`. Only the first `learned` outputs pass their error on to the layers below."""
        gate, candidate = np.split(self._cell, 2, axis=1)
        gain, value = np.split(self._layer, 2, axis=1)
        self._kept = 1 - gate
        self._layer_slopes = np.stack([self._hidden * (2 - gain), gain * (1 - value**2)], axis=1)
        by_gate = 2 * gate * self._kept * (candidate - self.last_states)
        self._cell_slopes = np.stack([by_gate, gate * (1 - candidate**2)], axis=1)
        cell, layer, head = self._weights
        self._learned, self._transposed = learned, (cell.T.copy(), layer.T.copy(), head[:learned].T.copy())
        self._carried[:] = 0

    def backward(self, step: int, ended: np.ndarray | None) -> np.ndarray:
        """Return the gradient of a step's inputs, given its `output_errors`. `ended` masks episodes that end there."""
        size, inputs, carried = self._actor.state, self._actor.inputs, self._carried
        cell_errors, layer_errors = self._errors[0][step], self._errors[1][step]
        if ended is not None:
            carried[:, ended] = 0
        above = self._transposed[2].dot(self.output_errors[step, : self._learned])
        slopes = self._layer_slopes[step]
        np.multiply(slopes, above[-self._actor.hidden :], layer_errors.reshape(slopes.shape))
        middle = self._transposed[1].dot(layer_errors)
        middle += above[: len(middle)]
        carried += middle[-size:]
        np.multiply(self._cell_slopes[step], carried, cell_errors.reshape(2, *carried.shape))
        below = self._transposed[0].dot(cell_errors)
        carried *= self._kept[step]
        carried += below[:size]
        return middle[:inputs] + below[size:-1]

    def set_gradient(self, weights: np.ndarray) -> None:
        """Set the actor's `gradient`: the sum over the steps, with these weights on the environments."""
        for errors, read, gradient in zip(self._errors, self._reads, self._actor.gradients, strict=True):
            errors *= weights
            torch.sum(torch.from_numpy(errors) @ torch.from_numpy(read).mT, 0, out=gradient)
