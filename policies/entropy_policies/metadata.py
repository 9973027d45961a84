"""What a policy file says about itself."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BaseModel, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from typing_extensions import Self

from entropy_policies.hyperparameters import migrate_settings
from entropy_policies.limits import Limits
from entropy_sim.catalogue import TASKS
from entropy_sim.task import Channel, TaskSpec

FORMAT_VERSION = 2
METADATA_KEY = "entropy_ctrl"
OBSERVATION, NOISE = "obs", "noise"
ACTION, CHUNK = "action", "chunk"
PREDICTION, REACHABILITY = "prediction", "reachability"  # the outputs of the monitor's heads
MAX_STEPS = 100_000  # of a horizon or a threshold's patience


def _require_patience(limits: Limits) -> Limits:
    if not 1 <= limits.patience <= MAX_STEPS:
        raise ValueError(f"its patience must be from 1 to {MAX_STEPS} steps")
    return limits


def _migrate_training(training: dict[str, object]) -> dict[str, object]:
    settings = training.get("settings")
    return training | {"settings": migrate_settings(settings)} if isinstance(settings, dict) else training


class Playback(BaseModel, frozen=True):
    """Of each chunk, `play` actions are used. The first `blend` of them fade in from what the last chunk planned."""

    play: PositiveInt = 1
    blend: NonNegativeInt = 0

    def fits(self, chunk: int) -> bool:
        return self.blend <= min(self.play, chunk - self.play)


class Scale(NamedTuple):
    """An observation that the dynamics head predicts, and its errors on sound robots."""

    column: NonNegativeInt
    spread: PositiveFloat
    drift: PositiveFloat  # the spread of the smoothed error, and the error's mean change, both in units of `spread`
    jitter: PositiveFloat


class Heads(BaseModel, frozen=True, allow_inf_nan=False):
    scales: Annotated[tuple[Scale, ...], Field(min_length=1)]
    horizon: Annotated[int, Field(gt=0, le=MAX_STEPS)]  # steps that the prediction looks ahead
    smoothing: Annotated[float, Field(gt=0, le=1)]
    settling_s: NonNegativeFloat  # for which they are not judged, after the policy has taken control
    version: PositiveInt = 1  # of the model of the sensors that they were fitted to


class Calibration(BaseModel, frozen=True, allow_inf_nan=False):
    """Where the thresholds come from."""

    source: Literal["simulation", "bags"]
    rate_per_hour: float  # of false alarms: not exceeded, at this confidence
    confidence: float
    hours: float


class Metadata(BaseModel, frozen=True, allow_inf_nan=False):
    format_version: int = FORMAT_VERSION
    task: str
    plugin: str = ""  # the package that its task comes from
    period_s: PositiveFloat | None
    observations: tuple[Channel, ...]
    actions: tuple[Channel, ...]
    constants: dict[str, float] = {}  # in which its robot differs from ours; none in version 1
    training: Annotated[dict[str, Any], AfterValidator(_migrate_training)] = {}
    thresholds: dict[str, Annotated[Limits, AfterValidator(_require_patience)]] = {}  # by signal
    heads: Heads | None = None
    calibration: Calibration | None = None
    playback: Playback = Playback()
    samples: dict[str, list[Any]]  # rows of each input, and of what the trainer gave for each output

    @classmethod
    def for_task(cls, spec: TaskSpec, **fields: Any) -> Self:
        fields |= {"observations": spec.observations, "actions": spec.actions, "constants": dict(spec.constants)}
        plugin = TASKS.plugin(spec.name)
        return cls(task=spec.name, plugin=plugin.package if plugin else "", period_s=spec.period, **fields)

    def differences(self, spec: TaskSpec) -> list[str]:
        """Each way in which the policy does not fit a task."""
        found = []
        if self.task != spec.name:
            found.append(f"it was trained for '{self.task}'")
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
