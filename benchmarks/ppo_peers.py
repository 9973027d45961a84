"""Time to 2 cm on one reference in PyBullet: our PPO, Stable-Baselines3, SBX and rsl_rl, on one core (Linux).

Besides this project's `train` extra it needs stable-baselines3, sbx-rl and rsl-rl-lib, best kept in an environment of
their own. `--drones` also needs gym-pybullet-drones, and setuptools<80 for it.
The method is in docs/results/learning.md.
"""

import argparse
import importlib
import math
import os
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from importlib.metadata import version
from multiprocessing import get_context
from statistics import median

from entropy_sim.errors import InputError
from entropy_sim.references.course import load_reference
from entropy_sim.references.reference import Reference

TARGET, SCREEN = 0.02, 0.03  # m of RMSE; a snapshot that misses SCREEN in the batched world is not flown in PyBullet
EPISODES = 10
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
# The module in peers/, the package, and the settings.
CONTESTANTS = {
    "Ours, tuned for 2 cm": ("ours", "torch", OURS_TUNED),
    "Ours, tuned for accuracy": ("ours", "torch", {}),
    "SBX": ("sbx", "sbx-rl", PEER),
    "Stable-Baselines3": ("sb3", "stable-baselines3", PEER),
    "rsl_rl": ("rsl", "rsl-rl-lib", PEER),
}


def learn(name: str, seed: int, **changes: int) -> list:
    """The snapshots of one run. Each contestant has a process of its own, and imports its library here."""
    import torch
    from peers.common import PeerSettings, Stopwatch

    module, _, fields = CONTESTANTS[name]
    contestant = importlib.import_module(f"peers.{module}")
    settings = contestant.configure(fields | changes) if module == "ours" else PeerSettings(**fields | changes)
    torch.set_flush_denormal(True)  # as our trainer does
    contestant.learn(settings, seed, stopwatch := Stopwatch())
    return stopwatch.snapshots


def set_up(name: str) -> float:
    """Seconds to import the library and run a few updates, after which nothing is left to compile."""
    began = time.perf_counter()
    learn(name, 100, steps=WARM_UP_STEPS)
    return time.perf_counter() - began


def race(name: str, reference: Reference, seed: int) -> dict[str, float]:
    began, cpu_began = time.perf_counter(), time.process_time()
    snapshots = learn(name, seed)
    share = (time.process_time() - cpu_began) / (time.perf_counter() - began)
    return judge(snapshots, reference, seed) | {"share of the core that it got": share}


def judge(snapshots: list, reference: Reference, seed: int) -> dict[str, float]:
    from scoring import score

    from entropy_policies.quadrotor.control import Control

    @cache
    def error(index: int, world: str) -> float:
        scores = score("quadrotor", Control(snapshots[index], EPISODES, monitored=False), world, reference, [], seed)
        return math.inf if scores["failure_rate"] else scores["rmse_m"]

    def passes(index: int) -> bool:
        return error(index, "batched") <= SCREEN and error(index, "pybullet") <= TARGET

    last = len(snapshots) - 1
    first = next((snapshots[index] for index in range(last) if passes(index) and passes(index + 1)), None)
    return {
        "time to 2 cm, s": first.seconds if first else math.inf,
        "steps to 2 cm, millions": first.steps / 1e6 if first else math.inf,
        "budget, s": snapshots[last].seconds,
        "RMSE at its end, cm": 100 * error(last, "pybullet"),
    }


def hover(seeds: range, seconds: float) -> list[dict[str, float]]:
    from peers.drones import learn_to_hover

    return [learn_to_hover(seed, seconds) for seed in seeds]


def report(title: str, results: list[dict[str, float]]) -> None:
    print(title)
    for key in results[0]:
        values = [result[key] for result in results]
        print(f"  {key}: median {median(values):.2f}; by seed", *(f"{value:.2f}" for value in values), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", help="a reference file, such as Crazyswarm's figure8.csv")
    parser.add_argument("--first-seed", type=int, default=0, help="of five")
    parser.add_argument("--drones", type=float, metavar="SECONDS", help="also learn this long on gym-pybullet-drones")
    arguments = parser.parse_args()
    try:
        reference = load_reference(arguments.reference)
    except InputError as error:
        parser.error(str(error))
    seeds = range(arguments.first_seed, arguments.first_seed + 5)

    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"
    with ExitStack() as stack:
        own = {name: stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for name in CONTESTANTS}
        set_ups = {name: process.submit(set_up, name).result() for name, process in own.items()}
        # Taking turns spreads any drift of the machine's speed over all of them.
        rounds = [{name: own[name].submit(race, name, reference, seed).result() for name in own} for seed in seeds]
        for name, (_, package, _) in CONTESTANTS.items():
            title = f"{name} ({package} {version(package)}), set up in {set_ups[name]:.1f} s"
            report(title, [results[name] for results in rounds])
        if arguments.drones:
            results = own["Stable-Baselines3"].submit(hover, seeds, arguments.drones).result()
            report("Stable-Baselines3 on gym-pybullet-drones' hover, which is another task", results)


if __name__ == "__main__":
    main()
