"""Keeping a guided imitator what it is: it learns anew, from a retrained teacher and from the bags as failures."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from entropy_policies.policy import Policy, load_policy
from entropy_policies.registry import robot_of
from entropy_sim.errors import CheckFailed
from entropy_sim.task import Task, TaskSpec
from entropy_training.demonstrations.bags import read_bag
from entropy_training.demonstrations.datasets import write_npz
from entropy_training.demonstrations.episodes import Episode, Outcome
from entropy_training.improvement.retrain import watch
from entropy_training.train import train

_GUIDED = ("efp", "guided-bc")
_STEPS = 800  # in each copy of the task: two whole episodes at least
_SPREAD = 0.1  # of noise on the teacher's actions, so that its demonstrations show how to recover


def takes_failures(policy: Policy) -> bool:
    return policy.metadata.training.get("algo") in _GUIDED and robot_of(policy).replayable


def require_replayable(policy: Policy, bags: Sequence[str | Path], spec: TaskSpec) -> None:
    """Refuse now what `relearn` would refuse."""
    for bag in bags if takes_failures(policy) else ():
        read_bag(Path(bag), spec, failed=True)


def relearn(old: Policy, teacher: Path, task: Task, bags: Sequence[str | Path], seed: int, progress: bool) -> Path:
    """With the old policy's own settings. The new file is in a folder beside the teacher's."""
    watched, episodes = watch(load_policy(teacher), task, _SPREAD, seed, _STEPS), []
    for copy in range(task.count):
        ends = np.flatnonzero(watched.terminated[:, copy] | watched.truncated[:, copy]) + 1
        episodes += [
            Episode(watched.observations[start:end, copy], watched.actions[start:end, copy], Outcome.GOOD)
            for start, end in zip([0, *ends], ends, strict=False)
            if watched.truncated[end - 1, copy]
        ]
    if not episodes:
        raise CheckFailed(f"{old.name}: even trained further it finishes no episode, so there is nothing to imitate")
    demos, training = teacher.with_name("demonstrations.npz"), old.metadata.training
    write_npz(demos, episodes, task.spec.period)
    options: dict[str, Any] = {
        "seed": seed,
        "robot_config": old.metadata.constants,
        "settings": training.get("settings"),
        "progress": progress,
        "monitor": False,
    }
    return train(
        task.spec.name, training["algo"], demos=[demos], failures=bags, out=teacher.with_name("run"), **options
    ).policy
