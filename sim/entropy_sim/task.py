"""The interface between tasks and learners: a batch of environments that are stepped together."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box, Discrete
from typing_extensions import Self

from entropy_sim.errors import InputError
from entropy_sim.robot_constants import STOCK, Constants
from entropy_sim.terms import TaskConfig, group_terms


class Channel(NamedTuple):
    """One number of an observation or action."""

    name: str
    unit: str = ""


class Part(NamedTuple):
    """Adjacent columns of a sensed state or of a reference. One without a name is passed over."""

    name: str
    size: int
    unit: str = ""


_ODOMETRY = Part("position", 3, "m"), Part("attitude", 4), Part("velocity", 3, "m/s"), Part("rates", 3, "rad/s")


class TaskSpec(NamedTuple):
    """What a policy must know of its task.

    A robot's kernel computes a fixed library of observations: `core`, and then `extras` if its row has room for them.
    The library ends with the `custom` ones, which are there only if they are listed: parts of `sensed` and `reference`,
    and users' functions. `observations` is a selection from that library.
    """

    name: str
    observations: tuple[Channel, ...]
    actions: tuple[Channel, ...]
    action_space: Box | Discrete
    period: float | None = None  # seconds a step
    constants: Constants = STOCK  # in which its robot differs from ours
    config: TaskConfig = TaskConfig()
    core: tuple[Channel, ...] = ()  # empty if it is `observations`
    extras: tuple[Channel, ...] = ()
    custom: tuple[Channel, ...] = ()
    sensed: tuple[Part, ...] = _ODOMETRY
    reference: tuple[Part, ...] = ()  # if that is a row of numbers for each robot
    description: str = ""  # of a robot from a URDF or an MJCF, as JSON

    @property
    def computed(self) -> tuple[Channel, ...]:
        """The part of the library that the kernel computes."""
        return (*(self.core or self.observations), *self.extras)

    @property
    def library(self) -> tuple[Channel, ...]:
        return (*self.computed, *self.custom)

    @property
    def terms(self) -> tuple[str, ...]:
        """The names of the observation terms, in order."""
        return self.config.observations or tuple(group_terms([channel.name for channel in self.observations]))

    @property
    def columns(self) -> list[int]:
        """Where each observation lies in the library."""
        return list(map(self.library.index, self.observations))

    def observation_terms(self) -> dict[str, tuple[Channel, ...]]:
        """The channels of every built-in term."""
        from entropy_sim.custom.observations import sources_of  # it imports this module

        return {name: source.channels for name, source in sources_of(self).items()}

    def observing(self, terms: Sequence[str]) -> "TaskSpec":
        """This spec with other observation terms: built-in ones, or functions of the included modules."""
        if repeated := [term for term in terms if terms.count(term) > 1]:
            raise InputError(f"the observation term '{repeated[0]}' is listed twice")
        spec, computed = self._replace(custom=()), self.computed
        columns = group_terms([channel.name for channel in computed])
        channels = {name: computed[each.start : each.stop] for name, each in columns.items()}
        if not channels.keys() >= {*terms}:
            from entropy_sim.custom.observations import with_custom_terms

            spec, channels = with_custom_terms(spec, terms)
        return spec._replace(
            observations=tuple(channel for term in terms for channel in channels[term]),
            config=replace(spec.config, observations=tuple(terms)),
            core=self.core or self.observations,
        )


class TermBuffer:
    """Selects a spec's observations from its library. A kernel fills in `terms`; `select` fills in `observations`.

    If the spec observes the library in its own order, the two are one array, and nothing is copied.
    """

    def __init__(self, spec: TaskSpec, observations: np.ndarray) -> None:
        library, self.observations, self.terms = spec.library, observations, observations
        if spec.observations not in (library, spec.core):
            self._columns = np.array(spec.columns)
            self.terms = np.zeros((len(observations), len(library)), np.float32)

    def select(self, states: np.ndarray, reference: object, commands: np.ndarray) -> np.ndarray:
        """Fill in `observations`. The arguments are for custom terms: the commands are the last that were given."""
        if self.terms is not self.observations:
            self.terms.take(self._columns, 1, self.observations, "clip")  # the default mode would copy twice
        return self.observations


def open_buffer(spec: TaskSpec, observations: np.ndarray) -> TermBuffer:
    """The buffer that a spec's terms need."""
    if not spec.custom:
        return TermBuffer(spec, observations)
    from entropy_sim.custom.observations import CustomBuffer

    return CustomBuffer(spec, observations)


class Step(NamedTuple):
    observations: np.ndarray  # float32 [copy, channel]; for a copy whose episode ended, its true last observation
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray

    @classmethod
    def zeros(cls, count: int, observation_size: int) -> Self:
        flags = np.zeros(count, bool)
        return cls(np.zeros((count, observation_size), np.float32), np.zeros(count, np.float32), flags, flags.copy())


class Task(ABC):
    """`count` copies of a task. No copy resets itself. The next call may overwrite the arrays that a call returns."""

    spec: TaskSpec
    count: int
    # [action, observation]: false where the task's symmetry makes the gain of the best linear policy zero.
    couplings: np.ndarray | None = None
    # float32 [copy, n]: true values that only a critic may see. `reset` and `step` refresh this same array.
    privileged: np.ndarray | None = None

    @abstractmethod
    def seed(self, seed: int) -> None:
        """Make the episodes from the next reset on depend on this seed alone."""

    @abstractmethod
    def reset(self, which: np.ndarray | None = None) -> np.ndarray:
        """Restart the copies in this boolean mask, or all, and return the observations of all."""

    @abstractmethod
    def step(self, actions: np.ndarray) -> Step:
        """Advance every copy by one step, with a row of `actions` for each."""

    @abstractmethod
    def snapshot(self) -> dict[str, np.ndarray]:
        """The task's state as plain numeric arrays, for a checkpoint."""

    @abstractmethod
    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        """Continue exactly from a snapshot."""

    def close(self) -> None:  # noqa: B027
        """Release a simulator, if the task holds one."""


def xyz(name: str, unit: str = "") -> tuple[Channel, ...]:
    """The three channels of a vector."""
    return tuple(Channel(f"{name}_{axis}", unit) for axis in "xyz")
