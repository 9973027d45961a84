"""A car through its own ROS base: odometry in; AckermannDriveStamped or TwistStamped out."""

import cmath
import math
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pkgutil import resolve_name

import numpy as np
from nav_msgs.msg import Odometry
from rclpy.node import Node

from entropy_ctrl.drivers.link import Finding, Link
from entropy_ctrl.nodes import messages
from entropy_ctrl.nodes.base import NEWEST, polled, received_ns, take_all
from entropy_ctrl.parameters import DriverParameters
from entropy_ctrl.robots.robot import Robot
from entropy_policies.bags import layout
from entropy_sim import state
from entropy_sim.errors import InputError
from entropy_sim.vehicle.chassis import chassis
from entropy_sim.vehicle.constants import REAR

_MESSAGES = {
    "ackermann": ("ackermann_msgs.msg:AckermannDriveStamped", "/drive"),
    "twist": ("geometry_msgs.msg:TwistStamped", "/cmd_vel"),
}
_LEAP = 0.5  # m beyond what its speed explains: the base has been reset, or has found itself somewhere else
_LISTENING_TIME = 5.0  # seconds that `findings` waits for discovery


class BaseLink(Link):
    def __init__(self, robot: Robot, parameters: DriverParameters) -> None:
        self._parameters, self._car = parameters, chassis(robot.constants)
        # The default stands for the rear axle, wherever this car has it.
        self._ahead = self._car.rear if parameters.base_offset == REAR else parameters.base_offset
        installed = "ackermann" if find_spec("ackermann_msgs") else "twist"
        self._kind = parameters.base_message or installed
        if self._kind == "ackermann" and installed != "ackermann":
            raise InputError("base_message=ackermann: ackermann_msgs is not installed")
        self.state = np.zeros(state.STATE_SIZE)
        self._heard = self.state.copy()
        self._heard_at, self._stamp_ns, self._count = -math.inf, -1, 0
        self._flaw: str | None = None
        self._leapt = False
        self._steering: float | None = None  # None until the first command, before which nothing is published

    def connect(self, node: Node) -> None:
        kind, default_topic = _MESSAGES[self._kind]
        topics = self._parameters.base_odom, self._parameters.base_command or default_topic
        ours = {node.resolve_topic_name(name) for name in layout.TOPIC_TYPES}
        if clash := ours & {node.resolve_topic_name(topic) for topic in topics}:
            raise InputError(f"{min(clash)} is both the base's topic and ours; choose another namespace")
        self._clock, self._message = node.get_clock(), resolve_name(kind)()
        self._message.header.frame_id = "base_link"
        self._odom = polled(node, Odometry, topics[0], NEWEST, raw=True)
        self._drive = node.create_publisher(type(self._message), topics[1], 1)

    def step(self, command: np.ndarray | None) -> None:
        if command is not None:
            self._steering, limit = float(command[0]), self._parameters.top_speed
            self._publish(self._steering, min(max(float(command[1]), -limit), limit))
        elif self._steering is not None:
            self._publish(self._steering, 0.0)  # straightening the wheels is a motion too
        self._listen()

    def refusal(self) -> str | None:
        if not self._drive.get_subscription_count():
            return f"nothing takes {type(self._message).__name__} on {self._drive.topic_name}"
        return self.trouble()

    def trouble(self) -> str | None:
        if self._leapt:
            return f"the pose on {self._odom.topic_name} has jumped"
        if time.monotonic() - self._heard_at > self._parameters.state_timeout:
            return self._flaw or f"no new odometry on {self._odom.topic_name}"
        return None

    def findings(self) -> Iterator[Finding]:
        self._listen_until(lambda: self._count and self._drive.get_subscription_count(), _LISTENING_TIME)
        before = self._count
        self._listen_until(lambda: False, 1.0)
        rate, topic = self._count - before, self._odom.topic_name
        fix = (
            "start the base, publish at 20 Hz or more, and set base_odom to its topic; another machine needs --network"
        )
        yield Finding("odometry", rate >= 18, self._flaw or f"{rate} Hz on {topic}", fix)
        listeners, kind = self._drive.get_subscription_count(), type(self._message).__name__
        detail = f"{listeners} subscribers to {kind} on {self._drive.topic_name}"
        yield Finding(
            "command topic", listeners > 0, detail, "set base_command and base_message to what the base takes"
        )
        forward, turn = self._heard[[state.VELOCITY, state.RATES + 2]]
        detail = f"speed {forward:.2f} m/s, yaw rate {turn:.2f} rad/s"
        yield Finding("sensor signs", None, detail, "pushed forward and to the left, both must be positive")

    def close(self) -> None:
        if self._steering is not None:
            self._publish(self._steering, 0.0)

    def _publish(self, steering: float, speed: float) -> None:
        message = self._message
        message.header.stamp = self._clock.now().to_msg()
        if self._kind == "ackermann":
            message.drive.steering_angle, message.drive.speed = steering, speed
        else:
            message.twist.linear.x, message.twist.angular.z = speed, speed * math.tan(steering) / self._car.wheelbase
        self._drive.publish(message)

    def _listen(self) -> None:
        now, self._leapt = time.monotonic(), False
        for data, record in take_all(self._odom):
            stamp_ns, sensed = messages.read_stamp(data), np.array(messages.read_state(data))
            self._flaw = state.flaw(sensed.tolist())
            if not self._flaw and stamp_ns != self._stamp_ns:
                waited = max(0.0, (time.time_ns() - received_ns(record)) / 1e9)
                self._adopt(sensed, now - min(waited, self._parameters.state_timeout))
                self._stamp_ns = stamp_ns
        if self._count:
            self.state = _carried_on(self._heard, min(now - self._heard_at, self._parameters.state_timeout))

    def _adopt(self, sensed: np.ndarray, heard_at: float) -> None:
        """Move the base's point to the centre of mass, which the policy steers."""
        ahead, yaw = self._ahead, state.yaw(sensed)
        sensed[:2] += ahead * math.cos(yaw), ahead * math.sin(yaw)
        sensed[state.VELOCITY + 1] += ahead * sensed[state.RATES + 2]
        if self._count:
            reach = _LEAP + abs(sensed[state.VELOCITY]) * (heard_at - self._heard_at)
            self._leapt = math.dist(sensed[:2], self._heard[:2]) > reach
        self._heard, self._heard_at, self._count = sensed, heard_at, self._count + 1

    def _listen_until(self, done: Callable[[], object], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not done():
            time.sleep(0.002)
            self._listen()


def _carried_on(sensed: np.ndarray, seconds: float) -> np.ndarray:
    """Dead reckoning on a flat floor, for the time since the base last spoke."""
    yaw, turn = state.yaw(sensed), sensed[state.RATES + 2] * seconds
    now = sensed.copy()
    step = complex(*sensed[state.VELOCITY : state.VELOCITY + 2]) * seconds * cmath.exp(1j * (yaw + turn / 2))
    now[:2] += step.real, step.imag
    now[state.ATTITUDE : state.ATTITUDE + 4] = math.cos((yaw + turn) / 2), 0, 0, math.sin((yaw + turn) / 2)
    return now
