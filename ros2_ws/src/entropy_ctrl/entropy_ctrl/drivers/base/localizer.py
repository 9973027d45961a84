"""Receiving a localizer's poses: map to odom on TF, map to a frame of the car on TF, or a pose topic."""

from importlib.util import find_spec

from geometry_msgs.msg import TransformStamped
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription

from entropy_ctrl.drivers.base import stock
from entropy_ctrl.drivers.base.fusion import Fusion
from entropy_ctrl.drivers.base.odometry import WheelOdometry
from entropy_ctrl.drivers.base.options import BaseOptions
from entropy_ctrl.drivers.base.planar import Pose
from entropy_ctrl.drivers.timing import Timeout
from entropy_ctrl.nodes import messages
from entropy_ctrl.nodes.base import NEWEST, polled
from entropy_ctrl.rclpy_compat import take_all

POSE_TYPES = ("nav_msgs/msg/Odometry", "geometry_msgs/msg/PoseStamped", "geometry_msgs/msg/PoseWithCovarianceStamped")
TIMEOUT = 0.5  # s on the steady clock
_UNCORRECTED = 2.0  # m that odometry with a commanded yaw may go on one map to odom transform
_TF = {
    "/tf": QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT),
    "/tf_static": QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL),
}


class Localizer:
    """Passes poses to the fusion. `source` and `frame` are None until one has come."""

    def __init__(self, options: BaseOptions, odometry: WheelOdometry, fusion: Fusion) -> None:
        self._options, self._odometry, self._fusion = options, odometry, fusion
        self._map, self._topic = options.base_map_frame.lstrip("/"), options.base_pose or stock.POSE_TOPIC
        self._static: dict[str, tuple[str, Pose]] = {}  # each frame's parent, and its pose there
        self._tf: dict[str, Subscription] = {}
        self._poses: Subscription | None = None
        self.reset()

    def reset(self) -> None:
        self.source: str | None = None
        self.frame: str | None = None
        self._timeout, self._stamp_ns = Timeout(TIMEOUT), -1
        self._offset: Pose | None = None  # the last map to odom transform
        self._corrected_at = 0.0  # the odometry's distance at the last fix
        self._fusion.reset()

    def connect(self, node: Node) -> None:
        self._node = node
        if find_spec("tf2_msgs"):
            kind = messages.message_type("tf2_msgs/msg/TFMessage")
            self._tf = {topic: polled(node, kind, topic, qos) for topic, qos in _TF.items()}

    def discover(self) -> None:
        """Subscribe to the pose topic, once a publisher shows its type."""
        if self._poses is None:
            infos = self._node.get_publishers_info_by_topic(self._node.resolve_topic_name(self._topic))
            if name := next((info.topic_type for info in infos if info.topic_type in POSE_TYPES), None):
                self._poses = polled(self._node, messages.message_type(name), self._topic, NEWEST)

    def listen(self) -> None:
        for topic, subscription in self._tf.items():
            for message, _ in take_all(subscription):
                for transform in message.transforms:
                    self.hear_transform(transform, static=topic == "/tf_static")
        for message, _ in take_all(self._poses) if self._poses else ():
            pose, frame = getattr(message.pose, "pose", message.pose), message.header.frame_id.lstrip("/") or self._map
            stamp_ns = messages.nanoseconds(message.header.stamp)
            if self._accept(self._topic, frame, stamp_ns):
                mount = self._pose_mount(getattr(message, "child_frame_id", "").lstrip("/"))
                age_ns = stock.SCAN_AGE_NS * self._topic.startswith(stock.POSE_PREFIX)
                self._correct(Pose.of(pose.position, pose.orientation).then(mount.inverse()), stamp_ns - age_ns)

    def hear_transform(self, transform: TransformStamped, static: bool = False) -> None:
        parent, child = transform.header.frame_id.lstrip("/"), transform.child_frame_id.lstrip("/")
        pose, odometry = Pose.of(transform.transform.translation, transform.transform.rotation), self._odometry
        stamp_ns = messages.nanoseconds(transform.header.stamp)
        if static and pose.is_finite():
            self._static[child] = parent, pose
        if static or parent != self._map or self._options.base_pose:
            return
        source = f"TF from {parent} to {child}"
        if child == odometry.frame:
            # A localizer repeats this between scans, with a future stamp. Only a change is a new fix.
            repeated = pose == self._offset and odometry.yaw_is_commanded
            if self._accept(source, parent, stamp_ns) and not repeated:
                self._offset = pose
                self._correct(pose.then(odometry.reported), odometry.stamp_ns)
        elif (mount := self._mount(child)) and self._accept(source, parent, stamp_ns):
            self._correct(pose.then(mount.inverse()), stamp_ns - stock.SCAN_AGE_NS * (child == stock.LASER_FRAME))

    def fixed_offset(self) -> Pose | None:
        """A static map to odom transform, which moves the frame and corrects nothing."""
        parent, pose = self._static.get(self._odometry.frame, ("", None))
        return pose if parent == self._map and self.source is None else None

    def problem(self) -> str | None:
        if self.source is None:
            return f"no pose on {self._topic}" if self._options.base_pose else None
        if self._timeout.expired():
            return f"the localizer ({self.source}) is silent"
        if self._odometry.distance - self._corrected_at > _UNCORRECTED:
            return f"the localizer ({self.source}) has corrected nothing for {_UNCORRECTED:g} m"
        return None

    def _accept(self, source: str, frame: str, stamp_ns: int) -> bool:
        """Whether to use this fix. The first source is kept until it times out. Odometry in the map needs none."""
        if not self._odometry.count or self._odometry.frame == self._map:
            return False
        if (source, frame) != (self.source, self.frame) and not self._timeout.expired():
            return False
        if stamp_ns == self._stamp_ns:
            return False
        self.source, self.frame, self._stamp_ns = source, frame, stamp_ns
        self._timeout.restart()
        return True

    def _correct(self, fix: Pose, stamp_ns: int) -> None:
        if fix.is_finite():
            self._corrected_at = self._odometry.distance
            self._fusion.correct(fix, stamp_ns)
        else:
            self._timeout, self._fusion.fault = Timeout(TIMEOUT), "gives a pose that is not finite"

    def _pose_mount(self, child: str) -> Pose:
        if self._options.base_pose_offset:
            return Pose(complex(self._options.base_pose_offset))
        if self._topic.startswith(stock.POSE_PREFIX):
            return self._mount(stock.LASER_FRAME) or Pose(complex(stock.LASER_AHEAD))
        return self._mount(child) or Pose()

    def _mount(self, frame: str) -> Pose | None:
        """The frame's pose on the base, if static transforms join the two."""
        (root, pose), (base_root, base) = self._rooted(frame), self._rooted(self._odometry.child_frame)
        return base.to(pose) if root == base_root else None

    def _rooted(self, frame: str) -> tuple[str, Pose]:
        pose = Pose()
        for _ in self._static:  # bounded, in case they form a loop
            if frame not in self._static:
                break
            frame, local = self._static[frame]
            pose = local.then(pose)
        return frame, pose
