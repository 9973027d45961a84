"""Task-specific encodings of observations and actions. Methods that take tensors are traced into the policy file."""

import torch
from torch import Tensor

from entropy_training.demonstrations.episodes import Episode

# By name, so that the product does not import the papers' experiments.
VIEWS = {"pusht": "entropy_training.reproduction.efp.block_view:BlockView"}


class View:
    """The identity encoding. Chunks are [sample, step * action]."""

    def __init__(self, chunk: int, device: torch.device) -> None:
        self._chunk, self._device = chunk, device

    def features(self, observations: Tensor) -> Tensor:
        return observations

    def encode(self, observations: Tensor, chunks: Tensor) -> Tensor:
        return chunks

    def decode(self, observations: Tensor, codes: Tensor) -> Tensor:
        return codes

    def variations(self, episode: Episode, hindsight: int) -> list[Episode]:
        """Augment one episode. Returns the episodes to learn from in its place."""
        return [episode]
