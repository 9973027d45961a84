"""Training time and simulation speed: `python benchmarks/quadrotor.py`.

It rewrites its table in docs/results/performance.md.
"""

import json
import os
import resource
import subprocess
import sys
import time
from collections import defaultdict
from tempfile import TemporaryDirectory

import numpy as np
from page import table
from report import SEEDS, spread

from entropy_sim.catalogue import make_task

TASK = "quadrotor-rates"


def steps_a_second(count, seed):
    """Of the whole task: physics, sensors, observation, reward and resets."""
    task = make_task(TASK, count, seed)
    actions = np.random.default_rng(seed).uniform(-0.1, 0.1, (16, count, 4)).astype(np.float32)
    task.reset()
    steps, began = 0, time.perf_counter()
    while time.perf_counter() - began < 0.4:
        _, _, terminated, truncated = task.step(actions[steps % 16])
        if (ended := terminated | truncated).any():
            task.reset(ended)
        steps += 1
    return steps * count / (time.perf_counter() - began)


def measure():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    figures = defaultdict(list)
    for count in (256, 2560):
        figures[f"The batched task, {count:,} robots", "million steps/s"] = [
            steps_a_second(count, seed) / 1e6 for seed in SEEDS
        ]
    for seed in SEEDS:
        with TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "entropy_ctrl", "train", TASK, "--json", f"--seed={seed}"]
            began = time.perf_counter()
            trained = json.loads(subprocess.run([*command, "--out", folder], capture_output=True, check=True).stdout)
            figures[f"`train {TASK}`, with imports, export and calibration", "s"].append(time.perf_counter() - began)
            figures["Of which learning", "s"].append(trained["learn_s"])
            figures["Of which calibration", "s"].append(trained["monitor_s"])
    return figures


if __name__ == "__main__":
    with table("quadrotor", "What", "Figure") as add:
        for (name, unit), values in measure().items():
            add(name, spread(values, unit))
        add("Training's peak memory", f"{resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000:.0f} MB")
