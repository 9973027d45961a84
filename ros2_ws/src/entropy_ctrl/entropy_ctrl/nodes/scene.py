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
from entropy_ctrl.nodes.base import HEALTH_PERIOD, LATCHED, RESENDING, StackNode
from entropy_ctrl.nodes.senses import BoardWriter
from entropy_ctrl.robots import Robot
from entropy_policies.bags import layout

_UNMEASURED = dict.fromkeys(("temperature", "current", "charge", "capacity", "design_capacity", "percentage"), math.nan)


class Scene:
    def __init__(self, node: StackNode, robot: Robot, link: Link) -> None:
        self._link, self._stamp_ns = link, 0
        self._odometry = Odometry(child_frame_id=f"{node.get_namespace()}/base_link".lstrip("/"))
        self._odom = node.create_publisher(Odometry, layout.ODOM, RESENDING)
        self._board = (
            BoardWriter(node, joints, self._odometry.child_frame_id) if (joints := robot.spec.state.joints) else None
        )
        self._clock = node.create_publisher(Clock, "/clock", 10) if node.sim_time and not link.paced else None
        node.create_publisher(String, "robot_description", LATCHED).publish(String(data=robot.spec.urdf.read_text()))
        self._battery = node.create_publisher(BatteryState, layout.BATTERY, 10)
        node.every(HEALTH_PERIOD, self._publish_battery)
        self._tf = None
        if find_spec("tf2_msgs"):
            from tf2_msgs.msg import TFMessage

            self._transform = TransformStamped(
                header=self._odometry.header, child_frame_id=self._odometry.child_frame_id
            )
            self._transforms = TFMessage(transforms=[self._transform])
            self._tf = node.create_publisher(TFMessage, "/tf", 100)

    def prepare(self, stamp_ns: int) -> None:
        """All that can come before the state goes out, and so does not count as latency."""
        self._stamp_ns, self._odometry.header.stamp = stamp_ns, messages.stamp_at(stamp_ns)
        self._odometry.header.frame_id = self._link.frame
        if self._clock is not None:
            self._clock.publish(Clock(clock=self._odometry.header.stamp))
        if self._board is None:
            self._set_pose(self._link.state)
        elif self._link.truth is not None:
            self._set_pose(self._link.truth)
            self._odom.publish(self._odometry)

    def publish_state(self) -> None:
        if self._board is None:
            self._odom.publish(self._odometry)
        else:
            self._board.publish(self._link.state, self._stamp_ns)

    def _set_pose(self, sensed: np.ndarray) -> None:
        messages.write_state(self._odometry, sensed.tolist())
        if self._tf is not None and sensed.any():  # all zeros until hardware has first spoken
            pose, transform = self._odometry.pose.pose, self._transform.transform
            shift, transform.rotation = transform.translation, pose.orientation
            shift.x, shift.y, shift.z = pose.position.x, pose.position.y, pose.position.z
            self._tf.publish(self._transforms)

    def _publish_battery(self) -> None:
        if (volts := self._link.volts) is not None:
            battery = BatteryState(voltage=float(volts), present=True, **_UNMEASURED)
            battery.header.stamp = messages.stamp_at(self._stamp_ns)
            self._battery.publish(battery)
