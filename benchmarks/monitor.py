"""The monitor's figures: `python benchmarks/monitor.py POLICY [PART ...] [--seeds N ...]`.

`crashes` calibrates the policy anew for each seed, without two kinds of fault, and then tries it on all kinds.
"""

import argparse
import itertools
import math
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.stats import binomtest

import entropy_ctrl as ec
from entropy_policies import risk
from entropy_policies.logs.reading import read_log
from entropy_policies.registry import robot_of
from entropy_sim.faults import parse_fault
from entropy_training.calibration import conformal
from entropy_training.calibration.rollouts import Readings, inject, random_rollout, read
from entropy_training.calibration.thresholds import RELAXED, Simulation, in_readings
from entropy_training.train import torch_set_up

ONSET, AFTER = 6.0, 8.0  # s
ERROR = "tracking_error_m"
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
    "opencat": "servo=0.05 servo=0 payload=2.3 payload=2.9 push=0.6 latency=0.24 noise=30",
}
UNSEEN = {"quadrotor": ("payload", "lag"), "vehicle": ("steering", "lag"), "opencat": ("payload", "latency")}
# For each fault and seed.
ROBOTS = {"quadrotor": 30, "quadrotor-rates": 30, "vehicle": 60, "vehicle-race": 30, "opencat": 30}
CONTENDERS = ("Policy alone", "Fallback alone", "Plain limits", "No entropy", "Monitor", "Oracle")
BASELINES, MONITOR = (0, 1, 2), CONTENDERS.index("Monitor")
NANOBENCH_COLUMNS = Path(__file__).parents[1] / "examples/nanobench-columns.yaml"


def outcomes(robot, policy, seed, monitored, stop=None):
    """Which robots [fault, robot] crash, and which give up: they crash, are stopped, or end far from the reference.

    If `stop` is given, every robot stops or hands over as its fault begins, and the monitor does nothing else.
    """
    names, each = FAULTS[robot.name].split(), ROBOTS[robot.name]
    alter = inject(robot, [[parse_fault(f"{name}@{ONSET}")] for name in names for _ in range(each)])
    steps, taken = round((ONSET + AFTER) / robot.period), itertools.count()

    def respond(episodes):
        if next(taken) == round(ONSET / robot.period):
            episodes.control.monitor.force(np.ones(len(names) * each, bool), stop)

    options = {"monitored": monitored, "alter": alter}
    if stop is not None:
        options |= {"prepare": lambda control: control.monitor.stand_down(), "on_step": respond}
    result, episodes = random_rollout(robot, policy, len(names) * each, [seed, 2], (), steps, **options)
    monitor, given_up = episodes.control.monitor, result.failed | result.stopped
    if ERROR in robot.calibration.guards:  # as a quadrotor that is too weak to leave the floor
        given_up |= monitor.signals[:, monitor.names.index(ERROR)] > RELAXED * robot.limits[ERROR].high
    return np.reshape([result.failed, given_up], (2, len(names), each))


def survivors(readings):
    """The robots on which any alarm counts as false."""
    return ~(readings.failed | readings.grounded)


def plain_limits(robot, policy, simulation, monitor):
    """The fixed limits on its motion, all scaled by the one factor that gives as many false alarms as the monitor."""
    readings = joined(simulation.batches)
    senses, counted = readings.senses, survivors(readings)
    limits = {name: robot.limits[name] for name in simulation.guards if robot.limits[name].high}
    scores = [conformal.Score(name, 1, math.ceil(each.patience / senses.stride)) for name, each in limits.items()]
    peaks = conformal.peaks_of(senses.names, simulation.scored(readings)[:, counted], scores, {})
    ratios = np.sort((peaks / [each.high for each in limits.values()]).max(axis=1))
    scale = float(ratios[-1 - alarmed(robot, monitor, simulation, readings)[counted].sum()])
    return policy.changed(thresholds={name: each._replace(high=scale * each.high) for name, each in limits.items()})


def alarmed(robot, policy, simulation, readings):
    """Which robots a policy's monitor would raise an alarm on. Up to the first, it changes nothing."""
    model, senses = policy.metadata.risk, readings.senses
    limits = in_readings({**robot.limits, **policy.metadata.thresholds}, senses.stride)
    return conformal.tripping((*senses.names, *risk.SIGNALS), simulation.scored(readings, model), limits)


def crashes(policy, robot, options):
    seen = {name: sizes for name, sizes in robot.calibration.faults.items() if name not in UNSEEN[robot.body]}
    robot = replace(robot, calibration=robot.calibration._replace(faults=seen))
    fixed, results, alarms = policy.changed(risk=None, heads=None, thresholds={}), [], []
    for seed in options.seeds:
        began = time.process_time()
        simulation = Simulation(robot, policy, policy.metadata.task_config.randomization, (), seed)
        learning = simulation.learning()
        monitor = simulation.calibrated(learning.fit(), 1.0).policy
        print(f"seed {seed}: {time.process_time() - began:.1f} s of CPU; regret", monitor.metadata.thresholds["regret"])
        blind = simulation.calibrated(learning.fit(entropy=False), 1.0).policy
        watched = [plain_limits(robot, fixed, simulation, monitor), blind, monitor]
        runs = [(fixed, False), (None, False), *((each, True) for each in watched)]
        alone, *others = (outcomes(robot, each, seed, monitored) for each, monitored in runs)
        oracle = alone & outcomes(robot, fixed, seed, True, stop=False) & outcomes(robot, fixed, seed, True, stop=True)
        results.append([alone, *others, oracle])
        count = round(3600 * options.hours / simulation.seconds)
        unseen = read(robot, fixed, count, [seed, 3], robot.calibration.seconds, simulation.envelope)
        healthy = survivors(unseen)
        false = (healthy & alarmed(robot, each, simulation, unseen) for each in watched)
        alarms.append(np.sum([unseen.failed, ~healthy & ~unseen.failed, healthy, *false], axis=1))
    tabulate(robot, np.array(results))
    failed, grounded, healthy, *counts = np.sum(alarms, axis=0).tolist()
    print(f"In the envelope {failed} robots crash, {grounded} are forced to the floor, and {healthy} are neither.")
    hours = healthy * simulation.seconds / 3600
    print(f"False alarms in those {hours:.1f} hours:", dict(zip(CONTENDERS[2:-1], counts, strict=True)))


def joined(batches):
    senses, *arrays, ends = zip(*batches, strict=True)
    return Readings(senses[0], *(np.concatenate(each, axis=1) for each in arrays), np.concatenate(ends))


def tabulate(robot, results):
    """`results` is [seed, contender, crashed or given up, fault, robot]."""
    crashed, given_up = results[:, :, 0], results[:, :, 1]
    print(f"| Crashes of {results.shape[0] * results.shape[-1]} | {' | '.join(CONTENDERS)} | p |")
    for index, fault in enumerate(FAULTS[robot.name].split()):
        counts = crashed[:, :, index].sum(axis=(0, 2))
        ours, best = crashed[:, MONITOR, index], crashed[:, min(BASELINES, key=counts.__getitem__), index]
        worse, differing = int((ours & ~best).sum()), int((ours != best).sum())
        chance = binomtest(worse, differing, alternative="greater").pvalue if differing else 1.0  # McNemar's test
        unseen = "*" * (fault.split("=")[0] in UNSEEN[robot.body])
        print(f"| `{fault}`{unseen} | {' | '.join(map(str, counts))} | {chance:.2g} |")
    totals = {
        "Crashes": crashed,
        "Avoidable crashes": crashed & ~crashed.all(axis=1, keepdims=True),  # another contender saved that same robot
        "Needlessly given up": given_up & ~given_up.all(axis=1, keepdims=True),  # another finished its mission
    }
    for name, values in totals.items():
        cells = (f"{each.sum()} ({each.min()} to {each.max()})" for each in values.sum(axis=(2, 3)).T)
        print(f"| {name} (a seed) | {' | '.join(cells)} | |")


def real_flights(policy, robot, options):
    """NanoBench, in the folders fit/, test/ and damaged/ of `--nanobench`, and any further flights in others/."""
    folders = {name: sorted((options.nanobench / name).glob("*.csv")) for name in ("fit", "test", "damaged", "others")}
    with TemporaryDirectory() as folder:
        out = Path(folder, "adapted.onnx")
        print(ec.calibrate(policy.name, folders["fit"], columns=NANOBENCH_COLUMNS, out=out).thresholds["surprise"])
        for name, each in (("as shipped", policy.name), ("adapted", out)):
            for kind in filter(folders.get, ("test", "damaged", "others")):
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


def real_estimator(policy, robot, options):
    """Simulated flights, whose states have the errors of NanoBench's onboard estimate against its motion capture."""
    errors, steps = [], round(robot.calibration.seconds / robot.period)
    for path in sorted(path for name in ("fit", "test") for path in (options.nanobench / name).glob("*.csv")):
        log = read_log(path, NANOBENCH_COLUMNS, robot)
        true, estimated = (each[log.unusable == ""] for each in (log.states, log.estimate))
        turns = _attitudes(true).inv() * _attitudes(estimated)
        rows = np.hstack([(estimated - true)[:, :3], turns.as_rotvec(), (estimated - true)[:, 7:10]])
        errors.append(np.pad(rows, ((0, steps), (0, 0)), "reflect")[:steps])
    errors = np.repeat(np.stack(errors, axis=1), 12, axis=1)
    control = robot.open_control(policy, errors.shape[1])
    episodes = robot.calibration.episodes(control, np.random.default_rng(0), steps)
    with closing(robot.open_world("batched", errors.shape[1], 0, (), control.constants)) as world:
        states = world.reset()
        for step, error in enumerate(errors):
            sensed = states.copy()
            sensed[:, :3], sensed[:, 7:10] = states[:, :3] + error[:, :3], states[:, 7:10] + error[:, 6:]
            sensed[:, 3:7] = np.roll((_attitudes(states) * Rotation.from_rotvec(error[:, 3:6])).as_quat(), 1, axis=1)
            states = world.step(control.step(sensed, episodes.reference(step)))
        crashed, alarmed = world.robots["crashed"].sum(), np.flatnonzero(control.monitor.alarms)
    causes = [control.monitor.names[cause] for cause in control.monitor.watches["cause"][alarmed]]
    print(f"of {len(states)} flights of {steps * robot.period:g} s, {crashed} crash and {len(causes)} alarm:", causes)


def _attitudes(states):
    return Rotation.from_quat(np.roll(states[:, 3:7], -1, axis=1))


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
    mean, high = 1e3 * np.mean(durations[50:]), 1e3 * np.percentile(durations[50:], 95)
    print(f"control step: {mean:.3f} ms on average, and {high:.3f} ms at 95%")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cost, crashes, real_flights, real_estimator)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy")
    parser.add_argument("parts", nargs="*", default=["cost", "crashes"], help=f"of {', '.join(parts)}")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="it was tuned on seeds from 100")
    parser.add_argument("--hours", type=float, default=3.0, help="in the envelope, for each seed")
    parser.add_argument("--nanobench", type=Path, help="for real_flights and real_estimator")
    arguments = parser.parse_args()
    loaded = ec.load_policy(arguments.policy)
    with torch_set_up(1):
        for name in arguments.parts:
            parts[name](loaded, robot_of(loaded), arguments)
