"""The stand-in's topics: commands, odometry, and a localizer."""

import math
from collections import deque
from collections.abc import Callable

import numpy as np
from geometry_msgs.msg import TransformStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import QoSProfile

from entropy_ctrl.drivers.base import stock
from entropy_ctrl.drivers.base.commands import KINDS
from entropy_ctrl.drivers.base.planar import Pose
from entropy_ctrl.drivers.base.standin.car import Car
from entropy_ctrl.nodes import messages
from entropy_ctrl.nodes.base import polled
from entropy_ctrl.rclpy_compat import take_all
from entropy_sim.vehicle.constants import WHEELBASE

# pose: particle_filter's topic. laser-tf: its transform from map to laser. tf: map to odom, as AMCL gives it.
LOCALIZERS = ("pose", "tf", "laser-tf", "none")
LASER = Pose(complex(stock.LASER_AHEAD))
# Our own estimates.
_POSITION_NOISE, _YAW_NOISE = 0.02, 0.01  # m and rad, standard deviations
_DELAY = 2  # periods from a scan to its pose
_SCAN_PERIODS = {"pose": 2, "laser-tf": 2, "tf": 5}
_TRANSFORM_TOLERANCE_NS = 10**9  # by which AMCL dates its transform ahead


class Topics:
    """Topics are in the node's namespace. `broadcast` takes the localizer's transforms."""

    def __init__(
        self, node: Node, car: Car, kind: str, localizer: str, broadcast: Callable[[TransformStamped], None]
    ) -> None:
        self.localizer, self.error = localizer, Pose()  # `error` displaces the localizer's poses, as if it were lost
        self._car, self._kind, self._broadcast = car, kind, broadcast
        topic = KINDS[kind].default_topic.lstrip("/")
        self._drive = polled(node, messages.message_type(KINDS[kind].type_name), topic, QoSProfile(depth=10))
        self._odom, self._truth = (node.create_publisher(Odometry, name, 10) for name in ("odom", "ground_truth"))
        self._poses = node.create_publisher(Odometry, stock.POSE_TOPIC.lstrip("/"), 1) if localizer == "pose" else None
        self._scans: deque[tuple[int, Pose, Pose]] = deque(maxlen=_DELAY + 1)
        self._random, self._steps = np.random.default_rng(0), 0
        self._messages = Odometry(child_frame_id="base_link"), Odometry(), Odometry()
        self._messages[0].pose.covariance[[0, 7, 35]] = stock.ODOMETRY_VARIANCES

    def step(self, stamp_ns: int) -> None:
        """Take commands, move the car by a period, and publish."""
        car, (odometry, truth, _) = self._car, self._messages
        for message, _ in take_all(self._drive):
            if self._kind == "ackermann":
                car.drive(message.drive.steering_angle, message.drive.speed)
            else:
                twist = message.twist if self._kind == "twist" else message
                speed = twist.linear.x
                car.drive(math.atan(WHEELBASE * twist.angular.z / speed) if speed else 0.0, speed)
        car.step()
        self._truth.publish(_filled(truth, "map", stamp_ns, car.centre, car.true_speed))
        if car.steering is None:
            return
        self._odom.publish(_filled(odometry, "odom", stamp_ns, car.odometry, *car.odometry_twist))
        self._steps += 1
        self._scans.append((stamp_ns, car.axle, car.odometry))
        if self.localizer != "none" and self._steps % _SCAN_PERIODS[self.localizer] == 0:
            self._localize(stamp_ns)

    def _localize(self, now_ns: int) -> None:
        scan_ns, axle, odometry = self._scans[0]
        x, y, yaw = self._random.normal(0, (_POSITION_NOISE, _POSITION_NOISE, _YAW_NOISE))
        laser = axle.then(self.error).then(LASER).then(Pose(complex(x, y), yaw))
        if self._poses:  # particle_filter does not give the scan's stamp, or a yaw rate
            self._poses.publish(_filled(self._messages[2], "/map", now_ns, laser, self._car.odometry_twist[0]))
        elif self.localizer == "laser-tf":
            self._broadcast(transform("/map", "/laser", now_ns, laser))
        else:
            offset = laser.then(LASER.inverse()).then(odometry.inverse())
            self._broadcast(transform("map", "odom", scan_ns + _TRANSFORM_TOLERANCE_NS, offset))


def transform(parent: str, child: str, stamp_ns: int, pose: Pose) -> TransformStamped:
    message = TransformStamped(child_frame_id=child)
    message.header.frame_id, message.header.stamp = parent, messages.stamp_at(stamp_ns)
    pose.write(message.transform.translation, message.transform.rotation)
    return message


def _filled(message: Odometry, frame: str, stamp_ns: int, pose: Pose, speed: float, yaw_rate: float = 0.0) -> Odometry:
    message.header.frame_id, message.header.stamp = frame, messages.stamp_at(stamp_ns)
    pose.write(message.pose.pose.position, message.pose.pose.orientation)
    message.twist.twist.linear.x, message.twist.twist.angular.z = speed, yaw_rate
    return message
