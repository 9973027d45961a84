"""Optimisers that step one flat vector of parameters, in a handful of operations."""

import torch
from torch import Tensor

from entropy_training.learners.mlp import Mlp, split_like


class Adam:
    def __init__(self, parameters: Tensor, gradient: Tensor, betas: tuple[float, float] = (0.9, 0.999)) -> None:
        self._parameters, self._gradient, self._betas = parameters, gradient, betas
        self._mean, self._square = torch.zeros_like(parameters), torch.zeros_like(parameters)
        self._steps = torch.zeros((), dtype=torch.int64)

    def step(self, rate: float) -> None:
        spread, correction = self._update_moments(self._gradient)
        self._parameters.addcdiv_(self._mean, spread, value=-rate * correction)

    def tensors(self) -> list[Tensor]:
        """All that changes as it steps, parameters included."""
        return [self._parameters, self._mean, self._square, self._steps]

    def _update_moments(self, gradient: Tensor) -> tuple[Tensor, float]:
        (first, second), steps = self._betas, int(self._steps.add_(1))
        self._mean.lerp_(gradient, 1 - first)
        self._square.mul_(second).addcmul_(gradient, gradient, value=1 - second)
        return self._square.sqrt().add_(1e-10), (1 - second**steps) ** 0.5 / (1 - first**steps)


class Soap(Adam):
    """Adam in the eigenbasis of each weight's row and column gradient covariances (SOAP; Vyas et al., 2024).

    A robot's observations are strongly correlated, and precise control lies in their small differences. Along those,
    plain Adam crawls.
    """

    def __init__(self, network: Mlp, betas: tuple[float, float] = (0.9, 0.99), refresh: int = 16) -> None:
        super().__init__(network.parameters, network.gradient, betas)
        self._network, self._refresh = network, refresh
        self._rotated = torch.zeros_like(network.parameters)
        self._rotated_parts = split_like(self._rotated, network.shapes)
        self._mean_parts = split_like(self._mean, network.shapes)
        self._square_parts = split_like(self._square, network.shapes)
        device = network.parameters.device
        self._covariances = [[torch.zeros(n, n, device=device) for n in shape] for shape in network.shapes]
        self._bases = [[torch.eye(n, device=device) for n in shape] for shape in network.shapes]
        self._inverse_bases = [[basis.T for basis in pair] for pair in self._bases]

    def step(self, rate: float) -> None:
        network, steps = self._network, int(self._steps)
        if steps % 2 == 0:
            for gradient, (rows, columns) in zip(network.gradients, self._covariances, strict=True):
                transposed = gradient.T
                rows.addmm_(gradient, transposed, beta=0.97)
                columns.addmm_(transposed, gradient, beta=0.97)
        # Early on, the covariances change quickly.
        if steps % self._refresh == 0 or (steps < self._refresh and steps % 4 == 0):
            self._refresh_bases()
        layers = list(zip(self._rotated_parts, self._bases, self._inverse_bases, strict=True))
        for gradient, (rotated, (_, right), (left_inverse, _)) in zip(network.gradients, layers, strict=True):
            torch.mm(torch.mm(left_inverse, gradient), right, out=rotated)
        spread, correction = self._update_moments(self._rotated)
        torch.div(self._mean, spread, out=self._rotated)
        for weight, (rotated, (left, _), (_, right_inverse)) in zip(network.weights, layers, strict=True):
            weight.addmm_(torch.mm(left, rotated), right_inverse, alpha=-rate * correction)

    def tensors(self) -> list[Tensor]:
        return [*super().tensors(), *(matrix for pair in self._covariances + self._bases for matrix in pair)]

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
