"""The monitor's figures for a calibrated policy: `python benchmarks/monitor.py POLICY [PART ...]`."""

import argparse
import math
import time
from contextlib import closing
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import entropy_ctrl as ec
from entropy_policies import heads
from entropy_policies.registry import robot_of
from entropy_training.calibration import conformal
from entropy_training.calibration.calibrate import calibrate, scores_of
from entropy_training.calibration.rollouts import random_rollout, trace

SEED = 2  # the shipped policies were calibrated on seed 0, and the monitor was tuned on seeds from 100, at other sizes
ROBOTS, ONSET, AFTER, LEAD = 100, 8.0, 8.0, 0.3  # for each fault; seconds
_FLYING = "motor=0.74 motor=0.685 latency=0.028 latency=0.048 latency=0.068 wind=11.5 wind=15.5 push=7.2 payload=0.46"
FAULTS = {
    "quadrotor": f"{_FLYING} noise=9.5",
    "quadrotor-rates": f"{_FLYING} noise=9.5".replace("latency=0.028", "latency=0.105"),
    "vehicle": "friction=0.69 friction=0.49 latency=0.085 latency=0.165 push=2.55 steering=0.49 steering=0.29 noise=21",
    "opencat": "servo=0.2 servo=0.05 push=0.5 payload=2 noise=45",
}
# These grow from nothing to their size, in equal steps.
GRADUAL = {
    "quadrotor": "motor=0.66 latency=0.13 noise=14",
    "quadrotor-rates": "motor=0.7 latency=0.13 noise=14",
    "vehicle": "friction=0.38 latency=0.22 steering=0.2",
}
GROWTH_S, GROWTH_STEPS = 4.0, 20


def state_signals(robot):
    return [name for name, limits in robot.limits.items() if limits.margin and not name.endswith("age_s")]


def false_alarms(policy, robot, hours=100, world="batched", batch=400):
    """Every alarm of a healthy robot counts, whatever became of it."""
    batches = math.ceil(hours * 3600 / robot.calibration.seconds / batch)
    runs = (random_rollout(robot, policy, batch, [SEED, 1000 + n], monitored=True, world=world) for n in range(batches))
    alarms, stops, failures = sum(
        np.sum([episodes.control.monitor.alarms, result.stopped, result.failed], 1) for result, episodes in runs
    )
    hours = batches * batch * robot.calibration.seconds / 3600
    print(
        f"{world}: {alarms} alarms in {hours:.1f} h, {alarms / hours:.2f} an hour; {stops} stops, {failures} failures"
    )


def pybullet(policy, robot):
    """Alarms are so rare that only the same robots can show whether the worlds differ."""
    for world in ("pybullet", "batched"):
        false_alarms(policy, robot, {"opencat": 1 / 6, "vehicle": 8}.get(robot.name, 2), world, 20)


def sudden(fault):
    return [f"{fault}@{ONSET}"]


def growing(fault):
    name, size = fault.split("=")
    sizes = np.linspace(0.0 if name == "latency" else 1.0, float(size), GROWTH_STEPS + 1)
    sizes = sizes[1:] / sizes[:-1] if name == "friction" else sizes[1:]  # its faults multiply
    return [f"{name}={size}@{ONSET + GROWTH_S * step / GROWTH_STEPS}" for step, size in enumerate(sizes)]


def cases(faults, timed=sudden):
    """The seed and the timed faults of each case."""
    return [([SEED, 2000 + number], timed(fault)) for number, fault in enumerate(faults.split())]


def oracle():
    """A hook for one rollout. It hands over for good as the fault begins, which no signal can better."""
    steps = count()

    def on_step(episodes):
        if next(steps) == round(ONSET / episodes.control.period):
            watches = episodes.control.monitor.watches
            watches["fallback"], watches["lag"], watches["wait"] = True, 1.0, episodes.steps

    return on_step


def crashes(policy, robot):
    """Plain limits are those of the robot's state alone, calibrated for the same rate."""
    with TemporaryDirectory() as folder:
        plain = calibrate(policy.name, signals=state_signals(robot), out=Path(folder, "plain.onnx")).policy
        plain = ec.load_policy(plain).changed(heads=None)
    steps = round((ONSET + AFTER) / robot.period)
    contenders = {  # the policy, whether it is monitored, and whether the oracle hands over
        "Policy alone": (policy, False, False),
        "Plain limits": (plain, True, False),
        "Oracle": (policy, True, True),
        "Monitor": (policy, True, False),
    }
    for faults, timed in [(FAULTS, sudden), (GRADUAL, growing)][: 1 + (robot.name in GRADUAL)]:
        columns = []
        for each, monitored, forewarned in contenders.values():
            results = []
            for case in cases(faults[robot.name], timed):
                hook = oracle() if forewarned else None
                results.append(random_rollout(robot, each, ROBOTS, *case, steps, monitored=monitored, on_step=hook)[0])
            columns.append([result.failed.sum() for result in results])
        columns.append([(result.stopped & ~result.failed).sum() for result in results])
        print(f"| Fault, {timed.__name__} | {' | '.join(contenders)} | Stopped safely |")
        table = np.transpose(columns)
        for fault, row in zip([*faults[robot.name].split(), "All"], [*table, table.sum(0)], strict=True):
            print(f"| `{fault}` | {' | '.join(map(str, row))} |")


def lead_times(records, thresholds, period):
    """For each robot that failed, the seconds from its first alarm after the fault began. -inf if it had none."""
    leads, onset = [], round(ONSET / period)
    for record in records:
        first = np.full(len(record.ends), np.inf)
        for name, limits in thresholds.items():
            (low, high), values = limits.bounds(), record.signals[onset:, :, record.names.index(name)]
            tripped = conformal.sustained((values < low) | (values > high), limits.patience)
            first = np.minimum(first, np.where(tripped.any(0), onset + tripped.argmax(0) + limits.patience - 1, np.inf))
        leads.append(period * (record.ends - first)[record.failed & (record.ends > onset)])
    return np.concatenate(leads).clip(-1) + 1e-9


def signals(policy, robot):
    """Each alone is calibrated for one false alarm an hour. The policy is left in control, so that it does fail."""
    period, names = robot.period, [*state_signals(robot), heads.SURPRISE, heads.REACHABILITY, heads.STALL]
    records = [trace(policy, ROBOTS, *case, round((ONSET + AFTER) / period)) for case in cases(FAULTS[robot.name])]
    scores, chance = scores_of(policy, robot, [*names, *policy.signals]), conformal.chance(1, robot.calibration.seconds)
    healthy = (trace(policy, 256, [SEED, 3000 + n]) for n in range(conformal.episodes_needed(3, chance) // 256 + 1))
    peaks = np.vstack([conformal.peaks_of(each.names, each.signals, scores, {})[~each.failed] for each in healthy])
    rows = {"The monitor": {**robot.limits, **policy.metadata.thresholds}}
    for name in dict.fromkeys(score.signal for score in scores):
        own = [index for index, score in enumerate(scores) if score.signal == name]
        exceedances = conformal.allowed_exceedances(len(peaks), chance)
        rows[name] = conformal.thresholds_of(peaks[:, own], [scores[index] for index in own], exceedances)
    together = lead_times(records, rows["The monitor"], period)
    ends = np.concatenate([record.ends[record.failed] for record in records]) * period - ONSET
    print(f"{((ends > 0) & (ends < LEAD)).sum()} failures come less than {LEAD} s after their fault")
    print(
        f"| Of {len(together)} failures | Flagged {LEAD} s ahead | Lead, s (10%, 50%, 90%) | 0.1 s before the monitor |"
    )
    for name, thresholds in rows.items():
        leads = lead_times(records, thresholds, period)
        spread = ", ".join(f"{lead:.2f}" if lead >= 0 else "none" for lead in np.percentile(leads, [10, 50, 90]))
        sooner = (leads > 0) & (leads >= together + 0.1)
        print(f"| {name} | {(leads >= LEAD).mean():.1%} | {spread} | {sooner.mean():.1%} |")


def cost(policy, robot):
    """Of one robot's whole control step, which bounds the monitor's."""
    control, random, durations = robot.open_control(policy), np.random.default_rng(SEED), []
    world = robot.open_world("batched", 1, int(random.integers(2**62)), (), control.constants)
    episodes = robot.calibration.episodes(control, random, round(robot.calibration.seconds / robot.period))
    with closing(world) as episodes.world:
        states = world.reset()
        for step in range(episodes.steps):
            began = time.perf_counter()
            commands = control.step(states, episodes.reference(step))
            durations.append(time.perf_counter() - began)
            states = world.step(commands)
    print(f"control step: {1e3 * np.median(durations):.3f} ms, and {1e3 * np.percentile(durations, 90):.3f} ms at 90%")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cost, signals, crashes, false_alarms, pybullet)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy")
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)} (default: all)")
    options = parser.parse_args()
    loaded = ec.load_policy(options.policy)
    for name in options.parts or parts:
        parts[name](loaded, robot_of(loaded))
