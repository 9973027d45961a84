"""What a robot is asked to do: loading and planning a reference, and following it in real time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from entropy_policies.fence import BRAKING_TIME, Fence
from entropy_sim.errors import InputError
from entropy_sim.faults import Fault
from entropy_sim.robot_constants import Constants

R = TypeVar("R")  # a robot's own type of reference
Pace = tuple[float, float]  # a speed in m/s and a yaw rate in rad/s
CMD_VEL_TIMEOUT = 0.5  # s
MATCHED_STEPS = 300  # a reference may cross itself, so one point does not tell the place


def best_match(line: np.ndarray, recorded: np.ndarray, steps: np.ndarray) -> int:
    """The row of `line` from which it best matches the points `recorded`, which lie `steps` periods ahead.

    Its last `MATCHED_STEPS` rows are only looked ahead to.
    """
    rows = [row for row in range(len(recorded))[:MATCHED_STEPS:30] if np.isfinite(recorded[row]).all()]
    ahead = np.arange(len(line) - MATCHED_STEPS)[:, None] + np.rint(steps[rows]).astype(int).clip(0, MATCHED_STEPS)
    return int(np.square(line[ahead] - recorded[rows]).sum(axis=(1, 2)).argmin())


@dataclass(frozen=True)
class References(ABC, Generic[R]):
    """A robot's source of references. A subclass adds the robot's options as fields."""

    default: ClassVar[str]  # the name of the one that a simulation shows
    still: ClassVar[str]  # the name of the one that keeps the robot where it is
    kind: ClassVar[type | tuple[type, ...]] = object  # of a loaded reference
    takes_cmd_vel: ClassVar[bool] = False
    knows_progress: ClassVar[bool] = False  # whether its tracker sets `finished`

    constants: Constants

    def options(self) -> dict[str, object]:
        """The robot's options, by name."""
        return {each.name: getattr(self, each.name) for each in fields(self)[1:] if not each.kw_only}

    @abstractmethod
    def load(self, name: str) -> R:
        """A built-in reference, or a file."""

    @abstractmethod
    def plan(self, topic: str, poses: np.ndarray, target: np.ndarray) -> R:
        """A reference through rows of x, y, z and yaw, which is NaN if not given. It may run on another thread."""

    @abstractmethod
    def duration(self, reference: R, faults: Sequence[Fault]) -> float:
        """Seconds for a simulated robot to make one pass, and for every fault to show."""

    def describe(self, name: str) -> Mapping[str, object] | None:
        """What `inspect` shows of a built-in reference or a file, or None if it is not for this robot."""
        return None

    def check_for_hardware(self, name: str) -> None:
        """Refuse a reference that will do in simulation, but is not certain enough for a real robot."""

    def points(self, reference: R) -> np.ndarray | None:
        """Rows of x, y and perhaps z along it, in metres."""
        return None

    def swept_points(self, reference: R) -> np.ndarray | None:
        """The points that must lie inside the geofence."""
        return self.points(reference)

    def world_options(self, reference: R) -> dict[str, object]:
        """For a simulator that is to start the robot where the reference does."""
        return {}

    def fence(self, reference: R, sensed: np.ndarray, geofence: float, ceiling: float) -> Fence | None:
        """The geofence of hardware that is armed in this state. A `geofence` of 0 takes the robot's default."""
        return None

    def braking_time(self, speed: float) -> float:
        """The braking distance from `speed` (m/s) over that speed, in seconds. The geofence looks that far ahead."""
        return BRAKING_TIME

    def out_of_bounds(self, reference: R, sensed: np.ndarray, geofence: float, ceiling: float) -> str | None:
        """Why hardware in this state must not be armed for this reference."""
        return None


class Tracker(ABC, Generic[R]):
    """Keeps one robot's place on its reference, and takes requests for another."""

    parts: Sequence[str]  # the names of `signals`
    at_rest: Sequence[float]  # a state to warm up with
    easing = 0  # steps over which commands ease into a new reference, if the way to it begins with a kink

    def __init__(self, reference: R) -> None:
        self.first = reference  # what a restart goes back to
        self.default: R | None = reference  # what an episode begins with
        self.next: R | None = None  # asked for before an episode has begun
        self.current: R | None = reference  # what is followed now, or will be; None under `cmd_vel`
        self.refusal: str | None = None  # of a reference that could not be reached from where the robot was

    def reset(self) -> None:
        """Forget the episode."""
        self.current = self.default if self.next is None else self.next
        self.begun = False
        self.scored = False  # whether the robot has joined the reference, so that its error counts
        self.finished = False  # whether one pass is over

    @abstractmethod
    def advance(self, states: np.ndarray, periods: int) -> object:
        """The reference input of the control step, this many periods after the last. `states` has one row."""

    def after_step(self) -> None:
        """Called once the control step has made its command."""

    @abstractmethod
    def signals(self) -> list[float]:
        """The reference's present point."""

    def target(self) -> np.ndarray:
        """What `References.plan` takes as the present target."""
        return np.array(self.signals())

    def follow(self, reference: R) -> None:
        """Leave the present reference for this one, or begin the next episode with it."""
        if self.begun:
            self.join(reference)
        else:
            self.next = reference
        self.current = reference

    def replace(self, reference: R) -> None:
        """Follow this reference from now on, and in every later episode."""
        self.follow(reference)
        self.first = self.default = self.current = reference
        self.next = None

    def approach_time(self) -> float:
        """Seconds that it takes to reach the reference that has just been joined."""
        return 0.0

    def attach(self, control: Any) -> None:
        """Go on with the control step of another policy. Override it if `_control` is not all that refers to that."""
        self._control = control

    def join(self, reference: R) -> None:
        raise InputError("this robot follows no goal or path")

    def drive(self, speed: float, yaw_rate: float) -> None:
        """Hold a speed in m/s and a yaw rate in rad/s, for `CMD_VEL_TIMEOUT`."""
        raise InputError("this robot takes no cmd_vel")

    def take_limits(self, status: Mapping[str, str]) -> None:
        """Plan within the limits that the driver gives among the values of its `status`."""

    def halt_if_lost(self) -> str | None:
        """Give up the reference after a failure that the driver cannot see, and name the failure."""
        return None

    def seek(self, recorded: np.ndarray, times: np.ndarray) -> None:
        """Find the place on the first reference of a recording that begins under way.

        Args:
            recorded: Its rows of `signals`, from the present one on. Later ones may be NaN.
            times: Seconds from the present row to each.
        """

    def align(self, recorded: np.ndarray) -> None:
        """Remove any drift from this row of a recording's `signals`."""

    def warm_up(self, step: Callable[[], object]) -> None:
        """Run each slow path once. `step` makes a control step from `at_rest`."""

    def take_next(self) -> R | None:
        reference, self.next = self.default if self.next is None else self.next, None
        return reference


class PaceTracker(Tracker[Pace]):
    """For a robot that knows no position. It keeps a pace, or that of `cmd_vel` while those come."""

    def __init__(self, reference: Pace, period: float) -> None:
        super().__init__(reference)
        self._period = period
        self.follow(reference)

    def reset(self) -> None:
        super().reset()
        self._pace = self._cmd_vel = 0.0, 0.0
        self._periods_left = 0

    def advance(self, states: np.ndarray, periods: int) -> Pace:
        self.begun = True
        self._periods_left -= periods
        self._pace = self._cmd_vel if self._periods_left >= 0 else self.default or (0.0, 0.0)
        return self._pace

    def follow(self, reference: Pace) -> None:
        speed, yaw_rate = map(float, reference)
        if not (math.isfinite(speed) and math.isfinite(yaw_rate)):
            raise InputError("the reference's speed or yaw rate is not finite")
        self.default = speed, yaw_rate

    def drive(self, speed: float, yaw_rate: float) -> None:
        if self.begun:
            self._cmd_vel, self._periods_left = (speed, yaw_rate), math.floor(CMD_VEL_TIMEOUT / self._period)
            self.default = None  # arming again must not send it back to a pace that it was told to leave
