"""The driver's state machine: arming, the watchdog, the controlled stop and the emergency stop. It needs no ROS."""

import math
from typing import Protocol, runtime_checkable

import numpy as np

from entropy_policies.bags.layout import Phase, Source
from entropy_policies.spec import ControlledStop

FIRST_COMMAND_WAIT = 2.0  # seconds from arming

Command = tuple[np.ndarray, str]  # a value for each actuator, and their source


@runtime_checkable
class Landing(Protocol):
    """A controlled stop that must know where the floor is."""

    def note_floor(self, sensed: np.ndarray) -> None:
        """`sensed` is the state at the first command after arming."""


class Supervisor:
    """Chooses each period's command, in `decide`. A method that can refuse returns the reason, or else None."""

    def __init__(self, stop: ControlledStop, actuators: int, response: float, period: float, watchdog: float) -> None:
        """`response` is the share of the gap to its command that an actuator closes in a period."""
        self.phase, self.reason = Phase.DISARMED, "start"
        self.changes: list[tuple[Phase, str]] = [(self.phase, self.reason)]  # for the driver to announce
        self.moving = False  # whether a command has been followed since arming
        self._stop, self._response = stop, response
        self._limit = max(2, math.floor(watchdog / period + 1e-6))  # one lost message never stops it
        self._first_limit = round(FIRST_COMMAND_WAIT / period)
        self._off, self._estimate = np.zeros(actuators), np.zeros(actuators)  # the latter of the actuators' values
        self._unanswered = 0
        self._stop_begun = False

    def arm(self, reason: str) -> str | None:
        if self.phase is Phase.DISARMED:
            self._unanswered = 0
            self._enter(Phase.ARMED, reason)
        return {
            Phase.STOPPING: "it is still stopping",
            Phase.ESTOP: "the emergency stop is latched; call clear_estop",
            Phase.CRASHED: "it has crashed; call reset",
        }.get(self.phase)

    def stop(self, reason: str) -> None:
        """Begin the controlled stop."""
        if self.phase is Phase.ARMED:
            self._stop_begun = False
            self._enter(Phase.STOPPING if self.moving else Phase.DISARMED, reason)

    def estop(self) -> None:
        self._enter(Phase.ESTOP, "estop")

    def clear_estop(self) -> None:
        if self.phase is Phase.ESTOP:
            self._enter(Phase.DISARMED, "clear_estop")

    def crash(self, reason: str) -> None:
        if self.phase not in (Phase.ESTOP, Phase.CRASHED):
            self._enter(Phase.CRASHED, reason)

    def reset(self) -> str | None:
        if self.phase is Phase.ESTOP:
            return self.arm("")
        self._estimate[:] = 0
        self._enter(Phase.DISARMED, "reset")
        return None

    def decide(
        self, sensed: np.ndarray, answer: Command | None, periods: int = 1, interrupted: bool = False
    ) -> Command:
        """What to apply, given the checked answer to `sensed` if one came in the `periods` that have passed.

        While the link is `interrupted`, the controlled stop waits. It then begins again from the new state.
        """
        if periods > self._limit:  # the driver stalled, so the answer is older than the watchdog allows
            answer = None
        command, source = self._choose(sensed, answer, periods, interrupted)
        self._estimate += self._response * (command - self._estimate)
        return command, source

    def _choose(self, sensed: np.ndarray, answer: Command | None, periods: int, interrupted: bool) -> Command:
        if self.phase is Phase.ARMED:
            if answer is not None and answer[1] != Source.IDLE:
                if not self.moving and isinstance(self._stop, Landing):
                    self._stop.note_floor(sensed)
                # An answer cancels only two misses, so answering under a third of the states ends in a stop.
                self._unanswered, self.moving = max(0, self._unanswered - 2) if self.moving else 0, True
                return answer
            self._unanswered += periods
            if self._unanswered >= (self._limit if self.moving else self._first_limit):
                self.stop("watchdog")
            elif self.moving:
                # Commands lead slow actuators by overshooting. Repeating one would go on overshooting.
                return self._estimate.copy(), Source.HELD
        if self.phase is Phase.STOPPING:
            if interrupted:
                self._stop_begun = False
                return self._estimate.copy(), Source.STOP
            if not self._stop_begun:
                self._stop.begin(sensed, self._estimate)
                self._stop_begun = True
            if (command := self._stop.command(sensed)) is not None:
                return command, Source.STOP
            self._enter(Phase.DISARMED, self.reason)
            return self._off, Source.STOP
        return self._off, Source.STOP if self.phase is Phase.ESTOP else Source.IDLE

    def _enter(self, phase: Phase, reason: str) -> None:
        self.phase, self.reason, self.moving = phase, reason, False
        self.changes.append((phase, reason))
