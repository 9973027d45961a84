"""Making a `Snapshot` of a running stack from its messages, for the status line and the view."""

import time
from contextlib import suppress
from pathlib import PurePosixPath

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import Imu, JointState

from entropy_ctrl.nodes import messages
from entropy_ctrl.nodes.base import OK
from entropy_ctrl.snapshot import Snapshot
from entropy_policies.bags import layout
from entropy_policies.bags.layout import Phase

STALE = 1.5  # seconds, after which a silent driver's last state no longer says who is in control
_NODES = ("driver", "policy", "recorder")


class Watcher:
    """Keeps each topic's newest serialised message. Those that come every period are decoded only when asked for."""

    def __init__(self, namespace: str) -> None:
        self.phase = self._reason = ""
        self._names = {str(PurePosixPath(namespace, name)): name for name in _NODES}
        self._newest: dict[str, bytes] = {}
        self._limits: dict[str, tuple[float, float]] = {}
        self._health: dict[str, dict[str, str]] = {name: {} for name in _NODES}
        self._warnings: dict[str, str] = {}
        self._armed_ns: int | None = None
        self._state_ns, self._state_heard = 0, -STALE

    def hear(self, topic: str, data: bytes) -> None:
        self._newest[topic] = data
        if topic in (layout.ODOM, layout.JOINT_STATES):
            self._state_ns, self._state_heard = messages.read_stamp(data), time.monotonic()
        elif topic in (layout.STATUS, layout.LIMITS, layout.DIAGNOSTICS):
            with suppress(ValueError):  # limits that are not two numbers
                self._note(topic, deserialize_message(data, DiagnosticArray))

    def snapshot(self) -> Snapshot:
        now, newest = Snapshot(limits=self._limits, policy=self._health["policy"].get("policy", "")), self._newest
        now.seconds = 0.0 if self._armed_ns is None else max(0.0, (self._state_ns - self._armed_ns) / 1e9)
        if layout.ODOM in newest:
            state = messages.read_state(newest[layout.ODOM])
            now.position, now.attitude = state[:3], state[3:7]
        elif layout.IMU in newest:
            q = deserialize_message(newest[layout.IMU], Imu).orientation
            now.attitude = q.w, q.x, q.y, q.z
        now.joints = self._positions(layout.JOINT_STATES)
        if time.monotonic() - self._state_heard > STALE:
            return now
        now.phase, now.note = self.phase, "; ".join(filter(None, self._warnings.values()))
        if self.phase != Phase.ARMED:
            now.note = now.note or self._reason
        if layout.APPLIED in newest:
            now.source = deserialize_message(newest[layout.APPLIED], JointState).header.frame_id
        # Signals stop when the policy node idles or dies. The last ones are not passed off as present.
        if layout.SIGNALS in newest and abs(self._state_ns - messages.read_stamp(newest[layout.SIGNALS])) < STALE * 1e9:
            now.signals = self._positions(layout.SIGNALS)
        with suppress(ValueError):  # "None" before the first command
            now.latency_p99_ms = float(self._health["driver"].get("latency_p99_ms", ""))
        return now

    def _positions(self, topic: str) -> dict[str, float]:
        message = deserialize_message(self._newest[topic], JointState) if topic in self._newest else JointState()
        return dict(zip(message.name, message.position, strict=False))

    def _note(self, topic: str, report: DiagnosticArray) -> None:
        values = messages.read_values(report)
        if topic == layout.STATUS:
            self.phase, self._reason = messages.read_status(report)
            if self.phase == Phase.ARMED:
                self._armed_ns = messages.nanoseconds(report.header.stamp)
        elif topic == layout.LIMITS:
            pairs = {name: text.split() for name, text in values.items()}
            self._limits = {name: (float(low), float(high)) for name, (low, high) in pairs.items()}
        elif report.status and (node := self._names.get(report.status[0].name)):  # other stacks share this topic
            self._health[node] |= values
            self._warnings[node] = "" if report.status[0].level == OK else report.status[0].message
