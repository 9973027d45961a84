"""Entropic Flow Policy, and the baselines that it is compared with."""

from torch import Tensor

from entropy_training.learners.imitation.cloning import Mean, Mixture
from entropy_training.learners.imitation.imitator import Imitator
from entropy_training.learners.imitation.sampler import Sampler
from entropy_training.learners.imitation.settings import AlwaysGuidedSettings

FULL_ENTROPY = 3.0  # some 19 steps from the goal. From there on, noise and guidance have their full size.


class Efp(Imitator):
    """A sampler whose noise shrinks with reachability entropy, and whose every step descends it."""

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


class Bc(Imitator):
    """Behaviour cloning by mean squared error."""

    policy_class = Mean
    policy_net: Mean

    def _codes(self, features: Tensor, noise: Tensor, entropy: Tensor | None) -> Tensor:
        return self.policy_net(self.dataset.normaliser(features))


class MdnBc(Bc):
    """Behaviour cloning with a mixture density network."""

    policy_class = Mixture


class GuidedBc(Bc):
    """Behaviour cloning, followed by one step down the gradient of reachability entropy."""

    settings_class = AlwaysGuidedSettings
    guided = True

    def _codes(self, features: Tensor, noise: Tensor, entropy: Tensor | None) -> Tensor:
        assert self.guide is not None and entropy is not None
        codes = super()._codes(features, noise, entropy)
        return self.guide.steer(features, entropy, codes, self._guidance, self.settings)


class Diffusion(Imitator):
    """EFP's sampler, with the same weights for a seed, but neither guidance nor scaled noise."""

    policy_class = Sampler
    policy_net: Sampler

    def _codes(self, features: Tensor, noise: Tensor, entropy: Tensor | None) -> Tensor:
        return self.policy_net.sample(self.dataset.normaliser(features), noise)
