"""How well `improve` repairs faults. Its gate is left out: the repaired policies are tested here on the true faults."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import mkdtemp
from typing import Literal

import numpy as np

import entropy_ctrl as ec
from benchmarks.processes import cpu_s
from benchmarks.run import Run
from benchmarks.simulated_bags import record, write_bag
from benchmarks.tracking.conditions import SCORED
from benchmarks.tracking.envelope import Course, Quadrotor, geometric_mean
from entropy_policies.registry import robot_of, robot_spec
from entropy_sim.faults import parse_faults
from entropy_sim.variation import Scenario
from entropy_training.identification.changes import identify
from entropy_training.identification.dataset import read_dataset
from entropy_training.improvement import repairs
from entropy_training.improvement.compare import load_reference
from entropy_training.improvement.findings import describe
from entropy_training.improvement.fine_tuning import FineTuning
from entropy_training.improvement.improve import recalibrate
from entropy_training.improvement.marginal import marginal_repairs
from entropy_training.rollout import rollout

Task = Literal["quadrotor", "quadrotor-rates", "vehicle", "vehicle-race", "opencat"]
# Each was chosen to fail at least half of the shipped policy's episodes.
FAILING = {
    "quadrotor": "latency=0.075",
    "quadrotor-rates": "latency=0.18 noise=35 lag=0.35",
    "vehicle": "latency=0.255",
    "vehicle-race": "latency=0.23",
    "opencat": "servo=0.1,payload=1",
}
ENVELOPES = "quadrotor", "quadrotor-rates", "vehicle"  # the tasks whose conditions `envelope` lists
BAGS = {"opencat": 3}  # it falls within a few IMU records, so one bag often misleads
# Blind training gives each kind of fault an equal share of the episodes, over a range that holds the true one.
_MOTORS = {f"motor_{end}_{side}": (1, 0.65) for end in ("front", "back") for side in ("left", "right")}
_AIR: list[dict] = [_MOTORS, {"wind_x": (-14, 14), "wind_y": (-14, 14)}, {"payload": (0, 0.4)}, {"noise": (1, 50)}]
_AIR += [{"motor_lag": (1, 9)}, {"thrust": (0.7, 2.5)}]
BLIND: dict[str, list[dict]] = {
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


def repaired(run: Run, policy: str, fault: str, seed: int, world: str = "") -> tuple[str, np.ndarray, str]:
    """Take `improve`'s steps but for the gate.

    Returns:
        The new policy, the CPU seconds to identify, to train and to calibrate, and what was fitted.
    """
    tuning, folder = FineTuning(policy, run.size({}, {"steps": 1})), Path(mkdtemp(dir=run.folder))
    robot, path, reference = robot_of(tuning.old), folder / "policy.onnx", load_reference(tuning.old, None)
    onset, seconds = run.size((ONSET, ONSET + 6), (3, 3.5))
    timed, bags = [f"{part}@{onset}" for part in fault.split(",")], []
    for bag in range(BAGS.get(robot.name, 1)):
        messages = record(policy, timed, seed + 100 * bag, seconds, world=world)
        bags.append(write_bag(folder / f"bag-{bag}", messages, robot=robot.name))
    times = [cpu_s()]
    findings = [describe(data, identify(data), reference) for data in (read_dataset(bag, robot) for bag in bags)]
    earlier = repairs.repairs_of(robot, tuning.old)
    every = repairs.distinct(robot, [*earlier, *(repairs.repair_of(robot, found) for found in findings)])
    times.append(cpu_s())
    marginal = marginal_repairs(tuning.old, reference, seed)
    tuning.run(repairs.repair_scenarios(robot, every, reference, {}, earlier, marginal), seed, path)
    times.append(cpu_s())
    if not run.mini:
        recalibrate(path, seed, tuning)
    path.write_bytes(repairs.with_repairs(path, every))
    fitted = "; ".join(
        "".join(f"`{name}` {value:.3g}, " for name, value in (it.changed | it.disturbances).items())
        + f"misfit {it.misfit:.1f}"
        for it in findings
    )
    return str(path), np.diff([*times, cpu_s()]), fitted


def trained_blind(run: Run, task: str, seed: int, identify_s: float, train_s: float) -> str:
    """Fine-tune on random faults, for as long as a repair took to identify and train."""
    kinds, path = BLIND[task], run.folder / f"blind-{task}-{seed}.onnx"
    scenarios = {
        f"blind {name}": Scenario({name: ends}, robot_spec(task).repair.share / len(kinds) / len(kind), repairs.EVERY)
        for kind in kinds
        for name, ends in kind.items()
    }
    steps = round(FineTuning(task, {}).settings.steps * (1 + identify_s / train_s))
    FineTuning(task, {"steps": run.size(steps, 1)}).run(scenarios, seed, path)
    return str(path)


def tested(
    policy: str, fault: str, count: int, seed: int, monitor: bool = False, world: str = "batched"
) -> list[object]:
    """The failures, the alarms and the median error: in cm, or a race's lap in seconds."""
    robot, faults = robot_of(loaded := ec.load_policy(policy)), [f"{part}@4" for part in fault.split(",") if part]
    control = robot.open_control(loaded, count, monitor)
    result = rollout(
        robot, robot.episodes(control, load_reference(loaded, None), parse_faults(faults)), world, TEST_SEED + seed
    )
    judged = robot.repair.judged_time
    error = np.median(np.nan_to_num(result.extra[judged], nan=np.inf)) if judged else 100 * np.median(result.errors)
    return [result.failed.sum(), result.alarmed.sum(), f"{error:.3g}"]


def envelope_afterwards(task: str, new: str, seed: int, robots: int) -> list[str]:
    """The new policy's error over the old one's: in the mean, on the nominal robot and at worst; and their failures."""
    if task not in ENVELOPES:
        before, after = (tested(policy, "", robots, seed) for policy in (task, new))
        return ["", f"{after[2]} for {before[2]}", "", f"{before[0]}, {after[0]}"]
    course = Course(task, None, min(robots, 12))
    course.conditions, course.seed = [it for it in course.conditions if it.group == SCORED], TEST_SEED + seed
    errors, failed, _ = course.score_policies([ec.load_policy(task), ec.load_policy(new)])
    ratios = errors[1] / errors[0]
    worst = f"{ratios.max():.2f}, in {course.conditions[ratios.argmax()].name}"
    return [f"{geometric_mean(ratios):.2f}", f"{ratios[0]:.2f}", worst, "{}, {}".format(*failed.sum(axis=1))]


def repair(
    run: Run,
    task: Task = "quadrotor",
    *,
    seeds: Sequence[int] = (21, 22, 23),
    faults: Sequence[str] = (),
    episodes: int = 100,
) -> None:
    """Repairs of a robot's faults in turn, each from its own bag. The first seed also trains blind."""
    episodes, faults = run.size(episodes, 1), faults or FAILING[task].split()
    failures = f"Failures of {episodes}: before", "Blind", "After, monitor on"
    header = "Seed", "Fault", "Fitted", "Identify, train and calibrate, s", *failures, "Alarms", "Error"
    add = run.table("first", *header)
    kept = run.table("envelope", "Seed", "Repairs", "Geometric mean", "Nominal", "Worst", "Failures before, and after")
    last = run.table("last", "Seed", "Fault", failures[0], "After all", "Alarms", "Error")
    for seed in seeds:
        order = np.roll(faults, -seed).tolist()  # each seed begins with another
        before = {fault: tested(task, fault, episodes, seed)[0] for fault in order}
        policy, seconds, fitted = repaired(run, task, first := order[0], seed)
        blind: object = ""
        if seed == seeds[0]:
            blind = tested(trained_blind(run, task, seed, *seconds[:2]), first, episodes, seed)[0]
        times, after = ", ".join(f"{it:.0f}" for it in seconds), tested(policy, first, episodes, seed, True)
        add(seed, f"`{first}`", fitted, times, before[first], blind, *after)
        kept(seed, 1, *envelope_afterwards(task, policy, seed, episodes))
        for fault in order[1:]:
            policy, _, _ = repaired(run, policy, fault, seed)
        for fault in order:
            last(
                seed,
                f"`{fault}`",
                before[fault],
                *(tested(policy, fault, episodes, seed, True) if order[1:] else after),
            )
        if order[1:]:
            kept(seed, len(order), *envelope_afterwards(task, policy, seed, episodes))


def repair_rotorpy(run: Run, task: Quadrotor = "quadrotor", *, seed: int = 21) -> None:
    """The repair of a delay from a bag flown in RotorPy, tested there."""
    run.require("rotorpy")
    fault, episodes = ("latency=0.06", 10) if task == "quadrotor" else ("latency=0.18", 5)
    episodes, world = run.size((episodes, "rotorpy"), (1, "batched"))
    policy, _, fitted = repaired(run, task, fault, seed, "rotorpy")
    before, after = (
        tested(task, fault, episodes, seed, False, world),
        tested(policy, fault, episodes, seed, True, world),
    )
    header = "Robot", "Fault", "Fitted", "Crashes before", "After, monitor on", "Alarms", "Error, cm"
    run.table("repair", *header)(f"`{task}`", f"`{fault}`", fitted, f"{before[0]} of {episodes}", *after)
