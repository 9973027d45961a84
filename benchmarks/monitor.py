"""The monitor's figures: `python benchmarks/monitor.py POLICY [PART ...] [--seeds N ...]`.

`crashes` calibrates the policy anew for each seed, without two kinds of fault, and then tries it on all kinds.
"""

import argparse
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.stats import binomtest

import entropy_ctrl as ec
from entropy_policies.registry import robot_of
from entropy_sim.faults import parse_fault
from entropy_training.calibration.rollouts import inject, random_rollout
from entropy_training.calibration.thresholds import Simulation
from entropy_training.train import torch_set_up

ONSET, AFTER = 6.0, 8.0  # s
_FLYING = (
    "motor=0.74 motor=0.66 motor=0.55 thrust=0.7 thrust=0.6 payload=0.5 lag=0.3 lag=0.5 wind=12 wind=16 gust=6"
    " push=5 push=8 noise=10 noise=25 drift=0.3"
)
_DRIVING = (
    "friction=0.55 friction=0.4 steering=0.45 steering=0.25 latency=0.1 latency=0.2 lag=0.25 lag=0.45 push=2.5"
    " noise=30 drift=0.25"
)
FAULTS = {
    "quadrotor": f"{_FLYING} latency=0.06 latency=0.1",
    "quadrotor-rates": f"{_FLYING} latency=0.11 latency=0.17",
    "vehicle": _DRIVING,
    "vehicle-race": _DRIVING,
    "opencat": "servo=0.15 servo=0.03 payload=1.2 payload=2.3 push=0.6 latency=0.16 noise=30",
}
UNSEEN = {"quadrotor": ("payload", "lag"), "vehicle": ("steering", "lag"), "opencat": ("payload", "latency")}
ROBOTS = {"quadrotor": 30, "vehicle": 60, "opencat": 30}  # for each fault and seed
CONTENDERS = ("Policy alone", "Fallback alone", "Plain limits", "No entropy", "Monitor")
NANOBENCH_COLUMNS = Path(__file__).parents[1] / "examples/nanobench-columns.yaml"


def outcomes(robot, policy, seed, monitored):
    """Which robots [fault, robot] crash, and which are stopped."""
    names, each = FAULTS[robot.name].split(), ROBOTS[robot.body]
    alter = inject(robot, [[parse_fault(f"{name}@{ONSET}")] for name in names for _ in range(each)])
    steps = round((ONSET + AFTER) / robot.period)
    result, _ = random_rollout(robot, policy, len(names) * each, [seed, 2], (), steps, monitored=monitored, alter=alter)
    return np.reshape([result.failed, result.stopped], (2, len(names), each))


def false_alarms(robot, policies, envelope, seed, hours):
    """For each policy: the hours, and the episodes with an alarm among those that the policy alone survives.

    The second pair leaves out those in which the robot also exceeds its fixed limits, which the first policy has.
    """
    count = round(3600 * hours / robot.calibration.seconds)
    alone, plain, *others = (
        random_rollout(robot, policy, count, [seed, 3], monitored=monitored, randomization=envelope)[0]
        for policy, monitored in [(policies[0], False), *((policy, True) for policy in policies)]
    )
    kept = np.array([~alone.failed, ~alone.failed & ~plain.alarmed])
    return [[hours * kept.mean(axis=1), (kept & each.alarmed).sum(axis=1)] for each in (plain, *others)]


def crashes(policy, robot, options):
    seen = {name: sizes for name, sizes in robot.calibration.faults.items() if name not in UNSEEN[robot.body]}
    robot = replace(robot, calibration=robot.calibration._replace(faults=seen))
    plain, results, alarms = policy.changed(risk=None, heads=None, thresholds={}), [], []
    for seed in options.seeds:
        began = time.process_time()
        simulation = Simulation(robot, policy, policy.metadata.task_config.randomization, (), seed)
        learning = simulation.learning()
        fitted = simulation.calibrated(learning.fit(), 1.0, (), best_effort=True)
        print(
            f"seed {seed}: {time.process_time() - began:.1f} s of CPU; {fitted.note}",
            fitted.policy.metadata.thresholds["regret"],
        )
        blind = simulation.calibrated(learning.fit(entropy=False), 1.0, (), best_effort=True).policy
        watched = [plain, blind, fitted.policy]
        runs = [(plain, False), (None, False), *((each, True) for each in watched)]
        results.append([outcomes(robot, each, seed, monitored) for each, monitored in runs])
        if options.hours:
            alarms.append(false_alarms(robot, watched, simulation.envelope, seed, options.hours))
    tabulate(robot, np.array(results))
    for name, (hours, counts) in zip(CONTENDERS[2:], np.sum(alarms, axis=0) if alarms else (), strict=False):
        print(f"{name}: {counts[0]:.0f} alarms in {hours[0]:.1f} h; {counts[1]:.0f} in {hours[1]:.1f} h in limits")


def tabulate(robot, results):
    """`results` is [seed, contender, crashed or stopped, fault, robot]."""
    crashed, given_up = results[:, :, 0], results.any(axis=2)
    # Missions given up where some contender finished that same robot's.
    needless = given_up & ~given_up.all(axis=1, keepdims=True)
    print(f"| Crashes (needlessly given up) of {results.shape[0] * results.shape[-1]} | {' | '.join(CONTENDERS)} | p |")
    for index, fault in enumerate(FAULTS[robot.name].split()):
        counts = [each[:, :, index].sum(axis=(0, 2)) for each in (crashed, needless)]
        ours, best = crashed[:, -1, index], crashed[:, counts[0][:3].argmin(), index]
        worse, differing = int((ours & ~best).sum()), int((ours != best).sum())
        chance = binomtest(worse, differing, alternative="greater").pvalue if differing else 1.0  # McNemar's test
        cells = " | ".join(f"{crash} ({lost})" for crash, lost in zip(*counts, strict=True))
        print(f"| `{fault}`{'*' * (fault.split('=')[0] in UNSEEN[robot.body])} | {cells} | {chance:.2g} |")
    for name, values in (("Crashes", crashed), ("Needlessly given up", needless)):
        cells = (f"{each.sum()} ({each.min()} to {each.max()})" for each in values.sum(axis=(2, 3)).T)
        print(f"| {name} (a seed) | {' | '.join(cells)} | |")


def real_flights(policy, robot, options):
    """NanoBench, in the folders fit/, test/ and damaged/ of `--nanobench`."""
    folders = {name: sorted((options.nanobench / name).glob("*.csv")) for name in ("fit", "test", "damaged")}
    with TemporaryDirectory() as folder:
        out = Path(folder, "adapted.onnx")
        print(ec.calibrate(policy.name, folders["fit"], columns=NANOBENCH_COLUMNS, out=out).thresholds["surprise"])
        for name, each in (("as shipped", policy.name), ("adapted", out)):
            for kind in ("test", "damaged"):
                result = ec.replay(each, folders[kind], columns=NANOBENCH_COLUMNS)
                events = [(Path(event["log"]).stem, event["time_s"], event["cause"]) for event in result.events]
                print(f"{name}, {kind}: {result.alarms} alarms in {60 * result.hours:.1f} minutes", events)
        for way in ("commands", "motion"):
            delays = []
            for path in folders["test"]:
                for start in (8.0, 11.0, 14.0, 17.0):
                    write_thrust_loss(path, weak := Path(folder, "weak.csv"), start, way)
                    times = [
                        event["time_s"] - start for event in ec.replay(out, weak, columns=NANOBENCH_COLUMNS).events
                    ]
                    delays.append(min((each for each in times if each >= 0), default=np.inf))
            print(f"15% less thrust, written into the {way}: seconds to the alarm", np.sort(delays).round(2))


def write_thrust_loss(source, out, start, way, kept=0.85):
    """From `start` s on, either the same motion takes higher commands, or the same commands let it sink for 1.2 s."""
    header = source.read_text().partition("\n")[0]
    rows = np.loadtxt(source, delimiter=",", skiprows=1)
    columns = dict(zip(header.split(","), rows.T, strict=True))
    since = (columns["t"] - columns["t"][0] - start).clip(0)
    if way == "commands":
        for rotor in "1234":  # the least that it could take, were thrust the square of the duty
            columns[f"motor_motor_m{rotor}"][since > 0] /= kept**0.5
    else:
        for height, climb in (("pz", "vz"), ("est_stateEstimate_z", "est_stateEstimate_vz")):
            columns[height] -= (1 - kept) * 9.81 * since**2 / 2
            columns[climb] -= (1 - kept) * 9.81 * since
    np.savetxt(out, rows[since < 1.2], "%.9f", ",", header=header, comments="")


def cost(policy, robot, options):
    """The CPU time of one robot's whole control step."""
    control, random, durations = robot.open_control(policy), np.random.default_rng(0), []
    world = robot.open_world("batched", 1, 0, (), control.constants)
    episodes = robot.calibration.episodes(control, random, round(robot.calibration.seconds / robot.period))
    with closing(world) as episodes.world:
        states = world.reset()
        for step in range(episodes.steps):
            reference, began = episodes.reference(step), time.thread_time()
            commands = control.step(states, reference)
            durations.append(time.thread_time() - began)
            states = world.step(commands)
    median, high = 1e3 * np.percentile(durations, [50, 95])
    print(f"control step: {median:.3f} ms at the median, and {high:.3f} ms at 95%")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cost, crashes, real_flights)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy")
    parser.add_argument("parts", nargs="*", default=["cost", "crashes"], help=f"of {', '.join(parts)}")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="it was tuned on seeds from 100")
    parser.add_argument("--hours", type=float, default=4.0, help="in the envelope, for each seed")
    parser.add_argument("--nanobench", type=Path, help="for real_flights")
    arguments = parser.parse_args()
    loaded = ec.load_policy(arguments.policy)
    with torch_set_up(1):
        for name in arguments.parts:
            parts[name](loaded, robot_of(loaded), arguments)
