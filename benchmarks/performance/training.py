"""Training time and simulation speed."""

import time
from collections.abc import Sequence
from statistics import median
from tempfile import mkdtemp

import numpy as np

from benchmarks.cells import spread
from benchmarks.processes import timed_command, use_one_core
from benchmarks.run import SEEDS, Run
from entropy_sim.catalogue import make_task

TASK = "quadrotor-rates"


def steps_a_second(count: int, seed: int, seconds: float) -> float:
    """Of the whole task: physics, sensors, observation, reward and resets."""
    task = make_task(TASK, count, seed)
    actions = np.random.default_rng(seed).uniform(-0.1, 0.1, (16, count, 4)).astype(np.float32)
    task.reset()
    task.step(actions[0])  # loads the kernels
    steps, began = 0, time.perf_counter()
    while time.perf_counter() - began < seconds:
        _, _, terminated, truncated = task.step(actions[steps % 16])
        if (ended := terminated | truncated).any():
            task.reset(ended)
        steps += 1
    return steps * count / (time.perf_counter() - began)


def training(run: Run, *, seeds: Sequence[int] = SEEDS) -> None:
    """The simulator's speed, and the time to train the quadrotor, on one core."""
    use_one_core()
    add = run.table("times", "What", "Figure")
    for count in run.size([256, 2560], [16]):
        speeds = [steps_a_second(count, seed, run.size(0.4, 0.01)) / 1e6 for seed in seeds]
        add(f"The batched task, {count:,} robots", spread(speeds, unit="million steps/s"))
    line = ["train", TASK, *["--steps=1", "--no-monitor"] * run.mini]
    runs = [timed_command([*line, f"--seed={seed}", "--out", mkdtemp(dir=run.folder)], run.folder) for seed in seeds]
    whole, learning = [it["wall"] for it in runs], [it["result"]["learn_s"] for it in runs]
    add(f"`train {TASK}`, with imports, export and calibration", spread(whole, unit="s"))
    add("Of which learning", spread(learning, unit="s"))
    add("Of which calibration", spread([it["result"]["monitor_s"] for it in runs], unit="s"))
    add("Training's peak memory", spread([it["mb"] for it in runs], unit="MB"))
    run.figure("headline", f"{median(learning):.0f} s; {median(whole):.0f} s with start-up and calibration")
