"""Behaviour cloning networks, which give a normalised action chunk in one pass."""

from collections.abc import Callable

import torch
from torch import Tensor

from entropy_training.learners.imitation.regressor import Regressor
from entropy_training.learners.imitation.settings import ImitationSettings

_MIN_STD = 0.02  # or the likelihood of a repeated action grows without bound


class Mean(Regressor):
    """Predicts the mean chunk."""

    noise_size = 0

    def __init__(
        self, features: Tensor, codes: Tensor, settings: ImitationSettings, generator: torch.Generator
    ) -> None:
        self._features, self._codes, self._size, self._components = features, codes, codes.shape[1], settings.components
        sizes = (features.shape[1], *settings.hidden, self._outputs())
        super().__init__(sizes, generator, settings.batch, settings.lr, settings.bfloat16)

    def __call__(self, features: Tensor) -> Tensor:
        return self._forward(features)[0]

    def _outputs(self) -> int:
        return self._size

    def _minibatch(self) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        rows = self._draw(self.batch, len(self._codes))
        return self._features[rows], lambda outputs: self._error(outputs, self._codes[rows])

    def _error(self, outputs: Tensor, codes: Tensor) -> Tensor:
        return self._squared_error(outputs, codes)


class Mixture(Mean):
    """A mixture density network, which outputs logits, means and stds. It acts by the heaviest component's mean."""

    def __call__(self, features: Tensor) -> Tensor:
        outputs, count, size = self._forward(features)[0], self._components, self._size
        heaviest = outputs[:, :count].ge(outputs[:, :count].amax(1, keepdim=True)).float()
        means = [outputs[:, count + index * size : count + (index + 1) * size] for index in range(count)]
        chosen = [mean * heaviest[:, index : index + 1] for index, mean in enumerate(means)]
        return sum(chosen[1:], chosen[0]) / heaviest.sum(1, keepdim=True)

    def _outputs(self) -> int:
        return self._components * (1 + 2 * self._size)

    def _error(self, outputs: Tensor, codes: Tensor) -> Tensor:
        """The gradient of the negative log likelihood."""
        count = self._components
        means, raw_stds = outputs[:, count:].unflatten(1, (2, count, self._size)).unbind(1)
        stds = torch.nn.functional.softplus(raw_stds) + _MIN_STD
        log_weights = outputs[:, :count].log_softmax(1)
        gaps = (means - codes[:, None]) / stds
        joint = log_weights - (gaps * gaps / 2 + stds.log()).sum(2)
        self.loss, shares = -float(joint.logsumexp(1).mean()), joint.softmax(1)
        by_mean, by_std = gaps / stds, (1 - gaps * gaps) / stds * raw_stds.sigmoid()
        parts = [(shares[:, :, None] * part).flatten(1) for part in (by_mean, by_std)]
        return torch.cat([log_weights.exp() - shares, *parts], 1) / len(codes)
