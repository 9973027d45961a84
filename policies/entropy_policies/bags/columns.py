"""A robot's messages decoded into flat arrays, so that a long flight takes little memory."""

import struct
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from rosbags.serde import SerdeError

from entropy_policies.bags.layout import ALARM, APPLIED, IMU, JOINT_STATES, LIMITS, ODOM, SIGNALS, STATUS, TOPIC_TYPES
from entropy_policies.bags.namespaces import split_topic
from entropy_policies.bags.storage import Message
from entropy_policies.bags.writer import standard_types

RosMessage: TypeAlias = Any  # rosbags makes its message classes at run time

_DECODED = (ODOM, IMU, JOINT_STATES, APPLIED, SIGNALS, STATUS, ALARM, LIMITS)


class Table:
    """Messages of one shape. A message's place is its number in the bag."""

    def __init__(self) -> None:
        self.stamps_ns = array("q")
        self.places = array("q")
        self._values = array("d")

    def __len__(self) -> int:
        return len(self.places)

    def add(self, stamp_ns: int, place: int, values: Iterable[float]) -> None:
        self.stamps_ns.append(stamp_ns)
        self.places.append(place)
        self._values.extend(values)

    def values(self) -> np.ndarray:
        return np.asarray(self._values).reshape(len(self), -1)


class Event(NamedTuple):
    stamp_ns: int
    place: int
    message: str
    reason: str


class Shape(NamedTuple):
    """What the JointStates of one table share."""

    names: tuple[str, ...]
    frame_id: str


class Columns:
    """The topics of one namespace."""

    def __init__(self) -> None:
        self.odom = Table()
        self.imu = Table()
        self.joints: defaultdict[Shape, Table] = defaultdict(Table)
        self.applied: defaultdict[Shape, Table] = defaultdict(Table)
        self.signals: defaultdict[Shape, Table] = defaultdict(Table)
        self.statuses: list[Event] = []
        self.alarms: list[Event] = []
        self.limits: dict[str, tuple[float, float]] = {}
        self.malformed: Counter[str] = Counter()

    def add(self, name: str, place: int, message: RosMessage) -> None:
        stamp_ns = message.header.stamp.sec * 1_000_000_000 + message.header.stamp.nanosec
        if name == ODOM:
            pose, twist = message.pose.pose, message.twist.twist
            p, q, v, w = pose.position, pose.orientation, twist.linear, twist.angular
            self.odom.add(stamp_ns, place, (p.x, p.y, p.z, q.w, q.x, q.y, q.z, v.x, v.y, v.z, w.x, w.y, w.z))
        elif name == IMU:
            q = message.orientation
            self.imu.add(stamp_ns, place, (q.w, q.x, q.y, q.z))
        elif name in (APPLIED, SIGNALS, JOINT_STATES):
            tables = {APPLIED: self.applied, SIGNALS: self.signals, JOINT_STATES: self.joints}[name]
            values = message.velocity if name == APPLIED else message.position
            if name == APPLIED and len(message.position) == len(values):
                values = values + message.position  # an actuator has its value in one, and 0 in the other
            if not 0 < len(values) == len(message.name) == len(set(message.name)):
                raise ValueError("needs one value for each name, and no name twice")
            tables[Shape(tuple(message.name), message.header.frame_id)].add(stamp_ns, place, values.tolist())
        elif name == LIMITS:
            bounds = {pair.key: pair.value.split() for pair in message.status[0].values}
            self.limits = {signal: (float(low), float(high)) for signal, (low, high) in bounds.items()}
        else:
            status = message.status[0]
            reason = next((pair.value for pair in status.values if pair.key == "reason"), "")
            (self.statuses if name == STATUS else self.alarms).append(Event(stamp_ns, place, status.message, reason))


def decode_columns(messages: Iterable[Message]) -> dict[str, Columns]:
    """By namespace. Other topics are never decoded, so their types do not matter."""
    decode = standard_types().deserialize_cdr
    robots: defaultdict[str, Columns] = defaultdict(Columns)
    routes: dict[tuple[str, str], tuple[Columns, str] | None] = {}
    for place, (topic, type_name, _, data) in enumerate(messages):
        if (topic, type_name) not in routes:
            namespace, name = split_topic(topic)
            wanted = name in _DECODED and type_name == TOPIC_TYPES[name]
            routes[topic, type_name] = (robots[namespace], name) if wanted else None
        if route := routes[topic, type_name]:
            columns, name = route
            try:
                columns.add(name, place, decode(data, type_name))
            except (SerdeError, ValueError, IndexError, AssertionError, struct.error):
                columns.malformed[name] += 1
    return dict(robots)
