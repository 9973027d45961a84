"""Our PPO against other libraries. The method is in docs/results/learning.md."""

import importlib
import math
import time
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from typing import Any, Literal

import entropy_ctrl as ec
from benchmarks.cells import spread
from benchmarks.processes import contestants
from benchmarks.run import FIGURE_EIGHT, SEEDS, Run

TARGET, SCREEN = 0.02, 0.03  # m of RMSE; a snapshot that misses SCREEN in the batched world is not flown in PyBullet
WARM_UP_STEPS = 32_768

OURS_TUNED = {
    "steps": 700_000,
    "decay_steps": 700_000,
    "num_envs": 128,
    "rollout": 32,
    "epochs": 1,
    "minibatch": 1024,
    "gamma": 0.978,
    "gae_lambda": 0.975,
    "clip": 0.19,
    "critic": (16, 16),
    "actor_lr": 5e-3,
    "critic_lr": 2.2e-2,
    "std_lr": 1.2e-2,
    "final_rate_share": 0.85,
    "std": 0.55,
}
PEER = {
    "steps": 900_000,
    "num_envs": 256,
    "rollout": 32,
    "epochs": 1,
    "minibatch": 1024,
    "gamma": 0.975,
    "gae_lambda": 0.978,
    "clip": 0.25,
    "critic": (32, 32),
    "actor_lr": 8e-3,
    "critic_lr": 2.5e-2,
    "std_lr": 1e-2,
    "final_rate_share": 0.7,
    "std": 0.62,
    "value_scale": 14.0,
    "max_grad_norm": 1.0,
}
# By the name of its adapter: its title, its module and its package.
LIBRARIES = {
    "sbx": ("SBX", "sbx", "sbx-rl"),
    "rsl": ("rsl_rl", "rsl_rl", "rsl-rl-lib"),
    "sb3": ("Stable-Baselines3", "stable_baselines3", "stable-baselines3"),
}
Copies = list[tuple[float, int, bytes]]  # of an actor: its seconds of learning, its steps and its policy file


def learn(library: str, seed: int, changes: dict[str, int]) -> tuple[Copies, float]:
    """One run, and its seconds with imports. Each library has a process of its own, and is imported here."""
    began = time.perf_counter()
    import torch

    from benchmarks.peers.ppo_common import PeerSettings, Stopwatch

    adapter = importlib.import_module(f"benchmarks.peers.ppo_{library}")
    fields: dict[str, Any] = (OURS_TUNED if library == "ours" else PEER) | changes
    torch.set_flush_denormal(True)  # as our trainer does
    adapter.learn(
        adapter.configure(fields) if library == "ours" else PeerSettings(**fields), seed, watch := Stopwatch()
    )
    seconds = time.perf_counter() - began
    return [(it.seconds, it.steps, it.policy_file()) for it in watch.snapshots], seconds


def judge(copies: Copies, reference: str | None, seed: int, episodes: int) -> tuple[float, float, float]:
    """The seconds and millions of steps to the first of two successive copies that pass, and the last one's RMSE."""

    @cache
    def error(index: int, world: str) -> float:
        policy = ec.Policy("a copy", copies[index][2], replay=False)
        scores = ec.evaluate(policy, world=world, reference=reference, episodes=episodes, seed=seed, monitor=False)
        return math.inf if scores.failure_rate else scores.rmse_m

    def passes(index: int) -> bool:
        return error(index, "batched") <= SCREEN and error(index, "pybullet") <= TARGET

    last = len(copies) - 1
    seconds, steps = next((copies[at][:2] for at in range(last) if passes(at) and passes(at + 1)), (math.inf, math.inf))
    return seconds, steps / 1e6, 100 * error(last, "pybullet")


def ppo_race(
    run: Run, *, seeds: Sequence[int] = SEEDS, peers: Sequence[Literal["sbx", "rsl", "sb3"]] = ("sbx", "rsl", "sb3")
) -> None:
    """The learning time to 2 cm on one core: our PPO, SBX, rsl_rl and Stable-Baselines3."""
    reference, peers = run.reference(FIGURE_EIGHT), [it for it in peers if run.has(LIBRARIES[it][1])]
    changes = run.size({}, {"steps": 1})
    with contestants(peers, run.mini) as own:
        # A few updates, after which nothing is left to compile.
        set_ups = {it: own[it].submit(learn, it, 100, {"steps": WARM_UP_STEPS} | changes).result()[1] for it in own}
        # Taking turns spreads any drift of the machine's speed over all of them.
        rounds = {seed: {it: own[it].submit(learn, it, seed, changes).result()[0] for it in own} for seed in seeds}
    add = run.table("times", "Learner", "Time to 2 cm, s", "Steps, millions", "RMSE at the end, cm", "Start-up, s")
    for library, seconds in set_ups.items():
        judged = (judge(copies[library], reference, seed, run.size(10, 1)) for seed, copies in rounds.items())
        title = "Ours" if library == "ours" else f"{LIBRARIES[library][0]} {version(LIBRARIES[library][2])}"
        add(title, *(spread(each, 2) for each in zip(*judged, strict=True)), f"{seconds:.1f}")
