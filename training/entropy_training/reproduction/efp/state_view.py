"""Push-T from its observation alone, with no knowledge of the block's shape, the goal or any symmetry."""

import torch
from torch import Tensor

from entropy_training.learners.imitation.dataset import View


class StateView(View):
    """The observation, with the angle as its cosine and sine. A chunk is relative to the pusher's position."""

    def features(self, observations: Tensor) -> Tensor:
        angle = observations[:, 4:5]
        return torch.cat([observations[:, :4], angle.cos(), angle.sin(), observations[:, 5:]], 1)

    def encode(self, observations: Tensor, chunks: Tensor) -> Tensor:
        return chunks - self._origins(observations)

    def decode(self, observations: Tensor, codes: Tensor) -> Tensor:
        return codes + self._origins(observations)

    def _origins(self, observations: Tensor) -> Tensor:
        return torch.cat([observations[:, :2]] * self._chunk, 1)
