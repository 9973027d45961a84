"""The hyperparameters of BAC and MEBAC."""

from typing import Literal

from pydantic import Field, PositiveInt, model_validator
from typing_extensions import Self

from entropy_training.learners.settings import ScheduledSettings, Share

MAX_WINDOW = 2**15  # steps
MAX_DICTIONARY = 512
MAX_QUADRATIC = 40  # observations, which give 860 features
STD_RANGE = (0.02, 2.0)  # before squashing


class BacSettings(ScheduledSettings, frozen=True):
    FAMILIES = ("bayesian",)

    steps: PositiveInt = 8000
    num_envs: int = Field(1, gt=0, le=1024)
    gamma: float = Field(0.995, ge=0, lt=1)
    rollout: PositiveInt = 200
    window: PositiveInt = 8  # rollouts that the critic learns from
    waves: int = Field(0, ge=0)  # random sinusoids of the observation, which the policy sees beside it
    std: float = Field(0.4, ge=STD_RANGE[0], le=STD_RANGE[1])
    gradient: Literal["natural", "conventional"] = "conventional"
    damping: float = Field(0.0, ge=0, le=1e6)  # times the Fisher matrix's diagonal, which is added to it
    kl: float = Field(0.3, gt=0, le=1)
    growth: float = Field(1.1, ge=1, le=1e6)  # of the lr, from one update to the next
    critic: Literal["steps", "returns"] = "steps"  # whose errors are independent; the paper has `returns`
    trace: Share = 0.4
    width: float = Field(0.8, ge=0.01, le=100)  # of the state kernel, in stds of the observation
    focus: float = Field(0.9, ge=0, le=0.99)  # below 1, so that the kernel is blind to no direction
    quadratic: bool = False  # whether the value also has a quadratic kernel
    dictionary: int = Field(48, gt=0, le=MAX_DICTIONARY)
    novelty: float = Field(1e-3, ge=0, lt=1)

    @model_validator(mode="after")
    def _limit_window(self) -> Self:
        if self.num_envs * self.rollout * self.window > MAX_WINDOW:
            raise ValueError(f"num_envs * rollout * window must be {MAX_WINDOW} at most")
        return self


class MebacSettings(BacSettings, frozen=True):
    alpha: float = Field(0.3, ge=0, le=1e6)  # the temperature: reward for a nat of entropy
