"""Rollouts for calibration: many robots, each with random physical parameters and a random reference."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from entropy_policies.episodes import Episodes, Rollout
from entropy_policies.policy import Policy
from entropy_policies.registry import robot_of
from entropy_policies.spec import RobotSpec
from entropy_sim.faults import parse_faults
from entropy_training.rollout import rollout

LATE_SHARE = 0.005  # of a healthy robot's commands, which arrive late, so that the driver holds the last one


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
    record: Sequence[str] = (),
    on_step: Callable[[Episodes], object] | None = None,
) -> tuple[Rollout, Episodes]:
    """Run a policy on randomized robots, each on a random reference, with a few commands late.

    Args:
        robot: The policy's robot.
        policy: What controls it.
        count: The number of robots.
        seed: Draws the robots, their references and the late commands.
        faults: Injected into every robot, as `--fault` takes them.
        steps: Control steps; by default those of a calibration episode.
        monitored: Whether the monitor hands over.
        record: The trajectories to keep, as for `rollout`.
        on_step: Called each step, when the command is made.
    """
    random, whole = np.random.default_rng(seed), round(robot.calibration.seconds / robot.period)
    world_seed = int(random.integers(2**62))
    episodes = robot.calibration.episodes(robot.open_control(policy, count, monitored), random, max(whole, steps or 0))
    episodes.steps, episodes.faults = steps or whole, parse_faults(faults)
    on_time = random.random((episodes.steps, count)) >= LATE_SHARE
    on_time[0] = True
    return rollout(robot, episodes, "batched", world_seed, on_time=on_time, record=record, on_step=on_step), episodes


def trace(
    policy: Policy, count: int, seed: Sequence[int], faults: Sequence[str] = (), steps: int = 0, full: bool = False
) -> Trace:
    """Record the monitor's signals in a random rollout, and with `full` the observations and actions too."""
    names = ("signals", "observations", "actions")
    kept = names if full else names[:1]
    result, episodes = random_rollout(robot_of(policy), policy, count, seed, faults, steps, record=kept)
    signals, observations, actions = (result.trajectories.get(name, np.empty((0, count, 0))) for name in names)
    return Trace(episodes.control.monitor.names, signals, observations, actions, result.survived)


def trace_healthy(
    policy: Policy, count: int, seed: Sequence[int], faults: Sequence[str], steps: int = 0, full: bool = False
) -> Trace:
    """A `trace` of robots that should raise no alarm. Half of them have `faults`, which the policy tolerates."""
    if not faults:
        return trace(policy, count, seed, (), steps, full)
    halves = [trace(policy, (count + 1) // 2, [*seed, n], each, steps, full) for n, each in enumerate([(), faults])]
    signals, observations, actions = (np.hstack(parts) for parts in zip(*(half[1:4] for half in halves), strict=True))
    return Trace(halves[0].names, signals, observations, actions, np.append(halves[0].ends, halves[1].ends))
