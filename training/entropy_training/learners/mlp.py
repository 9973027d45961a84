"""A small ReLU network with its backward pass written out.

At these sizes autograd's bookkeeping and allocation cost more than the arithmetic. Activations are [feature, sample],
which makes narrow layers several times quicker, and end in a row of ones, so that a bias is a weight's last column.
"""

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import pairwise

import torch
from torch import Tensor

from entropy_training.graph import Graph

_HAS_WIDE_KERNELS = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
_WIDE = 128  # below this, setting up a oneDNN call costs more than it saves
_relu_backward = torch.ops.aten.threshold_backward.grad_input


def _rough_product(left: Tensor, right: Tensor, out: Tensor) -> Tensor:
    """`torch.mm` with operands and result rounded to bfloat16. It accumulates in float32."""
    if right.shape[1] < _WIDE:
        return torch.mm(left, right, out=out)
    return out.copy_(torch.mm(left.bfloat16(), right.bfloat16()))


def _wide_product(left: Tensor, right: Tensor, out: Tensor) -> Tensor:
    """Multiply through oneDNN, and return the result, which may not be `out`. On AMD, MKL takes up to twice as long."""
    if right.shape[1] < _WIDE:
        return torch.mm(left, right, out=out)
    weight = right.T if right.is_contiguous() else right.T.contiguous()  # on a slice, oneDNN is a hundred times slower
    return torch.ops.mkldnn._linear_pointwise(left, weight, None, "none", [], "")


def split_like(flat: Tensor, shapes: Sequence[tuple[int, int]]) -> list[Tensor]:
    """View one flat vector as matrices of these shapes, so that one operation can update them all."""
    parts = flat.split([rows * columns for rows, columns in shapes])
    return [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]


def with_ones(rows: Tensor) -> Tensor:
    """Convert rows [sample, feature] to a network's inputs [feature + 1, sample]."""
    return torch.nn.functional.pad(rows, (0, 1), value=1.0).T


class _Workspace:
    """Buffers and their views for one batch size. Making a view takes as long as a small product."""

    def __init__(self, sizes: Sequence[int], device: torch.device, batch: int) -> None:
        self.padded = [torch.ones(size + 1, batch, device=device) for size in sizes[1:-1]]
        self.transposed = [padded.T for padded in self.padded]
        self.hidden = [padded[:-1] for padded in self.padded]
        self.errors = [torch.empty_like(hidden) for hidden in self.hidden]
        self.output = torch.empty(sizes[-1], batch, device=device)


class Mlp:
    """A multilayer perceptron whose parameters and gradient are each one flat vector.

    With `shortcut`, a linear skip connection runs from input to output, stored as the last weight. With `bfloat16`,
    products between wide hidden layers are rounded to bfloat16. Weights, inputs and outputs stay in float32.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        output_gain: float,
        shortcut: bool,
        generator: torch.Generator,
        bfloat16: bool = False,
    ) -> None:
        self.sizes, self.shortcut = tuple(sizes), shortcut and len(sizes) > 2
        self.shapes = [(outputs, inputs + 1) for inputs, outputs in pairwise(sizes)]
        self._depth = len(self.shapes) - 1
        self.shapes += [(sizes[-1], sizes[0] + 1)] * self.shortcut
        self.parameters = torch.zeros(sum(rows * columns for rows, columns in self.shapes), device=generator.device)
        self.gradient = torch.zeros_like(self.parameters)
        self.weights, self.gradients = split_like(self.parameters, self.shapes), split_like(self.gradient, self.shapes)
        self._backward_weights = [weight[:, :-1].T for weight in self.weights]
        wide = _HAS_WIDE_KERNELS and generator.device.type == "cpu"
        self._exact_products = [_wide_product if wide and min(shape) >= _WIDE else torch.mm for shape in self.shapes]
        self._products = [
            _rough_product if bfloat16 and 0 < layer < self._depth and min(self.shapes[layer]) >= _WIDE else product
            for layer, product in enumerate(self._exact_products)
        ]
        self._workspace = lru_cache(maxsize=8)(partial(_Workspace, self.sizes, generator.device))
        for weight, gain in zip(self.weights, [math.sqrt(2)] * self._depth + [output_gain], strict=False):
            weight[:, :-1] = torch.nn.init.orthogonal_(weight[:, :-1].clone(), gain, generator)

    def forward(self, inputs: Tensor, exact: bool = False) -> Tensor:
        """Map inputs [input + 1, sample] to [output, sample], which the next call of that batch size overwrites."""
        work, below = self._workspace(inputs.shape[1]), inputs
        products = self._exact_products if exact else self._products
        for layer in range(self._depth):
            hidden = work.hidden[layer]
            torch.clamp_min(products[layer](self.weights[layer], below, out=hidden), 0, out=hidden)
            below = work.padded[layer]
        torch.mm(self.weights[self._depth], below, out=work.output)
        return work.output.addmm_(self.weights[-1], inputs) if self.shortcut else work.output

    def backward(self, inputs: Tensor, error: Tensor) -> None:
        """Set `gradient`, given the loss's gradient `error` with respect to the output of the last `forward`."""
        work, transposed = self._workspace(inputs.shape[1]), inputs.T
        if self.shortcut:
            torch.mm(error, transposed, out=self.gradients[-1])
        for layer in reversed(range(self._depth)):
            gradient = self.gradients[layer + 1]
            gradient.copy_(self._products[layer + 1](error, work.transposed[layer], out=gradient))
            error = self._error_below(layer, error, work)
        torch.mm(error, transposed, out=self.gradients[0])

    def input_gradient(self, error: Tensor, count: int) -> Tensor:
        """Backpropagate `error` from the output of the last `forward` to its first `count` inputs."""
        work, below = self._workspace(error.shape[1]), error
        for layer in reversed(range(self._depth)):
            below = self._error_below(layer, below, work)
        gradient = torch.mm(self._backward_weights[0][:count], below)
        return gradient.addmm_(self._backward_weights[-1][:count], error) if self.shortcut else gradient

    def _error_below(self, layer: int, error: Tensor, work: _Workspace) -> Tensor:
        error = self._products[layer + 1](self._backward_weights[layer + 1], error, out=work.errors[layer])
        return _relu_backward(error, work.hidden[layer], 0, grad_input=error)

    def rescale_output(self, factor: Tensor, shift: Tensor) -> None:
        """Change the weights so that the output becomes factor * output + shift."""
        for weight in self.weights[self._depth :]:
            weight.mul_(factor)
        self.weights[-1][:, -1] += shift

    def build(self, graph: Graph, inputs: str, double: bool = False) -> str:
        def layer(below: str, weight: Tensor) -> str:
            parts = (weight[:, :-1], weight[:, -1])
            return graph.node("Gemm", below, *(map(graph.double, parts) if double else parts), transB=1)

        value = inputs
        for weight in self.weights[: self._depth]:
            value = graph.node("Relu", layer(value, weight))
        value = layer(value, self.weights[self._depth])
        return graph.node("Add", value, layer(inputs, self.weights[-1])) if self.shortcut else value
