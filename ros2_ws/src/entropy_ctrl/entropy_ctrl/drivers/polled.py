"""The checks that any hardware with odometry needs, so that a plugin's driver has only to read and write."""

import math
import time
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from transforms3d.quaternions import rotate_vector

from entropy_ctrl.drivers.link import Finding, Link
from entropy_sim import state
from entropy_sim.errors import InputError

if TYPE_CHECKING:
    from entropy_ctrl.parameters import DriverParameters
    from entropy_ctrl.robots import Robot

_WAKING_TIME = 5.0  # seconds that `findings` waits for a first state
_BRAKING_TIME = 0.4  # seconds ahead at which the geofence is judged


class Driver(Link):
    """An OSError is a lost link, and a ValueError from `read` is a garbled message. None but `open` may block."""

    robots: ClassVar[Sequence[str]]
    has_port: ClassVar[bool] = True

    def __init__(self, robot: "Robot", parameters: "DriverParameters") -> None:
        if robot.spec.state != state.ODOMETRY:
            raise InputError(f"the {robot.name} has no odometry, so the {parameters.driver} driver must be a Link")
        # A state is a period old when it is judged, and one that is lost must not stop a slow robot.
        self._robot, self._timeout = robot, max(parameters.state_timeout, 2.5 * robot.period)
        self.state = np.zeros(state.STATE_SIZE)
        self._heard_at, self._heard_count = -math.inf, 0
        self._flaw: str | None = None
        self._lost: str | None = None
        self._commanded = False  # until then, nothing is written
        self._moving, self._bounds = False, (parameters.geofence, parameters.ceiling)
        try:
            self.open(parameters.port)
        except OSError as error:
            raise InputError(f"the {parameters.driver} driver cannot open '{parameters.port}': {error}") from None

    @abstractmethod
    def open(self, port: str) -> None:
        """Reach the robot, and move nothing."""

    @abstractmethod
    def read(self) -> Sequence[float] | None:
        """The newest state, or None if there is none since the last call."""

    @abstractmethod
    def write(self, command: np.ndarray) -> None:
        """A finite value for each actuator, inside its range."""

    def rest(self) -> None:
        """The emergency stop, and what is sent each period while disarmed."""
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
        if self._lost or time.monotonic() - self._heard_at > self._timeout:
            return self._lost or self._flaw or "no new state from the robot"
        return self._robot.spec.crash if self._robot.spec.crashed(self.state) else self._breach()

    def findings(self) -> Iterator[Finding]:
        began = time.monotonic()
        while not self._heard_count and time.monotonic() < began + _WAKING_TIME:
            self._idle()
        began, before = time.monotonic(), self._heard_count
        while time.monotonic() < began + 1:
            self._idle()
        rate, needed = self._heard_count - before, math.ceil(1.5 / self._timeout)
        detail = self._lost or self._flaw or f"{rate} Hz"
        yield Finding("states", rate >= needed, detail, f"the robot must report at {needed} Hz or more")

    def close(self) -> None:
        with suppress(OSError):  # a lost link takes no last word
            if self._commanded:
                self.rest()
        self.release()

    def _breach(self) -> str | None:
        """At rest it may be anywhere, since arming draws a new fence."""
        if not (self.fence and self._moving):
            return None
        position, attitude, velocity, _ = np.split(self.state, [state.ATTITUDE, state.VELOCITY, state.RATES])
        bound = self.fence.breach(np.array([position, position + _BRAKING_TIME * rotate_vector(velocity, attitude)]))
        return bound and f"it has reached {bound}"

    def _idle(self) -> None:
        time.sleep(0.002)
        self.step(None)

    def _listen(self) -> None:
        try:
            if (sensed := self.read()) is None:
                return
            row = np.array(sensed, float).reshape(state.STATE_SIZE)
        except ValueError as error:
            self._flaw = f"the robot's state cannot be read: {error}"
            return
        self._flaw = state.validate(row.tolist())
        if not self._flaw:
            self.state, self._heard_at, self._heard_count = row, time.monotonic(), self._heard_count + 1
