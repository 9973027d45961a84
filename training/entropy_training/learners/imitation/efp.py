"""Entropic Flow Policy: a sampler whose noise shrinks with reachability entropy, and whose every step descends it."""

from torch import Tensor

from entropy_training.learners.imitation.imitator import Imitator
from entropy_training.learners.imitation.sampler import Sampler

FULL_ENTROPY = 3.0  # some 19 steps from the goal. From there on, noise and guidance have their full size.
SAMPLER_TOLERANCE = 1e-3  # between two modes, each step of a sampler magnifies the rounding of those before


class Efp(Imitator):
    chooser_class, guided, tolerance = Sampler, True, SAMPLER_TOLERANCE

    def _codes(self, features: Tensor, noise: Tensor, entropy: Tensor) -> Tensor:
        settings, guide, scale = self.settings, self.guide, (entropy / FULL_ENTROPY).clamp(0.0, 1.0)
        assert guide is not None
        strength = scale * settings.guidance

        def push(codes: Tensor) -> Tensor:
            return strength * guide.descent(features, codes, settings.gradient_floor)

        noise = noise * scale if settings.noise_scaling else noise
        return self.chooser.sample(self.lessons.normaliser(features), noise, push if settings.guidance else None)
