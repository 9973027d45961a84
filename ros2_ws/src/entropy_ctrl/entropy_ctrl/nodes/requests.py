"""Turning goals and paths into references, off the control thread: a long path takes many periods to plan."""

import struct
import sys
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
from geometry_msgs.msg import PoseStamped, TwistStamped
from nav_msgs.msg import Path
from rclpy.qos import QoSProfile

from entropy_ctrl.nodes import messages
from entropy_ctrl.nodes.base import NEWEST, StackNode, polled
from entropy_ctrl.rclpy_compat import sent_ns, take_all
from entropy_ctrl.scheduling import lower_priority
from entropy_policies.bags import layout
from entropy_policies.controller import Controller
from entropy_policies.fence import Fence
from entropy_policies.references import References
from entropy_sim.errors import InputError

# Unless the driver announces a frame, there is no localisation beyond its own, so these all name its frame.
WORLD_FRAMES = (messages.WORLD_FRAME, "map", "world", "")
MAX_BYTES = 2 * 2**20  # some 25,000 poses
_RELIABLE = QoSProfile(depth=1)


def require_inside(fence: Fence | None, name: str, points: np.ndarray | None) -> None:
    if fence and points is not None and (bound := fence.breach(points)):
        raise InputError(f"{name}: refused: it goes beyond {bound}")


def plan_inside(
    fence: Fence | None, references: References, topic: str, poses: np.ndarray, target: np.ndarray
) -> object:
    """Plan a reference through rows of x, y, z and yaw. Refuse it if they, or the plan, go beyond the fence."""
    require_inside(fence, topic, poses[:, :2])
    reference = references.plan(topic, poses, target)
    require_inside(fence, topic, references.swept_points(reference))
    return reference


class Requests:
    def __init__(self, node: StackNode, controller: Controller) -> None:
        self._controller, self._hardware = controller, node.parameters.hardware
        self._planner = ThreadPoolExecutor(1, initializer=lower_priority)
        self._pending: Future[object] | None = None
        sys.setswitchinterval(2e-4)  # the longest that the planner can keep the control thread waiting
        self.frame = self.unlocalized = ""  # these and the fence come from the driver's status
        self.fence: Fence | None = None
        # Best effort hears any publisher, but loses a path that outgrows the socket's buffer, at some 3,000 poses.
        self._inputs = [
            (topic, polled(node, kind, topic, qos, raw=True))
            for topic, kind in [(layout.GOAL_POSE, PoseStamped), (layout.PATH, Path)]
            for qos in (NEWEST, _RELIABLE)
        ]
        self._last: dict[str, tuple[int, bytes]] = {}
        takes_cmd_vel = controller.references.takes_cmd_vel
        self._cmd_vel = polled(node, TwistStamped, layout.CMD_VEL, NEWEST) if takes_cmd_vel else None

    def pass_on(self, armed: bool) -> None:
        """Give the controller the newest request, once it is ready. An InputError says why it is refused."""
        self._start_planning()
        if self._pending is not None and self._pending.done():
            pending, self._pending = self._pending, None
            plan = pending.result()  # which raises for a robot that follows none
            if self._hardware and not armed:  # if it were kept, a later arming would send the robot off
                raise InputError("hardware takes a goal or a path only while it is armed")
            self._controller.tracker.follow(plan)
        if self._cmd_vel is not None:
            for request, _ in take_all(self._cmd_vel):
                self._controller.drive(request.twist.linear.x, request.twist.angular.z)

    def _start_planning(self) -> None:
        taken = [(sent_ns(info), data, topic) for topic, source in self._inputs for data, info in take_all(source)]
        for sent, data, topic in sorted(taken):
            if self._last.get(topic) == (sent, data):  # it has come by both subscriptions
                continue
            self._last[topic] = sent, data
            if self._pending is not None:
                self._pending.cancel()
            self._pending = self._planner.submit(self._plan, topic, data, self._controller.tracker.target())

    def _plan(self, topic: str, data: bytes, target: np.ndarray) -> object:
        if len(data) > MAX_BYTES:
            raise InputError(f"{topic}: a message may hold {MAX_BYTES >> 20} MiB at most")
        try:
            frame, points = messages.read_poses(data, topic == layout.PATH)
        except struct.error:
            raise InputError(f"{topic}: the message is cut short") from None
        if self.unlocalized:
            raise InputError(f"{topic}: {self.unlocalized}")
        if frame.lstrip("/") not in ((self.frame.lstrip("/"), "") if self.frame else WORLD_FRAMES):
            own = f"and the robot's pose is in '{self.frame}'" if self.frame else f"not '{messages.WORLD_FRAME}'"
            raise InputError(f"{topic}: its frame is '{frame}', {own}")
        return plan_inside(self.fence, self._controller.references, topic, np.array(points).reshape(-1, 4), target)
