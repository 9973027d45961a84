"""What a driver publishes about its robot: the state, the battery, and for RViz the model and its transform."""

import math
from importlib.util import find_spec

import numpy as np
from geometry_msgs.msg import TransformStamped
from nav_msgs.msg import Odometry
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import BatteryState
from std_msgs.msg import String

from entropy_ctrl.drivers.link import Link
from entropy_ctrl.nodes import messages
from entropy_ctrl.nodes.base import HEALTH_PERIOD, KEEP_ALL, LATCHED, StackNode
from entropy_ctrl.nodes.state_messages import JointStateWriter
from entropy_ctrl.robots import Robot
from entropy_policies.bags import layout

_UNMEASURED = dict.fromkeys(("temperature", "current", "charge", "capacity", "design_capacity", "percentage"), math.nan)


class StatePublisher:
    def __init__(self, node: StackNode, robot: Robot, link: Link) -> None:
        self._link, self._stamp_ns = link, 0
        frame = f"{node.get_namespace()}/base_link".lstrip("/")
        self._odometry = Odometry(child_frame_id=frame)
        self._odom = node.create_publisher(Odometry, layout.ODOM, KEEP_ALL)
        joints = robot.spec.state.joints
        self._joints = JointStateWriter(node, robot.spec.state, frame) if joints else None
        self._clock = node.create_publisher(Clock, "/clock", 10) if node.sim_time and not link.paced else None
        node.create_publisher(String, "robot_description", LATCHED).publish(String(data=robot.spec.urdf.read_text()))
        self._battery = node.create_publisher(BatteryState, layout.BATTERY, 10)
        node.every(HEALTH_PERIOD, self._publish_battery)
        self._tf = None
        if find_spec("tf2_msgs"):
            from tf2_msgs.msg import TFMessage

            self._transform = TransformStamped(header=self._odometry.header, child_frame_id=frame)
            self._transforms = TFMessage(transforms=[self._transform])
            self._tf = node.create_publisher(TFMessage, "/tf", 100)

    def prepare(self, stamp_ns: int) -> None:
        """Do the work that can precede publishing the state, so that it does not add to the latency."""
        self._stamp_ns, self._odometry.header.stamp = stamp_ns, messages.stamp_at(stamp_ns)
        self._odometry.header.frame_id = self._link.frame
        if self._clock is not None:
            self._clock.publish(Clock(clock=self._odometry.header.stamp))
        if self._joints is None:
            self._set_pose(self._link.state)
        elif self._link.truth is not None:
            self._set_pose(self._link.truth)
            self._odom.publish(self._odometry)

    def publish_state(self) -> None:
        if self._joints is None:
            self._odom.publish(self._odometry)
        else:
            self._joints.publish(self._link.state, self._stamp_ns)

    def _set_pose(self, sensed: np.ndarray) -> None:
        messages.write_state(self._odometry, sensed.tolist())
        if self._tf is not None and sensed.any():  # all zeros until hardware has sent a state
            pose, transform = self._odometry.pose.pose, self._transform.transform
            shift, transform.rotation = transform.translation, pose.orientation
            shift.x, shift.y, shift.z = pose.position.x, pose.position.y, pose.position.z
            self._tf.publish(self._transforms)

    def _publish_battery(self) -> None:
        if (volts := self._link.volts) is not None:
            battery = BatteryState(voltage=float(volts), present=True, **_UNMEASURED)
            battery.header.stamp = messages.stamp_at(self._stamp_ns)
            self._battery.publish(battery)
