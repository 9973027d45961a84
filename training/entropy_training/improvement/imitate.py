"""Repairing a guided imitation policy: it is trained anew, from a fine-tuned teacher and from the bags as failures."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from entropy_policies.policy import Policy, load_policy
from entropy_policies.registry import robot_of
from entropy_sim.errors import CheckFailed
from entropy_sim.task import Task, TaskSpec
from entropy_training.demonstrations.bags import read_bag
from entropy_training.demonstrations.datasets import write_npz
from entropy_training.demonstrations.episodes import Episode, Outcome
from entropy_training.improvement.samples import collect, columns_of
from entropy_training.train import train

_GUIDED = ("efp", "guided-bc")
ROBOTS, _STEPS = 128, 1300  # two whole episodes of each
_NOISE = 0.1  # on the teacher's actions, so that its demonstrations show how to recover


def takes_failures(policy: Policy) -> bool:
    return policy.metadata.training.get("algo") in _GUIDED and robot_of(policy).replayable


def require_replayable(
    policy: Policy, bags: Sequence[str | Path], spec: TaskSpec, columns: str | Path | None = None
) -> None:
    """Refuse now what `relearn` would refuse."""
    for bag in bags if takes_failures(policy) else ():
        read_bag(Path(bag), spec, failed=True, columns=columns)


def relearn(
    old: Policy,
    teacher: Path,
    task: Task,
    bags: Sequence[str | Path],
    seed: int,
    columns: str | Path | None = None,
) -> Path:
    """Train with the old policy's own settings. The `task` observes what either needs. Returns the new file."""
    samples, episodes = collect(load_policy(teacher), task, _NOISE, seed, _STEPS), []
    observations = samples.observations[..., columns_of(old, task)]
    for env in range(task.count):
        ends = np.flatnonzero(samples.terminated[:, env] | samples.truncated[:, env]) + 1
        episodes += [
            Episode(observations[start:end, env], samples.actions[start:end, env], Outcome.GOOD)
            for start, end in zip([0, *ends], ends, strict=False)
            if samples.truncated[end - 1, env]
        ]
    if not episodes:
        raise CheckFailed(f"{old.name}: even after fine-tuning it finishes no episode, so there is nothing to imitate")
    demos, training = teacher.with_name("demonstrations.npz"), old.metadata.training
    write_npz(demos, episodes, task.spec.period)
    return train(
        task.spec.name,
        training["algo"],
        demos=[demos],
        failures=bags,
        columns=columns,
        out=teacher.with_name("run"),
        seed=seed,
        robot_config=old.metadata.constants,
        task_config=replace(task.spec.config, observations=old.metadata.task_config.observations),
        settings=training.get("settings"),
        monitor=False,
    ).policy
