"""What an actor's inputs and outputs are, and where each lies among a task's."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from gymnasium.spaces import Box, Discrete
from pydantic import Field, FiniteFloat, StrictInt, model_validator
from typing_extensions import Self

from entropy_sim.catalogue import TASKS
from entropy_sim.task import Channel, TaskSpec
from entropy_sim.yaml_file import Section, YamlFile, unknown
from entropy_training.gym_task import MAX_OBSERVATION_SIZE


class Wiring(NamedTuple):
    spec: TaskSpec
    action_space: Box | Discrete  # in the actor's order
    inputs: np.ndarray | None = None  # for each of the actor's inputs, the task's observation; None if they are alike
    outputs: np.ndarray | None = None  # for each of the task's actions, the actor's output


class Group(Section, frozen=True):
    """One named number, or with a `size` the numbers NAME_0, NAME_1 and so on."""

    name: str = Field(min_length=1)
    unit: str = ""
    size: Annotated[StrictInt, Field(gt=0, le=MAX_OBSERVATION_SIZE)] | None = None

    def channels(self) -> list[Channel]:
        names = [self.name] if self.size is None else [f"{self.name}_{index}" for index in range(self.size)]
        return [Channel(name, self.unit) for name in names]


class BoundedGroup(Group, frozen=True):
    low: float
    high: float

    @model_validator(mode="after")
    def _require_range(self) -> Self:
        if not self.low < self.high:
            raise ValueError(f"low must be below high, and they are {self.low} and {self.high}")
        return self


class Description(Section, frozen=True):
    name: str = Field(min_length=1)
    period_s: Annotated[FiniteFloat, Field(gt=0)] | None
    observations: list[Group] = Field(min_length=1)
    actions: list[BoundedGroup] = Field(min_length=1)


def read_wiring(path: Path, task: TaskSpec | None) -> Wiring:
    """Read a description file. With a task, it lists the task's names in the actor's own order."""
    file = YamlFile(path)
    described = file.read(Description)
    observations = _channels(file, "observations", described.observations)
    actions = _channels(file, "actions", described.actions)
    bounds = np.array([(group.low, group.high) for group in described.actions for _ in group.channels()], np.float32)
    space = Box(bounds[:, 0], bounds[:, 1])
    if task is None:
        if described.name in TASKS:
            raise file.error(["name"], f"'{described.name}' is one of our tasks; give it with --task too")
        return Wiring(TaskSpec(described.name, observations, actions, space, described.period_s), space)
    if described.period_s != task.period:
        raise file.error(["period_s"], f"the period of '{task.name}' is {task.period} s, not {described.period_s} s")
    inputs = _find(file, "observations", described.observations, task.observations)
    order = _find(file, "actions", described.actions, task.actions)
    if missing := [channel.name for channel in task.actions if channel not in actions]:
        raise file.error(["actions"], f"'{task.name}' also needs the actions {', '.join(missing)}")
    own = task.action_space
    if not isinstance(own, Box) or own.shape != space.shape:
        raise file.error(["actions"], f"the actions of '{task.name}' are {own}; import it without a description")
    if not np.allclose([own.low[order], own.high[order]], bounds.T, rtol=1e-6, atol=0):
        raise file.error(["actions"], f"in '{task.name}' their bounds are {own.low[order]} to {own.high[order]}")
    return Wiring(task, Box(own.low[order], own.high[order], dtype=own.dtype.type), inputs, order.argsort())


def _channels(file: YamlFile, section: str, groups: Sequence[Group]) -> tuple[Channel, ...]:
    if sum(group.size or 1 for group in groups) > MAX_OBSERVATION_SIZE:
        raise file.error([section], f"there may be {MAX_OBSERVATION_SIZE} {section} at most")
    channels = tuple(channel for group in groups for channel in group.channels())
    name, count = Counter(channel.name for channel in channels).most_common(1)[0]
    if count > 1:
        raise file.error([section], f"'{name}' is among the {section} {count} times")
    return channels


def _find(file: YamlFile, section: str, groups: Sequence[Group], known: Sequence[Channel]) -> np.ndarray:
    places = {channel.name: place for place, channel in enumerate(known)}
    found = []
    for index, group in enumerate(groups):
        for name, unit in group.channels():
            if name not in places:
                raise file.error([section, index], unknown(f"{section[:-1]} of the task", name, places))
            if unit != (own := known[places[name]].unit):
                raise file.error([section, index], f"the task's unit of {name} is '{own}', not '{unit}'")
            found.append(places[name])
    return np.array(found)
