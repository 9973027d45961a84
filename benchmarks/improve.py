"""How well `improve` identifies and repairs faults: `python benchmarks/improve.py fit|repair|rotorpy [ROBOT...]`.

Times are CPU seconds. The gate is left out: the repaired policies are tested here on the true faults.
"""

import argparse
import time
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from conditions import SCORED, run_conditions
from report import show
from simulated_bags import record, write_bag

from entropy_policies.policy import load_policy
from entropy_policies.registry import robot_of, robot_spec
from entropy_sim.faults import parse_fault, parse_faults
from entropy_sim.variation import Scenario
from entropy_training.identification.changes import identify
from entropy_training.identification.dataset import read_dataset
from entropy_training.improvement import repairs
from entropy_training.improvement.compare import load_reference
from entropy_training.improvement.findings import describe
from entropy_training.improvement.fine_tuning import FineTuning
from entropy_training.improvement.improve import recalibrate
from entropy_training.rollout import rollout

FITTED = {
    "quadrotor": "latency=0.028 motor=0.79 payload=0.26 wind=5.5 noise=4.5",
    "quadrotor-rates": "latency=0.065 motor=0.79 payload=0.26 wind=5.5",
    "vehicle": "friction=0.68 steering=0.72 latency=0.11 payload=0.7",
    "opencat": "servo=0.05 payload=2.3 friction=0.35 latency=0.14",
}
NAMES = {"motor": "motor_front_right", "wind": "wind_x", "servo": robot_spec("opencat").parameters.faults["servo"].name}
# Each was chosen to fail at least half of the shipped policy's episodes.
FAILING = {
    "quadrotor": "latency=0.075",
    "quadrotor-rates": "latency=0.18 noise=35 lag=0.35",
    "vehicle": "latency=0.255",
    "vehicle-race": "latency=0.23",
    "opencat": "servo=0.1,payload=1",
}
ENVELOPES = "quadrotor", "quadrotor-rates", "vehicle"  # the tasks whose conditions `envelope.py` lists
BAGS = {"opencat": 3}  # it falls within a few IMU records, so one bag often misleads
# Blind training gives each kind of fault an equal share of the episodes, over a range that holds the true one.
_AIR = {f"motor_{end}_{side}": (1, 0.65) for end in ("front", "back") for side in ("left", "right")}
_AIR = [_AIR, {"wind_x": (-14, 14), "wind_y": (-14, 14)}, {"payload": (0, 0.4)}, {"noise": (1, 50)}]
_AIR += [{"motor_lag": (1, 9)}, {"thrust": (0.7, 2.5)}]
BLIND = {
    "quadrotor": [*_AIR, {"latency": (0, 0.1)}],
    "quadrotor-rates": [*_AIR, {"latency": (0, 0.2)}],
    "vehicle": [
        *({"friction": (1, 0.45)}, {"steering": (1.3, 0.35)}, {"payload": (0, 1.5)}),
        *({"noise": (1, 10)}, {"latency": (0, 0.28)}, {"steering_lag": (1, 3)}),
    ],
    "opencat": [
        {f"servo_{hip}": (1, 0.02) for hip in robot_spec("opencat").actuators.names[::2]},
        *({"friction": (1.3, 0.3)}, {"payload": (0, 2.5)}, {"latency": (0, 0.25)}),
    ],
}
BLIND["vehicle-race"] = BLIND["vehicle"]
ONSET, TEST_SEED = 5, 2_000_000


def finding(folder, policy, fault, seed, world=""):
    """What one bag of this policy under this fault shows."""
    loaded, timed = load_policy(policy), [f"{part}@{ONSET}" for part in fault.split(",")]
    robot, path = robot_of(loaded), folder / f"bag-{len(list(folder.iterdir()))}"
    write_bag(path, record(policy, timed, seed, ONSET + 6, world=world), robot=robot.name)
    began, data = time.process_time(), read_dataset(path, robot)
    return describe(data, identify(data), load_reference(loaded, None)), time.process_time() - began


def measure_fit(folder, task, text, seeds):
    fault, errors, others, poor = parse_fault(text), [], [], 0
    parameter = robot_spec(task).parameters[NAMES.get(fault.name, fault.name)]
    for seed in seeds:
        found = finding(folder, task, text, seed)[0]
        value = found.changed.get(parameter.name, parameter.healthy)
        errors.append(100 * abs(value - fault.size) / abs(fault.size - parameter.healthy))
        others, poor = others + sorted(found.changed.keys() - {parameter.name}), poor + (not found.explains_well)
    show(f"{task}, {text}: {poor} poor, also blamed {others}", errors, "% of the change", 2)


def repaired(folder, policy, fault, seed, world=""):
    """Take `improve`'s steps but for the gate. Returns the policy, and the seconds to identify and to train."""
    tuning = FineTuning(policy, {})
    robot, path = robot_of(tuning.old), folder / f"policy-{len(list(folder.iterdir()))}.onnx"
    bags = [finding(folder, policy, fault, seed + 100 * bag, world) for bag in range(BAGS.get(robot.name, 1))]
    earlier = repairs.repairs_of(robot, tuning.old)
    every = repairs.distinct(robot, [*earlier, *(repairs.repair_of(robot, found) for found, _ in bags)])
    times = [time.process_time()]
    tuning.run(repairs.repair_scenarios(robot, every, load_reference(tuning.old, None), {}, earlier), seed, path)
    times.append(time.process_time())
    recalibrate(path, seed, tuning)
    path.write_bytes(repairs.with_repairs(path, every))
    seconds = np.round([sum(each for _, each in bags), *np.diff([*times, time.process_time()])], 1)
    print(f"{robot.name}, {fault}, seed {seed}: to identify, train, calibrate: {seconds} s")
    for found, _ in bags:
        fitted = {name: round(value, 3) for name, value in (found.changed | found.disturbances).items()}
        print(f"  fitted {fitted}, misfit {found.misfit:.1f}")
    return path, seconds[:2]


def blind(folder, task, seed, identify_s, train_s):
    """Fine-tune on random faults, for as long as a repair took to identify and train."""
    kinds, path = BLIND[task], folder / f"blind-{task}-{seed}.onnx"
    scenarios = {
        f"blind {name}": Scenario({name: ends}, robot_spec(task).repair.share / len(kinds) / len(kind), repairs.EVERY)
        for kind in kinds
        for name, ends in kind.items()
    }
    steps = round(FineTuning(task, {}).settings.steps * (1 + identify_s / train_s))
    FineTuning(task, {"steps": steps}).run(scenarios, seed, path)
    return path


def test(label, policy, fault, count, seed, monitor=False, world="batched"):
    loaded = load_policy(policy)
    robot, faults = robot_of(loaded), parse_faults([f"{part}@4" for part in fault.split(",") if part])
    episodes = robot.episodes(robot.open_control(loaded, count, monitor), load_reference(loaded, None), faults)
    result = rollout(robot, episodes, world, TEST_SEED + seed)
    alarms = f", {result.alarmed.sum()} alarm {sorted({*result.alarm_causes.tolist()} - {''})}" * monitor
    judged = robot.repair.judged_time
    error = np.median(np.nan_to_num(result.extra[judged], nan=np.inf)) if judged else 100 * np.median(result.errors)
    print(
        f"  {label}, {fault or 'nominal'}: {result.failed.sum()} of {count} fail{alarms}; error {error:.3g}", flush=True
    )


def envelope_outcomes(policy, seed, count=12):
    loaded = load_policy(policy)
    robot = robot_of(loaded)
    conditions = import_module(f"envelope_{robot.body}").envelope(robot.name, False).conditions
    conditions = [one for one in conditions if one.group == SCORED]
    reference = load_reference(loaded, None)
    found = run_conditions(
        robot, lambda size: robot.open_control(loaded, size, False), conditions, reference, seed, count
    )
    return [one.name for one in conditions], np.median(found.errors, axis=1), found.failed.sum(axis=1)


def test_envelope(old, new, seed):
    (names, *before), (_, *after) = (envelope_outcomes(policy, TEST_SEED + seed) for policy in (old, new))
    ratios = after[0] / before[0]
    errors = f"error ratio {np.exp(np.log(ratios).mean()):.2f}, nominal {ratios[0]:.2f}"
    worst = "at most " + ", ".join(f"{ratios[at]:.2f} ({names[at]})" for at in np.argsort(-ratios)[:3])
    print(f"  envelope, {len(names)} conditions: {errors}, {worst}; failures {before[1].sum()} to {after[1].sum()}")


def measure_repairs(folder, task, faults, options):
    """Repair the faults in turn, each from its own bag. Each seed begins with another."""
    for place, seed in enumerate(options.seeds):
        policy, order = task, np.roll(faults, -seed).tolist()
        for turn, fault in enumerate(order):
            policy, seconds = repaired(folder, policy, fault, seed)
            test("before", task, fault, options.episodes, seed)
            if turn == 0 and place < options.blind:
                test("blind", blind(folder, task, seed, *seconds), fault, options.episodes, seed)
            if turn in (0, len(order) - 1):
                for each in order[: turn + 1]:
                    test(f"after {turn + 1}, monitor on", policy, each, options.episodes, seed, True)
                if task in ENVELOPES:
                    test_envelope(task, policy, seed)
                else:
                    test("before", task, "", options.episodes, seed)
                    test("after", policy, "", options.episodes, seed)


def measure_rotorpy(folder, task, fault, options):
    for seed in options.seeds:
        policy = repaired(folder, task, fault, seed, "rotorpy")[0]
        test("before, in RotorPy", task, fault, options.episodes, seed, False, "rotorpy")
        test("after, in RotorPy, monitor on", policy, fault, options.episodes, seed, True, "rotorpy")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("fit", "repair", "rotorpy"))
    parser.add_argument("robots", nargs="*", default=["quadrotor-rates"])
    parser.add_argument("--faults", nargs="+", help="in place of each robot's own")
    parser.add_argument("--seeds", type=int, nargs="+", default=[21, 22, 23])
    parser.add_argument("--blind", type=int, default=3, help="how many of them also train blind")
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--keep", type=Path, help="a folder for the bags and policies")
    given = parser.parse_args()
    with TemporaryDirectory() as scratch:
        kept = given.keep or Path(scratch)
        for name in given.robots:
            texts = given.faults or (FITTED if given.part == "fit" else FAILING)[name].split()
            if given.part == "fit":
                for text in texts:
                    measure_fit(kept, name, text, given.seeds)
            elif given.part == "repair":
                measure_repairs(kept, name, texts, given)
            else:
                measure_rotorpy(kept, name, texts[0], given)
