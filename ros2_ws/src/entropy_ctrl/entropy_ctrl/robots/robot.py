"""One kind of robot and what it has been asked to do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from entropy_ctrl.fence import Fence
from entropy_ctrl.robots import CLASSICAL, ROBOTS
from entropy_ctrl.supervisor import ControlledStop
from entropy_policies.bags.layout import ODOM
from entropy_policies.policy import Policy, load_policy
from entropy_sim.errors import InputError
from entropy_sim.faults import Fault
from entropy_sim.robot_constants import Constants, described
from entropy_sim.state import STATE_SIZE
from entropy_sim.task import TaskSpec
from entropy_sim.worlds.world import World


class Robot(ABC):
    """A command is a number for each actuator. `rest` stands for motors off, full brake or limp."""

    spec: TaskSpec
    actuators: tuple[str, ...]
    by_position: tuple[str, ...] = ()  # the other actuators are commanded by velocity
    response: ClassVar[float]  # the share of the gap to its command that an actuator is taken to close in a period
    urdf: Path
    crash: str  # what a crash is
    rest_value: ClassVar[float] = 0.0
    takes_cmd_vel: ClassVar[bool] = False
    knows_progress: ClassVar[bool] = False  # whether its pilot sets `finished`

    def __init__(self, name: str, reference: str, absolute: bool, speed_scale: float, constants: Constants) -> None:
        self.name, self.period, self.constants = name, ROBOTS[name].period, constants
        self.state_topic = ROBOTS[name].state_topic
        self.has_odometry = self.state_topic == ODOM
        self.rest = np.full(len(self.actuators), self.rest_value)
        self.geofence: Fence | None = None  # that the driver has announced
        self._source, self._absolute, self._speed_scale = reference, absolute, speed_scale

    def load_policy(self, source: str) -> Policy | None:
        """None for the classical controller."""
        if source == CLASSICAL:
            return None
        policy = load_policy(source or f"{self.name}-ppo")
        policy.require_fit(self.spec)
        if policy.metadata.constants != self.constants:
            own, given = described(policy.metadata.constants), described(self.constants)
            raise InputError(f"{policy.name}: is for a robot with {own}, and the parameter `constants` gives {given}")
        return policy

    def emergency_stop(self) -> Callable[[np.ndarray, np.ndarray | None], np.ndarray]:
        """From each period's state and command, what to apply. None means rest, which a car must be steered to."""
        return lambda _, command: self.rest if command is None else command

    def warm_stop(self) -> ControlledStop:
        """With every kernel loaded, which must not wait until the robot needs it."""
        stop, moving = self.controlled_stop(), np.ones(STATE_SIZE)
        stop.begin(moving, self.reachable([0.0] * len(self.actuators)))
        stop.command(moving)
        return stop

    @abstractmethod
    def duration(self, faults: Sequence[Fault]) -> float:
        """Seconds for one pass, and for every fault to show. A fault that it cannot have is refused."""

    @abstractmethod
    def world(self, seed: int, faults: Sequence[Fault], gui: bool) -> World: ...

    @abstractmethod
    def controlled_stop(self) -> ControlledStop: ...

    @abstractmethod
    def reachable(self, command: Sequence[float]) -> np.ndarray:
        """The command, held to what the actuators can do."""

    @abstractmethod
    def pilot(self, policy: Policy | None, monitored: bool) -> Any:
        """A PacedPilot that can also `follow` what `plan` gives, and name its `target`."""

    @abstractmethod
    def plan(self, topic: str, poses: np.ndarray, target: np.ndarray) -> object:
        """From rows of x, y, z and yaw, where a yaw that was not given is NaN. It may run on another thread."""

    def fence(self, sensed: np.ndarray, geofence: float, ceiling: float) -> Fence | None:
        """The geofence of hardware that is armed in this state. A `geofence` of 0 takes the robot's default."""
        return None

    def out_of_bounds(self, sensed: np.ndarray, geofence: float, ceiling: float) -> str | None:
        """Why hardware in this state must not be armed for its reference."""
        return None

    def _require_inside(self, topic: str, points: np.ndarray) -> None:
        if self.geofence and (bound := self.geofence.breach(points)):
            raise InputError(f"{topic}: refused: it goes beyond {bound}")

    def straying(self, pilot: Any) -> str | None:
        """Halt on a failure that the driver cannot see, not knowing what the robot was asked to do, and name it."""
        return None

    def hazard(self, sensed: np.ndarray) -> str | None:
        """Why a plugin's driver must stop it, going by this state alone."""
        return None
