"""What a driver publishes about its robot: the state, and for RViz the model and its transform."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
from geometry_msgs.msg import TransformStamped
from nav_msgs.msg import Odometry
from rosgraph_msgs.msg import Clock
from std_msgs.msg import String

from entropy_ctrl.nodes import messages
from entropy_ctrl.nodes.base import LATCHED, RESENDING, StackNode
from entropy_policies.bags import layout


class Scene:
    def __init__(self, node: StackNode, urdf: Path) -> None:
        self._odometry = Odometry(child_frame_id=f"{node.get_namespace()}/base_link".lstrip("/"))
        self._odometry.header.frame_id = messages.WORLD_FRAME
        self._odom = node.create_publisher(Odometry, layout.ODOM, RESENDING)
        self._clock = node.create_publisher(Clock, "/clock", 10) if node.sim_time else None
        node.create_publisher(String, "robot_description", LATCHED).publish(String(data=urdf.read_text()))
        self._tf = None
        if find_spec("tf2_msgs"):
            from tf2_msgs.msg import TFMessage

            self._transform = TransformStamped(
                header=self._odometry.header, child_frame_id=self._odometry.child_frame_id
            )
            self._transforms = TFMessage(transforms=[self._transform])
            self._tf = node.create_publisher(TFMessage, "/tf", 100)

    def set_state(self, sensed: np.ndarray, stamp_ns: int) -> None:
        self._odometry.header.stamp = messages.stamp_at(stamp_ns)
        messages.write_state(self._odometry, sensed.tolist())
        if self._clock is not None:
            self._clock.publish(Clock(clock=self._odometry.header.stamp))
        if self._tf is not None:
            pose, transform = self._odometry.pose.pose, self._transform.transform
            shift, transform.rotation = transform.translation, pose.orientation
            shift.x, shift.y, shift.z = pose.position.x, pose.position.y, pose.position.z
            self._tf.publish(self._transforms)

    def publish_state(self) -> None:
        self._odom.publish(self._odometry)
