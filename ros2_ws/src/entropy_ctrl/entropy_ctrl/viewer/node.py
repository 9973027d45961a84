"""The view node: it shows a running stack in a browser. No other node waits for it or hears from it."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from rclpy.qos import QoSProfile
from rclpy.subscription import Subscription

from entropy_ctrl.nodes import messages
from entropy_ctrl.nodes.base import COMMANDS, LATCHED, LATCHED_CHANGES, NEWEST, OK, StackNode, polled
from entropy_ctrl.nodes.watcher import Watcher
from entropy_ctrl.parameters import ViewParameters
from entropy_ctrl.rclpy_compat import take_all
from entropy_ctrl.scheduling import run_in_background
from entropy_ctrl.snapshot import MONITOR_STOP
from entropy_ctrl.viewer import require_viser
from entropy_policies.bags import layout
from entropy_policies.bags.layout import Phase
from entropy_policies.registry import robot_spec

# Best effort wherever a message comes every period, so that its publisher never resends or waits for this node.
_TOPICS = {
    layout.STATUS: LATCHED_CHANGES,
    layout.LIMITS: LATCHED,
    layout.PLAN: LATCHED,
    layout.DIAGNOSTICS: COMMANDS,
    **dict.fromkeys((layout.ODOM, layout.JOINT_STATES, layout.IMU), NEWEST),
}
# A simulation takes any subscriber of these for the recorder, and would arm itself before that is listening.
_ONCE_ARMED = (layout.APPLIED, layout.SIGNALS)


class ViewNode(StackNode[ViewParameters]):
    def __init__(self) -> None:
        super().__init__("view", ViewParameters)
        require_viser()
        from entropy_ctrl.viewer.scene import FRAME_S, TRAIL_POINTS, Scene
        from entropy_ctrl.viewer.server import Server

        self._server = Server(self.parameters.view_port, self.get_namespace())
        self._scene = Scene(self._server, Path(self.parameters.urdf or robot_spec(self.parameters.robot).urdf))
        self._watcher, self._plan = Watcher(self.get_namespace()), np.empty((0, 3))
        self._trail: deque[Sequence[float]] = deque(maxlen=TRAIL_POINTS)
        self._sources: deque[str] = deque(maxlen=TRAIL_POINTS)
        self._inputs: dict[str, Subscription] = {}
        for topic, qos in _TOPICS.items():
            self._subscribe(topic, qos)
        self.every(FRAME_S, self._draw)
        self.get_logger().info(f"the view is at {self._server.url}")
        self._server.open_browser()  # first, so that the browser keeps a normal priority
        run_in_background()

    def health(self) -> tuple[bytes, str]:
        return OK, f"the view is at {self._server.url}"

    def summary(self) -> dict[str, object]:
        return {"browsers": len(self._server.get_clients())}

    def wind_down(self) -> None:
        """Leave the last moment on the page, marked as over."""
        self._draw()
        now = self._watcher.snapshot()
        self._scene.show_panel(replace(now, phase="view ended", note=": ".join(filter(None, (now.phase, now.note)))))
        self._server.close()

    def _subscribe(self, topic: str, qos: QoSProfile) -> None:
        self._inputs[topic] = polled(self, messages.message_type(layout.TOPIC_TYPES[topic]), topic, qos, raw=True)

    def _draw(self) -> None:
        for topic, subscription in self._inputs.items():
            for data, _ in take_all(subscription):
                self._watcher.hear(topic, data)
                if topic == layout.PLAN:
                    self._plan = np.reshape(messages.read_poses(data, is_path=True)[1], (-1, 4))[:, :3]
        if layout.APPLIED not in self._inputs and self._watcher.phase not in ("", Phase.DISARMED):
            for topic in _ONCE_ARMED:
                self._subscribe(topic, NEWEST)
        now = self._watcher.snapshot()
        if now.position and now.source and not (self._trail and self._trail[-1] == now.position):
            # An idle robot adds one point, so that the trail of its last run stays.
            if now.source == layout.Source.IDLE and self._sources and self._sources[-1] == now.source:
                self._trail.pop(), self._sources.pop()
            self._trail.append(now.position)
            self._sources.append(MONITOR_STOP if now.in_control == MONITOR_STOP else now.source)
        self._scene.draw(now, np.reshape(self._trail, (-1, 3)), self._sources, self._plan)
