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
from entropy_policies.vehicle.control import Control as VehicleControl
from entropy_sim.errors import InputError
from entropy_sim.faults import parse_faults
from entropy_sim.randomness import require_seed
from entropy_sim.references.course import DEFAULT_REFERENCE, load_reference
from entropy_sim.tracks.files import DEFAULT_TRACK, load_track
from entropy_training.flights import fly
from entropy_training.gym_task import open_task
from entropy_training.laps import drive

MAX_EPISODES = 10_000
MAX_EPISODE_STEPS = 100_000  # for a task that has no time limit of its own


def evaluate(
    policy: str | Path,
    *,
    world: str | None = None,
    reference: str | Path | None = None,
    absolute: bool = False,
    speed_scale: float = 1.0,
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
    task = loaded.metadata.task
    if speed_scale != 1 and task != "vehicle":
        raise InputError(f"{policy}: a speed scale does not apply to '{task}'")
    if task not in ("quadrotor", "vehicle"):
        if world or reference or faults:
            raise InputError(f"{policy}: a world, reference or fault does not apply to '{task}'")
        return setting | _play(loaded, episodes, seed)
    world, injected = world or "pybullet", parse_faults(faults)
    if task == "vehicle":
        track = load_track(str(reference or DEFAULT_TRACK), speed_scale)
        name, setting = track.name, setting | {"speed_scale": speed_scale}
        scores, classical = (
            asdict(drive(VehicleControl(pilot, episodes, monitor), world, track, injected, seed))
            for pilot in (loaded, None)
        )
    else:
        flown = load_reference(str(reference or DEFAULT_REFERENCE), absolute)
        name = flown.name
        scores, classical = (
            asdict(fly(Control(pilot, episodes, monitor), world, flown, injected, seed)) for pilot in (loaded, None)
        )
    conditions = {"world": world, "reference": name, "faults": list(faults), "monitor": monitor}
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
