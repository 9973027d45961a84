"""Fitted parameters, `improve`, and the value of the bag: `python benchmarks/improve.py fit|loop [ROBOT...]`."""

import argparse
import re
import time
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from report import show
from simulated_bags import record, write_bag

from entropy_policies.policy import load_policy
from entropy_sim.faults import parse_fault, parse_faults
from entropy_training.improvement.evidence import read_evidence
from entropy_training.improvement.findings import describe
from entropy_training.improvement.fit import fit_robot
from entropy_training.improvement.improve import improve, train_further
from entropy_training.improvement.predictor import robot_task
from entropy_training.improvement.rehearsal import Rehearsal
from entropy_training.improvement.retrain import settings_for
from entropy_training.improvement.robots import ROBOTS

FITTED = {
    "quadrotor": "latency=0.025 motor=0.77 payload=0.22 wind=4.5 noise=3.5",
    "quadrotor-rates": "latency=0.07 motor=0.77 payload=0.22 wind=4.5",
    "vehicle": "friction=0.65 steering=0.75 latency=0.09 payload=0.6",
    "opencat": "latency=0.12 payload=1.2 servo=0.12 friction=0.4",
}
NAMES = {"motor": "motor_front_right", "wind": "wind_x", "servo": "servo_left_front_hip"}
# Each fails at least half of the shipped policy's episodes.
FAILING = {
    "quadrotor": "latency=0.045",
    "quadrotor-rates": "latency=0.115",
    "vehicle": "latency=0.21",
    "opencat": "servo=0.1,payload=0.9",
}
# Blind randomisation draws one kind of fault for each episode, from ranges that hold the true one.
_AIR = {"motor": (0.7, 1), "payload": (-0.2, 0.4), "wind": (-8, 8), "noise": (1, 5)}
BLIND = {
    "quadrotor": _AIR | {"latency": (0, 0.06)},
    "quadrotor-rates": _AIR | {"latency": (0, 0.15)},
    "vehicle": {
        "friction": (0.5, 1),
        "steering": (0.45, 1.3),
        "payload": (0, 1.5),
        "noise": (1, 5),
        "latency": (0, 0.28),
    },
    "opencat": {"servo": (0.05, 1), "friction": (0.3, 1.3), "payload": (0, 1.5), "latency": (0, 0.25)},
}
PLACED = {"motor": "motor_(front|back).*", "wind": "wind_.", "servo": "servo_.*hip"}
ONSET, TEST_SEED = 5, 2_000_000


def failure_bag(folder, task, faults, seed):
    messages = record(f"{task}-ppo", [f"{fault}@{ONSET}" for fault in faults.split(",")], seed, ONSET + 5)
    return write_bag(folder / f"{task}-{faults}-{seed}", messages, robot=task)


def measure_fits(folder, task, seeds):
    robot, spec = ROBOTS[task], robot_task(task, 1, 0).spec
    for text in FITTED[task].split():
        fault, errors, others, poor = parse_fault(text), [], 0, 0
        parameter = next(one for one in robot.parameters if one.name == NAMES.get(fault.name, fault.name))
        for seed in seeds:
            evidence = read_evidence(failure_bag(folder, task, text, seed), spec, robot)
            found = describe(robot, evidence, fit_robot(task, robot, evidence), robot.trial.load("", False, 1))
            value = found.changed.get(parameter.name, parameter.sound)
            errors.append(100 * abs(value - fault.size) / abs(fault.size - parameter.sound))
            others, poor = others + bool(found.changed.keys() - {parameter.name}), poor + (not found.explains_well)
        show(f"{task}, {text}: {others} blame another, {poor} poor", errors, "% of the change", 2)


def blind_changes(task, seed):
    parameters, random = ROBOTS[task].parameters, np.random.default_rng(seed)
    changes = np.zeros((1000, len(parameters)))
    for row in changes:
        kind = random.choice(list(BLIND[task]))
        index = random.choice(
            [at for at, one in enumerate(parameters) if re.fullmatch(PLACED.get(kind, kind), one.name)]
        )
        row[index] = parameters[index].deviation(random.uniform(*BLIND[task][kind]))
    return changes


def measure_loop(folder, task, seeds, blind_seeds, episodes):
    robot, old, figures = ROBOTS[task], load_policy(f"{task}-ppo"), defaultdict(list)
    course, faults = robot.trial.load("", False, 1), parse_faults([f"{one}@4" for one in FAILING[task].split(",")])
    for seed in seeds:
        bag, began = failure_bag(folder, task, FAILING[task], seed), time.process_time()
        improved = improve(old.name, [bag], out=folder / f"{task}-{seed}", episodes=episodes, seed=seed, progress=False)
        figures["improve, CPU time", "s"].append(time.process_time() - began)
        print(f"seed {seed}: {improved.findings[0].changed}, {improved.verdict}", flush=True)

        policies = {"old": old, "from the bag": load_policy(improved.policy)}
        if seed < blind_seeds:
            settings, changes = settings_for(task, robot, {}), blind_changes(task, seed)
            rehearsal = Rehearsal(task, robot, course, settings.worlds, seed, changes, np.zeros((0, 13)))
            train_further(old, rehearsal, settings, seed, folder / "blind.onnx", {}, False)
            policies["blind"] = load_policy(folder / "blind.onnx")
        for label, policy in policies.items():
            sound, faulted = (
                robot.trial(policy, course, given, episodes, TEST_SEED + seed).run() for given in ((), faults)
            )
            figures[f"{label}: faulted failures", "%"].append(100 * faulted.failed.mean())
            figures[f"{label}: faulted error", "cm"].append(100 * faulted.errors.mean())
            figures[f"{label}: nominal failures", "%"].append(100 * sound.failed.mean())
            figures[f"{label}: nominal error", "cm"].append(100 * sound.errors.mean())
            rise = figures[f"{label}: nominal error", "cm"][-1] / figures["old: nominal error", "cm"][-1] - 1
            figures[f"{label}: its rise", "%"].append(100 * rise)
    for (name, unit), values in figures.items():
        show(f"{task}, {name}", values, unit)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("fit", "loop"))
    parser.add_argument("robots", nargs="*", default=list(ROBOTS))
    parser.add_argument("--seeds", type=int, default=3, help="how many, from 0")
    parser.add_argument("--blind", type=int, default=1, help="how many of them also train blind")
    parser.add_argument("--episodes", type=int, default=50)
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        for name in arguments.robots:
            if arguments.part == "fit":
                measure_fits(Path(scratch), name, range(arguments.seeds))
            else:
                measure_loop(Path(scratch), name, range(arguments.seeds), arguments.blind, arguments.episodes)
