"""Fitted parameters, `improve`, and the value of the bag: `python benchmarks/improve.py fit|loop [ROBOT...]`."""

import argparse
import re
import time
from collections import defaultdict
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from report import show
from simulated_bags import record, write_bag

from entropy_policies.policy import load_policy
from entropy_policies.registry import robot_spec
from entropy_sim.faults import parse_fault, parse_faults
from entropy_sim.state import STATE_SIZE
from entropy_training.identification.changes import identify
from entropy_training.identification.dataset import read_dataset
from entropy_training.improvement.compare import load_reference
from entropy_training.improvement.findings import describe
from entropy_training.improvement.fine_tuning import settings_for, task_failure_rate
from entropy_training.improvement.improve import fine_tune, improve
from entropy_training.improvement.randomization import RandomizedTask, with_known_faults
from entropy_training.rollout import rollout

FITTED = {
    "quadrotor": "latency=0.028 motor=0.79 payload=0.26 wind=5.5 noise=4.5",
    "quadrotor-rates": "latency=0.065 motor=0.79 payload=0.26 wind=5.5",
    "vehicle": "friction=0.68 steering=0.72 latency=0.11 payload=0.7",
}
NAMES = {"motor": "motor_front_right", "wind": "wind_x"}
# Each was chosen to fail at least half of the shipped policy's episodes.
FAILING = {
    "quadrotor": "latency=0.048 wind=12.2 noise=14 motor=0.678",
    "quadrotor-rates": "latency=0.105 wind=12.4",
    "vehicle": "latency=0.215 friction=0.515 steering=0.412",
}
# Blind randomisation draws one kind of fault for each episode, from ranges that hold the true one.
_AIR = {"motor": (0.65, 1), "payload": (-0.2, 0.4), "wind": (-14, 14), "noise": (1, 17)}
BLIND = {
    "quadrotor": _AIR | {"latency": (0, 0.06)},
    "quadrotor-rates": _AIR | {"latency": (0, 0.15)},
    "vehicle": {
        "friction": (0.47, 1),
        "steering": (0.38, 1.3),
        "payload": (0, 1.5),
        "noise": (1, 5),
        "latency": (0, 0.28),
    },
}
PLACED = {"motor": "motor_(front|back).*", "wind": "wind_."}
ONSET, TEST_SEED = 5, 2_000_000


def failure_bag(folder, task, fault, seed):
    messages = record(f"{task}-ppo", [f"{fault}@{ONSET}"], seed, ONSET + 5)
    return write_bag(folder / f"{task}-{fault}-{seed}", messages, robot=task)


def measure_fit(folder, task, text, seeds):
    robot, reference = robot_spec(task), load_reference(load_policy(f"{task}-ppo"), None)
    fault, errors, others, poor = parse_fault(text), [], [], 0
    parameter = robot.parameters[NAMES.get(fault.name, fault.name)]
    for seed in seeds:
        data = read_dataset(failure_bag(folder, task, text, seed), robot)
        found = describe(data, identify(data), reference)
        value = found.changed.get(parameter.name, parameter.healthy)
        errors.append(100 * abs(value - fault.size) / abs(fault.size - parameter.healthy))
        others, poor = others + sorted(found.changed.keys() - {parameter.name}), poor + (not found.explains_well)
    show(f"{task}, {text}: {poor} poor, also blamed {others}", errors, "% of the change", 2)


def blind_changes(task, seed):
    parameters, random = robot_spec(task).parameters.identifiable, np.random.default_rng(seed)
    changes = np.zeros((1000, len(parameters)))
    for row in changes:
        kind = random.choice(list(BLIND[task]))
        index = random.choice(
            [at for at, one in enumerate(parameters) if re.fullmatch(PLACED.get(kind, kind), one.name)]
        )
        row[index] = parameters[index].deviation(random.uniform(*BLIND[task][kind]))
    return changes


@cache
def blind_policy(folder, task, method, seed):
    """With the method, steps and references that the bag led to."""
    robot, old, path = robot_spec(task), load_policy(f"{task}-ppo"), folder / f"blind-{task}-{method}-{seed}.onnx"
    settings, reference = settings_for(robot, {"method": method}), load_reference(old, None)
    changes = with_known_faults(robot, blind_changes(task, seed), [], settings.known_faults, seed)
    starts = np.zeros((0, STATE_SIZE))
    randomized = RandomizedTask(old, reference, settings.num_envs, seed, changes, starts)
    fine_tune(old, randomized, settings, seed, path, False)
    return path


@cache
def outcomes(policy, task, faults, episodes, seed):
    robot, loaded = robot_spec(task), load_policy(policy)
    batch = robot.episodes(
        robot.open_control(loaded, episodes, False), load_reference(loaded, None), parse_faults(faults)
    )
    return rollout(robot, batch, seed=TEST_SEED + seed)


def measure_loop(folder, task, fault, seeds, blind_seeds, episodes):
    old, figures = f"{task}-ppo", defaultdict(list)
    for seed in seeds:
        bag, began = failure_bag(folder, task, fault, seed), time.process_time()
        improved = improve(old, [bag], out=folder / f"new-{bag.name}", episodes=episodes, seed=seed, progress=False)
        seconds = time.process_time() - began
        print(f"{fault}, seed {seed}: {improved.findings[0].changed}, {improved.verdict}", flush=True)
        if not improved.policy:
            continue
        figures["improve, CPU time", "s"].append(seconds)
        policies = {"old": old, "from the bag": improved.policy}
        if seed in blind_seeds:
            method = load_policy(improved.policy).metadata.training["settings"]["method"]
            policies["blind"] = blind_policy(folder, task, method, seed)
        for label, policy in policies.items():
            nominal, faulted = (outcomes(policy, task, given, episodes, seed) for given in ((), f"{fault}@4"))
            rise = nominal.errors.mean() / outcomes(old, task, (), episodes, seed).errors.mean() - 1
            figures[f"{label}: faulted failures", "%"].append(100 * faulted.failed.mean())
            figures[f"{label}: median faulted error", "cm"].append(100 * np.median(faulted.errors))
            figures[f"{label}: nominal failures", "%"].append(100 * nominal.failed.mean())
            figures[f"{label}: rise in nominal error", "%"].append(100 * rise)
            lost = task_failure_rate(load_policy(policy), seed)
            figures[f"{label}: random references lost", "%"].append(100 * lost)
    for (name, unit), values in figures.items():
        show(f"{task}, {fault}, {name}", values, unit)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("fit", "loop"))
    parser.add_argument("robots", nargs="*", default=list(FITTED))
    parser.add_argument("--faults", nargs="+", help="in place of each robot's own")
    parser.add_argument("--seeds", type=int, nargs="+", default=[20, 21, 22])
    parser.add_argument("--blind", type=int, default=1, help="how many of them also train blind")
    parser.add_argument("--episodes", type=int, default=50)
    given = parser.parse_args()
    with TemporaryDirectory() as scratch:
        for name in given.robots:
            for text in given.faults or (FITTED if given.part == "fit" else FAILING)[name].split():
                if given.part == "fit":
                    measure_fit(Path(scratch), name, text, given.seeds)
                else:
                    measure_loop(Path(scratch), name, text, given.seeds, given.seeds[: given.blind], given.episodes)
