"""The metadata of a policy file."""

from dataclasses import replace
from typing import Annotated, Any, Literal, NamedTuple

import pydantic
from pydantic import AfterValidator, BaseModel, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from typing_extensions import Self

from entropy_policies.hyperparameters import complete_settings, migrate_settings
from entropy_policies.limits import Limits
from entropy_policies.risk_model import RiskModel
from entropy_sim.catalogue import TASKS
from entropy_sim.former import former_config, former_constants
from entropy_sim.task import Channel, TaskSpec
from entropy_sim.terms import TaskConfig, group_terms

FORMAT_VERSION = 4  # 2 added `constants`, 3 `task_config` and recurrent state, and 4 moved the nominal robots
METADATA_KEY = "entropy_ctrl"
OBSERVATION, NOISE = "obs", "noise"
ACTION, CHUNK = "action", "chunk"
STATE, NEXT_STATE = "state", "next_state"  # the input and output of a recurrent policy
PREDICTION, REACHABILITY = "prediction", "reachability"  # the outputs of the monitor's heads
MAX_STEPS = 100_000  # of a horizon or a threshold's patience


def _require_patience(limits: Limits) -> Limits:
    if not 1 <= limits.patience <= MAX_STEPS:
        raise ValueError(f"its patience must be from 1 to {MAX_STEPS} steps")
    return limits


def _migrate_training(training: dict[str, object]) -> dict[str, object]:
    settings = training.get("settings")
    if not isinstance(settings, dict):
        return training
    return training | {"settings": complete_settings(str(training.get("algo")), migrate_settings(settings))}


class Playback(BaseModel, frozen=True):
    """Of each chunk, `play` actions are used. The first `blend` of them fade in from what the last chunk planned."""

    play: PositiveInt = 1
    blend: NonNegativeInt = 0

    def fits(self, chunk: int) -> bool:
        return self.blend <= min(self.play, chunk - self.play)


class Scale(NamedTuple):
    """An observation that the dynamics head predicts, and its errors on healthy robots."""

    column: NonNegativeInt
    spread: PositiveFloat
    drift: PositiveFloat  # the spread of the smoothed error, and the error's mean change, both in units of `spread`
    jitter: PositiveFloat


class Heads(BaseModel, frozen=True, allow_inf_nan=False):
    """How to turn the outputs of the monitor's heads into signals."""

    scales: Annotated[tuple[Scale, ...], Field(min_length=1)]
    horizon: Annotated[int, Field(gt=0, le=MAX_STEPS)]  # steps that the prediction looks ahead
    smoothing: Annotated[float, Field(gt=0, le=1)]
    settling_s: NonNegativeFloat  # after the policy takes control, for which the heads are ignored
    version: PositiveInt = 1  # of the model of the sensors that they were fitted to


class Calibration(BaseModel, frozen=True, allow_inf_nan=False):
    """Where the thresholds come from."""

    source: Literal["simulation", "bags"]
    rate_per_hour: float  # of false alarms: not exceeded, at this confidence
    confidence: float
    hours: float
    coverage: float = 1.0  # the share of the simulated robots that did not fail, for which that holds
    guard_rate_per_hour: float = 0.0  # of the further false alarms that the last guards raised on those robots


class Metadata(BaseModel, frozen=True, allow_inf_nan=False):
    """What the file says about its task, its training and its monitor. It is stored as JSON under METADATA_KEY."""

    format_version: int = FORMAT_VERSION
    task: str
    plugin: str = ""  # the package that its task comes from
    description: str = ""  # of a robot from a URDF or an MJCF, as JSON
    period_s: PositiveFloat | None
    observations: tuple[Channel, ...]
    actions: tuple[Channel, ...]
    task_config: TaskConfig = TaskConfig()  # the terms that it observes, and those that it was trained on
    constants: dict[str, float] = {}  # in which its robot differs from ours
    training: Annotated[dict[str, Any], AfterValidator(_migrate_training)] = {}
    thresholds: dict[str, Annotated[Limits, AfterValidator(_require_patience)]] = {}  # by signal
    risk: RiskModel | None = None
    heads: Heads | None = None  # what files had before `risk`
    calibration: Calibration | None = None
    playback: Playback = Playback()
    samples: dict[str, list]  # rows of each input, and of what the trainer gave for each output

    @pydantic.model_validator(mode="after")
    def _list_terms(self) -> Self:
        """Files before version 3 name only the channels, from which the terms follow."""
        if not self.task_config.observations:
            terms = tuple(group_terms([channel.name for channel in self.observations]))
            object.__setattr__(self, "task_config", replace(self.task_config, observations=terms))
        return self

    @pydantic.model_validator(mode="after")
    def _keep_robot(self) -> Self:
        """Files before version 4 leave out what was then the default."""
        if self.format_version < 4:
            object.__setattr__(self, "constants", former_constants(self.task, self.constants))
            object.__setattr__(self, "task_config", former_config(self.task, self.task_config))
        return self

    @classmethod
    def for_task(cls, spec: TaskSpec, **fields: object) -> Self:
        """The metadata of a policy for this task, with these further fields."""
        fields |= {"observations": spec.observations, "actions": spec.actions, "constants": dict(spec.constants)}
        plugin = TASKS.plugin(spec.name)
        fields |= {"task": spec.name, "plugin": plugin.package if plugin else "", "task_config": spec.config}
        return cls.model_validate(fields | {"period_s": spec.period, "description": spec.description})

    def differences(self, spec: TaskSpec) -> list[str]:
        """Each way in which the policy is incompatible with a task."""
        found = []
        if self.task != spec.name:
            found.append(f"it was trained for '{self.task}'")
        elif self.description != spec.description:
            found.append("it was trained with another model or `robot` section")
        if self.period_s != spec.period:
            found.append(f"its period is {self.period_s} s, not {spec.period} s")
        for kind, own, wanted in [
            ("observation", self.observations, spec.observations),
            ("action", self.actions, spec.actions),
        ]:
            if len(own) != len(wanted):
                found.append(f"it has {len(own)} {kind}s, not {len(wanted)}")
            elif own != wanted:
                index = next(index for index in range(len(own)) if own[index] != wanted[index])
                found.append(f"its {kind} {index} is {_label(own[index])}, not {_label(wanted[index])}")
        return found


def _label(channel: Channel) -> str:
    return f"'{channel.name}' [{channel.unit}]" if channel.unit else f"'{channel.name}'"
