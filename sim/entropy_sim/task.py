"""What every task offers to learners: many copies, stepped together."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box, Discrete
from typing_extensions import Self

from entropy_sim.robot_constants import STOCK, Constants


class Channel(NamedTuple):
    """One number of an observation or action."""

    name: str
    unit: str = ""


class TaskSpec(NamedTuple):
    name: str
    observations: tuple[Channel, ...]
    actions: tuple[Channel, ...]
    action_space: Box | Discrete
    period: float | None = None  # seconds a step
    constants: Constants = STOCK  # in which its robot differs from ours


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
    """`count` copies of a task. None restarts by itself. The next call may overwrite the arrays that a call returns."""

    spec: TaskSpec
    count: int
    # [action, observation]: false where the task's symmetry leaves the best linear policy no gain.
    couplings: np.ndarray | None = None

    @abstractmethod
    def seed(self, seed: int) -> None:
        """Make the episodes from the next reset on depend on this seed alone."""

    @abstractmethod
    def reset(self, which: np.ndarray | None = None) -> np.ndarray:
        """Restart the copies in this boolean mask, or all, and return the observations of all."""

    @abstractmethod
    def step(self, actions: np.ndarray) -> Step: ...

    @abstractmethod
    def snapshot(self) -> dict[str, np.ndarray]:
        """Plain numeric arrays from which `restore` continues exactly."""

    @abstractmethod
    def restore(self, snapshot: dict[str, np.ndarray]) -> None: ...

    def close(self) -> None:  # noqa: B027
        """Release a simulator, if the task holds one."""


def xyz(name: str, unit: str) -> tuple[Channel, ...]:
    return tuple(Channel(f"{name}_{axis}", unit) for axis in "xyz")
