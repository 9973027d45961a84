"""Many robots of one kind, each with a build and a reference of its own, under the control step that the node uses."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pkgutil import resolve_name
from typing import Any, ClassVar, NamedTuple

import numpy as np

from entropy_policies.monitor import Limits
from entropy_policies.policy import Policy
from entropy_sim.errors import InputError
from entropy_sim.faults import parse_faults
from entropy_sim.task import TaskSpec
from entropy_sim.worlds.world import open_world

TRIALS = {
    "quadrotor": "entropy_training.calibration.flights:Flights",
    "quadrotor-rates": "entropy_training.calibration.flights:RatesFlights",
    "vehicle": "entropy_training.calibration.drives:Drives",
    "opencat": "entropy_training.calibration.walks:Walks",
}
LATE_SHARE = 0.005  # of commands, which a sound robot's driver does not get in time, and so holds the last


class Record(NamedTuple):
    """Arrays are [step, robot, ...]. Observations and actions are empty unless they were asked for."""

    names: tuple[str, ...]
    signals: np.ndarray
    observations: np.ndarray
    actions: np.ndarray
    ends: np.ndarray  # [robot]: the step at which it failed, or the number of steps

    @property
    def failed(self) -> np.ndarray:
        return self.ends < len(self.signals)


class Trial(ABC):
    spec: ClassVar[TaskSpec]
    worlds: ClassVar[Mapping[str, str]]
    fixed: ClassVar[Mapping[str, Limits]]  # the robot's own limits
    seconds: ClassVar[float]  # of an episode
    watched: ClassVar[tuple[str, ...]]  # the signals that are calibrated by default
    turns: ClassVar[int] = 1  # episodes to set aside for each threshold. More cost time, and outvote a rare near miss.
    # For the heads.
    predicted: ClassVar[tuple[str, ...]]  # observations that the robot's own motion drives, more than its reference
    own_dynamics: ClassVar[str] = ""  # a function that fits the dynamics head in another way
    smoothing_s: ClassVar[float]
    settling_s: ClassVar[float]
    lessons: ClassVar[tuple[str, ...]]  # faults that show recoveries and failures, from `onset` seconds on
    onset: ClassVar[float]

    def __init__(
        self,
        policy: Policy,
        count: int,
        seed: Sequence[int],
        faults: Sequence[str] = (),
        monitored: bool = False,
        world: str = "batched",
    ) -> None:
        self._random = np.random.default_rng(seed)
        self.control = self._control(policy, count, monitored)
        self.world = open_world(
            self.worlds, world, count, self._draw_seed(), parse_faults(faults), constants=policy.metadata.constants
        )
        self.steps = round(self.seconds / self.control.period)
        self.failed = np.zeros(count, bool)
        self.control.reset()
        self._begin(count)

    def run(self, steps: int | None = None) -> Iterator[int]:
        """Once only. It yields each step's number when its command is made, and `failed` tells of the steps before."""
        with closing(self.world):
            states, applied = self.world.reset(), np.zeros_like(self.control.commands)
            on_time = self._random.random((steps or self.steps, len(applied), 1)) >= LATE_SHARE
            on_time[0] = True
            for step, fresh in enumerate(on_time):
                np.copyto(applied, self.command(step, states), where=fresh)
                self.failed |= self._failing()
                yield step
                states = self.world.step(applied)

    def record(self, steps: int | None = None, whole: bool = False) -> Record:
        control, steps = self.control, steps or self.steps
        sources = [control.monitor.signals, control.observations, control.actions]
        kept = [np.empty((steps * (whole or not n), *rows.shape), np.float32) for n, rows in enumerate(sources)]
        ends = np.zeros(len(self.failed), int)
        for step in self.run(steps):
            ends += ~self.failed
            for rows, source in zip(kept, sources if whole else sources[:1], strict=False):
                rows[step] = source
        return Record(control.monitor.names, kept[0], kept[1], kept[2], ends)

    def _draw_seed(self) -> int:
        return int(self._random.integers(2**62))

    def _failing(self) -> np.ndarray:
        return self.world.robots["crashed"]

    @abstractmethod
    def _control(self, policy: Policy, count: int, monitored: bool) -> Any: ...

    @abstractmethod
    def _begin(self, count: int) -> None:
        """Draw what each robot is to do."""

    @abstractmethod
    def command(self, step: int, states: np.ndarray) -> np.ndarray: ...


def record_sound(
    kind: type[Trial], policy: Policy, count: int, seed: Sequence[int], faults: Sequence[str], **options: Any
) -> Record:
    """Of robots that are to raise no alarm. Half of them have `faults`."""
    if not faults:
        return kind(policy, count, seed).record(**options)
    halves = [kind(policy, (count + 1) // 2, [*seed, n], each).record(**options) for n, each in enumerate([(), faults])]
    signals, observations, actions = (np.hstack(parts) for parts in zip(*(half[1:4] for half in halves), strict=True))
    return Record(halves[0].names, signals, observations, actions, np.append(halves[0].ends, halves[1].ends))


def trial_of(policy: Policy) -> type[Trial]:
    if (task := policy.metadata.task) not in TRIALS:
        raise InputError(f"{policy.name}: is for '{task}', and only policies for {', '.join(TRIALS)} can be calibrated")
    kind: type[Trial] = resolve_name(TRIALS[task])
    policy.require_fit(kind.spec)
    return kind
