"""State messages: `odom`, or `joint_states` and `imu` for a robot that does not know its position."""

import math
from array import array
from collections.abc import Sequence

import numpy as np
from nav_msgs.msg import Odometry
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import Imu, JointState

from entropy_ctrl.nodes import messages
from entropy_ctrl.nodes.base import KEEP_ALL, NEWEST, StackNode, polled
from entropy_ctrl.rclpy_compat import take_all
from entropy_policies.bags import layout
from entropy_sim import state


class OdometryReader:
    def __init__(self, node: StackNode, signal_names: Sequence[str]) -> None:
        self.subscription = polled(node, Odometry, layout.ODOM, NEWEST, raw=True)
        self._error, self._speed = map(signal_names.index, ("tracking_error_m", "speed_mps"))

    def read(self, data: bytes) -> Sequence[float]:
        return messages.read_state(data)

    def metrics(self, signals: Sequence[float]) -> tuple[float, float]:
        """The tracking error and the speed, or NaN for what is not known."""
        return signals[self._error], signals[self._speed]


class JointStateReader:
    """`joint_states` comes every period. `imu` comes when there is a new record, and ages by its own stamp."""

    def __init__(self, node: StackNode, columns: state.StateLayout) -> None:
        self.subscription = polled(node, JointState, layout.JOINT_STATES, NEWEST, raw=True)
        self._imu = polled(node, Imu, layout.IMU, NEWEST)
        self._odom = polled(node, Odometry, layout.ODOM, NEWEST, raw=True)  # of a simulation, and only for the metrics
        self._columns = columns
        self._record: Imu | None = None
        self._speed = math.nan

    def read(self, data: bytes) -> Sequence[float]:
        """The state, from a serialised JointState and the newest Imu. A ValueError says what is wrong."""
        for self._record, _ in take_all(self._imu):  # noqa: B020
            pass
        columns, joints, record = self._columns, self._columns.joints, self._record
        if record is None and columns.has_imu:
            raise ValueError(f"nothing has come on {self._imu.topic_name}")
        try:
            message = deserialize_message(data, JointState)
            is_measured = columns.joint_velocities.stop
            values = (
                messages.read_joints(message, joints) if is_measured else messages.read_command(message, joints, joints)
            )
        except ValueError as error:
            raise ValueError(f"{self.subscription.topic_name}: {error}") from None
        if record is None or not columns.has_imu:
            return 1.0, 0.0, 0.0, 0.0, 0.0, *values
        age_ns = messages.read_stamp(data) - messages.nanoseconds(record.header.stamp)
        q, w = record.orientation, record.angular_velocity
        return q.w, q.x, q.y, q.z, max(0, age_ns) / 1e9, *values, *((w.x, w.y, w.z) if columns.rates.stop else ())

    def metrics(self, signals: Sequence[float]) -> tuple[float, float]:
        for data, _ in take_all(self._odom):
            self._speed = messages.read_state(data)[state.VELOCITY]
        return math.nan, self._speed


class JointStateWriter:
    def __init__(self, node: StackNode, columns: state.StateLayout, frame: str) -> None:
        self._columns, self._joints, self._record = columns, JointState(name=columns.joints), Imu()
        self._record.header.frame_id = frame
        # By the message's convention, -1 marks what the sensor does not give.
        self._record.angular_velocity_covariance[0] = 0 if columns.rates.stop else -1
        self._record.linear_acceleration_covariance[0] = -1
        self._joint_states = node.create_publisher(JointState, layout.JOINT_STATES, KEEP_ALL)
        self._imu = node.create_publisher(Imu, layout.IMU, KEEP_ALL)
        self._last = np.full(state.JOINT_TARGETS, np.nan)

    def publish(self, sensed: np.ndarray, stamp_ns: int) -> None:
        columns = self._columns
        if columns.has_imu:
            self._publish_imu(sensed, stamp_ns)
        self._joints.header.stamp = messages.stamp_at(stamp_ns)
        self._joints.position = array("d", sensed[state.JOINT_TARGETS :][: len(columns.joints)].tolist())
        self._joints.velocity = array("d", sensed[columns.joint_velocities].tolist())
        self._joint_states.publish(self._joints)

    def _publish_imu(self, sensed: np.ndarray, stamp_ns: int) -> None:
        attitude, age = sensed[: state.IMU_AGE], sensed[state.IMU_AGE]
        # A simulation that waits for its first command keeps one record, which must not age on the way.
        if math.isfinite(age) and (age <= self._last[state.IMU_AGE] or (attitude != self._last[: state.IMU_AGE]).any()):
            q, w = self._record.orientation, self._record.angular_velocity
            q.w, q.x, q.y, q.z = attitude.tolist()
            w.x, w.y, w.z = sensed[self._columns.rates].tolist() or (0.0, 0.0, 0.0)
            self._record.header.stamp = messages.stamp_at(max(0, stamp_ns - round(age * 1e9)))
            self._imu.publish(self._record)
        self._last[:] = sensed[: state.JOINT_TARGETS]
