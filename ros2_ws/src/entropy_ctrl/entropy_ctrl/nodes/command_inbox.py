"""Validating commands. Only one that answers the driver's latest state is used, so a replayed bag moves nothing."""

import time
from collections import deque

import numpy as np
from sensor_msgs.msg import JointState

from entropy_ctrl.latencies import Latencies
from entropy_ctrl.nodes import messages
from entropy_ctrl.robots import Robot
from entropy_policies.bags.layout import Source

_REMEMBERED_STATES = 20
_OWN_SOURCES = (Source.IDLE, Source.POLICY, Source.FALLBACK)


class CommandInbox:
    def __init__(self, robot: Robot) -> None:
        self.latest: tuple[np.ndarray, str] | None = None  # the command and its source
        self.late = self.rejected = 0
        self.problem: str | None = None
        self.latencies = Latencies()
        self._robot = robot
        self._asked: deque[tuple[int, int]] = deque(maxlen=_REMEMBERED_STATES)
        self._answered: deque[int] = deque(maxlen=_REMEMBERED_STATES)
        self._states_since_duplicate = _REMEMBERED_STATES

    @property
    def duplicated(self) -> bool:
        """Whether a recent state was answered twice."""
        return self._states_since_duplicate < _REMEMBERED_STATES

    def expect(self, stamp_ns: int) -> None:
        """Wait for a command with this stamp. Call this just before the state is published."""
        self.latest = None
        self._states_since_duplicate += 1
        self._asked.appendleft((stamp_ns, time.time_ns()))

    def receive(self, command: JointState, received_ns: int, timed: bool) -> None:
        """Take a command that arrived at `received_ns`, on the system clock. If `timed`, count its latency."""
        stamp_ns = messages.nanoseconds(command.header.stamp)
        asked_ns = next((asked_ns for asked, asked_ns in self._asked if asked == stamp_ns), None)
        try:
            if asked_ns is None:
                raise ValueError("its stamp is not that of a recent state")
            robot = self._robot
            values = messages.read_command(command, robot.actuators, robot.by_position, robot.by_effort)
        except ValueError as error:
            self.rejected += 1
            self.problem = f"a command was rejected: {error}"
            return
        if stamp_ns in self._answered:
            self._states_since_duplicate = 0
        self._answered.appendleft(stamp_ns)
        if timed:
            self.latencies.add(received_ns - asked_ns)
        if stamp_ns == self._asked[0][0]:
            source = command.header.frame_id if command.header.frame_id in _OWN_SOURCES else Source.EXTERNAL
            self.latest = self._robot.reachable(values), source
        else:
            self.late += timed
