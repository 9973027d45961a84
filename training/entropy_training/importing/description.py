"""The description file: what an actor's inputs and outputs are."""

from collections.abc import Callable
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat, PositiveFloat, StrictInt, model_validator
from typing_extensions import Self

from entropy_sim.task import Channel
from entropy_sim.yaml_file import Section, unknown
from entropy_training.gym_task import MAX_OBSERVATION_SIZE

MAX_HISTORY = 1000  # steps
WORLD, BODY, HEADING, REFERENCE = FRAMES = "world", "body", "heading", "reference"
QUATERNION, MATRIX, EULER = FORMS = "quaternion", "matrix", "euler"


def _one_of(kind: str, *choices: str) -> Callable[[str], str]:
    def check(name: str) -> str:
        if name not in choices:
            raise ValueError(unknown(kind, name, choices))
        return name

    return check


_Listed = BeforeValidator(lambda given: given if isinstance(given, list) else [given])
# One number for all of an entry's numbers, or one for each.
_Numbers = Annotated[list[FiniteFloat], _Listed, Field(min_length=1)]
_Steps = Annotated[StrictInt, Field(gt=0, le=MAX_HISTORY)]


class Entry(Section, frozen=True):
    """One named number, a term of the task, or with a `size` the numbers NAME_0, NAME_1 and so on."""

    name: str = ""
    unit: str | None = None
    size: Annotated[StrictInt, Field(gt=0, le=MAX_OBSERVATION_SIZE)] | None = None
    scale: _Numbers = Field(default=[1.0])
    offset: _Numbers = Field(default=[0.0])

    def channels(self, name: str = "") -> list[Channel]:
        stem = name or self.name
        names = [stem] if self.size is None else [f"{stem}_{index}" for index in range(self.size)]
        return [Channel(each, self.unit or "") for each in names]


class Observation(Entry, frozen=True):
    """Inputs of the actor: scale * clip(term - minus) + offset, in a frame and an order. Or else constants."""

    constant: _Numbers | None = None
    minus: str | None = None
    frame: Annotated[str, AfterValidator(_one_of("frame", *FRAMES))] | None = None
    form: Annotated[str, AfterValidator(_one_of("form", *FORMS))] | None = None  # of the attitude
    order: Annotated[list[Annotated[str, BeforeValidator(str)]], Field(min_length=1)] | None = None
    clip: Annotated[list[PositiveFloat], _Listed, Field(min_length=1)] | None = None
    history: _Steps | None = None  # where it differs from the history's length

    @model_validator(mode="after")
    def _require_source(self) -> Self:
        if self.constant is None and not self.name:
            raise ValueError("an observation needs a name, or a constant")
        if self.constant is not None and (others := self.model_fields_set - {"constant", "history"}):
            raise ValueError(f"a constant takes no {min(others)}")
        return self


class Action(Entry, frozen=True):
    """Outputs of the actor, from `low` to `high`. The task's action or an actuator gets scale * output + offset."""

    actuator: str = ""
    low: float
    high: float

    @model_validator(mode="after")
    def _require_target_and_range(self) -> Self:
        if bool(self.name) == bool(self.actuator):
            raise ValueError("an action needs either a name or an actuator")
        if not self.low < self.high:
            raise ValueError(f"low must be below high, and they are {self.low} and {self.high}")
        return self


class History(Section, frozen=True):
    """How past observations are stacked. Nothing has a default, since libraries differ in each."""

    length: _Steps
    layout: Annotated[str, AfterValidator(_one_of("layout", "by_step", "by_term"))]
    order: Annotated[str, AfterValidator(_one_of("order", "oldest_first", "newest_first"))]
    padding: Annotated[str, AfterValidator(_one_of("padding", "zeros", "repeat"))]  # before an episode's first step


NO_HISTORY = History(length=1, layout="by_step", order="oldest_first", padding="zeros")


class Description(Section, frozen=True):
    name: str = Field(min_length=1)
    period_s: Annotated[FiniteFloat, Field(gt=0)] | None
    observations: list[Observation] = Field(min_length=1)
    actions: list[Action] = Field(min_length=1)
    history: History | None = None
    state: dict[str, str] = Field(default={})  # of an ONNX actor: each input, and the output that is fed back to it
