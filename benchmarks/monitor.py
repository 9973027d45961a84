"""The monitor: crashes under faults, false alarms, real flights, and its cost."""

import itertools
import math
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.stats import binomtest

import entropy_ctrl as ec
from benchmarks import EXAMPLES
from benchmarks.cells import spread
from benchmarks.processes import cpu_s
from benchmarks.run import NANOBENCH, Run
from benchmarks.simulated_logs import write_thrust_loss
from entropy_policies import risk
from entropy_policies.registry import robot_of
from entropy_sim.faults import parse_fault
from entropy_training.calibration import conformal
from entropy_training.calibration.rollouts import Readings, inject, random_rollout, read
from entropy_training.calibration.thresholds import RELAXED, Simulation, in_readings
from entropy_training.train import torch_set_up

Task = Literal["quadrotor-rates", "quadrotor", "vehicle", "vehicle-race", "opencat"]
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
CONTENDERS = ("Policy alone", "Fallback alone", "Plain limits", "No entropy", "Monitor", "Oracle")
BASELINES, MONITOR = (0, 1, 2), CONTENDERS.index("Monitor")
NANOBENCH_COLUMNS = EXAMPLES / "nanobench-columns.yaml"
LOG_FOLDERS = "fit", "test", "damaged", "others"


def outcomes(
    robot: ec.RobotSpec,
    faults: Sequence[str],
    each: int,
    seed: int,
    policy: ec.Policy | None,
    monitored: bool,
    stop: bool | None = None,
) -> np.ndarray:
    """Which robots [fault, robot] crash, and which give up: they crash, are stopped, or end far from the reference.

    If `stop` is given, every robot stops or hands over as its fault begins, and the monitor does nothing else.
    """
    alter = inject(robot, [[parse_fault(f"{name}@{ONSET}")] for name in faults for _ in range(each)])
    steps, taken = round((ONSET + AFTER) / robot.period), itertools.count()

    def respond(episodes: Any) -> None:
        if next(taken) == round(ONSET / robot.period):
            episodes.control.monitor.force(np.ones(len(faults) * each, bool), stop)

    options: dict[str, Any] = {"monitored": monitored, "alter": alter}
    if stop is not None:
        options |= {"prepare": lambda control: control.monitor.stand_down(), "on_step": respond}
    result, episodes = random_rollout(robot, policy, len(faults) * each, [seed, 2], (), steps, **options)
    monitor, given_up = episodes.control.monitor, result.failed | result.stopped
    if ERROR in robot.calibration.guards:  # as a quadrotor that is too weak to leave the floor
        given_up |= monitor.signals[:, monitor.names.index(ERROR)] > RELAXED * robot.limits[ERROR].bounds()[1]
    return np.reshape([result.failed, given_up], (2, len(faults), each))


def survivors(readings: Readings) -> np.ndarray:
    """The robots on which any alarm counts as false."""
    return ~(readings.failed | readings.grounded)


def plain_limits(robot: ec.RobotSpec, policy: ec.Policy, simulation: Simulation, monitor: ec.Policy) -> ec.Policy:
    """The fixed limits on its motion, all scaled by the one factor that gives as many false alarms as the monitor."""
    readings = joined(simulation.batches)
    senses, counted = readings.senses, survivors(readings)
    limits: dict[str, Any] = {name: robot.limits[name] for name in simulation.guards if robot.limits[name].high}
    scores = [conformal.Score(name, 1, math.ceil(each.patience / senses.stride)) for name, each in limits.items()]
    peaks = conformal.peaks_of(senses.names, simulation.scored(readings)[:, counted], scores, {})
    ratios = np.sort((peaks / [each.high for each in limits.values()]).max(axis=1))
    scale = float(ratios[-1 - alarmed(robot, monitor, simulation, readings)[counted].sum()])
    return policy.changed(thresholds={name: each._replace(high=scale * each.high) for name, each in limits.items()})


def alarmed(robot: ec.RobotSpec, policy: ec.Policy, simulation: Simulation, readings: Readings) -> np.ndarray:
    """Which robots a policy's monitor would raise an alarm on. Up to the first, it changes nothing."""
    model, senses = policy.metadata.risk, readings.senses
    limits = in_readings({**robot.limits, **policy.metadata.thresholds}, senses.stride)
    return conformal.tripping((*senses.names, *risk.SIGNALS), simulation.scored(readings, model), limits)


def monitor(run: Run, task: Task = "quadrotor-rates", *, seeds: Sequence[int] = (0, 1, 2), hours: float = 3.0) -> None:
    """Crashes under faults with the monitor and with its rivals, and false alarms in --hours of the envelope.

    For each seed the default policy is calibrated anew, without two kinds of fault. It was tuned on seeds from 100.
    """
    robot = robot_of(policy := ec.load_policy(task))
    seen = {name: sizes for name, sizes in robot.calibration.faults.items() if name not in UNSEEN[robot.body]}
    robot = replace(robot, calibration=robot.calibration._replace(faults=seen))
    faults, each = run.size((FAULTS[task].split(), 60 if task == "vehicle" else 30), (FAULTS[task].split()[:2], 1))
    effort, rate, hours = run.size((1.0, 1.0, hours), (0.01, 3600, 0.01))
    fixed, results, alarms = policy.changed(risk=None, heads=None, thresholds={}), [], []
    for seed in seeds:
        with torch_set_up(1):
            simulation = Simulation(robot, policy, policy.metadata.task_config.randomization, (), seed, effort)
            learning = simulation.learning()
            ours = simulation.calibrated(learning.fit(), rate).policy
            blind = ours if run.mini else simulation.calibrated(learning.fit(entropy=False), rate).policy
            watched, tried = (
                [plain_limits(robot, fixed, simulation, ours), blind, ours],
                partial(outcomes, robot, faults, each, seed),
            )
            alone = tried(fixed, False)
            oracle = alone & tried(fixed, True, stop=False) & tried(fixed, True, stop=True)
            results.append([alone, tried(None, False), *(tried(it, True) for it in watched), oracle])
            count = round(3600 * hours / simulation.seconds)
            unseen = read(robot, fixed, count, [seed, 3], robot.calibration.seconds, simulation.envelope)
            healthy = survivors(unseen)
            false = (healthy & alarmed(robot, it, simulation, unseen) for it in watched)
            alarms.append(np.sum([unseen.failed, ~healthy & ~unseen.failed, healthy, *false], axis=1))
        print(f"seed {seed}: the threshold of regret is", ours.metadata.thresholds["regret"].high, flush=True)
    tabulate(run, robot, faults, np.array(results))
    totals = np.sum(alarms, axis=0).tolist()
    hours, robots = totals[2] * simulation.seconds / 3600, "Robots that crash, are forced to the floor, and neither"
    add = run.table("false-alarms", "Task", robots, "Hours", *CONTENDERS[2:-1], "An hour")
    add(
        f"`{task}`",
        ", ".join(map(str, totals[:3])),
        f"{hours:.1f}",
        *totals[3:],
        f"{totals[-1] / max(hours, 1e-9):.1f}",
    )


def joined(batches: Sequence[Readings]) -> Readings:
    senses, *arrays, ends = zip(*batches, strict=True)
    return Readings._make([senses[0], *(np.concatenate(each, axis=1) for each in arrays), np.concatenate(ends)])


def tabulate(run: Run, robot: ec.RobotSpec, faults: Sequence[str], results: np.ndarray) -> None:
    """`results` is [seed, contender, crashed or given up, fault, robot]."""
    crashed, given_up = results[:, :, 0], results[:, :, 1]
    add = run.table("faults", f"`{robot.name}`, of {results.shape[0] * results.shape[-1]}", *CONTENDERS)
    for index, fault in enumerate(faults):
        counts = crashed[:, :, index].sum(axis=(0, 2)).tolist()
        ours, best = crashed[:, MONITOR, index], crashed[:, min(BASELINES, key=counts.__getitem__), index]
        worse, differing = int((ours & ~best).sum()), int((ours != best).sum())
        if differing and binomtest(worse, differing, alternative="greater").pvalue < 0.05:  # McNemar's test
            counts[MONITOR] = f"**{counts[MONITOR]}**"
        add(f"`{fault}`" + "†" * (fault.split("=")[0] in UNSEEN[robot.body]), *counts)
    add, needless = run.table("totals", f"`{robot.name}`", *CONTENDERS), given_up & ~given_up.all(axis=1, keepdims=True)
    for name, values in {"Crashes": crashed, "Needlessly given up": needless}.items():
        add(name, *(f"{each.sum()} ({each.min()} to {each.max()})" for each in values.sum(axis=(2, 3)).T))
    alone, _, plain, _, watched, _ = crashed.sum(axis=(0, 2, 3))
    without = f"{alone} of {crashed[:, 0].size:,} {robot.body}s without the monitor"
    run.figure("headline", f"{without}, {watched} with it, and {plain} with plain limits")


def monitor_real(run: Run) -> None:
    """The monitor on NanoBench's real flights: as they are, with lost thrust, and as errors of its state."""
    logs = {name: sorted(run.file(NANOBENCH).glob(f"{name}/*.csv")) for name in LOG_FOLDERS}
    if run.mini:
        logs = {"fit": logs["fit"][:3], "test": logs["test"][:1]}
    task, adapted, weak = "quadrotor-rates", run.folder / "adapted.onnx", run.folder / "weak.csv"
    ec.calibrate(task, logs["fit"], columns=NANOBENCH_COLUMNS, out=adapted)
    add = run.table("flights", "Case", "Result")
    for name, policy in {"as shipped": task, "adapted": str(adapted)}.items():
        for kind in filter(logs.get, LOG_FOLDERS[1:]):
            result = ec.replay(policy, logs[kind], columns=NANOBENCH_COLUMNS)
            events = (f"; `{it['cause']}` at {it['time_s']:.2f} s of `{Path(it['log']).stem}`" for it in result.events)
            minutes = f"{result.alarms} alarms in {60 * result.hours:.1f} minutes"
            add(f"{len(logs[kind])} flights in `{kind}`, {name}", minutes + "".join(events))
    for way in ("commands", "motion"):
        delays = []
        for path, start in itertools.product(logs["test"], (8, 11, 14, 17)[: run.size(None, 1)]):
            write_thrust_loss(path, weak, start, way)
            times = [it["time_s"] - start for it in ec.replay(adapted, [weak], columns=NANOBENCH_COLUMNS).events]
            delays.append(min((each for each in times if each >= 0), default=np.inf))
        found = f"{np.isfinite(delays).sum()} alarms of {len(delays)}, after {spread(delays, 2, 's')}"
        add(f"15% less thrust, written into the {way}", found)
    add(*with_real_estimator(ec.load_policy(task), sorted(logs["fit"] + logs["test"]), *run.size((12, 30), (1, 1))))


def with_real_estimator(policy: ec.Policy, logs: Sequence[Path], copies: int, seconds: float) -> tuple[str, str]:
    """Simulated flights, whose states have the errors of NanoBench's onboard estimate against its motion capture."""
    robot, tracks = robot_of(policy), []
    steps = round(seconds / robot.period)
    for log in (ec.read_bag(path, columns=NANOBENCH_COLUMNS) for path in logs):
        assert log.estimate is not None
        true, estimated = (each[log.unusable == ""] for each in (log.states, log.estimate))
        turns = _attitudes(true).inv() * _attitudes(estimated)
        rows = np.hstack([(estimated - true)[:, :3], turns.as_rotvec(), (estimated - true)[:, 7:10]])
        tracks.append(np.pad(rows, ((0, steps), (0, 0)), "reflect")[:steps])
    errors = np.repeat(np.stack(tracks, axis=1), copies, axis=1)
    control = robot.open_control(policy, errors.shape[1])
    episodes = robot.calibration.episodes(control, np.random.default_rng(0), steps)
    with closing(robot.open_world("batched", errors.shape[1], 0, (), control.constants)) as world:
        states = world.reset()
        for step, error in enumerate(errors):
            sensed = states.copy()
            sensed[:, :3], sensed[:, 7:10] = states[:, :3] + error[:, :3], states[:, 7:10] + error[:, 6:]
            sensed[:, 3:7] = np.roll((_attitudes(states) * Rotation.from_rotvec(error[:, 3:6])).as_quat(), 1, axis=1)
            states = world.step(control.step(sensed, episodes.reference(step)))
        outcome = (
            f"{world.robots['crashed'].sum()} crash, and {np.count_nonzero(control.monitor.alarms)} raise an alarm"
        )
    return f"{len(states)} simulated flights of {seconds:g} s, with the real estimator's errors added", outcome


def _attitudes(states: np.ndarray) -> Rotation:
    return Rotation.from_quat(np.roll(states[:, 3:7], -1, axis=1))


def monitor_cost(run: Run) -> None:
    """The CPU time of one robot's whole control step, and of calibrating its default policy."""
    add = run.table("times", "Task", "Control step with the monitor: mean, and 95th percentile", "Calibration")
    for task in run.size(["quadrotor-rates", "quadrotor", "vehicle", "opencat"], ["vehicle"]):
        robot, durations = robot_of(policy := ec.load_policy(task)), []
        control, steps = robot.open_control(policy), round(robot.calibration.seconds / robot.period)
        episodes = robot.calibration.episodes(control, np.random.default_rng(0), steps)
        with closing(robot.open_world("batched", 1, 0, (), control.constants)) as episodes.world:
            states = episodes.world.reset()
            for step in range(episodes.steps):
                reference, began = episodes.reference(step), time.thread_time()
                commands = control.step(states, reference)
                durations.append(1e3 * (time.thread_time() - began))
                states = episodes.world.step(commands)
        began = cpu_s()
        if not run.mini:
            ec.calibrate(task, out=run.folder / f"{task}.onnx", best_effort=True)
        step_ms = f"{np.mean(durations[50:]):.3f} ms, {np.percentile(durations[50:], 95):.3f} ms"
        add(f"`{task}`", step_ms, f"{cpu_s() - began:.0f} s")
