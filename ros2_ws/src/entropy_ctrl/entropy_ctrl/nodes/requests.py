"""Turning goals and paths into references, off the control thread: a long path takes many periods to plan."""

import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Path
from rclpy.serialization import deserialize_message

from entropy_ctrl.nodes import messages
from entropy_ctrl.nodes.base import NEWEST, StackNode
from entropy_policies.bags import layout
from entropy_sim.errors import InputError
from entropy_sim.references.paths import path_reference
from entropy_sim.references.reference import POSITION, YAW, Reference

# There is no localisation beyond the driver's, so these all name its frame.
WORLD_FRAMES = (messages.WORLD_FRAME, "map", "world", "")
MAX_BYTES = 2 * 2**20  # some 25,000 poses


class Requests:
    def __init__(self, node: StackNode, target: Callable[[], np.ndarray]) -> None:
        """`target` gives the setpoint whose height and heading fill in what a pose leaves out."""
        self._target = target
        self._planner = ThreadPoolExecutor(1)
        self._plan: Future[Reference] | None = None
        sys.setswitchinterval(2e-4)  # the longest that the planner can keep the control thread waiting
        for topic, kind in [(layout.GOAL_POSE, PoseStamped), (layout.PATH, Path)]:
            node.create_subscription(kind, topic, self._planning(topic, kind), NEWEST, raw=True)

    def take(self) -> Reference | None:
        """The newest request's reference, once and when it is ready. An InputError says why it is refused."""
        if self._plan is None or not self._plan.done():
            return None
        plan, self._plan = self._plan, None
        return plan.result()

    def _planning(self, topic: str, kind: type) -> Callable[[bytes], None]:
        def receive(data: bytes) -> None:
            if self._plan is not None:
                self._plan.cancel()
            self._plan = self._planner.submit(_plan, topic, kind, data, self._target())

        return receive


def _plan(topic: str, kind: type, data: bytes, target: np.ndarray) -> Reference:
    if len(data) > MAX_BYTES:
        raise InputError(f"{topic}: a message may hold {MAX_BYTES >> 20} MiB at most")
    request: Any = deserialize_message(data, kind)
    if request.header.frame_id.lstrip("/") not in WORLD_FRAMES:
        raise InputError(f"{topic}: its frame is '{request.header.frame_id}', not '{messages.WORLD_FRAME}'")
    poses = request.poses if kind is Path else [request]
    points = [messages.read_point(stamped.pose, target[POSITION + 2], target[YAW]) for stamped in poses]
    return path_reference(topic, np.array(points).reshape(-1, 4))
