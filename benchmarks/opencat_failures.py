"""The OpenCat's monitor and `improve`: `python benchmarks/opencat_failures.py PART... [--seeds N...]`."""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from monitor import LEAD, ONSET, lead_times
from monitor import cost as step_cost
from scoring import score
from simulated_bags import record, write_bag

import entropy_ctrl as ec
from entropy_policies import heads
from entropy_policies.opencat.control import LIMITS, Control
from entropy_policies.opencat.references import WALKS
from entropy_policies.opencat.spec import OPENCAT as ROBOT
from entropy_sim.faults import parse_faults
from entropy_sim.opencat.state import PERIOD
from entropy_training.calibration import conformal
from entropy_training.calibration.calibrate import scores_of
from entropy_training.calibration.rollouts import random_rollout, trace
from entropy_training.identification.changes import identify
from entropy_training.identification.dataset import read_dataset
from entropy_training.improvement.findings import describe
from entropy_training.improvement.fine_tuning import settings_for
from entropy_training.improvement.improve import fine_tune, improve
from entropy_training.improvement.randomization import RandomizedTask, with_known_faults
from entropy_training.opencat.replay import PARAMETERS
from entropy_training.rollout import rollout

# The policy was calibrated on seed 0. All was tuned on seeds from 100, and on other sizes of fault.
NAME, SEED, TEST_SEED = "opencat-ppo", 1, 2_000_000
POLICY, WALK = ec.load_policy(NAME), WALKS["walk"]
FAULTS = ["servo=0.03", "servo=0.08", "servo=0.2,payload=1.2", "payload=2.4", "push=0.6"]
SECONDS = ROBOT.calibration.seconds  # of an episode
COUNT, STEPS = 160, 400  # robots for each fault, and their steps
SPARE = 5  # healthy episodes that may pass the threshold of a signal alone
FITTED = ["servo=0.05", "payload=2.3", "friction=0.35", "latency=0.14"]
FAILING = "servo=0.065,payload=0.45"
BLIND = {"servo": (0.03, 1), "friction": (0.3, 1.3), "payload": (0, 2.5), "latency": (0, 0.25)}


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


def bag(faults, seed, seconds=15):
    """Of the first alarm or fall, or else of the last 10 s. The fault comes at 7 s."""
    return write_bag(folder / f"{faults}-{seed}", record(NAME, at(faults, 7), seed, seconds), robot="opencat")


def fit():
    for faults in options.faults or FITTED:
        for seed in options.seeds:
            data = read_dataset(bag(faults, seed), ROBOT)
            found = describe(data, identify(data), WALK)
            print(
                faults,
                seed,
                len(data.recording.alarms),
                found.changed,
                found.cannot_tell_apart,
                found.knock_mps,
                flush=True,
            )


def show_scores(label, policy):
    outcomes = rollout(
        ROBOT, ROBOT.episodes(Control(policy, 50, False), WALK, parse_faults(at(FAILING, 4))), seed=TEST_SEED
    )
    print(f"{label}: {outcomes.failed.sum()} of 50 fall, with an error of {outcomes.errors.mean():.4f} m/s", flush=True)


def loop():
    for seed in options.seeds:
        source, began = bag(FAILING, seed, 40), time.process_time()
        improved = improve(
            NAME, [source], out=folder / f"improved-{seed}", episodes=options.gate, seed=seed, progress=False
        )
        print(improved.as_text(), f"\n{time.process_time() - began:.0f} s of CPU time", flush=True)
        show_scores("from the bag", ec.load_policy(improved.policy))


def before():
    show_scores("old", POLICY)


def blind():
    """The same steps, with one fault for each episode, on any hip, from ranges that hold the true one."""
    random, changes = np.random.default_rng(0), np.zeros((1000, len(PARAMETERS)))
    for row in changes:
        kind = random.choice(list(BLIND))
        names = [f"servo_{joint}" for joint in ROBOT.actuators.names[::2]] if kind == "servo" else [kind]
        index = [one.name for one in PARAMETERS].index(random.choice(names))
        row[index] = PARAMETERS[index].deviation(random.uniform(*BLIND[kind]))
    settings, path = settings_for(ROBOT, {}), folder / "blind.onnx"
    task = RandomizedTask(
        POLICY, WALK, settings.num_envs, 0, with_known_faults(ROBOT, changes, [], 0, 0), np.zeros((0, 13))
    )
    fine_tune(POLICY, task, settings, 0, path, False)
    show_scores("blind", ec.load_policy(path))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cost, monitor, false_alarms, pybullet, fit, before, loop, blind)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1], help="of the bags")
    parser.add_argument("--faults", nargs="+", help="to fit")
    parser.add_argument("--gate", type=int, default=50, help="its episodes")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name in options.parts:
            parts[name]()
