"""The driver node as hardware, in real time, against a kinematic base and against the stock car's stand-in."""

import cmath
import json
import math
import os
import shutil
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped, TwistStamped
from nav_msgs.msg import Odometry
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState

from entropy_ctrl.client import client_node
from entropy_ctrl.drivers.base import link as link_module
from entropy_ctrl.drivers.base.commands import CommandPublisher
from entropy_ctrl.drivers.base.link import BaseLink
from entropy_ctrl.drivers.base.odometry import WheelOdometry
from entropy_ctrl.drivers.base.planar import Pose
from entropy_ctrl.drivers.base.standin.car import Car
from entropy_ctrl.drivers.base.standin.topics import Topics
from entropy_ctrl.nodes import messages
from entropy_ctrl.nodes.base import LATCHED_CHANGES
from entropy_ctrl.parameters import DriverParameters, validated
from entropy_ctrl.robots import Robot
from entropy_ctrl.run import run
from entropy_ctrl.stack import StackOptions, nodes
from entropy_policies.policy import find_policy
from entropy_sim.errors import InputError
from entropy_sim.vehicle.chassis import F1TENTH


class Base:
    """Its rear axle moves as the last command says. It has no watchdog of its own."""

    def __init__(self, probe):
        self.topics = {"base_odom": f"/{probe.namespace}/base/odom", "base_command": f"/{probe.namespace}/base/drive"}
        self.topics["base_message"] = "twist"
        self.commands = probe.listen(TwistStamped, self.topics["base_command"])
        self.place, self.yaw, self.speed, self.yaw_rate, self.frozen = 3 + 2j, 1.0, 0.0, 0.0, False
        self._odom, self._last = probe.node.create_publisher(Odometry, self.topics["base_odom"], 1), time.monotonic()
        self._message = Odometry()
        self.timer = probe.node.create_timer(0.02, self.move)

    def move(self):
        seconds, self._last = min(0.1, time.monotonic() - self._last), time.monotonic()
        if self.commands:
            self.speed, self.yaw_rate = self.commands[-1].twist.linear.x, self.commands[-1].twist.angular.z
        self.place += seconds * self.speed * cmath.exp(1j * self.yaw)
        self.yaw += seconds * self.yaw_rate
        if not self.frozen:
            attitude = math.cos(self.yaw / 2), 0, 0, math.sin(self.yaw / 2)
            sensed = self.place.real, self.place.imag, 0, *attitude, self.speed, 0, 0, 0, 0, self.yaw_rate
            messages.write_state(self._message, list(map(float, sensed)))
            self._message.header.stamp = messages.stamp_at(time.time_ns())
        self._odom.publish(self._message)


@pytest.fixture
def base(probe):
    return Base(probe)


@pytest.fixture
def unguarded(monkeypatch):
    monkeypatch.setattr(link_module, "Guard", lambda _: None)


@pytest.fixture
def linked(probe, base, unguarded):
    link = BaseLink(Robot("vehicle"), DriverParameters(robot="vehicle", driver="base", watchdog=1, **base.topics))
    link.connect(probe.node)
    probe.until(lambda: not link.refusal(), lambda: link.step(None))
    return link


def test_the_link_moves_odometry_to_the_centre_and_caps_the_speed(probe, base, linked):
    assert linked.state[:2] == pytest.approx([3 + 0.17145 * math.cos(1), 2 + 0.17145 * math.sin(1)])
    assert not base.commands
    probe.until(lambda: linked.state[7] > 0, lambda: linked.step(np.array([0.2, 9.0])))
    yaw_rate = 2 * math.tan(0.2) / 0.3302
    assert linked.state[[7, 8, 12]] == pytest.approx([2, 0.17145 * yaw_rate, yaw_rate])
    linked.close()
    probe.until(lambda: base.speed == 0)


def test_a_twist_and_the_centre_follow_the_cars_own_wheelbase(probe, base, unguarded):
    robot = Robot("vehicle", constants="wheelbase=0.1651")
    link = BaseLink(robot, DriverParameters(robot="vehicle", driver="base", watchdog=1, **base.topics))
    link.connect(probe.node)
    probe.until(lambda: link.state[7] > 0, lambda: link.step(np.array([0.2, 1.0])))
    yaw_rate = math.tan(0.2) / 0.1651
    assert link.state[[8, 12]] == pytest.approx([0.17145 / 2 * yaw_rate, yaw_rate])


@pytest.mark.parametrize(("change", "cause"), [({"place": 30j}, "jumped"), ({"yaw": math.nan}, "not finite")])
def test_odometry_that_cannot_be_trusted_is_trouble_and_never_reaches_the_state(probe, base, linked, change, cause):
    vars(base).update(change)
    assert cause in probe.until(linked.trouble, lambda: linked.step(None))
    assert np.isfinite(linked.state).all()


def circling(change):
    """The odometry after two seconds round a circle at 1 m/s and 0.8 rad/s, with each twist changed, and its faults."""
    odometry, message, faults = WheelOdometry(F1TENTH, F1TENTH.rear, Pose()), Odometry(), set()
    for step in range(100):
        yaw, twist = 0.016 * step, message.twist.twist
        Pose(-1.25j * cmath.exp(1j * yaw), yaw).write(message.pose.pose.position, message.pose.pose.orientation)
        message.header.stamp = messages.stamp_at(step * 20_000_000)
        twist.linear.x, twist.linear.y, twist.angular.z = change(yaw)
        odometry.hear(message)
        faults |= {odometry.fault} - {None}
    return odometry, faults


@pytest.mark.parametrize("yaw_rate", [0.8, 0.0])
def test_a_yaw_rate_that_is_missing_is_taken_from_the_pose(yaw_rate):
    odometry, faults = circling(lambda _: (1.0, 0.0, yaw_rate))
    assert odometry.yaw_rate == pytest.approx(0.8) and not faults and not odometry.yaw_is_commanded


@pytest.mark.parametrize(
    "twist",
    [lambda _: (1.0, 0.0, -0.8), lambda _: (1.0, 0.0, 45.8), lambda yaw: (math.cos(yaw), math.sin(yaw), 0.8)],
    ids=["mirrored yaw rate", "degrees", "world frame"],
)
def test_a_twist_is_checked_against_the_pose(twist):
    assert "disagrees with its twist" in circling(twist)[1].pop()


def test_an_ackermann_base_gets_the_angle_and_the_speed(monkeypatch):
    sent, message = [], SimpleNamespace(header=SimpleNamespace(), drive=SimpleNamespace())
    monkeypatch.setitem(sys.modules, "ackermann_msgs.msg", SimpleNamespace(AckermannDriveStamped=lambda: message))
    monkeypatch.setitem(sys.modules, "ackermann_msgs", SimpleNamespace())
    node = SimpleNamespace(create_publisher=lambda *_: SimpleNamespace(publish=sent.append))
    CommandPublisher(node, "ackermann", "/drive", 0.33).send(0.2, 1.0, 0)
    assert vars(sent[0].drive) == {"steering_angle": 0.2, "speed": 1}


def test_a_base_that_takes_another_type_than_the_one_chosen_is_named(probe, base, unguarded):
    settings = base.topics | {"base_message": "plain_twist"}
    link = BaseLink(Robot("vehicle"), DriverParameters(robot="vehicle", driver="base", **settings))
    with client_node(probe.namespace, network=False) as node:  # one participant cannot give a topic two types
        link.connect(node)
        probe.until(lambda: "it takes base_message=twist" in link.refusal(), lambda: link.step(None))


@pytest.mark.slow
def test_the_guard_sends_zero_speed_when_the_driver_hangs_and_when_it_is_killed(probe, base):
    driver = probe.start("driver", robot="vehicle", driver="base", watchdog=0.5, geofence=500, **base.topics)
    commands, command = probe.node.create_publisher(JointState, "command", 1), JointState(name=["steering", "speed"])
    command.position, command.velocity = [0.1, 0.0], [0.0, 1.0]

    def answer(state):
        command.header.stamp = state.header.stamp
        commands.publish(command)

    def drive_off():
        probe.until(lambda: base.speed == 1 or (probe.call("arm", True) and None))

    probe.node.create_subscription(Odometry, "odom", answer, 1)
    drive_off()
    (guard,) = (child for child in psutil.Process(driver.pid).children() if "base.guard" in str(child.cmdline()))
    driver.send_signal(signal.SIGSTOP)
    probe.until(lambda: base.speed == 0)
    heard = len(base.commands)
    driver.send_signal(signal.SIGCONT)
    probe.until_phase("disarmed")
    assert not any(command.twist.linear.x for command in base.commands[heard:])
    drive_off()
    os.killpg(driver.pid, signal.SIGKILL)
    killed_ns, heard = time.time_ns(), len(base.commands)
    probe.until(lambda: base.speed == 0)
    first = next(it for it in base.commands[heard:] if it.twist.linear.x == 0)
    assert messages.nanoseconds(first.header.stamp) - killed_ns < 0.55e9  # sooner than for a driver that hangs
    probe.until(lambda: not guard.is_running() or guard.status() == psutil.STATUS_ZOMBIE)


@pytest.mark.slow
def test_a_base_on_simulated_time_is_stepped_by_its_clock_and_watched_by_the_steady_one(probe):
    """The simulator runs at half speed, and is then paused."""
    car, now_ns = Car(Pose(), deadman=True, negated=False), 5 * 10**9
    node = rclpy.create_node("simulator", namespace=f"{probe.namespace}/base", context=probe.node.context)
    topics, clock = Topics(node, car, "plain_twist", "none", print), node.create_publisher(Clock, "/clock", 1)
    car.drive(0.0, 0.0)

    def simulate():
        nonlocal now_ns
        now_ns += 20_000_000
        topics.step(now_ns)
        clock.publish(Clock(clock=messages.stamp_at(now_ns)))

    hardware = {"robot": "vehicle", "driver": "base", "use_sim_time": True}
    probe.start("driver", watchdog=1.0, base_odom="base/odom", base_command="base/cmd_vel", **hardware)
    probe.start("policy", monitor=False, **hardware)
    probe.until_said("nothing has come on /clock")
    timer, states, answers = probe.node.create_timer(0.04, simulate), probe.states(), probe.joints("command")
    probe.until(lambda: answers), probe.until_said("it can be armed")
    probe.arm()
    twists, twist = probe.connect(probe.node.create_publisher(TwistStamped, "cmd_vel", 1)), TwistStamped()
    twist.twist.linear.x = 1.0
    probe.until(lambda: car.true_speed > 0.9 and len(states) > 30, lambda: twists.publish(twist))
    stamps = np.array([messages.nanoseconds(state.header.stamp) for state in states[-20:]])
    assert np.median(np.diff(stamps)) == 20_000_000 and 0 <= now_ns - stamps[-1] < 10**9

    goals, goal = probe.connect(probe.node.create_publisher(PoseStamped, "goal_pose", 1)), PoseStamped()
    goal.pose.position.x = 3.0
    goals.publish(goal)
    probe.until_said("start a localizer")
    timer.cancel()
    paused_at = time.monotonic()
    probe.until_phase("disarmed")
    assert "no new odometry" in probe.phases()[-1][1] and time.monotonic() - paused_at < 15  # not a timeout a step
    node.destroy_node()


@pytest.mark.slow
def test_run_drives_the_stock_car_one_lap_in_the_map_and_refuses_goals_beyond_it(probe, command):
    angles = np.linspace(0, math.tau, 40)
    np.savetxt("ring.csv", np.column_stack([5 + 2 * np.sin(angles), -1 - 2 * np.cos(angles)]), delimiter=",")
    arguments = "--deadman=none", "--fix-speed-sign", "--reference=ring.csv"
    standin = [sys.executable, "-m", "entropy_ctrl.drivers.base.standin", *arguments]
    probe.processes.append(subprocess.Popen(standin, stdin=subprocess.DEVNULL))
    truth, states = probe.listen(Odometry, "/ground_truth"), probe.listen(Odometry, "odom", 1)
    options = "--driver=base", "--reference=ring.csv", "--policy=classical", "--set", "watchdog=0.5", "--json"
    running = command("run", "vehicle", "--namespace", probe.namespace, *options)
    probe.until_said("idle until the driver is armed")
    said = len(probe.sentences())
    probe.until(lambda: any("it can be armed" in sentence for sentence in probe.sentences()[said:]))
    probe.arm()

    goals, goal = probe.connect(probe.node.create_publisher(PoseStamped, "goal_pose", 1)), PoseStamped()
    for frame, x, cause in [("map", 150.0, "beyond the geofence"), ("odom", 1.0, "pose is in 'map'")]:
        goal.header.frame_id, goal.pose.position.x = frame, x
        goals.publish(goal)
        probe.until_said(cause)
    probe.until(lambda: running.poll() is not None)
    result = json.loads(running.stdout.read())
    assert (running.returncode, result["failed"], states[-1].header.frame_id) == (0, False, "map")
    places = np.array([complex(it.pose.pose.position.x, it.pose.pose.position.y) for it in truth]) - (5 - 1j)
    assert np.abs(np.abs(places) - 2).max() < 0.1 and np.ptp(np.unwrap(np.angle(places))) > math.tau
    assert result["rmse_m"] < 0.1


@pytest.mark.slow
def test_hardware_waits_to_be_armed_holds_still_and_stops_by_itself(probe, base, command):
    hardware = {"robot": "vehicle", "driver": "base"}
    driver = probe.start("driver", watchdog=1.0, **hardware, **base.topics)
    policy = probe.start("policy", monitor=False, **hardware)
    answers = probe.joints("command")
    probe.until(lambda: len(answers) > 50)
    assert probe.phases() == [("disarmed", "start")] and not base.commands
    goals, goal = probe.node.create_publisher(PoseStamped, "goal_pose", 1), PoseStamped()
    probe.connect(goals).publish(goal)  # kept, it would drive off on arming
    probe.until_said("only while it is armed")

    def arm_by_command():
        arming = command("call", probe.namespace, "arm")
        probe.until(lambda: arming.poll() is not None)
        return arming.returncode == 0

    probe.until(arm_by_command)
    probe.until(lambda: len(base.commands) > 25)
    assert abs(base.place - (3 + 2j)) < 0.02
    assert "disarm it first" in probe.call("reset").message

    twists, twist = probe.connect(probe.node.create_publisher(TwistStamped, "cmd_vel", 1)), TwistStamped()
    twist.twist.linear.x = 1.0
    teleop = lambda: twists.publish(twist)  # noqa: E731

    def drive_off():
        probe.arm()
        probe.until(lambda: base.speed > 0.5, teleop)

    def stops_for(reason):
        probe.until(lambda: probe.phases()[-1][0] == "disarmed" and base.speed == 0, teleop)
        assert reason in probe.phases()[-1][1]

    drive_off()
    base.frozen = True
    stops_for("no new odometry")
    assert "no new odometry" in probe.call("arm", True).message
    base.frozen = False
    drive_off()
    policy.kill()
    stops_for("watchdog")

    assert probe.start("policy", robot="vehicle").wait(60) == 2  # it would drive a lap
    probe.start("policy", monitor=False, **hardware)
    heard = len(answers)
    probe.until(lambda: len(answers) > heard + 10)
    drive_off()
    for number in (signal.SIGTSTP, signal.SIGQUIT, signal.SIGINT, signal.SIGINT):
        driver.send_signal(number)
    probe.until(lambda: driver.poll() is not None and base.speed == 0, teleop)
    assert driver.returncode == 0


@pytest.mark.slow
def test_on_hardware_no_live_change_bypasses_a_check(probe, base, tmp_path, command, monkeypatch):
    def track(name, x, y, header="x,y\n", end=""):
        rows = (f"{x + 0.2 * row * math.cos(1)},{y + 0.2 * row * math.sin(1)}{end}\n" for row in range(30))
        (tmp_path / name).write_text(header + "".join(rows))
        return str(tmp_path / name)

    hardware = {"robot": "vehicle", "driver": "base"}
    probe.start("driver", watchdog=1.0, **hardware, **base.topics)
    probe.start("policy", monitor=False, **hardware)
    answers, settings = probe.joints("command"), probe.listen(DiagnosticArray, "settings", LATCHED_CHANGES)
    probe.until(lambda: len(answers) > 20 and settings)
    assert "for simulation" in probe.set("driver", "fault", "friction=0.5").reason
    assert "columns need names" in probe.set("policy", "reference", track("bare.csv", 3, 2, "", ",1")).reason
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")  # which is not the node's folder
    shutil.copy(find_policy("vehicle-ppo"), "mine.onnx")
    swapping = command("call", probe.namespace, "policy", "mine.onnx", "--json")
    probe.until(lambda: swapping.poll() is not None)
    assert json.loads(swapping.stdout.read())["message"] == f"the policy is now {tmp_path}/elsewhere/mine.onnx"

    assert probe.set("policy", "reference", far := track("far.csv", 40, 2)).successful
    probe.until_said("far.csv begins 37 m away")
    assert "beyond the geofence" in probe.call("arm", True).message and not base.commands
    assert probe.set("policy", "reference", "still").successful
    probe.arm()
    probe.until(lambda: answers[-1].header.frame_id == "policy")

    assert "beyond the geofence" in probe.set("policy", "reference", far).reason
    assert "under the fallback" in probe.set("policy", "policy", "vehicle-bptt").reason
    assert probe.call("take_over").success and probe.until_said("in control on request")
    assert probe.set("policy", "policy", "vehicle-bptt").reason.endswith("the fallback stays in control")
    assert answers[-1].header.frame_id == "fallback" and probe.call("resume").success
    assert probe.set("policy", "reference", track("near.csv", 3, 2)).successful
    probe.until(lambda: base.speed > 0.5 and answers[-1].header.frame_id == "policy")
    assert [phase for phase, _ in probe.phases()] == ["disarmed", "armed"]


@pytest.mark.slow
def test_doctor_reads_the_base_and_sends_it_nothing(probe, base, command):
    settings = [f"{key}={value}" for key, value in base.topics.items()]
    process = command(
        "doctor", "vehicle", "--driver=base", "--json", "--namespace", probe.namespace, "--set", *settings
    )
    probe.until(lambda: process.poll() is not None)
    findings = {row["check"]: row for row in json.loads(process.stdout.read())["findings"]}
    assert all(findings[check]["passed"] for check in ("install", "policy", "link", "command topic"))
    assert " Hz on " in findings["odometry"]["detail"] and not base.commands


def test_a_base_whose_topic_is_one_of_ours_is_refused(probe):
    link = BaseLink(
        Robot("vehicle"),
        DriverParameters(robot="vehicle", driver="base", base_message="twist", base_command="cmd_vel"),
    )
    with pytest.raises(InputError, match="cmd_vel is both the base's topic and ours"):
        link.connect(probe.node)


@pytest.mark.parametrize(
    ("robot", "options", "cause"),
    [
        ("vehicle", {"driver": "base", "faults": ["noise=2"]}, "refuses fault"),
        ("vehicle", {"driver": "base", "lockstep": True}, "refuses lockstep"),
        ("opencat", {"driver": "emulator", "use_sim_time": True}, "refuses use_sim_time"),
        ("vehicle", {"driver": "serial", "port": "x"}, "is for opencat"),
        ("vehicle", {"driver": "tank"}, "unknown driver"),
        ("opencat", {"driver": "serial"}, "needs a port"),
        ("opencat", {"port": "x"}, "takes no port"),
        (
            "quadrotor",
            {"driver": "crazyflie", "port": "x", "policy": "quadrotor-ppo"},
            "takes quadrotor-rates policies",
        ),
    ],
)
def test_what_does_not_fit_the_driver_is_refused(robot, options, cause):
    with pytest.raises(InputError, match=cause):
        run(robot, **options)


def test_hardware_has_its_own_namespace_and_holds_still():
    options = validated(StackOptions, {"robot": "quadrotor", "driver": "crazyflie", "port": "x"})
    policy = nodes(options)["policy"]
    assert (options.full_namespace, policy["robot"], policy["reference"]) == (
        "/quadrotor_hw",
        "quadrotor-rates",
        "here",
    )
