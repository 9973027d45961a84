"""Normalising observations by their running mean and standard deviation."""

import torch
from torch import Tensor

from entropy_training.graph import Graph

LIMIT = 10.0  # stds from the mean, beyond which observations look the same


class Normaliser:
    def __init__(self, size: int, device: torch.device) -> None:
        self.mean, self.scale = torch.zeros(size, device=device), torch.ones(size, device=device)
        self._moments = torch.zeros(3, size, dtype=torch.float64, device=device)  # count, mean, variance
        self._is_fixed = False

    def __call__(self, values: Tensor, out: Tensor | None = None) -> Tensor:
        return torch.clamp((values - self.mean).mul_(self.scale), -LIMIT, LIMIT, out=out)

    def fix(self, mean: Tensor, scale: Tensor) -> None:
        """Take these values, and ignore later updates. A trained actor depends on them."""
        self.mean[:], self.scale[:], self._is_fixed = mean, scale, True

    def update(self, rows: Tensor) -> None:
        if self._is_fixed:
            return
        count, mean, variance = self._moments
        rows = rows.double()
        new_mean = rows.mean(0)
        new_variance, shift = (rows - new_mean).square_().mean(0), new_mean - mean
        share = len(rows) / count.add_(len(rows))
        variance.lerp_(new_variance, share).add_(share * (1 - share) * shift**2)
        mean.add_(share * shift)
        self.mean.copy_(mean)
        # A channel that has not yet moved is left unscaled.
        self.scale.copy_(torch.where(variance > 1e-14, variance.rsqrt(), 1.0))

    def state_tensors(self) -> list[Tensor]:
        return [self.mean, self.scale, self._moments]

    def build(self, graph: Graph, values: str) -> str:
        return graph.node("Clip", graph.node("Mul", graph.node("Sub", values, self.mean), self.scale), -LIMIT, LIMIT)
