"""MEBAC: its speed on CartPole, and the accuracy of its gradient."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from pkgutil import resolve_name

import numpy as np
import torch

from benchmarks.cells import spread
from benchmarks.exact_gradient import Process
from benchmarks.processes import use_one_core
from benchmarks.run import SEEDS, Run
from entropy_training.gym_task import open_task
from entropy_training.learners.bayesian.actor_critic import Mebac
from entropy_training.reproduction.mebac.trials import TASK, logits, play
from entropy_training.train import torch_set_up

Snapshot = tuple[int, float, Callable]  # after an update: its steps, its CPU seconds, and the actor's logits
SOLVED, EPISODES, ENOUGH = 475, 100, 0.8  # the last is a share of the seeds
# States, actions, gamma and the rewards' noise; then the sizes of sample.
PROCESSES = {
    "Bandit": ((1, 5, 0.0, 0.1), (25, 100)),
    "MDP": ((6, 3, 0.9, 0.1), (100, 400)),
    "Noisy bandit": ((1, 5, 0.0, 1.0), (100,)),
    "Noisy MDP": ((6, 3, 0.9, 1.0), (100,)),
}
CRITICS = {"Default": {}, "`critic=returns`": {"critic": "returns"}}


def learn(seed: int, steps: int) -> list[Snapshot]:
    settings, seconds, snapshots = Mebac.settings_class.for_task(TASK, {}), 0.0, list[Snapshot]()
    with torch_set_up(1):
        learner = Mebac(open_task(TASK, settings.num_envs, seed), settings, seed, torch.device("cpu"))
        while learner.steps < steps:
            began = time.process_time()
            learner.train_step()
            seconds += time.process_time() - began
            snapshots.append((learner.steps, seconds, partial(logits, deepcopy(learner.actor))))
    return snapshots


@torch.inference_mode()
def solves(snapshot: Snapshot, episodes: int) -> bool:
    return play(lambda rows: np.asarray(snapshot[2](rows)).argmax(1), episodes).mean() >= SOLVED


def race(runs: Sequence[Sequence[Snapshot]], episodes: int) -> tuple[str, str]:
    """The seeds that solve it at the end; and the steps to first solving it, until enough seeds do at the same time."""
    firsts: dict[int, int] = {}
    for snapshots in zip(*runs, strict=True):
        solved = {index: it[0] for index, it in enumerate(snapshots) if solves(it, episodes)}
        firsts = solved | firsts
        if len(solved) >= ENOUGH * len(runs):
            break
    # The first such update is known only in hindsight, and a policy can get worse again.
    last = [snapshots[-1] for snapshots in runs]
    cost = f"{last[0][0]:,} steps and {np.median([seconds for _, seconds, _ in last]):.2f} s"
    first = f"{spread(firsts.values(), 0)}, for {len(firsts)} seeds" if firsts else "Never"
    return f"{sum(solves(it, episodes) for it in last)}, after {cost}", first


def mebac_cartpole(run: Run, *, seeds: Sequence[int] = tuple(range(20, 30))) -> None:
    """MEBAC against Stable-Baselines3's PPO on CartPole. Seeds 0 to 9 chose a default."""
    use_one_core()
    learners = {"MEBAC": (learn, run.size(8000, 1))}
    if run.has("stable_baselines3"):
        learners["PPO"] = resolve_name("benchmarks.peers.cartpole_sb3:learn"), run.size(16_384, 256)
    columns = [race([each(seed, steps) for seed in seeds], run.size(EPISODES, 1)) for each, steps in learners.values()]
    add = run.table("race", "", *learners)
    for row in zip(("Seeds that solve it at the end", "Steps until first solved"), *columns, strict=True):
        add(*row)


def mebac_gradient(run: Run, *, seeds: Sequence[int] = SEEDS) -> None:
    """The RMS error of the Bayesian gradient over Monte Carlo's, on random processes that are each sampled 40 times."""
    add = run.table("errors", "Process", "Steps", *CRITICS)
    for name, (shape, counts) in PROCESSES.items():
        for count in counts[: run.size(None, 1)]:
            ratios = defaultdict(list)
            for seed in seeds:
                process, errors = Process(*shape, seed), defaultdict[str, float](float)
                exact = process.exact()
                for steps in [process.sample(count) for _ in range(run.size(40, 1))]:
                    errors["Monte Carlo"] += float((process.monte_carlo(steps) - exact).square().sum())
                    for label, changes in CRITICS.items():
                        errors[label] += float((process.bayesian(steps, 0.0, **changes).mean - exact).square().sum())
                for label in CRITICS:
                    ratios[label].append((errors[label] / errors["Monte Carlo"]) ** 0.5)
            add(name, count, *(spread(values, 2) for values in ratios.values()))
