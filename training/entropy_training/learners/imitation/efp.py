"""Entropic Flow Policy: a sampler whose noise shrinks with reachability entropy, and whose every step descends it."""

from torch import Tensor

from entropy_training.learners.imitation.imitator import Imitator
from entropy_training.learners.imitation.sampler import Sampler

FULL_ENTROPY = 3.0  # some 19 steps from the goal. From there on, noise and guidance have their full size.


class Efp(Imitator):
    policy_class, guided = Sampler, True
    policy_net: Sampler

    def _codes(self, features: Tensor, noise: Tensor, entropy: Tensor | None) -> Tensor:
        settings, guide = self.settings, self.guide
        assert guide is not None and entropy is not None
        scale = (entropy / FULL_ENTROPY).clamp(0.0, 1.0)
        strength = scale * self._guidance

        def steer(codes: Tensor) -> Tensor:
            return guide.steer(features, entropy, codes, strength, settings)

        noise = noise * scale if settings.noise_scaling else noise
        return self.policy_net.sample(self.dataset.normaliser(features), noise, steer if self._guidance else None)
