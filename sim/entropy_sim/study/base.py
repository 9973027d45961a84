"""The base class of the study tasks."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
from gymnasium.spaces import Box

from entropy_sim.errors import InputError
from entropy_sim.kernels import kernel
from entropy_sim.randomness import require_seed, streams
from entropy_sim.task import Step, Task


def record(*fields: tuple[object, ...]) -> np.dtype:
    """The dtype of one environment's state: these fields, its random stream and its episode's step count."""
    return np.dtype([("stream", np.uint64), ("steps", np.int64), *fields])


def box(low: list[float], high: list[float]) -> Box:
    return Box(np.array(low, np.float32), np.array(high, np.float32))


class StudyTask(Task):
    """A batch of environments whose state is one structured array, `copies`.

    A subclass gives its `spec`, the `layout` of one environment's state, and two functions that work in place.
    `reset_envs(indices, copies, observations)` resets those environments. `step_envs(actions, copies, *step)` clips
    the actions and steps every environment, finished ones included. The `steps` field already counts this step.
    """

    layout: ClassVar[np.dtype]
    reset_envs: Callable[..., None]
    step_envs: Callable[..., None]

    def __init__(self, count: int, seed: int) -> None:
        if count < 1:
            raise InputError(f"task '{self.spec.name}' needs at least one copy, not {count}")
        self.count = count
        self.copies = np.zeros(count, self.layout)
        self._steps = self.copies["steps"]
        self._step = Step.zeros(count, len(self.spec.observations))
        self._action_shape = (count, len(self.spec.actions))
        self.seed(seed)

    def seed(self, seed: int) -> None:
        require_seed(seed)
        self.copies["stream"] = streams(seed, self.count)

    def reset(self, which: np.ndarray | None = None) -> np.ndarray:
        # Kernels do not check indices, so the reshapes here and in `step` refuse arrays of the wrong size.
        indices = np.arange(self.count) if which is None else np.asarray(which).reshape(self.count).nonzero()[0]
        self._steps[indices] = 0
        self.reset_envs(indices, self.copies, self._step.observations)
        return self._step.observations

    def step(self, actions: np.ndarray) -> Step:
        actions = np.ascontiguousarray(actions, np.float32).reshape(self._action_shape)
        _count_step(self.copies)
        self.step_envs(actions, self.copies, *self._step)
        return self._step

    def snapshot(self) -> dict[str, np.ndarray]:
        """Save the state. Each array has one row per environment, so rows can be picked to fill another batch size."""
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
def _count_step(copies: np.ndarray) -> None:
    """Compiled, since NumPy's `+=` would take as long as a whole step of a small task."""
    for index in range(len(copies)):
        copies[index].steps += 1
