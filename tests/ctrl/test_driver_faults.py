"""The driver node as hardware, in this process, so that it can be made to fail at a chosen moment."""

import sys
import time
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import rclpy
from nav_msgs.msg import Odometry
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import JointState
from std_srvs.srv import Trigger

from entropy_ctrl.drivers.link import Link, open_link
from entropy_ctrl.nodes import driver
from entropy_ctrl.nodes.base import COMMANDS
from entropy_ctrl.parameters import DriverParameters
from entropy_ctrl.scheduling import Jitter
from entropy_sim.errors import InputError


class Car(Link):
    """It reports 2 m/s, and keeps the speeds that it is sent."""

    def __init__(self):
        self.state, self.sent = np.array([0, 0, 0, 1, 0, 0, 0, 2.0, 0, 0, 0, 0, 0]), []

    def step(self, command):
        self.sent.append(None if command is None else command[1])

    def close(self):
        self.sent.append("closed")


def fail(*_):
    raise RuntimeError("on purpose")


@pytest.fixture
def car(probe, monkeypatch):
    settings = ["robot:=vehicle", "driver:=base", "watchdog:=1.0"]
    arguments = ["--ros-args", "-r", f"__ns:=/{probe.namespace}", *(word for it in settings for word in ("-p", it))]
    rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
    car = Car()
    monkeypatch.setattr(driver, "open_link", lambda *_: car)
    # This process must keep its normal priority, and the computer's load must not decide whether it arms.
    monkeypatch.setattr(driver, "request_real_time", lambda: True)
    monkeypatch.setattr(driver, "Jitter", lambda _: Mock(refusal=lambda: None))
    yield car
    rclpy.shutdown()


@pytest.fixture
def moving(probe, car):
    """The node, armed, with a controller that asks for 2 m/s."""
    node, executor = driver.DriverNode(), SingleThreadedExecutor()
    executor.add_node(node)
    commands = node.create_publisher(JointState, "command", 1)
    command = JointState(name=["steering", "speed"], position=[0.0, 0.0], velocity=[0.0, 2.0])

    def answer(state):
        command.header = state.header
        commands.publish(command)

    node.create_subscription(Odometry, "odom", answer, 1)
    assert node._arm(True) is None
    probe.until(lambda: car.sent[-1:] == [2], executor.spin_once)
    yield node
    node.destroy_node()


def test_it_cannot_be_asked_to_arm_until_its_link_is_open_and_a_failed_start_closes_the_link(car):
    offered = []
    car.connect = lambda node: fail(offered.extend(service.srv_name for service in node.services))
    with pytest.raises(RuntimeError):
        driver.DriverNode()
    assert offered and "arm" not in [name.rpartition("/")[2] for name in offered] and car.sent == ["closed"]


def test_it_is_not_armed_on_a_computer_that_runs_late(car):
    node = driver.DriverNode()
    node._jitter = Jitter(0.02)
    for step in range(100):
        node._jitter.tick(0.04 * step)
    assert "begin late" in node._arm(True) and node._supervisor.phase == "disarmed"
    node.destroy_node()


def test_an_error_that_recurs_does_not_cut_the_controlled_stop_short(car, moving):
    moving._states.publish_state = fail
    car.sent.clear()
    with pytest.raises(RuntimeError):
        moving.wind_down()
    *speeds, rest, closed = car.sent
    assert speeds == sorted(speeds, reverse=True) and len(set(speeds)) > 10
    assert (speeds[-1], rest, closed) == (0, None, "closed")


def test_a_stall_in_the_middle_of_a_step_stops_it_although_the_next_state_is_answered(car, moving, monkeypatch):
    later = SimpleNamespace(monotonic=lambda: time.monotonic() + 1.1)
    car.step = lambda _: monkeypatch.setattr(driver, "time", later)
    for _ in range(2):
        moving._inbox.latest = np.array([0.0, 2.0]), "policy"
        moving._step()
    assert (moving._supervisor.phase, moving._supervisor.reason) == ("stopping", "watchdog")


def test_the_emergency_stop_works_during_shutdown(probe, car, moving):
    client = moving.create_client(Trigger, "estop")
    probe.until(client.service_is_ready, moving.executor.spin_once)
    moving._supervisor._stop.command = lambda _: np.array([0.0, 1.0])  # only the emergency stop ends this
    client.call_async(Trigger.Request())
    moving.wind_down()
    assert car.sent[-2:] == [None, "closed"]
    probe.until_phase("estop")


def test_a_bag_replayed_beside_armed_hardware_stops_it(probe, car, moving):
    bag = probe.node.create_publisher(Odometry, "odom", 1)
    probe.until(lambda: car.sent[-1] is None, moving.executor.spin_once)
    assert "or a bag publishes" in moving._supervisor.reason and "or a bag" in moving._arm(True)
    assert "cannot be armed" in moving.health()[1]
    probe.node.destroy_publisher(bag)
    probe.until_said("it can be armed", moving.executor.spin_once)


@pytest.mark.slow
def test_a_second_controller_stops_it_but_a_silent_publisher_does_not(probe, car, moving):
    second, executor = probe.node.create_publisher(JointState, "command", 1), moving.executor
    probe.until(lambda: moving.count_publishers(second.topic_name) == 2 and len(car.sent) > 10, executor.spin_once)
    assert moving._supervisor.phase == "armed"

    def answer(state):
        second.publish(JointState(header=state.header, name=["steering", "speed"], position=[0, 0], velocity=[0, 1]))

    states = probe.node.create_subscription(Odometry, "odom", answer, 10)
    probe.until(lambda: car.sent[-1] is None, executor.spin_once)
    assert "two controllers answer" in moving._supervisor.reason and "two controllers" in moving._arm(True)
    probe.node.destroy_subscription(states)
    probe.until(lambda: moving._arm(True) is None, executor.spin_once)


def test_a_flood_of_commands_cannot_hold_the_driver(moving):
    flood = moving.create_publisher(JointState, "command", 1)
    moving._inbox.receive = lambda *_: (taken.append(1), len(taken) < 1000 and flood.publish(JointState()))
    taken = []
    while not taken:
        flood.publish(JointState())
        moving._tick()
    assert len(taken) <= COMMANDS.depth


def test_a_driver_whose_library_is_missing_says_so(monkeypatch):
    for name in [name for name in sys.modules if name.startswith(("cflib.", "entropy_ctrl.drivers.crazyflie."))]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "cflib", None)
    with pytest.raises(InputError, match=r"the crazyflie driver: .*cflib"):
        open_link(None, DriverParameters(robot="quadrotor-rates", driver="crazyflie", port="none"))
