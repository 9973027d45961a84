"""Scoring a policy file, beside the classical controller where its robot has one."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from entropy_policies.metadata import ACTION
from entropy_policies.policy import Policy, load_policy
from entropy_policies.quadrotor.control import Control
from entropy_sim.errors import InputError
from entropy_sim.faults import parse_faults
from entropy_sim.randomness import require_seed
from entropy_sim.references.course import DEFAULT_REFERENCE, load_reference
from entropy_training.flights import fly
from entropy_training.gym_task import open_task

MAX_EPISODES = 10_000
MAX_EPISODE_STEPS = 100_000  # for a task that has no time limit of its own


def evaluate(
    policy: str | Path,
    *,
    world: str | None = None,
    reference: str | Path | None = None,
    absolute: bool = False,
    faults: Sequence[str] = (),
    episodes: int = 20,
    seed: int = 0,
    monitor: bool = True,
) -> dict[str, Any]:
    """The policy's figures, and under `classical` the same for the same robots, noise and faults."""
    if not 1 <= episodes <= MAX_EPISODES:
        raise InputError(f"episodes must be from 1 to {MAX_EPISODES}, not {episodes}")
    require_seed(seed)
    loaded = load_policy(policy)
    setting = {"policy": str(policy), "task": loaded.metadata.task, "episodes": episodes, "seed": seed}
    if loaded.metadata.task != "quadrotor":
        if world or reference or faults:
            raise InputError(f"{policy}: a world, reference or fault does not apply to '{loaded.metadata.task}'")
        return setting | _play(loaded, episodes, seed)
    flown = load_reference(str(reference or DEFAULT_REFERENCE), absolute)
    world = world or "pybullet"
    scores, classical = (
        asdict(fly(Control(pilot, episodes, monitor), world, flown, parse_faults(faults), seed))
        for pilot in (loaded, None)
    )
    conditions = {"world": world, "reference": flown.name, "faults": list(faults), "monitor": monitor}
    return setting | conditions | scores | {"classical": classical}


def _play(policy: Policy, episodes: int, seed: int) -> dict[str, Any]:
    returns: list[float] = []
    with closing(open_task(policy.metadata.task, 1, seed)) as task:
        policy.require_fit(task.spec)
        for _ in range(episodes):
            observations, total = task.reset(), 0.0
            for _ in range(MAX_EPISODE_STEPS):
                observations, rewards, terminated, truncated = task.step(policy(observations)[ACTION])
                total += float(rewards[0])
                if terminated[0] or truncated[0]:
                    break
            returns.append(total)
    # Such a task does not say which of its endings are failures, and has no fallback to alarm for.
    summary = {"return_mean": float(np.mean(returns)), "return_std": float(np.std(returns))}
    return summary | {"failure_rate": None, "alarm_rate": None}
