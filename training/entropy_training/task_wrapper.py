"""The base class of tasks that change another task."""

import numpy as np

from entropy_sim.task import Step, Task


class TaskWrapper(Task):
    """Passes every call on to another task."""

    def __init__(self, task: Task) -> None:
        self.task, self.spec, self.count, self.couplings = task, task.spec, task.count, task.couplings
        self.privileged = task.privileged

    def seed(self, seed: int) -> None:
        self.task.seed(seed)

    def reset(self, which: np.ndarray | None = None) -> np.ndarray:
        return self.task.reset(which)

    def step(self, actions: np.ndarray) -> Step:
        return self.task.step(actions)

    def snapshot(self) -> dict[str, np.ndarray]:
        return self.task.snapshot()

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        self.task.restore(snapshot)
