"""The off-policy learners' settings: the paper's, and those tuned for speed."""

from typing import Annotated, Any, ClassVar, Literal, Self

import torch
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

from entropy_training.learners.learner import Settings, Share, Widths

Table = dict[str, dict[str, Any]]

# "When Maximum Entropy Misleads Policy Optimization", Tables 1 and 2; budgets and warm-ups are from its code.
_PAPER = {
    "steps": 2_000_000,
    "worlds": 1,
    "rollout": 1,
    "updates": 1,
    "actor_every": 1,
    "batch": 256,
    "memory": 1_000_000,
    "warm_up": 10_000,
    "gamma": 0.99,
    "span": 1,
    "tau": 0.005,
    "actor": (256, 256),
    "critic": (256, 256),
    "shortcut": False,
    "normalise": False,
    "optimiser": "adam",
    "actor_rate": 1e-3,
    "critic_rate": 1e-3,
    "decay_steps": None,
    "alpha": 0.2,
    "alpha_rate": 1e-3,
    "target_entropy": -1.0,
    "spread": 1.0,
    "noise": 0.1,
    "threshold": 0.9,
}
_SLOWER = {"actor_rate": 3e-4, "critic_rate": 3e-4}
_STUDY_TASKS: Table = {
    "toy": {"steps": 100_000, "warm_up": 0, "actor": (32, 32), "critic": (32, 32), "alpha": 1.0},
    "vehicle-circle": {"threshold": 0.8},
    "quadrotor-line": _SLOWER | {"alpha_rate": 3e-4},
    "quadrotor-line-simple": _SLOWER | {"alpha_rate": 3e-4},
    "opencat-sprint": {},
    "acrobot": {"steps": 1_000_000, "warm_up": 25_000, "threshold": 0.7},
    "obstacle2d": {"steps": 50_000, "warm_up": 25_000},
}

_FAST: Table = {
    "quadrotor": {
        "steps": 900_000,
        "decay_steps": 900_000,
        "worlds": 128,
        "updates": 24,
        "actor_every": 2,
        "batch": 512,
        "memory": 20_480,
        "gamma": 0.98,
        "span": 16,
        "tau": 0.1,
        "actor": (),
        "critics": 1,
        "actor_rate": 1.5e-3,
        "alpha": 0.02,
        "target_entropy": 0.1,
        "spread": 0.5,
        "noise": 0.3,
        "value_samples": 4,
    },
    "Pendulum-v1": {
        "steps": 5000,
        "actor_every": 2,
        "batch": 128,
        "warm_up": 500,
        "gamma": 0.97,
        "span": 3,
        "tau": 0.1,
        "actor": (32, 32),
        "critic": (32, 32),
        "actor_rate": 5e-3,
        "critic_rate": 1e-2,
    },
    "Hopper-v5": {
        "steps": 200_000,
        "decay_steps": 250_000,
        "worlds": 8,
        "updates": 32,
        "actor_every": 2,
        "memory": 10_000,
        "warm_up": 2000,
        "span": 10,
        "tau": 0.05,
    },
}


class OffPolicySettings(Settings, frozen=True):
    # Where a learner differs from its family, in the paper and in the tuned settings.
    PAPER_CHANGES: ClassVar[Table] = {}
    FAST_CHANGES: ClassVar[Table] = {}

    steps: PositiveInt = 100_000
    worlds: int = Field(1, gt=0, le=65_536)
    rollout: PositiveInt = 32
    updates: PositiveInt = 16
    actor_every: PositiveInt = 1
    batch: int = Field(256, gt=0, le=65_536)
    actor_batch: PositiveInt | None = None  # the part of each batch that the actor learns from
    memory: PositiveInt = 1_000_000
    warm_up: NonNegativeInt = 1000
    span: int = Field(1, gt=0, le=64)
    tau: float = Field(0.02, gt=0, le=1)
    actor: Widths = (64, 64)
    critic: Widths = (64, 64)
    critics: int = Field(2, ge=1, le=2)
    shortcut: bool = True
    normalise: bool = True
    optimiser: Literal["soap", "adam"] = "soap"
    bfloat16: bool = bool(torch.cpu.get_capabilities().get("avx512_bf16"))  # emulated, it is slower than float32
    actor_rate: float = Field(1e-3, gt=0, le=1)
    critic_rate: float = Field(3e-3, gt=0, le=1)
    decay_steps: PositiveInt | None = None
    final_rate_share: Share = 0.05

    @classmethod
    def __pydantic_init_subclass__(cls, **_: Any) -> None:
        fast = {task: cls._own(values | cls.FAST_CHANGES.get(task, {})) for task, values in _FAST.items()}
        cls.TUNED = fast | {task: cls.paper(task) for task in _STUDY_TASKS}

    @classmethod
    def paper(cls, task: str) -> dict[str, Any]:
        """The paper's settings. A task that it does not study gets Hopper's."""
        return cls._own(_PAPER | _STUDY_TASKS.get(task, {}) | cls.PAPER_CHANGES.get(task, {}))

    @classmethod
    def _own(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in values.items() if name in cls.model_fields}

    @model_validator(mode="after")
    def _fit_rollout(self) -> Self:
        if self.worlds * self.rollout > self.memory:
            raise ValueError(f"memory must hold worlds * rollout = {self.worlds * self.rollout} steps")
        if self.span > self.rollout:
            raise ValueError(f"span must not exceed rollout, which is {self.rollout}")
        return self


class DdpgSettings(OffPolicySettings, frozen=True):
    PAPER_CHANGES: ClassVar[Table] = {"opencat-sprint": _SLOWER}

    critics: int = Field(1, ge=1, le=2)
    noise: float = Field(0.1, ge=0, le=10)


class SacSettings(OffPolicySettings, frozen=True):
    alpha: NonNegativeFloat = 0.2
    spread: float = Field(1.0, ge=1e-3, le=5)
    plain_critic: bool = False


class SacAutoSettings(SacSettings, frozen=True):
    alpha: PositiveFloat = 0.2
    alpha_rate: float = Field(3e-3, gt=0, le=1)
    target_entropy: float = Field(-1.0, lt=0.69)  # for each action; the uniform policy has log 2


class SqlSettings(SacSettings, frozen=True):
    alpha: PositiveFloat = 0.2
    critics: int = Field(1, ge=1, le=2)
    value_samples: int = Field(8, gt=0, le=256)


class AdaEntSettings(SacSettings, frozen=True):
    FAST_CHANGES: ClassVar[Table] = {"quadrotor": {"actor_batch": 48}}

    plain_critic: Annotated[Literal[True], BeforeValidator(TypeAdapter(bool).validate_python)] = True
    # Judging a state takes 100 actions through four critics. The actor learns from fewer, and each is judged in full.
    actor_batch: PositiveInt | None = 16
    threshold: Share = 0.9
    switch_samples: int = Field(100, ge=2, le=1024)


class SqlAdaEntSettings(AdaEntSettings, SqlSettings, frozen=True):
    alpha: PositiveFloat = 0.2
    critics: int = Field(1, ge=1, le=2)
