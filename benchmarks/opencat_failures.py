"""The OpenCat's monitor: `python benchmarks/opencat_failures.py PART...`."""

import argparse

import numpy as np
from monitor import LEAD, ONSET, lead_times
from monitor import cost as step_cost
from scoring import score

import entropy_ctrl as ec
from entropy_policies import heads
from entropy_policies.opencat.control import LIMITS, Control
from entropy_policies.opencat.references import WALKS
from entropy_policies.opencat.spec import OPENCAT as ROBOT
from entropy_sim.opencat.state import PERIOD
from entropy_training.calibration import conformal
from entropy_training.calibration.calibrate import scores_of
from entropy_training.calibration.rollouts import random_rollout, trace

# The policy was calibrated on seed 0. All was tuned on seeds from 100, and on other sizes of fault.
NAME, SEED = "opencat-ppo", 1
POLICY, WALK = ec.load_policy(NAME), WALKS["walk"]
FAULTS = ["servo=0.03", "servo=0.08", "servo=0.2,payload=1.2", "payload=2.4", "push=0.6"]
SECONDS = ROBOT.calibration.seconds  # of an episode
COUNT, STEPS = 160, 400  # robots for each fault, and their steps
SPARE = 5  # healthy episodes that may pass the threshold of a signal alone


def at(faults, seconds):
    return [f"{fault}@{seconds}" for fault in faults.split(",") if fault]


def false_alarms(world="batched", batches=25, robots=480):
    alarms = falls = 0
    for batch in range(batches):
        result, episodes = random_rollout(ROBOT, POLICY, robots, [SEED, 1000 + batch], monitored=True, world=world)
        falls += result.failed.sum()
        alarms += episodes.control.monitor.alarms.sum()
    print(f"{world}: {alarms} alarms and {falls} falls in {batches * robots * SECONDS / 3600:.1f} h")


def pybullet():
    false_alarms("pybullet", 6, 10)


def monitor():
    """Each signal alone is calibrated for one false alarm an hour. Plain limits are that on the tilt."""
    scores = scores_of(POLICY, ROBOT, [heads.SURPRISE, "tilt_rad", heads.REACHABILITY, heads.STALL])
    healthy = trace(POLICY, conformal.episodes_needed(SPARE, conformal.chance(1, SECONDS)), [SEED, 3000])
    alone = {
        each.signal: conformal.thresholds_of(
            conformal.peaks_of(healthy.names, healthy.signals, [each], {}), [each], SPARE
        )
        for each in scores
    }
    plain, rows = POLICY.changed(thresholds=alone["tilt_rad"]), {}
    print("| Fault | Falls: alone, plain limits, monitor | Stopped | Flagged ahead |")
    watched = {"tilt_rad": LIMITS["tilt_rad"], **POLICY.metadata.thresholds}
    for number, fault in enumerate(FAULTS):
        case = COUNT, [SEED, 2000 + number], at(fault, ONSET), STEPS
        runs = [trace(POLICY, *case)]
        runs += [random_rollout(ROBOT, policy, *case, monitored=True)[0] for policy in (plain, POLICY)]
        for name, thresholds in {"monitor": watched, **alone}.items():
            rows.setdefault(name, []).append(lead_times(runs[:1], thresholds, PERIOD))
        stopped, ahead = runs[2].stopped & ~runs[2].failed, rows["monitor"][-1] >= LEAD
        print(f"| {fault} | {[int(run.failed.sum()) for run in runs]} | {stopped.sum()} | {ahead.sum()} |", flush=True)
    for name, parts in rows.items():
        for label, found in [("all", np.concatenate(parts)), ("without pushes", np.concatenate(parts[:-1]))]:
            spread = np.percentile(found, [10, 25, 50, 90]).round(2)
            print(f"{name}, {label}: {(found >= LEAD).mean():.1%} of {len(found)}; 10, 25, 50 and 90%: {spread} s")
    for fault in (FAULTS[0], FAULTS[2]):
        controls = [Control(POLICY, 20, False), Control(plain, 20), Control(POLICY, 20)]
        scores = [score(ROBOT.name, each, "pybullet", WALK, at(fault, 3), SEED, 11) for each in controls]
        print(f"PyBullet, {fault}: {[round(20 * each['failure_rate']) for each in scores]} of 20 fall", flush=True)


def cost():
    step_cost(POLICY, ROBOT)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cost, monitor, false_alarms, pybullet)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    for name in parser.parse_args().parts:
        parts[name]()
