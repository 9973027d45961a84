"""A robot's messages decoded into flat arrays, so that a long recording takes little memory."""

import struct
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from rosbags.serde import SerdeError

from entropy_policies.bags import layout
from entropy_policies.bags.layout import split_topic
from entropy_policies.bags.storage import Message
from entropy_policies.bags.writer import standard_types

RosMessage: TypeAlias = Any  # rosbags makes its message classes at run time

_SKIPPED = (layout.BATTERY, layout.COMMAND, layout.GOAL_POSE, layout.PATH, layout.PLAN)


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
    values: dict[str, str]


class Shape(NamedTuple):
    """What the JointStates of one table share."""

    names: tuple[str, ...]
    frame_id: str


class Columns:
    """The topics of one namespace."""

    def __init__(self) -> None:
        self.odom = Table()
        self.imu = Table()
        self.rates = Table()  # of the same messages
        self.joints: defaultdict[Shape, Table] = defaultdict(Table)
        self.measured: defaultdict[Shape, Table] = defaultdict(Table)  # joints' positions, and then their velocities
        self.applied: defaultdict[Shape, Table] = defaultdict(Table)
        self.signals: defaultdict[Shape, Table] = defaultdict(Table)
        self.twists: list[tuple[int, float, float]] = []  # place, speed and yaw rate
        self.statuses: list[Event] = []
        self.alarms: list[Event] = []
        self.settings: list[Event] = []
        self.faults: list[Event] = []
        self.limits: dict[int, dict[str, tuple[float, float]]] = {}  # by their stamp
        self.malformed: Counter[str] = Counter()

    def add(self, name: str, place: int, message: RosMessage) -> None:
        stamp_ns = message.header.stamp.sec * 1_000_000_000 + message.header.stamp.nanosec
        if name == layout.ODOM:
            pose, twist = message.pose.pose, message.twist.twist
            p, q, v, w = pose.position, pose.orientation, twist.linear, twist.angular
            self.odom.add(stamp_ns, place, (p.x, p.y, p.z, q.w, q.x, q.y, q.z, v.x, v.y, v.z, w.x, w.y, w.z))
        elif name == layout.IMU:
            q, w = message.orientation, message.angular_velocity
            self.imu.add(stamp_ns, place, (q.w, q.x, q.y, q.z))
            self.rates.add(stamp_ns, place, (w.x, w.y, w.z))
        elif name in (layout.APPLIED, layout.SIGNALS, layout.JOINT_STATES):
            tables = {layout.APPLIED: self.applied, layout.SIGNALS: self.signals, layout.JOINT_STATES: self.joints}
            values = message.velocity if name == layout.APPLIED else message.position
            for other in (message.position, message.effort) if name == layout.APPLIED else ():
                if len(other) == len(values):
                    values = values + other  # an actuator has its value in one, and 0 in the others
            if not 0 < len(values) == len(message.name) == len(set(message.name)):
                raise ValueError("needs one value for each name, and no name twice")
            shape = Shape(tuple(message.name), message.header.frame_id)
            tables[name][shape].add(stamp_ns, place, values.tolist())
            if name == layout.JOINT_STATES and len(message.velocity) == len(values):
                self.measured[shape].add(stamp_ns, place, values.tolist() + message.velocity.tolist())
        elif name == layout.CMD_VEL:
            if np.isfinite(twist := (message.twist.linear.x, message.twist.angular.z)).all():
                self.twists.append((place, *twist))
        elif name == layout.LIMITS:
            bounds = {pair.key: pair.value.split() for pair in message.status[0].values}
            self.limits[stamp_ns] = {signal: (float(low), float(high)) for signal, (low, high) in bounds.items()}
        else:
            lists = {layout.STATUS: self.statuses, layout.SETTINGS: self.settings, layout.FAULTS: self.faults}
            status = message.status[0]
            pairs = {pair.key: pair.value for pair in status.values}
            lists.get(name, self.alarms).append(Event(stamp_ns, place, status.message, pairs.get("reason", ""), pairs))


def decode_columns(messages: Iterable[Message]) -> dict[str, Columns]:
    """By namespace. Other topics are never decoded, so their types do not matter."""
    decode = standard_types().deserialize_cdr
    robots: defaultdict[str, Columns] = defaultdict(Columns)
    routes: dict[tuple[str, str], tuple[Columns, str] | None] = {}
    for place, (topic, type_name, _, data) in enumerate(messages):
        if (topic, type_name) not in routes:
            namespace, name = split_topic(topic)
            wanted = name not in _SKIPPED and type_name == layout.TOPIC_TYPES.get(name)
            routes[topic, type_name] = (robots[namespace], name) if wanted else None
        if route := routes[topic, type_name]:
            columns, name = route
            try:
                columns.add(name, place, decode(data, type_name))
            except (SerdeError, ValueError, IndexError, AssertionError, struct.error):
                columns.malformed[name] += 1
    return dict(robots)
