"""One robot's topics and services, in real time, as another node meets them."""

import json
import math
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import rclpy
from geometry_msgs.msg import PoseStamped, TwistStamped
from nav_msgs.msg import Path as PathMessage
from sensor_msgs.msg import JointState
from std_srvs.srv import SetBool, Trigger

from entropy_ctrl.network import environment
from entropy_ctrl.run import start_node
from entropy_ctrl.stack import StackOptions, nodes
from entropy_policies.registry import robot_spec
from paths import peak_mb

NAMESPACE = "benchmark"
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
    def __init__(self, watched):
        self.node = rclpy.create_node("visitor", namespace=NAMESPACE)
        self.node.create_subscription(JointState, "signals", self._note, 10)
        self.signals, self._watched, self.changed_at, self.heard_at = {}, watched, 0.0, 0.0

    def _note(self, message):
        before, self.signals = self.signals, dict(zip(message.name, message.position, strict=True))
        self.heard_at = time.perf_counter()
        if self.signals.get("reference_speed") or any(before.get(name) != self.signals[name] for name in self._watched):
            self.changed_at = self.heard_at

    def until(self, condition):
        """Returns the milliseconds that it took."""
        began = time.perf_counter()
        while not condition():
            assert time.perf_counter() - began < PATIENCE, "the stack does not answer"
            rclpy.spin_once(self.node, timeout_sec=0.01)
        return 1000 * (time.perf_counter() - began)

    def heeded(self, topic, message):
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

    def round_trip(self, name, request=None, calls=CALLS):
        request = request or Trigger.Request()
        client = self.node.create_client(SetBool if name == "arm" else Trigger, name)
        self.until(client.service_is_ready)
        return [median(self.until(client.call_async(request).done) for _ in range(calls))]


def pose(ahead, yaw):
    stamped = PoseStamped()
    position, attitude = stamped.pose.position, stamped.pose.orientation
    position.x, position.y = ahead * math.cos(yaw), ahead * math.sin(yaw)
    attitude.w, attitude.z = math.cos(yaw / 2), math.sin(yaw / 2)
    return stamped


def requests(robot, visitor):
    rows = {name: [] for name in (GOAL, PATH, CMD_VEL)}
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


def seconds_of(*arguments):
    began = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, stdout=sys.stderr)
    return time.perf_counter() - began


def services(visitor):
    rows = {"`arm`, ms": visitor.round_trip("arm", SetBool.Request(data=True))}
    rows["`resume`, ms"] = visitor.round_trip("resume")
    rows["`mark_failure`, with its bag begun, ms"] = visitor.round_trip("mark_failure", calls=1)
    rows["`estop`, ms"] = visitor.round_trip("estop")
    calls = [["-m", "entropy_ctrl", "call", NAMESPACE, "estop"], ["-c", BARE_CALL]]
    rows["`entropy-ctrl call`; a bare rclpy script, s"] = [seconds_of(*call) for call in calls]
    return rows | {f"`{name}`, ms": visitor.round_trip(name) for name in ("clear_estop", "reset")}


def main(robot, folder):
    os.environ.update(environment())
    rclpy.init()
    visitor = Visitor(("reference_x", "reference_z") if robot == "quadrotor" else ())
    still = robot_spec(robot).open_references().still
    stack = StackOptions(robot=robot, reference=still, namespace=NAMESPACE, failure_folder=str(folder))
    processes = {
        name: start_node(name, stack, parameters | {"summary_file": str(folder / f"{name}.json")}, folder)
        for name, parameters in nodes(stack).items()
    }
    try:
        rows = {"Start to the first step, s": [visitor.until(lambda: visitor.heard_at) / 1000]}
        visitor.until(lambda began=visitor.heard_at: visitor.heard_at > began + 3)  # it takes off, or stands up
        rows |= requests(robot, visitor) | services(visitor)
        rows["Peak of the driver; policy; recorder, MB"] = [peak_mb(process.pid) for process in processes.values()]
    finally:
        for process in processes.values():
            process.terminate()
            process.wait()
    driver = json.loads((folder / "driver.json").read_text())
    latencies = {"State to command, p50; p99, ms": [driver[f"latency_{share}_ms"] for share in ("p50", "p99")]}
    return latencies | {"Periods flown; missed": [driver["steps"], driver["missed"]]} | rows


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        print(json.dumps({"rows": main(sys.argv[1], Path(scratch))}))
