"""What the training loop and the export need from a learner."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)
from typing_extensions import Self

from entropy_policies.metadata import Playback
from entropy_sim.catalogue import is_modelled
from entropy_sim.errors import CheckFailed, InputError
from entropy_sim.task import Task, TaskSpec
from entropy_training.graph import Graph

MAX_NUMBER = 10**12  # for any setting; its square fits a float32
MAX_WEIGHTS = 2**25  # between one network's hidden layers
MAX_ACTIVATIONS = 2**29  # in one pass through a network
MAX_BUFFER_BYTES = 2**33


def require_room(settings: str, numbers: int) -> None:
    """For a buffer of float32, whose size only the task completes."""
    if 4 * numbers > MAX_BUFFER_BYTES:
        raise InputError(f"setting {settings}: needs {numbers / 2**28:.0f} GiB; {MAX_BUFFER_BYTES >> 30} is the most")


def _split_widths(value: object) -> object:
    value = () if value is None else value
    return str(value).strip("[]()").replace(",", " ").split() if isinstance(value, str | int) else value


def _limit_weights(widths: tuple[int, ...]) -> tuple[int, ...]:
    if sum(inputs * outputs for inputs, outputs in pairwise(widths)) > MAX_WEIGHTS:
        raise ValueError(f"a network may have {MAX_WEIGHTS:,} weights between its hidden layers at most")
    return widths


Widths = Annotated[
    tuple[Annotated[int, Field(gt=0, le=4096)], ...],
    BeforeValidator(_split_widths),
    Field(max_length=8),
    AfterValidator(_limit_weights),
]
RolloutSteps = Annotated[int, Field(gt=0, le=65_536)]  # each keeps views of its own, of some kB
Share = Annotated[float, Field(ge=0, le=1)]


class Settings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """A field's default suits most Gymnasium tasks. `TUNED` holds what differs for ours."""

    TUNED: ClassVar[dict[str, dict[str, Any]]] = {}
    PLUGINS_LIKE: ClassVar[str] = "vehicle"  # whose settings a plugin's robot starts from

    steps: PositiveInt = 200_000
    worlds: int = Field(8, gt=0, le=65_536)
    gamma: float = Field(0.99, ge=0, lt=1)

    def largest_batch(self) -> int:
        """The most samples that pass through a network at once."""
        return self.worlds

    @field_validator("*")
    @classmethod
    def _limit_number(cls, value: object) -> object:
        if isinstance(value, int | float) and abs(value) > MAX_NUMBER:
            raise ValueError(f"no number may pass {MAX_NUMBER:.0e}")
        return value

    @model_validator(mode="after")
    def _limit_activations(self) -> Self:
        units = max((sum(value) for _, value in self if isinstance(value, tuple)), default=0)
        if units * (samples := self.largest_batch()) > MAX_ACTIVATIONS:
            raise ValueError(f"{samples:,} samples at once, times {units:,} hidden units, pass {MAX_ACTIVATIONS:,}")
        return self

    @classmethod
    def for_task(cls, task: str, changes: Mapping[str, object]) -> Self:
        if unknown := sorted(changes.keys() - cls.model_fields.keys()):
            raise InputError(f"unknown setting '{unknown[0]}'; choose from {', '.join(cls.model_fields)}")
        tuned = cls.TUNED.get(cls.PLUGINS_LIKE if is_modelled(task) else task, {})
        try:
            return cls.model_validate({**tuned, **changes})
        except ValidationError as error:
            first = error.errors()[0]
            where = f"setting {first['loc'][0]}={first['input']}" if first["loc"] else "settings"
            raise InputError(f"{where}: {first['msg'].removeprefix('Value error, ')}") from None


class Learner(ABC):
    settings_class: ClassVar[type[Settings]]
    outliers: ClassVar[float] = 0.0  # the share of states at which its policy file may act differently
    playback = Playback()

    def __init__(self, task: Task, settings: Settings, seed: int, device: torch.device) -> None:
        self.task, self.device = task, device
        self.generator = torch.Generator(device).manual_seed(seed)
        self.steps = self.updates = 0
        self._returns = np.zeros(task.count)
        self._finished: list[float] = []

    @classmethod
    @abstractmethod
    def check_compatible(cls, spec: TaskSpec) -> None:
        """Refuse a task whose actions it cannot learn."""

    @abstractmethod
    def train_step(self) -> None:
        """Take some steps and learn from them. A run can stop and resume between any two calls."""

    @abstractmethod
    def metrics(self) -> dict[str, float]:
        """Figures of the last `train_step`, for the log."""

    @abstractmethod
    def state_tensors(self) -> list[torch.Tensor]:
        """Every tensor that outlives an `train_step`. Resuming copies into them."""

    @abstractmethod
    def recent_observations(self) -> np.ndarray: ...

    @abstractmethod
    def act(self, observations: np.ndarray) -> dict[str, np.ndarray]:
        """The deployed action and the signals, by the name of their output in the policy file."""

    @abstractmethod
    def build(self, graph: Graph) -> dict[str, str]:
        """Write `act` into the graph, and return the value for each output."""

    @property
    def magnification(self) -> float:
        """How many times the usual rounding its policy file's actions may show."""
        return 1.0

    def further_inputs(self, count: int) -> dict[str, np.ndarray]:
        """Examples of what `act` and the graph take beside the observations: a sampler's noise."""
        return {}

    def count_step(self, rewards: np.ndarray, ended: np.ndarray | None) -> None:
        """Tally a step of every world. `ended` masks those whose episode ended, if any did."""
        self.steps += len(rewards)
        self._returns += rewards
        if ended is not None:
            self._finished += self._returns[ended].tolist()
            self._returns[ended] = 0

    def take_returns(self) -> list[float]:
        """The returns of the episodes that ended since the last call."""
        finished, self._finished = self._finished, []
        return finished

    def require_finite(self, **values: torch.Tensor) -> None:
        """Blame the first of these that holds a NaN or an infinity."""
        for name, tensor in values.items():
            if not tensor.sum().isfinite():
                raise CheckFailed(f"non-finite {name.replace('_', ' ')} by step {self.steps}")

    def state_dict(self) -> dict[str, Any]:
        return {
            "steps": self.steps,
            "updates": self.updates,
            "returns": torch.from_numpy(self._returns),
            "generator": self.generator.get_state(),
            "tensors": [tensor.cpu() for tensor in self.state_tensors()],
            "task": {name: torch.from_numpy(array) for name, array in self.task.snapshot().items()},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps, self.updates = state["steps"], state["updates"]
        self._returns[:] = state["returns"].numpy()
        self.generator.set_state(state["generator"])
        for tensor, saved in zip(self.state_tensors(), state["tensors"], strict=True):
            tensor.copy_(saved)
        self.task.restore({name: tensor.numpy() for name, tensor in state["task"].items()})
