"""Guidance: the way to change a chunk so that it leads to lower reachability entropy."""

import torch
from torch import Tensor

from entropy_training.learners.imitation.dynamics import Dynamics
from entropy_training.learners.imitation.lessons import Lessons
from entropy_training.learners.imitation.reachability import Reachability
from entropy_training.learners.imitation.settings import ImitationSettings

ENTROPY = "reachability_entropy"


class Guide:
    """Both of its models see the view's features, and learn from failures too."""

    def __init__(self, lessons: Lessons, settings: ImitationSettings, generator: torch.Generator) -> None:
        features, hidden = lessons.features, settings.head_hidden
        self.entropy = Reachability(
            features, lessons.steps_left, lessons.episodes, generator, hidden, settings.failure_weight
        )
        self.dynamics = Dynamics(features[lessons.starts], lessons.codes, features[lessons.ends], generator, hidden)

    def fit(self, updates: int, until: int | None = None) -> None:
        self.entropy.fit(updates, until)
        self.dynamics.fit(updates, until)

    def gradient(self, features: Tensor, codes: Tensor) -> Tensor:
        """Of H(f(s, a)), by a."""
        next_features, by_codes = self.dynamics.linearised(features, codes)
        return by_codes(self.entropy.gradient(next_features))

    def descent(self, features: Tensor, codes: Tensor, floor: float) -> Tensor:
        """Against the gradient. It has unit length where that is well above `floor`, and fades where H is flat."""
        gradient = self.gradient(features, codes)
        return -gradient / ((gradient * gradient).sum(1, keepdim=True) + floor**2).sqrt()
