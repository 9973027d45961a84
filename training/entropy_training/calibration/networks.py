"""Fitting the monitor's two networks."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from typing_extensions import Self

from entropy_policies.risk_model import RISKS, Network
from entropy_training.learners.imitation.regressor import Regressor

_DIGITS = 4
_WARM_LR = 3e-3


class _Stored(Regressor):
    def starting_from(self, stored: Network | None) -> Self:
        """Go on from these weights, if any, with steps small enough to keep what they know."""
        if stored:
            for weight, values in zip(self.network.weights, dict(stored).values(), strict=True):
                weight.copy_(torch.tensor(values))
            self.lr, self.weight_decay = _WARM_LR, 0.0
        return self

    def stored(self) -> Network:
        hidden, output, shortcut = (weight.double().numpy().round(_DIGITS).tolist() for weight in self.network.weights)
        return Network(hidden=hidden, output=output, shortcut=shortcut)


class EntropyNetwork(_Stored):
    """Learns the spread of the dynamics model's next errors by their likelihood, and the reachability entropy.

    Args:
        features: [sample, feature], normalised.
        errors: [sample, response], in units of their usual size. NaN where nothing new was sensed.
        entropies: [sample]: the logarithm of one more than the steps to the goal.
        generator: Draws the weights and the minibatches.
    """

    def __init__(
        self, features: np.ndarray, errors: np.ndarray, entropies: np.ndarray, generator: torch.Generator
    ) -> None:
        super().__init__((features.shape[1], 24, errors.shape[1] + 1), generator, batch=384, lr=1e-2)
        self._features, self._entropies = torch.as_tensor(features), torch.as_tensor(entropies, dtype=torch.float32)
        self._squares = torch.as_tensor(errors, dtype=torch.float32).square() + 1e-4

    def _minibatch(self) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        rows = self._draw(self.batch, len(self._features))

        def grad(outputs: Tensor) -> Tensor:
            """Of z^2 / 2 + log(std) for each response, with outliers clipped, and of the entropy's squared error."""
            spreads = 1 - (self._squares[rows] * (-2 * outputs[:, :-1]).exp()).clamp(max=16)
            return torch.cat([spreads.nan_to_num() / 2, outputs[:, -1:] - self._entropies[rows, None]], 1) / len(rows)

        return self._features[rows], grad


class RiskNetwork(_Stored):
    """Logistic regression of the three risks, through one hidden layer.

    Args:
        groups: Pairs of inputs [sample, feature] and labels [sample, risk], which are NaN where unknown. Each pair
            gets an equal share of a minibatch.
        generator: Draws the weights, the minibatches and their noise.
    """

    # An episode gives many samples and only one outcome, so a network would soon know the episodes by heart.
    noise, decay, units = 0.25, 0.05, 48

    def __init__(self, groups: Sequence[tuple[np.ndarray, np.ndarray]], generator: torch.Generator) -> None:
        super().__init__((groups[0][0].shape[1], self.units, len(RISKS)), generator, batch=512, lr=1e-2)
        self._groups = [torch.as_tensor(np.hstack(group, dtype=np.float32)) for group in groups if len(group[0])]
        self._noises = self.noise * torch.randn(8 * self.batch, groups[0][0].shape[1], generator=generator)
        self.weight_decay = self.decay

    def _minibatch(self) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        each = self.batch // len(self._groups)
        rows = torch.cat([group[self._draw(each, len(group))] for group in self._groups])
        inputs, labels = rows[:, : -len(RISKS)], rows[:, -len(RISKS) :]
        noise = self._noises[self._draw(len(rows), len(self._noises))]
        return inputs + noise, lambda outputs: (outputs.sigmoid() - labels).nan_to_num() / len(rows)
