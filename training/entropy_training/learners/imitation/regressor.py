"""A network that is fitted to fixed arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear
from typing_extensions import Self

from entropy_training.learners.mlp import Mlp, with_ones
from entropy_training.learners.normaliser import Normaliser
from entropy_training.learners.optimisers import Soap

_WARM_UP = 20  # updates
_FINAL_LR_SHARE = 0.02
# A ReLU's slope is taken to rise over this range of its input. With a step, two runtimes that round differently would
# now and then disagree on a gradient.
_KINK = 0.05


def as_rows(values: np.ndarray | Tensor, device: torch.device) -> Tensor:
    return torch.as_tensor(values, dtype=torch.float32, device=device)


def normaliser_of(rows: Tensor) -> Normaliser:
    normaliser = Normaliser(rows.shape[1], rows.device)
    normaliser.update(rows)
    return normaliser


class Regressor(ABC):
    """Supervised training of an `Mlp`. `_forward` and `_backward` take tensors or `tracing.stand_in`s."""

    def __init__(
        self, sizes: Sequence[int], generator: torch.Generator, batch: int, lr: float, bfloat16: bool = False
    ) -> None:
        self.network = Mlp(sizes, 0.1, True, generator, bfloat16)
        self.generator, self.batch, self.lr = generator, batch, lr
        self.weight_decay = self.loss = 0.0
        self._optimiser = Soap(self.network, (0.95, 0.99), refresh=32)
        self._updates = torch.zeros((), dtype=torch.int64)

    @property
    def updates(self) -> int:
        return int(self._updates)

    def fit(self, updates: int, until: int | None = None) -> Self:
        """Continue a learning rate schedule of `updates` steps, to its end or to step `until`."""
        for update in range(self.updates, updates if until is None else until):
            rows, error_of = self._minibatch()
            inputs = with_ones(rows)
            self.network.backward(inputs, error_of(self.network.forward(inputs).T).T.contiguous())
            lr = self.lr * min((update + 1) / _WARM_UP, max(_FINAL_LR_SHARE, 1 - update / updates))
            self._optimiser.step(lr)
            if self.weight_decay:
                self.network.parameters.mul_(1 - lr * self.weight_decay)
            self._updates += 1
        return self

    def state_tensors(self) -> list[Tensor]:
        return [*self._optimiser.state_tensors(), self._updates]

    @abstractmethod
    def _minibatch(self) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """Draw inputs. Also returns a function that maps their outputs to the loss's gradient, and sets `loss`."""

    def _draw(self, count: int, among: int) -> Tensor:
        return torch.randint(among, (count,), generator=self.generator, device=self.generator.device)

    def _squared_error(self, outputs: Tensor, targets: Tensor, weights: Tensor | float = 1.0) -> Tensor:
        gaps = outputs - targets
        error = gaps * (weights * 2 / gaps.numel())
        self.loss = float((error * gaps).sum()) / 2
        return error

    def _forward(self, rows: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return the outputs, and each hidden layer's pre-activations."""
        weights, depth = self.network.weights, len(self.network.sizes) - 2
        sums, value = [], rows
        for weight in weights[:depth]:
            sums.append(_layer(value, weight))
            value = sums[-1].relu()
        outputs = _layer(value, weights[depth])
        return outputs + _layer(rows, weights[-1]) if self.network.shortcut else outputs, sums

    def _backward(self, sums: Sequence[Tensor], grad: Tensor, first: int = 0) -> Tensor:
        """Backpropagate a gradient from the outputs to the inputs from column `first` on."""
        weights, below = self.network.weights, grad
        for layer in reversed(range(len(sums))):
            below = linear(below, weights[layer + 1][:, :-1].T) * (sums[layer] / _KINK + 0.5).clamp(0.0, 1.0)
        below = linear(below, weights[0][:, first:-1].T)
        return below + linear(grad, weights[-1][:, first:-1].T) if self.network.shortcut else below


def _layer(rows: Tensor, weight: Tensor) -> Tensor:
    return linear(rows, weight[:, :-1], weight[:, -1])
