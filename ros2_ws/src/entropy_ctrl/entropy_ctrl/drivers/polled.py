"""The base class of a plugin's driver, with the safety checks that any hardware with odometry needs."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from entropy_ctrl.drivers.link import Finding, Link
from entropy_ctrl.drivers.timing import Timeout, poll_until
from entropy_sim import state
from entropy_sim.errors import InputError

if TYPE_CHECKING:
    from entropy_ctrl.parameters import DriverParameters
    from entropy_ctrl.robots import Robot

_WAKING_TIME = 5.0  # seconds that `findings` waits for a first state


class Driver(Link):
    """A Link for which a subclass writes only `open`, `read`, `write` and `release`.

    An OSError counts as a lost link, and a ValueError from `read` as a garbled message. Only `open` and `release`
    may block.
    """

    robots: ClassVar[Sequence[str]]
    has_port: ClassVar[bool] = True

    def __init__(self, robot: "Robot", parameters: "DriverParameters") -> None:
        if robot.spec.state != state.ODOMETRY and not robot.spec.state.joint_velocities.stop:
            raise InputError(f"the {robot.name} has no odometry, so the {parameters.driver} driver must be a Link")
        if np.isnan(robot.rest).any() and type(self).rest is Driver.rest:
            raise InputError(
                f"the {parameters.driver} driver needs a `rest` of its own, to let the {robot.name} go limp"
            )
        # 2.5 periods: a state is one period old when it is checked, and one lost state must not stop a slow robot.
        self._robot, self._state_timeout = robot, Timeout(max(parameters.state_timeout, 2.5 * robot.period))
        self.state, self._state_count = np.zeros(len(robot.spec.state.names)), 0
        self._invalid: str | None = None
        self._lost: str | None = None
        self._commanded = False  # until then, nothing is written
        self._moving, self._bounds = False, (parameters.geofence, parameters.ceiling)
        try:
            self.open(parameters.port)
        except OSError as error:
            raise InputError(f"the {parameters.driver} driver cannot open '{parameters.port}': {error}") from None

    @abstractmethod
    def open(self, port: str) -> None:
        """Connect to the robot, without moving it."""

    @abstractmethod
    def read(self) -> Sequence[float] | None:
        """The newest state, or None if there is none since the last call."""

    @abstractmethod
    def write(self, command: np.ndarray) -> None:
        """Send a value for each actuator. Each is finite and within its range."""

    def rest(self) -> None:
        """Make the emergency stop. It is also called each period while disarmed."""
        self.write(self._robot.rest)

    @abstractmethod
    def release(self) -> None:
        """Close what `open` opened."""

    def on_arming(self) -> None:
        self.fence = self._robot.fence(self.state, *self._bounds)

    def step(self, command: np.ndarray | None) -> None:
        self._moving = command is not None
        self._commanded |= self._moving
        try:
            if self._commanded:
                self.rest() if command is None else self.write(command)
            self._listen()
        except OSError as error:
            self._lost = f"the link is lost: {error}"
        else:
            self._lost = None

    def trouble(self) -> str | None:
        if self._lost or self._state_timeout.expired():
            return self._lost or self._invalid or "no new state from the robot"
        if self._robot.spec.crashed(self.state):
            return self._robot.spec.crash
        # At rest it may be anywhere, since arming sets a new fence.
        return self._robot.fence_breach(self.fence, self.state) if self._moving else None

    def findings(self) -> Iterator[Finding]:
        poll_until(lambda: self._state_count, _WAKING_TIME, lambda: self.step(None))
        before = self._state_count
        poll_until(lambda: False, 1.0, lambda: self.step(None))
        rate, needed = self._state_count - before, math.ceil(1.5 / self._state_timeout.seconds)
        detail = self._lost or self._invalid or f"{rate} Hz"
        yield Finding("states", rate >= needed, detail, f"the robot must report at {needed} Hz or more")

    def close(self) -> None:
        with suppress(OSError):  # the link may be lost
            if self._commanded:
                self.rest()
        self.release()

    def _listen(self) -> None:
        try:
            if (sensed := self.read()) is None:
                return
            row = np.array(sensed, float).reshape(self.state.shape)
        except ValueError as error:
            self._invalid = f"the robot's state cannot be read: {error}"
            return
        self._invalid = self._robot.spec.state.validate(row.tolist())
        if not self._invalid:
            self.state, self._state_count = row, self._state_count + 1
            self._state_timeout.restart()
