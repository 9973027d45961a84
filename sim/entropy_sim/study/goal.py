"""What the tasks of "Entropic Flow Policy" share: a goal that ends the episode, and several kinds of start."""

from typing import ClassVar

import numpy as np

from entropy_sim.errors import InputError
from entropy_sim.kernels import Record, kernel
from entropy_sim.study.base import StudyTask, record

STANDARD, UNSEEN, PERTURBED = range(3)
JUMP_STEP, JUMP_SIGMA = 15, 0.4  # of a perturbed episode


def goal_record(*fields: tuple[object, ...]) -> np.dtype:
    return record(("starts", np.int64), ("arrived", bool), ("over", bool), *fields)


class GoalTask(StudyTask):
    """A task that ends at a goal. A finished environment keeps its last state, so `copies["arrived"]` stays valid."""

    STARTS: ClassVar[tuple[str, ...]] = ("standard", "out-of-distribution", "perturbed")

    def __init__(self, count: int, seed: int, starts: str | None = None) -> None:
        self.starts = starts or self.STARTS[0]
        if self.starts not in self.STARTS:
            raise InputError(f"task '{self.spec.name}' has no starts '{starts}'; choose from {', '.join(self.STARTS)}")
        super().__init__(count, seed)
        self.copies["starts"] = self.STARTS.index(self.starts)


@kernel
def end_episode(copy: Record, arrived: bool, crashed: bool, limit: int) -> tuple[bool, bool]:
    """Record whether the episode is over, and return (terminated, truncated)."""
    copy.arrived, copy.over = arrived, arrived or crashed or copy.steps >= limit
    return arrived or crashed, copy.over and not (arrived or crashed)
