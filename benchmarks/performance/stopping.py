"""From killing the policy process in motion to each driver's first `stop` command."""

import math
import random
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import TwistStamped
from nav_msgs.msg import Odometry
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_srvs.srv import SetBool

from benchmarks.cells import spread
from benchmarks.performance.nodes import NAMESPACE, ending, start
from benchmarks.run import Run
from entropy_ctrl.client import client_node
from entropy_ctrl.nodes import messages
from entropy_ctrl.nodes.base import KEEP_ALL, LATCHED, NEWEST, polled
from entropy_ctrl.rclpy_compat import take_all
from entropy_policies.registry import robot_spec
from entropy_sim.state import RATES, VELOCITY

CASES = [
    ("quadrotor", "pybullet"),
    ("vehicle", "pybullet"),
    ("opencat", "pybullet"),
    ("opencat", "emulator"),
    ("quadrotor-rates", "crazyflie"),
    ("vehicle", "base"),
]
RUN_UP, SLOWEST = 0.5, 0.1  # in motion is this many seconds after arming, and above this speed in m/s
PATIENCE = 30.0


class Base:
    """A car's base that goes straight at the speed it is told, and a driver who holds the stick forward."""

    def __init__(self, node: Node) -> None:
        self._commands = polled(node, TwistStamped, "base/drive", NEWEST)
        self._odom = node.create_publisher(Odometry, "base/odom", 1)
        self._cmd_vel = node.create_publisher(TwistStamped, "cmd_vel", 1)
        self._state, self._stick, self._moved_at = Odometry(), TwistStamped(), time.monotonic()
        self._state.pose.pose.orientation.w = self._stick.twist.linear.x = 1.0

    def move(self) -> None:
        state, now = self._state, time.monotonic()
        for command, _ in take_all(self._commands):
            state.twist.twist.linear.x = command.twist.linear.x
        state.pose.pose.position.x += state.twist.twist.linear.x * (now - self._moved_at)
        state.header.stamp, self._moved_at = messages.stamp_at(time.time_ns()), now
        self._odom.publish(state)
        self._cmd_vel.publish(self._stick)


class Observer:
    """Times are those at which the driver published, so how often this looks does not matter."""

    def __init__(self, node: Node, base: Base | None) -> None:
        self._executor, self._base = SingleThreadedExecutor(context=node.context), base
        self._node = node
        self._arm: Any = node.create_client(SetBool, "arm")
        self._applied = polled(node, JointState, "applied", KEEP_ALL)
        self._status = polled(node, DiagnosticArray, "status", LATCHED)
        self._odom = polled(node, Odometry, "odom", NEWEST, raw=True)
        self._commands = polled(node, JointState, "command", NEWEST, raw=True)
        self.phase, self.reason, self.speed, self.sources = "", "", 0.0, list[tuple[int, str]]()

    def until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError(f"the driver is {self.phase}: {self.reason}")
            time.sleep(0.02)
            if self._base:
                self._base.move()
            self.sources += [(record["source_timestamp"], it.header.frame_id) for it, record in take_all(self._applied)]
            for status, _ in take_all(self._status):
                self.phase, self.reason = messages.read_status(status)
            for data, _ in take_all(self._odom):
                self.speed = math.hypot(*messages.read_state(data)[VELOCITY:RATES])

    def arm(self) -> None:
        """Once the policy node answers, and the driver will have it."""
        list(take_all(self._commands))
        self.until(lambda: any(take_all(self._commands)) and self._arm.service_is_ready())
        self.until(self._ask_to_arm)
        self.sources.clear()

    def _ask_to_arm(self) -> bool:
        future = self._arm.call_async(SetBool.Request(data=True))
        self._executor.add_node(self._node)
        self._executor.spin_until_future_complete(future, timeout_sec=1.0)
        self._executor.remove_node(self._node)
        return future.done() and future.result().success


def trial(observer: Observer, policy: subprocess.Popen, delay: float) -> float | None:
    """Milliseconds, or None if the robot had stopped or missed a command before the kill."""
    try:
        observer.arm()
        due = time.monotonic() + RUN_UP
        observer.until(lambda: time.monotonic() > due and (observer.speed > SLOWEST or observer.phase != "armed"))
        time.sleep(delay)
    finally:
        killed_ns = time.time_ns()
        policy.kill()
        observer.until(lambda: policy.poll() is not None)  # the base must not fall silent meanwhile
    observer.until(lambda: observer.phase != "armed" and observer.sources[-1][1] in ("stop", "idle"))
    before = [source for sent_ns, source in observer.sources if sent_ns <= killed_ns]
    if before[-1] not in ("policy", "fallback") or observer.reason != "watchdog":
        return None
    return (next(sent_ns for sent_ns, source in observer.sources if source == "stop") - killed_ns) / 1e6


def trials(robot: str, driver: str, folder: Path, wanted: int, seed: int) -> list[float | None]:
    setting, link, times = {"robot": robot, "driver": driver}, {}, list[float | None]()
    with client_node(f"/{NAMESPACE}", False) as node, ExitStack() as exits:
        if driver == "crazyflie":
            command = [sys.executable, "-m", "entropy_ctrl.drivers.crazyflie.standin"]
            exits.enter_context(ending(standin := subprocess.Popen(command, stdout=subprocess.PIPE, text=True)))
            assert standin.stdout
            link = {"port": standin.stdout.readline().strip()}
        if driver == "base":
            link = {"base_odom": "base/odom", "base_command": "base/drive", "base_message": "twist"}
        observer, draws = Observer(node, Base(node) if driver == "base" else None), random.Random(seed)
        exits.enter_context(ending(start("driver", folder, auto_arm=False, **setting, **link)))
        while len(times) < 2 * wanted and len(times) - times.count(None) < wanted:
            delay = draws.uniform(0, robot_spec(robot).period)  # anywhere in the period
            times.append(trial(observer, start("policy", folder, **setting), delay))
    return times


def stopping(run: Run, *, seed: int = 0) -> None:
    """The time from killing the policy node to the controlled stop, on each driver or its stand-in."""
    add = run.table("delays", "Robot", "Driver", "Trials in motion", "To the first `stop` command, ms")
    for robot, driver in run.size(CASES, CASES[:1]):
        times = trials(robot, driver, run.folder, run.size(5, 1), seed)
        counted = [it for it in times if it is not None]
        add(f"`{robot}`", f"`{driver}`", f"{len(counted)} of {len(times)}", spread(counted, 0) if counted else "")
