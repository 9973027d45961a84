"""The driver node as hardware, against a stand-in for a car's own ROS base."""

import cmath
import json
import math
import signal
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped, TwistStamped
from nav_msgs.msg import Odometry

from entropy_ctrl.drivers import base as base_module
from entropy_ctrl.drivers.base.link import BaseLink
from entropy_ctrl.nodes import messages
from entropy_ctrl.parameters import DriverParameters, validated
from entropy_ctrl.robots import open_robot
from entropy_ctrl.run import run
from entropy_ctrl.stack import StackOptions, nodes
from entropy_sim.errors import InputError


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
def linked(probe, base):
    link = BaseLink(open_robot("vehicle"), DriverParameters(robot="vehicle", driver="base", watchdog=1, **base.topics))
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


def test_a_twist_and_the_centre_follow_the_cars_own_wheelbase(probe, base):
    robot = open_robot("vehicle", constants="wheelbase=0.1651")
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


def test_an_ackermann_base_gets_the_angle_and_keeps_it_while_braking(monkeypatch):
    sent, message = [], SimpleNamespace(header=SimpleNamespace(), drive=SimpleNamespace())
    monkeypatch.setattr(base_module, "find_spec", bool)
    monkeypatch.setattr(base_module, "take_all", lambda _: ())
    monkeypatch.setitem(sys.modules, "ackermann_msgs.msg", SimpleNamespace(AckermannDriveStamped=lambda: message))
    monkeypatch.setitem(sys.modules, "ackermann_msgs", SimpleNamespace())
    publisher = SimpleNamespace(publish=lambda it: sent.append(vars(it.drive).copy()))
    clock = SimpleNamespace(now=lambda: SimpleNamespace(to_msg=int))
    node = SimpleNamespace(
        resolve_topic_name=str,
        get_clock=lambda: clock,
        create_subscription=lambda *_, **__: None,
        create_publisher=lambda _, topic, __: {"/drive": publisher}[topic],
    )
    link = BaseLink(open_robot("vehicle"), DriverParameters(robot="vehicle", driver="base"))
    link.connect(node)
    link.step(np.array([0.2, 1.0])), link.step(None)
    assert sent == [{"steering_angle": 0.2, "speed": 1}, {"steering_angle": 0.2, "speed": 0}]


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

    arming = command("call", probe.namespace, "arm")
    probe.until(lambda: arming.poll() is not None and len(base.commands) > 25)
    assert arming.returncode == 0 and abs(base.place - (3 + 2j)) < 0.02
    assert "disarm it first" in probe.call("reset").message

    twists, twist = probe.connect(probe.node.create_publisher(TwistStamped, "cmd_vel", 1)), TwistStamped()
    twist.twist.linear.x = 1.0
    teleop = lambda: twists.publish(twist)  # noqa: E731

    def drive_off():
        probe.until(lambda: probe.call("arm", True).success)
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
        open_robot("vehicle"),
        DriverParameters(robot="vehicle", driver="base", base_message="twist", base_command="cmd_vel"),
    )
    with pytest.raises(InputError, match="cmd_vel is both the base's topic and ours"):
        link.connect(probe.node)


@pytest.mark.parametrize(
    ("robot", "options", "cause"),
    [
        ("vehicle", {"driver": "base", "faults": ["noise=2"]}, "refuses fault"),
        ("vehicle", {"driver": "base", "lockstep": True}, "refuses lockstep"),
        ("vehicle", {"driver": "base", "use_sim_time": True}, "refuses use_sim_time"),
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
