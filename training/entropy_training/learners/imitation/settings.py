"""The settings that EFP and its baselines share, so that they get the same data, networks and budgets."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from typing_extensions import Self

from entropy_policies.hyperparameters import Hyperparameters
from entropy_policies.metadata import Playback
from entropy_policies.registry import CLASSICAL
from entropy_training.learners.settings import Costs, Settings, TimeConstants, Widths, has_bfloat16

_Scripted = Annotated[int, Field(ge=0, le=10_000)]
# A robot's history is for scripted demonstrations of its envelope. With a few of one robot, it costs accuracy.
FOR_GIVEN_DEMONSTRATIONS: dict[str, object] = {"history": ()}


class ImitationSettings(Settings, frozen=True):
    """The imitation learners' hyperparameters. A step is one update of the policy network."""

    FAMILIES = ("imitation",)

    steps: PositiveInt = 3000
    decay_steps: PositiveInt | None = None  # by default, the steps that the run began with
    # Imitation takes no environment steps.
    num_envs: int = Field(1, ge=1, le=1, exclude=True)
    gamma: float = Field(0, ge=0, le=0, exclude=True)

    hidden: Widths = (64, 64, 64)
    history: TimeConstants = ()  # as for PPO
    batch: int = Field(256, gt=0, le=65_536)
    lr: PositiveFloat = 1e-2
    weight_decay: float = Field(0.0, ge=0, le=10)
    bfloat16: bool = Field(default_factory=has_bfloat16)
    chunk: int = Field(1, gt=0, le=64)
    play: PositiveInt = 1
    blend: int = Field(0, ge=0)
    task_features: bool = True  # if false, Push-T is seen by its state alone
    hindsight: int = Field(0, ge=0)
    observation_noise: Costs = ()  # a std for each observation, in its own unit

    sampler: Literal["flow", "ddpm"] = "flow"
    denoising_steps: int = Field(10, ge=2, le=100)
    components: int = Field(3, gt=0, le=64)

    head_hidden: Widths = (64, 64)
    head_steps: PositiveInt = 1000
    failure_steps: PositiveInt = 3
    failure_weight: NonNegativeFloat = 0.1
    failure_rise: float = Field(2.0, ge=0, le=7)
    guidance: NonNegativeFloat = 1.0
    gradient_floor: PositiveFloat = 0.1
    gate: NonNegativeFloat = 0.5
    guide_without_failures: bool = False  # H then has only spurious gradients
    noise_scaling: bool = True

    scripted: _Scripted = 0
    scripted_failures: _Scripted = 0
    demonstrator: str = CLASSICAL  # or a policy, for a robot's scripted demonstrations

    @property
    def playback(self) -> Playback:
        return Playback(play=self.play, blend=self.blend)

    def largest_batch(self) -> int:
        return self.batch

    @classmethod
    def for_task(cls, task: str, changes: Mapping[str, object]) -> Self:
        in_chunks = str(changes.get("play", 1)) != "1"  # which rules out a task's default history
        settings = super().for_task(task, {"history": (), **changes} if in_chunks else changes)
        return settings.model_copy(update={"decay_steps": settings.decay_steps or settings.steps})

    @model_validator(mode="after")
    def _require_playable(self) -> Self:
        if not self.playback.fits(self.chunk):
            raise ValueError(f"{self.playback} does not fit chunk={self.chunk}: blend <= play <= chunk - blend")
        if self.history and self.play > 1:
            raise ValueError("history needs play=1, since it must see every step")
        return self


class AlwaysGuidedSettings(ImitationSettings, frozen=True):
    """For `guided-bc`, whose guidance is never off by default."""

    guide_without_failures: bool = True

    @classmethod
    def select(cls, task: str, table: Hyperparameters) -> dict[str, object]:
        return {name: value for name, value in super().select(task, table).items() if name != "guidance" or value}
