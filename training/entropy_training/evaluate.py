"""Scoring a policy file, beside the classical controller where its robot has one."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from entropy_policies.episodes import Metrics
from entropy_policies.metadata import ACTION
from entropy_policies.policy import Policy, load_policy
from entropy_policies.registry import ROBOTS, robot_of
from entropy_sim.errors import InputError
from entropy_sim.faults import fault_list, parse_faults
from entropy_sim.randomness import require_seed
from entropy_training.goals import GOAL_TASKS, score_goals
from entropy_training.gym_task import open_task
from entropy_training.rollout import rollout
from entropy_training.video import Film

MAX_EPISODES = 10_000
MAX_EPISODE_STEPS = 100_000  # for a task that has no time limit of its own


def evaluate(
    policy: str | Path,
    *,
    world: str | None = None,
    reference: str | Path | None = None,
    fault: str | Sequence[str] = (),
    faults: Sequence[str] = (),
    episodes: int = 20,
    seed: int = 0,
    monitor: bool = True,
    video: str | Path | None = None,
    starts: str | None = None,
    **options: object,
) -> dict[str, Any]:
    """The policy's figures, and under `classical` the same for the same robots, noise and faults."""
    if not 1 <= episodes <= MAX_EPISODES:
        raise InputError(f"episodes must be from 1 to {MAX_EPISODES}, not {episodes}")
    require_seed(seed)
    faults = fault_list(fault, faults)
    loaded = load_policy(policy)
    loaded.require_plugin()
    setting: dict[str, object] = {
        "policy": str(policy),
        "task": loaded.metadata.task,
        "episodes": episodes,
        "seed": seed,
    }
    task = loaded.metadata.task
    if starts and task not in GOAL_TASKS:
        raise InputError(f"{policy}: a kind of start does not apply to '{task}'")
    if task not in ROBOTS:
        if world or reference or faults or video or options:
            raise InputError(f"{policy}: a world, reference, fault or video does not apply to '{task}'")
        return setting | (
            score_goals(loaded, episodes, seed, starts) if task in GOAL_TASKS else _play(loaded, episodes, seed)
        )
    robot, constants, parsed = robot_of(loaded), loaded.metadata.constants, parse_faults(faults)
    references = robot.open_references(constants, **options)
    name, world = str(reference or references.default), world or robot.default_world
    course = references.load(name)
    film = Film(video, robot, references.points(course)) if video else None

    def metrics(actor: Policy | None, film: Film | None) -> Metrics:
        batch = robot.episodes(robot.control(actor, episodes, monitor, constants=constants), course, parsed)
        return batch.metrics(rollout(robot, batch, world, seed, on_step=film.note if film else None))

    setting |= {"world": world, "faults": faults, "monitor": monitor, "reference": name, **references.options()}
    return setting | metrics(loaded, film) | {"classical": metrics(None, None)} | (film.save() if film else {})


def _play(policy: Policy, episodes: int, seed: int) -> dict[str, Any]:
    returns: list[float] = []
    metadata, env_kwargs = policy.metadata, policy.metadata.training.get("env_kwargs")
    with closing(open_task(metadata.task, 1, seed, metadata.constants, env_kwargs, probe=False)) as task:
        policy.require_fit(task.spec)
        for episode in range(episodes):
            observations, total, actor = task.reset(), 0.0, policy.bind(1, seed + episode)
            for _ in range(MAX_EPISODE_STEPS):
                actor.observations[:] = observations
                actor.run()
                observations, rewards, terminated, truncated = task.step(actor.outputs[ACTION])
                total += float(rewards[0])
                if terminated[0] or truncated[0]:
                    break
            returns.append(total)
    # Such a task does not say which of its endings are failures, and has no fallback to alarm for.
    summary = {"return_mean": float(np.mean(returns)), "return_std": float(np.std(returns))}
    return summary | {"failure_rate": None, "alarm_rate": None}
