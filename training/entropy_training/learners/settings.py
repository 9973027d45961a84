"""The base class of learners' hyperparameters, and their limits."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import pairwise
from typing import Annotated, ClassVar, Literal

import pydantic
import torch
from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt
from typing_extensions import Self

from entropy_policies.hyperparameters import RENAMED, Hyperparameters, check_families
from entropy_sim.errors import InputError
from entropy_sim.yaml_file import unknown
from entropy_training.learners.defaults import task_hyperparameters

MAX_NUMBER = 10**12  # for any setting; its square fits a float32
MAX_WEIGHTS = 2**25  # between one network's hidden layers
MAX_ACTIVATIONS = 2**29  # in one pass through a network
MAX_BUFFER_BYTES = 2**33

_FAMILY_FIELDS = defaultdict[str, dict[str, object]](dict)  # the settings that any learner of each family has


def require_room(settings: str, numbers: int) -> None:
    """Raise InputError, naming `settings`, if a buffer of this many float32 numbers would be too large."""
    if 4 * numbers > MAX_BUFFER_BYTES:
        raise InputError(f"setting {settings}: needs {numbers / 2**28:.0f} GiB; {MAX_BUFFER_BYTES >> 30} is the most")


def check_setting_names(names: Iterable[str], known: Collection[str], where: str = "") -> None:
    """Raise InputError for the first name that is not known. For a renamed setting, it gives the new name."""
    for name in names:
        if RENAMED.get(name) in known:
            raise InputError(f"{where}the setting '{name}' is now called '{RENAMED[name]}'")
        if name not in known:
            raise InputError(where + unknown("setting", name, known))


def has_bfloat16() -> bool:
    """Whether this processor computes in bfloat16. Emulated, it is slower than float32."""
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _split_numbers(value: object) -> object:
    value = () if value is None else value
    return str(value).strip("[]()").replace(",", " ").split() if isinstance(value, str | int | float) else value


def _limit_weights(widths: tuple[int, ...]) -> tuple[int, ...]:
    if sum(inputs * outputs for inputs, outputs in pairwise(widths)) > MAX_WEIGHTS:
        raise ValueError(f"a network may have {MAX_WEIGHTS:,} weights between its hidden layers at most")
    return widths


Widths = Annotated[
    tuple[Annotated[int, Field(gt=0, le=4096)], ...],
    BeforeValidator(_split_numbers),
    Field(max_length=8),
    AfterValidator(_limit_weights),
]
TimeConstants = Annotated[
    tuple[Annotated[int, Field(gt=0, le=1000)], ...], BeforeValidator(_split_numbers), Field(max_length=8)
]
Costs = Annotated[tuple[Annotated[float, Field(ge=0, le=MAX_NUMBER)], ...], BeforeValidator(_split_numbers)]
RolloutSteps = Annotated[int, Field(gt=0, le=65_536)]  # each step holds a few kB of tensor views
Share = Annotated[float, Field(ge=0, le=1)]


class Settings(pydantic.BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """A learner's hyperparameters. The fields' defaults suit most Gymnasium tasks, and a task may have its own."""

    FAMILIES: ClassVar[tuple[str, ...]] = ()  # the parts of a task's hyperparameters that apply, in order

    steps: PositiveInt = 200_000
    num_envs: int = Field(8, gt=0, le=65_536)
    gamma: float = Field(0.99, ge=0, lt=1)

    def largest_batch(self) -> int:
        """The most samples that pass through a network at once."""
        return self.num_envs

    @pydantic.field_validator("*")
    @classmethod
    def _limit_number(cls, value: object) -> object:
        if isinstance(value, int | float) and abs(value) > MAX_NUMBER:
            raise ValueError(f"no number may pass {MAX_NUMBER:.0e}")
        return value

    @pydantic.model_validator(mode="after")
    def _limit_activations(self) -> Self:
        networks = (value for name, value in self if isinstance(value, tuple) and name not in ("history", "smoothness"))
        units = max(map(sum, networks), default=0)
        if units * (samples := self.largest_batch()) > MAX_ACTIVATIONS:
            raise ValueError(f"{samples:,} samples at once, times {units:,} hidden units, pass {MAX_ACTIVATIONS:,}")
        return self

    @classmethod
    def __pydantic_init_subclass__(cls, **_: object) -> None:
        for family in cls.FAMILIES:
            _FAMILY_FIELDS[family] |= cls.model_fields

    @classmethod
    def select(cls, task: str, table: Hyperparameters) -> dict[str, object]:
        """Pick this learner's settings from a task's hyperparameters. Raises InputError for a misspelt one."""
        check_families(task, table)
        chosen: dict[str, object] = {}
        for family in cls.FAMILIES:
            chosen |= table.get(family, {})
            check_setting_names(table.get(family, {}), _FAMILY_FIELDS[family], f"the hyperparameters of '{task}': ")
        return {name: value for name, value in chosen.items() if name in cls.model_fields}

    @classmethod
    def for_task(cls, task: str, changes: Mapping[str, object]) -> Self:
        """Apply `changes` to a task's defaults. Raises InputError, naming any setting that is wrong.

        Unless `decay_steps` is given, the task's learning rate schedule is stretched to fit `steps`.
        """
        check_setting_names(changes, cls.model_fields)
        defaults = cls.select(task, task_hyperparameters(task))
        try:
            settings = cls.model_validate({**defaults, **changes})
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            where = f"setting {first['loc'][0]}={first['input']}" if first["loc"] else "settings"
            raise InputError(f"{where}: {first['msg'].removeprefix('Value error, ')}") from None
        if defaults.get("decay_steps") and "decay_steps" not in changes:
            usual = dict(cls.for_task(task, {"decay_steps": defaults["decay_steps"]}))
            stretched = math.ceil(settings.steps * usual["decay_steps"] / usual["steps"])
            return settings.model_copy(update={"decay_steps": stretched})
        return settings


class ScheduledSettings(Settings, frozen=True):
    """With learning rates that decay."""

    # Fixed when a run begins, so that extending the run does not change its earlier steps. None is no decay.
    decay_steps: PositiveInt | None = None
    final_rate_share: Share = 0.05

    def lr_share(self, steps: int) -> float:
        """The factor on the learning rates after this many steps. It falls linearly to `final_rate_share`."""
        decayed = min(1.0, steps / self.decay_steps) if self.decay_steps else 0.0
        return 1 - decayed * (1 - self.final_rate_share)


class ActorCriticSettings(ScheduledSettings, frozen=True):
    """What PPO and the off-policy learners share."""

    actor: Widths = (64, 64)
    critic: Widths = (64, 64)
    history: TimeConstants = ()  # of the moving averages of the observation that the networks also see, in steps
    optimiser: Literal["soap", "adam"] = "soap"
