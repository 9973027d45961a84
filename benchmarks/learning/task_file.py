"""The tutorial's variant of a task."""

import time
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np

import entropy_ctrl as ec
from benchmarks import EXAMPLES
from benchmarks.cells import spread
from benchmarks.run import Run
from entropy_policies.registry import robot_of
from entropy_sim.faults import parse_faults
from entropy_training.rollout import rollout

TASKS: dict[str, str | Path] = {"Base": "quadrotor-rates", "Variant": EXAMPLES / "task/carrier.yaml"}


def heights(policy: ec.Policy, fault: str, robots: int) -> tuple[float, float, int]:
    """The mean and the lowest height over the default reference, in cm, as medians over robots; and the failures."""
    robot, found, steps = robot_of(policy), [], count()
    references = robot.open_references()
    control = robot.open_control(policy, robots, False)
    episodes = robot.episodes(control, references.load(references.default), parse_faults(fault))

    def note(episodes: Any) -> None:
        above = episodes.world.robots["position"][:, 2] - episodes.reference(next(steps))[:, 2]
        if episodes.now["scored"].all():
            found.append(100 * above)

    failed = rollout(robot, episodes, "batched", 7000, on_step=note).failed.sum()
    return np.median(np.mean(found, 0)), np.median(np.min(found, 0)), failed


def task_file(run: Run, *, seeds: Sequence[int] = (0, 1, 2)) -> None:
    """The tutorial's variant beside its base task: the CPU time to train, and how each flies with a load."""

    def trial(task: str | Path, seed: int, steps: int | None) -> tuple[float, ...]:
        began = time.process_time()
        policy = ec.load_policy(
            ec.train(task, seed=seed, steps=steps, out=mkdtemp(dir=run.folder), monitor=False).policy
        )
        seconds, robots = time.process_time() - began, run.size(32, 1)
        (mean, _, failed), (_, lowest, failed_loaded) = (heights(policy, it, robots) for it in ("", "payload=0.25@5"))
        return seconds, mean, lowest, failed + failed_loaded

    rounds = [[trial(task, 0, 1) for task in TASKS.values()]]  # loads the kernels, and is all of a miniature
    if not run.mini:
        rounds = [[trial(task, seed, None) for task in TASKS.values()] for seed in seeds]
    header = "Task", "CPU time, s", "Mean height, cm", "Lowest height with a load, cm", "Failures"
    add = run.table("heights", *header)
    for name, (*columns, failed) in zip(TASKS, np.transpose(rounds, (1, 2, 0)), strict=True):
        add(name, *(spread(each, 1) for each in columns), int(failed.sum()))
