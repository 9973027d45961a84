"""Optimisers that step one flat vector of parameters, in a handful of operations."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

from entropy_training.learners.mlp import split_like


class Network(Protocol):
    """A flat vector of parameters and one of their gradient, each with views as matrices of these shapes."""

    parameters: Tensor
    gradient: Tensor
    shapes: list[tuple[int, int]]
    weights: list[Tensor]
    gradients: list[Tensor]


class Adam:
    def __init__(self, parameters: Tensor, gradient: Tensor, betas: tuple[float, float] = (0.9, 0.999)) -> None:
        self._parameters, self._gradient, self._betas = parameters, gradient, betas
        self._mean, self._square = torch.zeros_like(parameters), torch.zeros_like(parameters)
        self._steps = torch.zeros((), dtype=torch.int64)
        # The fused kernel counts steps in float32. A huge count turns its bias correction off, and `_move` applies it.
        self._late = [torch.tensor(1e9, device=parameters.device)]

    def step(self, lr: float) -> None:
        self._move(self._parameters, self._gradient, lr)

    def state_tensors(self) -> list[Tensor]:
        """Every tensor that a step changes, the parameters included."""
        return [self._parameters, self._mean, self._square, self._steps]

    def _move(self, values: Tensor, gradient: Tensor, lr: float) -> None:
        (first, second), steps = self._betas, int(self._steps) + 1
        self._steps.fill_(steps)
        torch._fused_adam_(
            [values],
            [gradient],
            [self._mean],
            [self._square],
            [],
            self._late,
            lr=lr * (1 - second**steps) ** 0.5 / (1 - first**steps),
            beta1=first,
            beta2=second,
            weight_decay=0.0,
            eps=1e-10,
            amsgrad=False,
            maximize=False,
        )


def _transposed(matrices: Sequence[Tensor]) -> list[Tensor]:
    return [matrix.T for matrix in matrices]


class Soap(Adam):
    """Adam in the eigenbasis of each weight's row and column gradient covariances (SOAP; Vyas et al., 2024).

    A robot's observations are strongly correlated, and precise control lies in their small differences. Along those,
    plain Adam crawls.
    """

    def __init__(self, network: Network, betas: tuple[float, float] = (0.9, 0.99), refresh: int = 16) -> None:
        super().__init__(network.parameters, network.gradient, betas)
        self._refresh = refresh
        self._rotated, self._change = torch.zeros_like(network.parameters), torch.zeros_like(network.parameters)
        self._mean_parts = split_like(self._mean, network.shapes)
        self._square_parts = split_like(self._square, network.shapes)
        device = network.parameters.device
        self._covariances = [[torch.zeros(n, n, device=device) for n in shape] for shape in network.shapes]
        self._bases = [[torch.eye(n, device=device) for n in shape] for shape in network.shapes]
        # The operands of `step`, since a view or a new tensor takes as long as a small product.
        halfway = [torch.empty_like(weight) for weight in network.weights]
        lefts, rights = zip(*self._bases, strict=True)
        gradients, rotated = network.gradients, split_like(self._rotated, network.shapes)
        changes = split_like(self._change, network.shapes)
        self._products = list(zip(gradients, _transposed(gradients), self._covariances, strict=True))
        self._into_bases = list(zip(_transposed(lefts), gradients, rights, halfway, rotated, strict=True))
        self._out_of_bases = list(zip(lefts, changes, _transposed(rights), halfway, network.weights, strict=True))

    def step(self, lr: float) -> None:
        steps = int(self._steps)
        if steps % 2 == 0:
            for gradient, transposed, (rows, columns) in self._products:
                rows.addmm_(gradient, transposed, beta=0.97)
                columns.addmm_(transposed, gradient, beta=0.97)
        # Early on, the covariances change quickly.
        if steps % self._refresh == 0 or (steps < self._refresh and steps % 4 == 0):
            self._refresh_bases()
        for left, gradient, right, halfway, rotated in self._into_bases:
            torch.mm(torch.mm(left, gradient, out=halfway), right, out=rotated)
        self._move(self._change.zero_(), self._rotated, lr)
        for left, change, right, halfway, weight in self._out_of_bases:
            weight.addmm_(torch.mm(left, change, out=halfway), right)

    def state_tensors(self) -> list[Tensor]:
        return [*super().state_tensors(), *(matrix for pair in self._covariances + self._bases for matrix in pair)]

    def _refresh_bases(self) -> None:
        for covariances, bases, mean, square in zip(
            self._covariances, self._bases, self._mean_parts, self._square_parts, strict=True
        ):
            turns = []
            for covariance, basis in zip(covariances, bases, strict=True):
                # One step of power iteration follows the eigenvectors. The ridge keeps dead units out of denormals.
                image = torch.addmm(basis, covariance / (covariance.trace() + 1e-30), basis, beta=1e-7)
                order = (basis * image).sum(0).argsort(descending=True)
                new = torch.linalg.qr(image[:, order]).Q
                turns.append(basis.T @ new)
                basis.copy_(new)
            left, right = turns
            mean.copy_(left.T @ mean @ right)
            square.copy_(left.T.square() @ square @ right.square())


def make_optimiser(name: str, network: Network, refresh: int = 16) -> Adam:
    """Make `adam`, or `soap` with its eigenbases refreshed every `refresh` steps."""
    return Soap(network, refresh=refresh) if name == "soap" else Adam(network.parameters, network.gradient)
