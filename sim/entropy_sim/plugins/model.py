"""A robot described once, in NumPy. Training, evaluation and the nodes all work from this."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from entropy_sim.parameters import Parameter, Parameters
from entropy_sim.plugins.situation import Situation, States
from entropy_sim.task import TaskSpec

Arrays = dict[str, np.ndarray]  # each has a row for each robot
Point = tuple[float, float, float]


class Actuator(NamedTuple):
    """One part of a command, from `low` to `high` in `unit`. A command of 0 must be its rest: off, or braked."""

    name: str
    low: float
    high: float
    unit: str = ""
    by_position: bool = False  # whether `command` messages carry it in `position`, and not in `velocity`


class RobotModel(ABC):
    """A robot that is to stay on a moving target. One instance serves any number, so it keeps no state of theirs.

    Commands are arrays [robot, actuator] in the actuators' own units, and so are a policy's actions.
    """

    period: float  # s
    actuators: Sequence[Actuator]
    speed: float  # m/s, of the target
    arena: tuple[Point, Point]  # the lowest and the highest corner of the box that targets stay in
    tour: Sequence[Point]  # that a simulated robot is shown and scored on
    lost_m: float = 1.0  # this far from its target, a robot has failed
    limits: Mapping[str, Any] = {}  # the monitor's Limits, by signal
    stop_s: float = 1.0  # how long `stop` is in charge, before the actuators rest
    noise: tuple[float, float, float, float] = (0.002, 0.002, 0.01, 0.01)  # position, attitude, velocity and rates
    faults: Sequence[str] = ()  # those of `start`'s arrays that `--fault` may set
    # More of them, for robot configs and system identification. The world draws those that have a `randomization`.
    physical_parameters: Sequence[Parameter] = ()
    crash: str = "it left its arena"  # what `crashed` means
    urdf: Path = Path(__file__).with_name("box.urdf")  # only for RViz and videos
    hyperparameters: Mapping[str, Mapping[str, object]] = {}  # changes to the defaults, as {"ppo": {"gamma": 0.9}}

    # Set when it is loaded.
    spec: TaskSpec
    own_signals: tuple[str, ...]
    own_shapes: dict[str, tuple[int, ...]]  # of `start`'s arrays, for one robot
    parameter_table: Parameters

    @abstractmethod
    def start(self, states: States, random: np.random.Generator) -> Arrays:
        """Return each robot's physical parameters and hidden state, by name. `states` rest at the origin."""

    @abstractmethod
    def move(self, states: States, own: Arrays, commands: np.ndarray) -> None:
        """Advance `own`, `states.velocity` and `states.rates` by a period, in place. The world integrates the pose."""

    @abstractmethod
    def observe(self, now: Situation) -> Arrays:
        """Return the policy's inputs, each one number for each robot, by "name" or "name [unit]"."""

    @abstractmethod
    def reward(self, now: Situation) -> np.ndarray:
        """Return each robot's reward, from its true state. Keep it positive, or getting lost early will pay."""

    @abstractmethod
    def fallback(self, now: Situation) -> np.ndarray:
        """Return the commands of a classical controller, which the monitor hands over to."""

    @abstractmethod
    def stop(self, now: Situation) -> np.ndarray:
        """Return the commands of a controlled stop. The state may be stale; the target is where the stop began."""

    def signals(self, now: Situation) -> Arrays:
        """Return more signals for the monitor to watch, by name."""
        return {}

    def crashed(self, states: States) -> np.ndarray:
        """Return whether each robot has crashed: by default, whether it is over `lost_m` outside the arena."""
        low, high = self.corners
        return ~((states.position >= low - self.lost_m) & (states.position <= high + self.lost_m)).all(axis=1)

    @cached_property
    def corners(self) -> np.ndarray:
        return np.array(self.arena, float)

    @cached_property
    def bounds(self) -> np.ndarray:
        """The lowest and the highest command."""
        return np.array([(actuator.low, actuator.high) for actuator in self.actuators], float).T

    def reachable(self, commands: ArrayLike) -> np.ndarray:
        """Limit commands to the actuators' ranges."""
        return np.minimum(np.maximum(commands, self.bounds[0]), self.bounds[1])

    def observe_into(self, now: Situation, observations: np.ndarray) -> None:
        for column, values in enumerate(self.observe(now).values()):
            observations[:, column] = values
        if observations.shape[1] > column + 1:  # the extra terms
            observations[:, column + 1 :] = now.command
