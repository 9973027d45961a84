"""MEBAC, PPO and SAC on the car, when episodes are what counts."""

import json
import math
import random
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import torch

import entropy_ctrl as ec
from benchmarks import ROOT
from benchmarks.cells import spread
from benchmarks.page import RESULTS
from benchmarks.run import SEEDS, SPIELBERG, WAYPOINTS, Run
from benchmarks.tracking.envelope import Course
from entropy_sim.catalogue import make_task
from entropy_sim.tracks.files import load_track
from entropy_training.export import export_policy
from entropy_training.train import learner_class, learner_config, torch_set_up

Changes = dict[str, Any]
# The episodes after which a policy is tested. A run goes on to `_AT_LEAST`, and until `_STREAK` tests in a row pass.
TESTED_AT = (15, 20, 30, 40, 60, 80, 120, 160)
_AT_LEAST, _STREAK = 80, 3
_TUNED_AT, _FINALISTS = (15, 30, 60), 4
CARS, SPEED_SCALE = 5, 0.85

_SHARED = {"num_envs": (2, 4), "gamma": (0.95, 0.97, 0.98), "decay_steps": (10_000, 20_000, 40_000)}
_NETWORKS = {"actor": ((), (32,)), "history": ((), (20,))}
CHOICES: dict[str, dict[str, tuple]] = {
    "mebac": _SHARED
    | {"rollout": (60, 125), "window": (8, 16, 32), "kl": (0.1, 0.2, 0.4), "damping": (0.5, 2.0, 8.0)}
    | {"std": (0.5, 0.8), "trace": (0.7, 0.8, 0.9), "alpha": (0.0, 0.01), "growth": (1.0, 10.0)}
    | {"quadratic": (True,), "dictionary": (16,)},
    "ppo": _SHARED
    | _NETWORKS
    | {"rollout": (32, 64, 128), "epochs": (2, 4, 8), "minibatch": (64, 128), "gae_lambda": (0.8, 0.9, 0.95)}
    | {"std": (0.3, 0.5, 0.8), "actor_lr": (1e-3, 3e-3, 1e-2), "critic_lr": (3e-3, 1e-2)}
    | {"optimiser": ("soap", "adam"), "state_dependent_std": (False,)},
    "sac": _SHARED
    | _NETWORKS
    | {"rollout": (16,), "updates": (8, 16), "batch": (128, 256), "n_step": (4, 8, 16), "warm_up": (250, 500)}
    | {"std": (0.5, 0.8), "actor_lr": (1e-3, 3e-3, 1e-2), "critic_lr": (2e-3, 5e-3), "alpha": (0.01, 0.03)}
    | {"tau": (0.05, 0.15)},
}
# MEBAC's quadratic kernel and damping were developed in 28 runs, so the others get as many more tries.
TRIES = {"mebac": 16, "ppo": 44, "sac": 44}


def tuned() -> dict[str, Changes]:
    """Each learner's settings, from the stored result of `few-episodes-tuning`."""
    rows = json.loads((ROOT / RESULTS / "few-episodes-tuning.json").read_bytes())["tables"]["settings"]["rows"]
    return {algo.strip("`"): dict(it.split("=") for it in listed.strip("`").split()) for algo, *_, listed in rows}


def snapshots(run: Run, algo: str, changes: Changes, seed: int, at: Sequence[int]) -> Iterator[tuple[int, ec.Policy]]:
    """Train on the envelope. Yields the episodes begun and the policy, at the first update from each count on."""
    kind, path = learner_class(algo), run.folder / "policy.onnx"
    settings = kind.settings_class.for_task("vehicle", changes)
    with closing(make_task("vehicle", settings.num_envs, seed, learner_config("vehicle", algo))) as task:
        with torch_set_up(1):
            learner, begun = kind(task, settings, seed, torch.device("cpu")), settings.num_envs
        for episodes in at:
            with torch_set_up(1):
                while begun < episodes or not learner.updates:
                    learner.train_step()
                    begun += len(learner.take_returns())
                export_policy(learner, path, {})
            yield begun, ec.load_policy(path)


def _written(value: object) -> str:
    """As `--set` takes it."""
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value).lower()


def nominal(course: Course) -> Course:
    course.conditions = course.conditions[:1]
    return course


def few_episodes_tuning(run: Run, *, seeds: Sequence[int] = (100, 101, 102)) -> None:
    """A random search for each learner's settings for few episodes, on the tuning tracks.

    Every try runs on the first seed, and the best four on the others too.
    """
    add = run.table("settings", "Learner", "Tries", "Cost", "Settings")
    course = nominal(Course("vehicle", None, run.size(4, 1), tune=True))

    def cost(algo: str, changes: Changes, seed: int) -> float:
        """The logarithm of the error, plus the share of laps lost."""
        found = course.score_policies([it for _, it in snapshots(run, algo, changes, seed, run.size(_TUNED_AT, [1]))])
        return float(np.mean(np.log(found.errors) + found.failed / course.robots))

    for algo, choices in CHOICES.items():
        draw = random.Random(seeds[0]).choice
        tries = [{name: draw(values) for name, values in choices.items()} for _ in range(run.size(TRIES[algo], 1))]
        costs = [[cost(algo, changes, seeds[0])] for changes in tries]
        finalists = np.argsort(np.ravel(costs))[:_FINALISTS]
        for index in finalists:
            costs[index] += [cost(algo, tries[index], seed) for seed in seeds[1:]]
        best = min(finalists, key=lambda index: np.mean(costs[index]))
        listed = " ".join(f"{name}={_written(value)}" for name, value in tries[best].items())
        add(f"`{algo}`", len(tries), spread(np.exp(costs[best]), 1), f"`{listed}`")


class Laps:
    """Cars like the stock one, on tracks that no training or tuning has used, with the monitor off."""

    def __init__(self, run: Run) -> None:
        self._course = nominal(Course("vehicle", None, run.size(CARS, 1)))
        if not run.mini:
            self._course.references = [load_track(run.file(name), SPEED_SCALE) for name in (SPIELBERG, WAYPOINTS)]

    def error(self, policy: ec.Policy, world: str = "batched") -> float:
        """The RMSE in cm. It is infinite if any lap is lost."""
        self._course.world = world
        found = self._course.score_policies([policy])
        return math.inf if found.failed.any() else found.errors.item()


def race(run: Run, laps: Laps, algo: str, changes: Changes, seed: int) -> tuple[float, float, float]:
    """The episodes until it first laps, those until it laps for good, and its error then."""
    at, first, streak = run.size(TESTED_AT, [1]), math.inf, list[tuple[int, ec.Policy]]()
    for begun, policy in snapshots(run, algo, changes, seed, at):
        if streak and begun == streak[-1][0]:  # one update passed two counts
            continue
        streak = [*streak, (begun, policy)] if math.isfinite(laps.error(policy)) else []
        first = min(first, begun) if streak else first
        if begun >= _AT_LEAST and len(streak) >= _STREAK:
            break
    for begun, policy in streak:
        if math.isfinite(error := laps.error(policy, "pybullet")):
            return first, begun, error
    return first, math.inf, math.inf


def few_episodes(run: Run, *, seeds: Sequence[int] = SEEDS) -> None:
    """The episodes that MEBAC, PPO and SAC begin before the car laps two unseen tracks."""
    columns = "Episodes until it first laps", "Until it laps for good", "Seeds that do", "Their RMSE then, cm"
    add, laps = run.table("laps", "Learner", *columns), Laps(run)
    for algo, changes in tuned().items():
        first, lasting, errors = np.transpose([race(run, laps, algo, changes, seed) for seed in seeds])
        errors = errors[np.isfinite(errors)]
        counts = (spread(it, 0, limit=TESTED_AT[-1]) for it in (first, lasting))
        add(f"`{algo}`", *counts, len(errors), spread(errors, 1) if len(errors) else "")
