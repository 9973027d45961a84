"""The topics and services, in real time, as another node meets them."""

import math
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped, TwistStamped
from nav_msgs.msg import Path as PathMessage
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_srvs.srv import SetBool, Trigger

from benchmarks.cells import listed
from benchmarks.performance import peak_mb
from benchmarks.performance.nodes import NAMESPACE, ending, start_stack, summary, watchdog
from benchmarks.run import Run
from entropy_ctrl.client import client_node
from entropy_policies.registry import robot_spec

Rows = dict[str, list[float]]
ROBOTS = {"Quadrotor": "quadrotor", "Vehicle": "vehicle", "OpenCat": "opencat"}
PATIENCE = 40.0
POINTS = (10, 5000)
GOAL, PATH, CMD_VEL = "`goal_pose`, ms", "`path` of 10; 5,000 poses, ms", "`cmd_vel`, ms"
STRIDES = {"quadrotor": 0.2, "vehicle": 1.5}  # m
CALLS, REST_S = 5, 0.3
BARE_CALL = f"""
import rclpy, std_srvs.srv as srv
rclpy.init()
node = rclpy.create_node("bare")
client = node.create_client(srv.Trigger, "/{NAMESPACE}/estop")
client.wait_for_service()
rclpy.spin_until_future_complete(node, client.call_async(srv.Trigger.Request()))
"""


class Visitor:
    def __init__(self, node: Node, watched: Sequence[str]) -> None:
        self.node, self._executor = node, SingleThreadedExecutor(context=node.context)
        self._executor.add_node(node)
        self.node.create_subscription(JointState, "signals", self._note, 10)
        self.signals, self._watched, self.changed_at, self.heard_at = dict[str, float](), watched, 0.0, 0.0

    def _note(self, message: JointState) -> None:
        before, self.signals = self.signals, dict(zip(message.name, message.position, strict=True))
        self.heard_at = time.perf_counter()
        if self.signals.get("reference_speed") or any(before.get(name) != self.signals[name] for name in self._watched):
            self.changed_at = self.heard_at

    def until(self, condition: Callable[[], object]) -> float:
        """Returns the milliseconds that it took."""
        began = time.perf_counter()
        while not condition():
            assert time.perf_counter() - began < PATIENCE, "the stack does not answer"
            self._executor.spin_once(timeout_sec=0.01)
        return 1000 * (time.perf_counter() - began)

    def heeded(self, topic: str, message: Any) -> float:
        """From publishing, just after a step at rest, to hearing of a step whose reference has moved."""
        publisher = self.node.create_publisher(type(message), topic, 1)
        self.until(lambda: publisher.get_subscription_count() > 1)  # the recorder is one
        connected = time.perf_counter()
        self.until(lambda: self.heard_at > max(self.changed_at, connected) + REST_S)
        began = time.perf_counter()
        publisher.publish(message)
        self.until(lambda: self.changed_at > began)
        self.node.destroy_publisher(publisher)
        return 1000 * (self.changed_at - began)

    def round_trip(self, name: str, request: Any = None, calls: int = CALLS) -> list[float]:
        request = request or Trigger.Request()
        client: Any = self.node.create_client(SetBool if name == "arm" else Trigger, name)
        self.until(client.service_is_ready)
        return [median(self.until(client.call_async(request).done) for _ in range(calls))]


def pose(ahead: float, yaw: float) -> PoseStamped:
    stamped = PoseStamped()
    position, attitude = stamped.pose.position, stamped.pose.orientation
    position.x, position.y = ahead * math.cos(yaw), ahead * math.sin(yaw)
    attitude.w, attitude.z = math.cos(yaw / 2), math.sin(yaw / 2)
    return stamped


def requests(robot: str, visitor: Visitor) -> Rows:
    rows: Rows = {name: [] for name in (GOAL, PATH, CMD_VEL)}
    if stride := STRIDES.get(robot):
        yaw = visitor.signals["reference_yaw"]
        rows[GOAL] = [visitor.heeded("goal_pose", pose(stride, yaw))]
        # Each starts a stride beyond where the last ended, so the robot sets off at once.
        lines = [stride * np.linspace(2 * n, 2 * n + 1, points) for n, points in enumerate(POINTS, 1)]
        paths = [PathMessage(poses=[pose(ahead, yaw) for ahead in line.tolist()]) for line in lines]
        rows[PATH] = [visitor.heeded("path", path) for path in paths]
    if robot != "quadrotor":
        forward = TwistStamped()
        forward.twist.linear.x = 0.6 if robot == "vehicle" else 0.1
        rows[CMD_VEL] = [visitor.heeded("cmd_vel", forward)]
    return rows


def seconds_of(*arguments: str) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def services(visitor: Visitor, from_outside: bool) -> Rows:
    rows = {"`arm`, ms": visitor.round_trip("arm", SetBool.Request(data=True))}
    rows["`resume`, ms"] = visitor.round_trip("resume")
    rows["`mark_failure`, with its bag begun, ms"] = visitor.round_trip("mark_failure", calls=1)
    rows["`estop`, ms"] = visitor.round_trip("estop")
    calls = [["-m", "entropy_ctrl", "call", NAMESPACE, "estop"], ["-c", BARE_CALL]]
    rows["`entropy-ctrl call`; a bare rclpy script, s"] = [seconds_of(*call) for call in calls if from_outside]
    return rows | {f"`{name}`, ms": visitor.round_trip(name) for name in ("clear_estop", "reset")}


def visit(run: Run, robot: str, node: Node, folder: Path) -> Rows:
    visitor = Visitor(node, ("reference_x", "reference_z") if robot == "quadrotor" else ())
    still = robot_spec(robot).open_references().still
    processes = start_stack(folder, robot=robot, reference=still, watchdog=watchdog(run))
    with ending(*processes):
        rows = {"Start to the first step, s": [visitor.until(lambda: visitor.heard_at) / 1000]}
        ready = visitor.heard_at + 3  # it takes off, or stands up
        visitor.until(lambda: visitor.heard_at > ready)
        rows |= requests(robot, visitor) | services(visitor, not run.mini)
        rows["Peak of the driver; policy; recorder, MB"] = [peak_mb(process.pid) for process in processes]
    driver = summary("driver", folder)
    latencies = {"State to command, p50; p99, ms": [driver[f"latency_{share}_ms"] for share in ("p50", "p99")]}
    return latencies | {"Periods flown; missed": [driver["steps"], driver["missed"]]} | rows


def topics(run: Run) -> None:
    """The delay of each request and service, in one real-time run of each robot."""
    robots, columns = run.size(ROBOTS, {"OpenCat": "opencat"}), []
    for robot in robots.values():
        with client_node(f"/{NAMESPACE}", False) as node:
            columns.append(visit(run, robot, node, run.folder))
    add = run.table("delays", "Path", *robots)
    for path in columns[0]:
        add(path, *(listed(rows[path]) for rows in columns))
