"""Conversions between our arrays and ROS messages. ROS puts a quaternion's w last; we put it first."""

import math
from array import array
from collections.abc import Mapping, Sequence
from pkgutil import resolve_name
from struct import Struct

import numpy as np
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from nav_msgs.msg import Odometry
from sensor_msgs.msg import JointState
from transforms3d.euler import quat2euler

from entropy_sim.errors import InputError

WORLD_FRAME = "odom"

# By byte order, which the last bit of a CDR message's second byte gives.
_STAMP = [Struct(f"{order}iI") for order in "><"]
_ODOMETRY_TAIL = [Struct(f"{order}7d288x6d288x") for order in "><"]  # pose and twist, each with its covariance
_NUMBER, _POSE = ([Struct(order + fields) for order in "><"] for fields in ("I", "7d"))


def message_type(type_name: str) -> type:
    """The class of a name such as `nav_msgs/msg/Odometry`."""
    try:
        return resolve_name(type_name.replace("/", ".", 1).replace("/", ":"))
    except ImportError:
        raise InputError(f"{type_name.partition('/')[0]} is not installed") from None


def nanoseconds(stamp: Time) -> int:
    return stamp.sec * 10**9 + stamp.nanosec


def stamp_at(stamp_ns: int) -> Time:
    return Time(sec=stamp_ns // 10**9, nanosec=stamp_ns % 10**9)


def read_stamp(data: bytes) -> int:
    """The stamp, in nanoseconds, of a serialised message that starts with a header."""
    seconds, nanoseconds = _STAMP[data[1] & 1].unpack_from(data, 4)
    return seconds * 10**9 + nanoseconds


def read_state(data: bytes) -> tuple[float, ...]:
    """The state in a serialised Odometry. Deserialising it in rclpy would take longer than the control step."""
    tail = _ODOMETRY_TAIL[data[1] & 1]
    x, y, z, qx, qy, qz, qw, *twist = tail.unpack_from(data, len(data) - tail.size)
    return x, y, z, qw, qx, qy, qz, *twist


def write_state(odometry: Odometry, sensed: Sequence[float]) -> None:
    pose, twist = odometry.pose.pose, odometry.twist.twist
    p, q, v, w = pose.position, pose.orientation, twist.linear, twist.angular
    p.x, p.y, p.z, q.w, q.x, q.y, q.z, v.x, v.y, v.z, w.x, w.y, w.z = sensed


def read_poses(data: bytes, is_path: bool) -> tuple[str, list[tuple[float, float, float, float]]]:
    """The frame of a serialised Path or PoseStamped, and each x, y, z and yaw, which is NaN without an orientation.

    rclpy would hold the GIL while it deserialises: for 5,000 poses, longer than the watchdog allows.
    """
    body, number, pose = memoryview(data)[4:], _NUMBER[data[1] & 1], _POSE[data[1] & 1]

    def past_header(start: int) -> int:
        return start + 12 + number.unpack_from(body, start + 8)[0]

    frame, count, start, points = bytes(body[12 : past_header(0) - 1]).decode(errors="replace"), 1, 0, []
    if is_path:
        start = _aligned(past_header(0), number.size)
        (count,), start = number.unpack_from(body, start), start + number.size
    for _ in range(count):
        start = _aligned(past_header(start), 8)
        x, y, z, qx, qy, qz, qw = pose.unpack_from(body, start)
        points.append((x, y, z, quat2euler((qw, qx, qy, qz))[2] if qw or qx or qy or qz else math.nan))
        start += pose.size
    return frame, points


def serialized_path(frame: str, stamp_ns: int, points: np.ndarray | None, most: int) -> bytes:
    """A Path through `most` at most of these rows of x, y and perhaps z. Through rclpy it would take milliseconds."""
    points, name = np.zeros((0, 3)) if points is None else points, frame.encode() + b"\0"
    chosen = points[np.linspace(0, len(points) - 1, min(most, len(points))).round().astype(int), :3]
    header = _STAMP[1].pack(*divmod(stamp_ns, 10**9)) + _NUMBER[1].pack(len(name)) + name
    body = bytearray(header.ljust(_aligned(len(header), 4), b"\0") + _NUMBER[1].pack(len(chosen)))
    for point in chosen.tolist():
        body += header
        body += bytes(-len(body) % 8) + _POSE[1].pack(*[*point, 0][:3], 0, 0, 0, 1)
    return b"\0\1\0\0" + body


def _aligned(offset: int, size: int) -> int:
    return offset + -offset % size


def read_command(
    command: JointState, actuators: Sequence[str], by_position: Sequence[str], by_effort: Sequence[str] = ()
) -> list[float]:
    """Values in the order of `actuators`. A ValueError says what is wrong with the message."""
    names, values = list(command.name), []
    if unknown := [name for name in names if name not in actuators]:
        raise ValueError(f"'{unknown[0]}' is not an actuator")
    for name in actuators:
        if names.count(name) != 1:
            raise ValueError(f"'{name}' is {'repeated' if name in names else 'missing'}")
        kind, field = ("positions", command.position) if name in by_position else ("velocities", command.velocity)
        if name in by_effort:
            kind, field = "efforts", command.effort
        if len(field) != len(names):
            raise ValueError(f"it has {len(names)} names and {len(field)} {kind}")
        values.append(field[names.index(name)])
        if not math.isfinite(values[-1]):
            raise ValueError(f"'{name}' is not finite")
    return values


def read_joints(message: JointState, joints: Sequence[str]) -> list[float]:
    """The positions and then the velocities of these joints. The message may hold others too."""
    names = list(message.name)
    if wrong := [name for name in joints if names.count(name) != 1]:
        raise ValueError(f"'{wrong[0]}' is {'repeated' if wrong[0] in names else 'missing'}")
    if not len(names) == len(message.position) == len(message.velocity):
        raise ValueError(f"it needs a position and a velocity for each of its {len(names)} names")
    places = list(map(names.index, joints))
    return [field[place] for field in (message.position, message.velocity) for place in places]


def write_command(
    command: JointState, values: list[float], by_position: Sequence[str], by_effort: Sequence[str] = ()
) -> None:
    """An actuator's value goes into `position`, `velocity` or `effort`, and 0 into any other that is used."""
    command.velocity = array("d", values)
    for field, names in (("position", by_position), ("effort", by_effort)):
        if names:
            setattr(command, field, array("d", [0.0] * len(values)))
            for index in map(command.name.index, names):
                getattr(command, field)[index], command.velocity[index] = values[index], 0.0


def report(name: str, stamp_ns: int, level: bytes, message: str, values: Mapping[str, object]) -> DiagnosticArray:
    pairs = [KeyValue(key=key, value=str(value)) for key, value in values.items()]
    array = DiagnosticArray(status=[DiagnosticStatus(level=level, name=name, message=message, values=pairs)])
    array.header.stamp = stamp_at(stamp_ns)
    return array


def read_status(array: DiagnosticArray) -> tuple[str, str]:
    """The phase and the reason."""
    return "".join(status.message for status in array.status[:1]), read_values(array).get("reason", "")


def read_values(array: DiagnosticArray) -> dict[str, str]:
    return {pair.key: pair.value for status in array.status for pair in status.values}
