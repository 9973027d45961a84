"""Recording a policy's steps in a task, for another to learn from."""

from typing import NamedTuple

import numpy as np

from entropy_policies.metadata import ACTION
from entropy_policies.policy import Policy
from entropy_sim.errors import CheckFailed
from entropy_sim.task import Task


class Samples(NamedTuple):
    """Arrays are [step, environment, ...]."""

    observations: np.ndarray
    actions: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray


def columns_of(policy: Policy, task: Task) -> list[int]:
    """Where a policy's observations lie among a task's, which may have more."""
    return [task.spec.observations.index(channel) for channel in policy.metadata.observations]


def collect(policy: Policy, task: Task, std: float, seed: int, steps: int) -> Samples:
    """Record a task's observations and a policy's actions, which the task gets with noise added."""
    actor, random, rows = policy.bind(task.count, seed), np.random.default_rng(seed), []
    observations, columns = task.reset().copy(), columns_of(policy, task)
    for _ in range(steps):
        actor.observations[:] = observations[:, columns]
        actor.drop_chunk()
        actor.run()
        actions = actor.outputs[ACTION]
        if not np.isfinite(actions).all():
            raise CheckFailed(f"{policy.name}: gave an action that is not finite, so nothing can be learned from it")
        step = task.step(actions + random.normal(0, std, actions.shape))
        rows.append([part.copy() for part in (observations, actions, step.terminated, step.truncated)])
        observations[:] = task.reset(ended := step.terminated | step.truncated)
        actor.reset(ended)
    return Samples(*map(np.stack, zip(*rows, strict=True)))
