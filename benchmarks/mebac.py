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
from report import SEEDS, show
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from vehicle import EPISODES as CARS
from vehicle import SPEED_SCALE

from entropy_training.evaluate import evaluate
from entropy_training.gym_task import open_task
from entropy_training.learners.bayesian.actor_critic import Mebac
from entropy_training.reproduction.mebac.exact import Process
from entropy_training.reproduction.mebac.scoring import TASK, logits, play
from entropy_training.train import train

RACE_SEEDS, SOLVED, ENOUGH, EPISODES = range(10), 475, 8, 100
# States, actions, gamma and the rewards' noise; then the sizes of sample.
PROCESSES = {"bandit": ((1, 5, 0.0, 0.1), (25, 100)), "MDP": ((6, 3, 0.9, 0.1), (100, 400))}
CRITICS = {"default": {}, "trace=0": {"trace": 0}, "critic=returns": {"critic": "returns"}}


def make(task, seed):
    settings = Mebac.settings_class.for_task(task, {})
    return Mebac(open_task(task, settings.worlds, seed), settings, seed, torch.device("cpu"))


def seconds_until(learner, steps):
    began = time.process_time()
    while learner.steps < steps:
        learner.advance()
    return time.process_time() - began


@torch.inference_mode()
def learn(seed, steps):
    learner, seconds, snapshots = make(TASK, seed), 0.0, []
    while learner.steps < steps:
        seconds += seconds_until(learner, learner.steps + 1)
        snapshots.append((learner.steps, seconds, partial(logits, deepcopy(learner.actor))))
    return snapshots


def race(learn, steps):
    """Until the first update after which enough seeds have solved it at the same time."""
    runs, firsts = [learn(seed, steps) for seed in RACE_SEEDS], {}
    for snapshots in zip(*runs, strict=True):
        with torch.inference_mode():
            means = [
                play(lambda rows, actor=actor: np.asarray(actor(rows)).argmax(1), EPISODES).mean()
                for *_, actor in snapshots
            ]
        solved = [seed for seed in RACE_SEEDS if means[seed] >= SOLVED]
        firsts = {seed: snapshots[seed][:2] for seed in solved} | firsts
        if len(solved) >= ENOUGH:
            break
    print(f"{len(solved)} of {len(runs)} seeds solve it after {snapshots[0][0]} steps: {np.round(means).tolist()}")
    show("CPU time until then", [seconds for _, seconds, _ in snapshots], "s")
    for name, values in zip(("steps", "CPU seconds"), zip(*firsts.values(), strict=True), strict=True):
        show(f"{name} to first solving it, of {len(firsts)} seeds", values, digits=5)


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
            trained = train("vehicle", "mebac", seed=seed, out=folder, progress=False)
            figures["training and export, CPU seconds"].append(time.process_time() - began)
            ended = EventAccumulator(folder).Reload().Scalars("episodes")[-1].value
            figures["episodes begun"].append(ended + trained.config["worlds"])
            for path in race_lines:
                scores = evaluate(trained.policy, reference=path, speed_scale=SPEED_SCALE, episodes=CARS, seed=seed)
                figures[f"{Path(path).stem}: RMSE, cm"].append(100 * scores["rmse_m"])
                figures[f"{Path(path).stem}: laps lost, of {CARS}"].append(CARS * scores["failure_rate"])
                figures[f"{Path(path).stem}: laps with an alarm, of {CARS}"].append(CARS * scores["alarm_rate"])
    for name, values in figures.items():
        show(name, values)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figure", choices=["cartpole", "cartpole-sb3", "gradient", "growth", "vehicle"])
    parser.add_argument("race_lines", nargs="*", default=["lap"])
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    figures = {
        "cartpole": lambda: race(learn, 8000),
        "cartpole-sb3": lambda: race(resolve_name("peers.cartpole_sb3:learn"), 16_384),
        "gradient": gradient,
        "growth": growth,
        "vehicle": lambda: vehicle(arguments.race_lines),
    }
    figures[arguments.figure]()


if __name__ == "__main__":
    main()
