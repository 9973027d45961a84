"""The tutorial's variant beside its base task: CPU time to train, and how each flies with and without a load."""

import argparse
import time
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import entropy_ctrl as ec
from entropy_policies.registry import robot_of
from entropy_sim.faults import parse_faults
from entropy_training.rollout import rollout

TASKS = {"base": "quadrotor-rates", "variant": Path(__file__).parents[1] / "examples/task/carrier.yaml"}


def heights(policy, faults):
    """The mean and the lowest height over the default reference, in cm: medians of 32 robots."""
    robot, found, steps = robot_of(policy), [], count()
    references = robot.open_references()
    episodes = robot.episodes(robot.open_control(policy, 32, False), references.load(references.default), faults)

    def note(episodes):
        above = episodes.world.robots["position"][:, 2] - episodes.reference(next(steps))[:, 2]
        if episodes.now["scored"].all():
            found.append(100 * above)

    failed = rollout(robot, episodes, "batched", 7000, on_step=note).failed.sum()
    return f"mean {np.median(np.mean(found, 0)):+.1f}, lowest {np.median(np.min(found, 0)):+.1f} cm, {failed} failed"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--out", type=Path, help="keep the runs here")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        for name, task in TASKS.items():  # loads the kernels
            ec.train(task, steps=1, out=Path(scratch, name), monitor=False, progress=False)
        for seed in arguments.seeds:
            for name, task in TASKS.items():
                began, out = time.process_time(), Path(arguments.out or scratch, f"{name}-{seed}")
                policy = ec.load_policy(ec.train(task, seed=seed, out=out, monitor=False, progress=False).policy)
                print(f"{name} seed {seed}: {time.process_time() - began:.1f} s of CPU", end="; ")
                loaded = heights(policy, parse_faults(["payload=0.25@5"]))
                print(f"unloaded {heights(policy, ())}; with a load {loaded}", flush=True)
