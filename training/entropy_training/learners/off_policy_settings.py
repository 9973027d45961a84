"""The off-policy learners' settings, with their limits."""

from pkgutil import resolve_name
from typing import Annotated, ClassVar, Literal

import pydantic
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from typing_extensions import Self

from entropy_training.learners.settings import ActorCriticSettings, RolloutSteps, Share, has_bfloat16


class OffPolicySettings(ActorCriticSettings, frozen=True):
    FAMILIES: ClassVar[tuple[str, ...]] = ("off-policy",)

    steps: PositiveInt = 100_000
    num_envs: int = Field(1, gt=0, le=65_536)
    rollout: RolloutSteps = 32
    updates: PositiveInt = 16
    actor_every: PositiveInt = 1
    batch: int = Field(256, gt=0, le=65_536)
    actor_batch: PositiveInt | None = None  # the part of each batch that the actor learns from
    buffer_size: PositiveInt = 1_000_000
    warm_up: NonNegativeInt = 1000
    n_step: int = Field(1, gt=0, le=64)
    tau: float = Field(0.02, gt=0, le=1)
    critics: int = Field(2, ge=1, le=2)
    shortcut: bool = True
    normalise: bool = True
    bfloat16: bool = Field(default_factory=has_bfloat16)
    actor_lr: float = Field(1e-3, gt=0, le=1)
    critic_lr: float = Field(3e-3, gt=0, le=1)

    def largest_batch(self) -> int:
        return max(self.num_envs, self.batch)

    @classmethod
    def paper(cls, task: str) -> dict[str, object]:
        """The settings of "When Maximum Entropy Misleads". A task that it does not study gets Hopper's."""
        return resolve_name("entropy_training.reproduction.sizes:paper_settings")(cls, task)

    @pydantic.model_validator(mode="after")
    def _fit_rollout(self) -> Self:
        if self.num_envs * self.rollout > self.buffer_size:
            raise ValueError(f"buffer_size must hold num_envs * rollout = {self.num_envs * self.rollout} steps")
        if self.n_step > self.rollout:
            raise ValueError(f"n_step must not exceed rollout, which is {self.rollout}")
        return self


class DdpgSettings(OffPolicySettings, frozen=True):
    FAMILIES = ("off-policy", "ddpg")

    critics: int = Field(1, ge=1, le=2)
    noise: float = Field(0.1, ge=0, le=10)


class SacSettings(OffPolicySettings, frozen=True):
    alpha: NonNegativeFloat = 0.2
    std: float = Field(1.0, ge=1e-3, le=5)
    n_step_entropy: bool = True  # whether the inner steps of an n-step return earn the entropy at its end
    plain_critic: bool = False


class SacAutoSettings(SacSettings, frozen=True):
    alpha: PositiveFloat = 0.2
    alpha_lr: float = Field(3e-3, gt=0, le=1)
    target_entropy: float = Field(-1.0, lt=0.69)  # for each action; the uniform policy has log 2


class SqlSettings(SacSettings, frozen=True):
    alpha: PositiveFloat = 0.2
    critics: int = Field(1, ge=1, le=2)
    value_samples: int = Field(8, gt=0, le=256)

    def largest_batch(self) -> int:
        return max(super().largest_batch(), self.batch * self.value_samples)


class AdaEntSettings(SacSettings, frozen=True):
    FAMILIES = ("off-policy", "adaent")

    plain_critic: Annotated[Literal[True], pydantic.BeforeValidator(pydantic.TypeAdapter(bool).validate_python)] = True
    # The switch evaluates 100 actions on four critics for each state, so the actor learns from fewer states.
    actor_batch: PositiveInt | None = 16
    threshold: Share = 0.9
    switch_samples: int = Field(100, ge=2, le=1024)

    def largest_batch(self) -> int:
        return max(super().largest_batch(), min(self.batch, self.actor_batch or self.batch) * self.switch_samples)


class SqlAdaEntSettings(AdaEntSettings, SqlSettings, frozen=True):
    alpha: PositiveFloat = 0.2
    critics: int = Field(1, ge=1, le=2)
