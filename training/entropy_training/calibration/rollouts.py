"""Rollouts for calibration: many robots, each with random physical parameters and a random reference."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from entropy_policies.episodes import Episodes, Rollout
from entropy_policies.policy import Policy
from entropy_policies.spec import RobotSpec
from entropy_sim.faults import parse_faults
from entropy_training.rollout import rollout

LATE_SHARE = 0.005  # of commands, which a healthy robot's driver does not get in time, and so holds the last


class Trace(NamedTuple):
    """Arrays are [step, robot, ...]. Observations and actions are empty unless they were asked for."""

    names: tuple[str, ...]
    signals: np.ndarray
    observations: np.ndarray
    actions: np.ndarray
    ends: np.ndarray  # [robot]: the step at which it failed, or the number of steps

    @property
    def failed(self) -> np.ndarray:
        return self.ends < len(self.signals)


def random_rollout(
    robot: RobotSpec,
    policy: Policy,
    count: int,
    seed: Sequence[int],
    faults: Sequence[str] = (),
    steps: int | None = None,
    *,
    monitored: bool = False,
    world: str = "batched",
    record: Sequence[str] = (),
    on_step: Callable[[Episodes], object] | None = None,
) -> tuple[Rollout, Episodes]:
    """By default for the length of a calibration episode."""
    random, whole = np.random.default_rng(seed), round(robot.calibration.seconds / robot.period)
    world_seed = int(random.integers(2**62))
    episodes = robot.calibration.episodes(robot.control(policy, count, monitored), random, max(whole, steps or 0))
    episodes.steps, episodes.faults = steps or whole, parse_faults(faults)
    on_time = random.random((episodes.steps, count)) >= LATE_SHARE
    on_time[0] = True
    return rollout(robot, episodes, world, world_seed, on_time=on_time, record=record, on_step=on_step), episodes


def trace(
    robot: RobotSpec,
    policy: Policy,
    count: int,
    seed: Sequence[int],
    faults: Sequence[str] = (),
    steps: int | None = None,
    whole: bool = False,
) -> Trace:
    """The monitor's signals, and with `whole` the observations and actions too."""
    names = ("signals", "observations", "actions")
    result, episodes = random_rollout(robot, policy, count, seed, faults, steps, record=names[: 3 if whole else 1])
    signals, observations, actions = (result.trajectories.get(name, np.empty((0, count, 0))) for name in names)
    return Trace(episodes.control.monitor.names, signals, observations, actions, result.survived)


def trace_healthy(
    robot: RobotSpec,
    policy: Policy,
    count: int,
    seed: Sequence[int],
    faults: Sequence[str],
    steps: int | None = None,
    whole: bool = False,
) -> Trace:
    """Of robots that are to raise no alarm. Half of them have `faults`."""
    if not faults:
        return trace(robot, policy, count, seed, (), steps, whole)
    halves = [
        trace(robot, policy, (count + 1) // 2, [*seed, n], each, steps, whole) for n, each in enumerate([(), faults])
    ]
    signals, observations, actions = (np.hstack(parts) for parts in zip(*(half[1:4] for half in halves), strict=True))
    return Trace(halves[0].names, signals, observations, actions, np.append(halves[0].ends, halves[1].ends))
