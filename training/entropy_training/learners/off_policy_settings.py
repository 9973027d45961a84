"""The off-policy learners' settings, with their limits."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    model_validator,
)
from typing_extensions import Self

from entropy_training.learners.off_policy_tables import FAST, PAPER, SLOWER, STUDY_TASKS, Table
from entropy_training.learners.settings import ActorCriticSettings, RolloutSteps, Share, has_bfloat16


class OffPolicySettings(ActorCriticSettings, frozen=True):
    # Where a learner differs from its family, in the paper and in the tuned settings.
    PAPER_CHANGES: ClassVar[Table] = {}
    FAST_CHANGES: ClassVar[Table] = {}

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

    @classmethod
    def __pydantic_init_subclass__(cls, **_: Any) -> None:
        fast = {task: cls._own(values | cls.FAST_CHANGES.get(task, {})) for task, values in FAST.items()}
        cls.TUNED = fast | {task: cls.paper(task) for task in STUDY_TASKS}

    @classmethod
    def paper(cls, task: str) -> dict[str, Any]:
        """The paper's settings. A task that it does not study gets Hopper's."""
        return cls._own(PAPER | STUDY_TASKS.get(task, {}) | cls.PAPER_CHANGES.get(task, {}))

    @classmethod
    def _own(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in values.items() if name in cls.model_fields}

    def largest_batch(self) -> int:
        return max(self.num_envs, self.batch)

    @model_validator(mode="after")
    def _fit_rollout(self) -> Self:
        if self.num_envs * self.rollout > self.buffer_size:
            raise ValueError(f"buffer_size must hold num_envs * rollout = {self.num_envs * self.rollout} steps")
        if self.n_step > self.rollout:
            raise ValueError(f"n_step must not exceed rollout, which is {self.rollout}")
        return self


class DdpgSettings(OffPolicySettings, frozen=True):
    PAPER_CHANGES: ClassVar[Table] = {"opencat-sprint": SLOWER}

    critics: int = Field(1, ge=1, le=2)
    noise: float = Field(0.1, ge=0, le=10)


class SacSettings(OffPolicySettings, frozen=True):
    alpha: NonNegativeFloat = 0.2
    std: float = Field(1.0, ge=1e-3, le=5)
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
    FAST_CHANGES: ClassVar[Table] = {
        "quadrotor": {"actor_batch": 48},
        "vehicle": {"actor_batch": 48},
        "opencat": {"actor_batch": 64},
    }

    plain_critic: Annotated[Literal[True], BeforeValidator(TypeAdapter(bool).validate_python)] = True
    # The switch evaluates 100 actions on four critics for each state, so the actor learns from fewer states.
    actor_batch: PositiveInt | None = 16
    threshold: Share = 0.9
    switch_samples: int = Field(100, ge=2, le=1024)

    def largest_batch(self) -> int:
        return max(super().largest_batch(), min(self.batch, self.actor_batch or self.batch) * self.switch_samples)


class SqlAdaEntSettings(AdaEntSettings, SqlSettings, frozen=True):
    alpha: PositiveFloat = 0.2
    critics: int = Field(1, ge=1, le=2)
