"""Rollouts for calibration: many robots, each with random physical parameters and a random reference."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from entropy_policies.control import ControlStep
from entropy_policies.episodes import Episodes, Rollout
from entropy_policies.policy import Policy
from entropy_policies.senses import ACTIVE, JUDGED, Senses
from entropy_policies.spec import RobotSpec
from entropy_sim.faults import Fault, parse_faults
from entropy_sim.variation import DEFAULT_RANGES, Randomization
from entropy_sim.worlds.injection import Changes, fault_changes
from entropy_training.rollout import Alter, rollout

LATE_SHARE = 0.005  # of a healthy robot's commands, which arrive late, so that the driver holds the last one
_GROUNDED_S = 1.0  # by which a take-off may trail its reference


def random_rollout(
    robot: RobotSpec,
    policy: Policy | None,
    count: int,
    seed: Sequence[int],
    faults: Sequence[str] = (),
    steps: int | None = None,
    *,
    monitored: bool = False,
    record: Sequence[str] = (),
    on_step: Callable[[Episodes], object] | None = None,
    randomization: Randomization = DEFAULT_RANGES,
    alter: Alter | None = None,
    prepare: Callable[[ControlStep], object] | None = None,
) -> tuple[Rollout, Episodes]:
    """Run a policy on randomized robots, each on a random reference, with a few commands late.

    Args:
        robot: The policy's robot.
        policy: What controls it, or None for the classical controller.
        count: The number of robots.
        seed: Draws the robots, their references and the late commands.
        faults: Injected into every robot, as `--fault` takes them.
        steps: Control steps; by default those of a calibration episode.
        monitored: Whether the monitor hands over.
        record: The trajectories to keep, as for `rollout`.
        on_step: Called each step, when the command is made.
        randomization: How the robots vary; by default as healthy ones do.
        alter: Changes the robots between steps.
        prepare: Called with the control step, before the first step.
    """
    random, whole = np.random.default_rng(seed), round(robot.calibration.seconds / robot.period)
    world_seed = int(random.integers(2**62))
    episodes = robot.calibration.episodes(robot.open_control(policy, count, monitored), random, max(whole, steps or 0))
    episodes.steps, episodes.faults = steps or whole, parse_faults(faults)
    episodes.world_options = {**episodes.world_options, "randomization": randomization}
    if prepare:
        prepare(episodes.control)
    on_time = random.random((episodes.steps, count)) >= LATE_SHARE
    on_time[0] = True
    result = rollout(
        robot, episodes, "batched", world_seed, alter=alter, on_time=on_time, record=record, on_step=on_step
    )
    return result, episodes


def inject(robot: RobotSpec, faults: Sequence[Sequence[Fault]]) -> Alter:
    """Gives each robot of one rollout its own faults."""
    due: dict[int, list[Changes]] = defaultdict(list)

    def alter(robots: np.ndarray, seconds: float) -> None:
        if not (step := round(seconds / robot.period)):
            for index, own in enumerate(faults):
                if own:
                    changes = Changes(robots[index : index + 1], fault_changes(robot.parameters, own, robot.period))
                    for each in changes.steps:
                        due[each].append(changes)
        for changes in due.pop(step, ()):
            changes.apply_at(step)

    return alter


class Readings(NamedTuple):
    """What the monitor's senses read in a rollout. Time is counted in readings."""

    senses: Senses
    rows: np.ndarray  # [reading, robot, column], as `Senses.rows`
    fallback: np.ndarray  # [reading, robot]
    at_goal: np.ndarray  # [reading, robot]
    ends: np.ndarray  # [robot]: the first reading after its failure, or inf

    @property
    def failed(self) -> np.ndarray:
        return np.isfinite(self.ends)

    @property
    def grounded(self) -> np.ndarray:
        """Which robots are on the floor against their reference: they have sunk to it, or are too weak to leave it."""
        active, patience = self.rows[:, :, ACTIVE] > 0, _GROUNDED_S / (self.senses.stride * self.senses.control.period)
        down = (self.rows[:, :, JUDGED] > 0) & ~active
        return (down & (np.maximum(active.cumsum(axis=0), down.cumsum(axis=0)) > patience)).any(axis=0)

    def named(self) -> np.ndarray:
        """[reading, robot, name], for `senses.names`."""
        return self.rows[:, :, self.senses.first_named :]


def without_senses(readings: Readings) -> tuple[np.ndarray, ...]:
    """What a fork can send back. The senses hold a live policy, and any others of that policy can take their place."""
    return readings[1:]


def read(
    robot: RobotSpec,
    policy: Policy,
    count: int,
    seed: Sequence[int],
    seconds: float,
    randomization: Randomization,
    faults: Sequence[Sequence[Fault]] = (),
    hand_overs: np.ndarray | None = None,
    stops: np.ndarray | None = None,
) -> Readings:
    """Run a policy without its monitor's decisions. The same seed gives the same robots, references and noise.

    Args:
        robot: The policy's robot.
        policy: What controls it.
        count: The number of robots.
        seed: As for `random_rollout`.
        seconds: The length of an episode.
        randomization: How the robots vary.
        faults: Those of each robot.
        hand_overs: For each robot, the reading after which the fallback takes over.
        stops: The reading after which it stops.
    """
    rows, fallback, at_goal = [], [], []
    goal = robot.calibration.goal.bounds(robot.task._replace(observations=robot.task.library))

    def prepare(control: ControlStep) -> None:
        control.open_senses()
        control.monitor.stand_down()

    def on_step(episodes: Episodes) -> None:
        control = episodes.control
        if not control.has_read:
            return
        terms, inside = control.terms, np.ones(count, bool)
        for mask, radius in goal:
            inside &= np.square(terms[:, mask[: terms.shape[1]]]).sum(axis=1) < radius**2
        rows.append(control.open_senses().rows.copy())
        fallback.append(control.monitor.fallback.copy())
        at_goal.append(inside)
        for times, stop in ((hand_overs, False), (stops, True)):
            if times is not None and (due := times == len(rows) - 1).any():
                control.monitor.force(due, stop)

    steps, alter = round(seconds / robot.period), inject(robot, faults) if any(faults) else None
    # A fallback may learn about the robot while the monitor is on, so that it is ready to take over.
    monitored = hand_overs is not None or stops is not None
    result, episodes = random_rollout(
        robot,
        policy,
        count,
        seed,
        (),
        steps,
        monitored=monitored,
        randomization=randomization,
        alter=alter,
        on_step=on_step,
        prepare=prepare,
    )
    senses = episodes.control.open_senses()
    ends = np.where(result.failed & (result.survived < steps), (result.survived - 1) // senses.stride, np.inf)
    return Readings(senses, np.array(rows), np.array(fallback), np.array(at_goal), ends)
