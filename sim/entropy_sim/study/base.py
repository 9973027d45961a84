"""What the study tasks share, so that each is only its own dynamics."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Box

from entropy_sim.errors import InputError
from entropy_sim.kernels import kernel
from entropy_sim.randomness import require_seed, streams
from entropy_sim.task import Step, Task


def record(*fields: tuple[Any, ...]) -> np.dtype:
    """The whole state of one copy: these fields, its random stream, and the steps taken in this episode."""
    return np.dtype([("stream", np.uint64), ("steps", np.int64), *fields])


def box(low: list[float], high: list[float]) -> Box:
    return Box(np.array(low, np.float32), np.array(high, np.float32))


@kernel
def wrapped(angle: float) -> float:
    """The same angle, from -pi to pi."""
    return (angle + math.pi) % math.tau - math.pi


class StudyTask(Task):
    """A subclass gives its `spec`, the `layout` of a copy, and two functions that fill arrays in place.

    `start(which, copies, observations)` restarts the chosen copies. `advance(actions, copies, *step)` moves every
    copy and clips its action; `steps` already counts the step being taken. It must bear a copy whose episode is over.
    """

    layout: ClassVar[np.dtype]
    start: Callable[..., None]
    advance: Callable[..., None]

    def __init__(self, count: int, seed: int) -> None:
        if count < 1:
            raise InputError(f"task '{self.spec.name}' needs at least one copy, not {count}")
        self.count = count
        self.copies = np.zeros(count, self.layout)
        self._step = Step.zeros(count, len(self.spec.observations))
        self._action_shape = (count, len(self.spec.actions))
        self.seed(seed)

    def seed(self, seed: int) -> None:
        require_seed(seed)
        self.copies["stream"] = streams(seed, self.count)

    def reset(self, which: np.ndarray | None = None) -> np.ndarray:
        # Kernels do not check indices, so the reshapes here and in `step` refuse arrays of the wrong size.
        which = np.ones(self.count, bool) if which is None else np.asarray(which, bool).reshape(self.count)
        _rewind(which, self.copies)
        self.start(which, self.copies, self._step.observations)
        return self._step.observations

    def step(self, actions: np.ndarray) -> Step:
        actions = np.ascontiguousarray(actions, np.float32).reshape(self._action_shape)
        _count_step(self.copies)
        self.advance(actions, self.copies, *self._step)
        return self._step

    def snapshot(self) -> dict[str, np.ndarray]:
        """Each array has a row for each copy, so rows may be picked or repeated to fill a task of another size."""
        return {"copies": self._bytes().copy(), "observations": self._step.observations.copy()}

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        arrays = {"copies": self._bytes(), "observations": self._step.observations}
        if any(name not in snapshot or snapshot[name].shape != array.shape for name, array in arrays.items()):
            raise InputError(f"this is not a snapshot of {self.count} copies of task '{self.spec.name}'")
        for name, array in arrays.items():
            array[:] = snapshot[name]

    def _bytes(self) -> np.ndarray:
        return self.copies.view(np.uint8).reshape(self.count, -1)


@kernel
def _rewind(which: np.ndarray, copies: np.ndarray) -> None:
    for index in range(len(copies)):
        if which[index]:
            copies[index].steps = 0


@kernel
def _count_step(copies: np.ndarray) -> None:
    for index in range(len(copies)):
        copies[index].steps += 1
