"""MEBAC's figures: `python benchmarks/mebac.py cartpole | cartpole-sb3 | gradient | growth | vehicle RACE_LINE...`."""

import argparse
import time
from collections import defaultdict
from copy import deepcopy
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import torch
from exact_gradient import Process
from report import SEEDS, show
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import entropy_ctrl as ec
from entropy_training.gym_task import open_task
from entropy_training.learners.bayesian.actor_critic import Mebac
from entropy_training.reproduction.mebac.trials import TASK, logits, play

CARS, SPEED_SCALE = 5, 0.85
RACERS, SOLVED, ENOUGH, EPISODES = 10, 475, 8, 100
# States, actions, gamma and the rewards' noise; then the sizes of sample.
PROCESSES = {
    "bandit": ((1, 5, 0.0, 0.1), (25, 100)),
    "MDP": ((6, 3, 0.9, 0.1), (100, 400)),
    "noisy bandit": ((1, 5, 0.0, 1.0), (100,)),
    "noisy MDP": ((6, 3, 0.9, 1.0), (100,)),
}
CRITICS = {"default": {}, "critic=returns": {"critic": "returns"}}


def make(task, seed):
    settings = Mebac.settings_class.for_task(task, {})
    return Mebac(open_task(task, settings.num_envs, seed), settings, seed, torch.device("cpu"))


def seconds_until(learner, steps):
    began = time.process_time()
    while learner.steps < steps:
        learner.train_step()
    return time.process_time() - began


@torch.inference_mode()
def learn(seed, steps):
    learner, seconds, snapshots = make(TASK, seed), 0.0, []
    while learner.steps < steps:
        seconds += seconds_until(learner, learner.steps + 1)
        snapshots.append((learner.steps, seconds, partial(logits, deepcopy(learner.actor))))
    return snapshots


@torch.inference_mode()
def solvers(snapshots):
    """The runs whose policy has solved it, and every run's mean return."""
    means = np.array(
        [play(lambda rows, actor=actor: np.asarray(actor(rows)).argmax(1), EPISODES).mean() for *_, actor in snapshots]
    )
    return np.flatnonzero(means >= SOLVED), means.round().tolist()


def race(learn, steps, first_seed):
    """Until the first update after which enough seeds have solved it at the same time, and again at the end."""
    runs, firsts = [learn(first_seed + index, steps) for index in range(RACERS)], {}
    for snapshots in zip(*runs, strict=True):
        solved, means = solvers(snapshots)
        firsts = {index: snapshots[index][:2] for index in solved} | firsts
        if len(solved) >= ENOUGH:
            break
    print(f"{len(solved)} of {RACERS} seeds solve it after {snapshots[0][0]} steps: {means}")
    show("CPU time until then", [seconds for _, seconds, _ in snapshots], "s")
    for name, values in zip(("steps", "CPU seconds"), zip(*firsts.values(), strict=True), strict=True):
        show(f"{name} to first solving it, of {len(firsts)} seeds", values, digits=5)
    # The first such update is known only in hindsight, and a policy can get worse again.
    last = [run[-1] for run in runs]
    solved, means = solvers(last)
    print(f"{len(solved)} of {RACERS} seeds solve it at the end, after {last[0][0]} steps: {means}")
    show("CPU time until the end", [seconds for _, seconds, _ in last], "s")


def gradient():
    """Each of five processes is sampled 40 times."""
    for name, (shape, counts) in PROCESSES.items():
        for count in counts:
            ratios = defaultdict(list)
            for seed in SEEDS:
                process, errors = Process(*shape, seed), defaultdict(float)
                exact = process.exact()
                for steps in [process.sample(count) for _ in range(40)]:
                    errors["Monte Carlo"] += float((process.monte_carlo(steps) - exact).square().sum())
                    for label, changes in CRITICS.items():
                        errors[label] += float((process.bayesian(steps, **changes).mean - exact).square().sum())
                for label in CRITICS:
                    ratios[label].append((errors[label] / errors["Monte Carlo"]) ** 0.5)
            for label, values in ratios.items():
                show(f"{name}, {count} steps, {label}", values, "of Monte Carlo's RMS error", digits=2)


@torch.inference_mode()
def growth():
    learner = make(TASK, 0)
    for steps in range(10_000, 80_001, 10_000):
        seconds = seconds_until(learner, steps)
        print(f"up to step {steps}: {seconds:.2f} s, {psutil.Process().memory_info().rss / 2**20:.1f} MiB", flush=True)


def vehicle(race_lines):
    figures = defaultdict(list)
    for seed in SEEDS:
        with TemporaryDirectory() as folder:
            began = time.process_time()
            trained = ec.train("vehicle", "mebac", seed=seed, out=folder, progress=False, monitor=False)
            figures["training and export, CPU seconds"].append(time.process_time() - began)
            ended = EventAccumulator(folder).Reload().Scalars("episodes")[-1].value
            figures["episodes begun"].append(ended + trained.config["num_envs"])
            for path in race_lines:
                scores = ec.evaluate(trained.policy, reference=path, speed_scale=SPEED_SCALE, episodes=CARS, seed=seed)
                figures[f"{Path(path).stem}: RMSE, cm"].append(100 * scores["rmse_m"])
                figures[f"{Path(path).stem}: laps lost, of {CARS}"].append(CARS * scores["failure_rate"])
                figures[f"{Path(path).stem}: laps with an alarm, of {CARS}"].append(CARS * scores["alarm_rate"])
    for name, values in figures.items():
        show(name, values)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figure", choices=["cartpole", "cartpole-sb3", "gradient", "growth", "vehicle"])
    parser.add_argument("race_lines", nargs="*", default=["lap"])
    parser.add_argument("--first-seed", type=int, default=20, help="of the ten on CartPole; 0 to 9 chose a default")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    figures = {
        "cartpole": lambda: race(learn, 8000, arguments.first_seed),
        "cartpole-sb3": lambda: race(resolve_name("peers.cartpole_sb3:learn"), 16_384, arguments.first_seed),
        "gradient": gradient,
        "growth": growth,
        "vehicle": lambda: vehicle(arguments.race_lines),
    }
    figures[arguments.figure]()


if __name__ == "__main__":
    main()
