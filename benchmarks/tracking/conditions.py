"""The conditions of an envelope, and running one controller through all of them in a few large batches."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from entropy_policies.control import ControlStep
from entropy_policies.episodes import Episodes
from entropy_policies.spec import RobotSpec
from entropy_sim.faults import Fault, parse_faults
from entropy_sim.worlds.injection import Changes, fault_changes
from entropy_training.rollout import Alter, rollout

SCORED = "scored"
OpenControl = Callable[[int], ControlStep]  # from the number of robots


class Condition(NamedTuple):
    """What a group of robots meets."""

    name: str
    faults: str = ""  # as for `--fault`
    group: str = SCORED  # any other is reported apart, and is not in the geometric mean
    lost: float = 0.0  # the chance that a command is lost, and the last one held
    episodes: Callable | None = None  # takes the place of the robot's `episodes`, for another start or reference
    fields: Mapping[str, float] = {}  # values in the robots' records from the start, for what no fault changes

    @property
    def label(self) -> str:
        return self.name if self.group == SCORED else f"{self.name} ({self.group})"


class Envelope(NamedTuple):
    """A robot's conditions, and what a policy is compared with in them."""

    conditions: Sequence[Condition]
    tuning_references: Sequence[Any]  # loaded ones, none of which is reported on
    # More baselines than the robot's own classical controller. Each is made from the RobotSpec, a count and constants.
    baselines: Mapping[str, Callable] = {}


class Outcomes(NamedTuple):
    """Arrays [condition, robot]."""

    errors: np.ndarray
    failed: np.ndarray
    roughness: np.ndarray  # and [actuator]: the RMS change of its command in a step


def of_faults(*texts: str, group: str = SCORED) -> list[Condition]:
    """A condition for each text of faults, named by it."""
    return [Condition(f"`{text}`", text, group) for text in texts]


def run_conditions(
    robot: RobotSpec,
    open_control: OpenControl,
    conditions: Sequence[Condition],
    reference: object,
    seed: int,
    count: int,
    copies: int = 1,
    world: str = "batched",
) -> Outcomes:
    """Run the same `count` robots through each condition, as `eval --episodes COUNT --seed SEED` draws them.

    Args:
        open_control: Makes the control step for a number of robots, ordered as [condition, copy, robot].
        copies: How many times over, as for the candidates of a search.
    """
    batches, found = defaultdict(list), dict[int, Any]()
    for index, condition in enumerate(conditions):
        batches[condition.episodes or robot.episodes].append(index)
    for make_episodes, indices in batches.items():
        chosen = [conditions[index] for index in indices]
        faults = [parse_faults(condition.faults) for condition in chosen]
        control = open_control(len(chosen) * copies * count)
        episodes = make_episodes(control, reference, [fault for each in faults for fault in each])
        episodes.faults = ()  # they have set its length; each is injected into its own robots alone
        meter = _Roughness(control.commands.shape)
        alter, on_time = _injector(robot, chosen, faults, count), _on_time(chosen, episodes.steps, seed, count, copies)
        result = rollout(robot, episodes, world, seed, alter=alter, on_time=on_time, on_step=meter.add)
        parts = (np.split(values, len(chosen)) for values in (result.errors, result.failed, meter.rms()))
        found.update(zip(indices, zip(*parts, strict=True), strict=True))
    return Outcomes(*map(np.array, zip(*(found[index] for index in range(len(conditions))), strict=True)))


def _injector(
    robot: RobotSpec, conditions: Sequence[Condition], faults: Sequence[Sequence[Fault]], count: int
) -> Alter:
    """An `alter` that repeats the first `count` robots through the batch, and gives each block of it its faults."""
    blocks: list[Changes] = []

    def alter(robots: np.ndarray, time: float) -> None:
        if time == 0:
            robots.reshape(-1, count)[1:] = robots[:count]
            for block, condition in zip(robots.reshape(len(faults), -1), conditions, strict=True):
                for name, value in condition.fields.items():
                    block[name] = value
            changes = [fault_changes(robot.parameters, each, robot.period) for each in faults]
            blocks[:] = map(Changes, robots.reshape(len(faults), -1), changes)
        for pending in blocks:
            if (step := round(time / robot.period)) in pending.steps:
                pending.apply_at(step)

    return alter


def _on_time(conditions: Sequence[Condition], steps: int, seed: int, count: int, copies: int) -> np.ndarray | None:
    if not any(condition.lost for condition in conditions):
        return None
    chances = np.tile(np.random.default_rng(seed).random((steps, count)), copies)
    return np.hstack([chances >= condition.lost for condition in conditions])


class _Roughness:
    """The change of each command from one step to the next, over the scored steps before a failure."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._last, self._squares, self._steps = np.zeros(shape), np.zeros(shape), np.zeros(shape[0])

    def add(self, episodes: Episodes) -> None:
        counted = episodes.now["scored"] & ~episodes.failed()
        if counted.any():
            self._squares += counted[:, None] * (episodes.control.commands - self._last) ** 2
            self._steps += counted
        self._last[:] = episodes.control.commands

    def rms(self) -> np.ndarray:
        return np.sqrt(self._squares / np.maximum(1, self._steps)[:, None])
