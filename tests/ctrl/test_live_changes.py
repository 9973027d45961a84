"""Changing a running stack, and reading the bags that it leaves."""

import json
import threading
import time
from dataclasses import replace
from itertools import count
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry
from nav_msgs.msg import Path as PathMessage
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import JointState

import entropy_ctrl as ec
from entropy_ctrl.nodes import messages
from entropy_ctrl.nodes.base import LATCHED, NEWEST, OK, polled
from entropy_ctrl.nodes.changes import Changes
from entropy_ctrl.nodes.settable import offer_changes
from entropy_ctrl.rclpy_compat import take_all
from entropy_ctrl.stack import StackOptions, nodes
from entropy_policies import replay as replay_module
from entropy_policies.bags.flight import Alarm
from entropy_policies.bags.layout import ChangeKind
from entropy_policies.bags.moments import events_of
from entropy_policies.fence import Fence
from entropy_policies.policy import find_policy
from entropy_policies.registry import robot_spec
from entropy_training.calibration.logs import adapt
from entropy_training.demonstrations.bags import read_bag as read_episodes
from entropy_training.demonstrations.replay import replay_bag
from entropy_training.identification import dataset

# The other policy, the other reference, and a fault that both policies tolerate.
CASES = {
    "quadrotor": ("quadrotor-ppo", "hover", "wind=2"),
    "vehicle": ("vehicle-ppo", "slalom", "payload=0.1"),
    "opencat": ("opencat-sac-adaent", "left", "payload=0.1"),
}


class Stack:
    """The three nodes, in lockstep."""

    def __init__(self, probe, robot, **options):
        self.probe = probe
        options = StackOptions(robot=robot, lockstep=True, record="bag", **options)
        self.nodes = {name: probe.start(name, **values) for name, values in nodes(options).items()}
        self.plans = probe.listen(PathMessage, "plan", LATCHED)
        self._applied = polled(probe.node, JointState, "applied", NEWEST, raw=True)
        probe.until_phase("armed")

    def wait(self, seconds):
        """For this much simulated time at least."""

        def now():
            return max((messages.read_stamp(data) / 1e9 for data, _ in take_all(self._applied)), default=0)

        end = self.probe.until(now) + seconds
        self.probe.until(lambda: now() > end)

    def finish(self):
        for name in ("driver", "policy", "recorder"):
            self.nodes[name].terminate()
            assert self.nodes[name].wait() == 0
        return ec.read_bag("bag")


@pytest.mark.slow
@pytest.mark.parametrize("robot", CASES)
def test_each_change_is_made_and_recorded_and_the_bag_is_read_rightly(probe, robot, monkeypatch, caplog):
    (other, reference, fault), spec = CASES[robot], robot_spec(robot)
    stack, first = Stack(probe, robot, before=0.5, after=0.1), ec.load_policy(robot)
    Path("cut.onnx").write_bytes(find_policy(other).read_bytes()[:30_000])
    Path("large").write_bytes(bytes(9 * 2**20))
    stack.wait(0.1)
    for name, value, reason in [
        ("policy", "large", "is over 8 MiB"),
        ("reference", "large", "is over 1 MiB"),
        ("policy", "cut.onnx", "cut.onnx: not a whole ONNX model"),
        ("policy", "vehicle-race", "does not fit the task"),
        ("reference", "absent.csv", "absent.csv: "),
        ("reference", 5, "must be a string"),
        ("monitor", False, "read-only"),
    ]:
        result = probe.set("policy", name, value)
        assert not result.successful and reason in result.reason
    assert "no such fault" in probe.set("driver", "fault", "motor=0.5" if robot != "quadrotor" else "servo=0.5").reason

    assert probe.set("policy", "policy", other).reason == f"the policy is now {other}"
    assert probe.call("take_over").success
    stack.wait(0.5)
    probe.until(lambda: probe.call("resume").success)
    assert probe.set("policy", "reference", reference).successful
    assert probe.set("driver", "fault", fault).reason == f"injected {fault}"
    stack.wait(2)
    failure_bag = probe.call("mark_failure").message
    bag = stack.finish()

    swap, takeover, resume, new_reference, injection = bag.changes
    assert [change.kind for change in bag.changes] == ["policy", "take_over", "resume", "reference", "fault"]
    assert (swap.value, new_reference.value) == (other, reference) and injection.value.startswith(f"{fault}@")
    assert [alarm.reason for alarm in bag.alarms] == ["mark_failure"] and not (bag.sources == "held").any()
    assert np.flatnonzero(bag.sources == "fallback").tolist() == list(range(takeover.row, resume.row))
    assert [span.rows for span in bag.spans_under(first.fingerprint)] == [slice(0, swap.row)]
    assert len(ec.inspect("bag")["changes"]) == 5 and bool(stack.plans[-1].poses) == (robot != "opencat")

    events = {event.kind: event.row for event in events_of(bag)[0] if event.kind in list(ChangeKind)}
    assert events == pytest.approx({change.kind: change.row for change in bag.changes}, abs=1)

    # A bag that begins after the changes says what was then in force.
    notes = json.loads(ec.read_bag(failure_bag).about["stack"])
    assert (notes["policy"], notes["reference"], notes["fault"]) == (other, reference, injection.value)
    assert not ec.read_bag(failure_bag).changes

    # A signal far past its limit counts only under the policy that is judged, and not during the takeover.
    def replayed(policy, rows):
        signals = bag.signals | {name: bag.signals[name].copy()}
        signals[name][rows] = 9.0
        monkeypatch.setattr(replay_module, "read_log", lambda *_: replace(bag, signals=signals))
        return ec.replay(policy, "bag").alarms

    name, late = "tilt_rad" if robot == "opencat" else "tracking_error_m", slice(injection.row, None)
    assert not replayed(robot, late) and f"recorded under {other} are not judged" in caplog.text
    if robot == "opencat":
        assert replayed(other, late) and not replayed(other, slice(takeover.row, resume.row))
    with pytest.raises(ec.InputError, match=f"no failure of this policy, only of {other}"):
        dataset.read_dataset("bag", spec, fingerprint=first.fingerprint)
    if robot == "vehicle":
        monkeypatch.setattr(
            dataset, "read_log", lambda *_: replace(bag, alarms=[Alarm(bag.time[swap.row - 5], ""), *bag.alarms])
        )
        data = dataset.read_dataset("bag", spec, fingerprint=ec.load_policy(other).fingerprint)
        assert data.rows[data.failure] > injection.row

        regrets = np.where(np.arange(len(bag.time)) < swap.row, 0.0, 0.9)
        log = replay_module.LogReadings(replace(bag, signals=bag.signals | {"regret": regrets}), spec, {})
        assert adapt(first, spec, [log], 1.0, ()).policy.metadata.thresholds["regret"].high == pytest.approx(
            first.metadata.thresholds["regret"].high
        )

        assert not replay_bag("bag", robot).strayed
        outcomes = [episode.outcome.name for episode in read_episodes(Path("bag"), spec.task, failed=True)[0]]
        assert outcomes[:4] == ["UNKNOWN", "UNKNOWN", "UNKNOWN", "FAILED"]


@pytest.mark.slow
def test_run_goes_on_until_a_new_reference_has_had_its_pass(probe, command):
    Path("short.csv").write_text("x,y\n0,0\n1,0\n2,0\n")
    Path("long.csv").write_text("x,y\n0,0\n8,0\n16,0\n")
    settings = "--set", f"namespace={probe.namespace}", "--set", "auto_arm=false"
    run = command("run", "vehicle", "--reference", "short.csv", "--lockstep", "--record", "bag", *settings)
    probe.until_said("recording")
    probe.until_said("idle until the driver is armed")
    assert probe.set("policy", "reference", "long.csv").successful and probe.call("arm", True).success
    assert run.wait(120) == 0, run.stderr.read()
    assert ec.read_bag("bag").states[-1, :2] == pytest.approx((16, 0), abs=0.3)


@pytest.mark.slow
def test_hardware_stays_idle_if_it_is_armed_without_having_checked_a_new_reference(probe):
    """The probe plays a driver that was armed just before the change reached it."""
    policy = probe.start("policy", robot="quadrotor-rates", driver="crazyflie")
    status, odom = (
        probe.node.create_publisher(DiagnosticArray, "status", LATCHED),
        probe.node.create_publisher(Odometry, "odom", 1),
    )
    commands, state, stamps = probe.joints("command"), Odometry(), count(10**9, 10**7)
    state.pose.pose.position.z = 0.4

    def send():
        state.header.stamp = messages.stamp_at(next(stamps))
        odom.publish(state)

    def announce(phase, size):
        fence = Fence.around(np.zeros(2), size, 2.0).as_text()
        status.publish(messages.report("driver", 0, OK, phase, {"driver": "crazyflie", "geofence": fence}))

    assert "has not given its limits" in probe.set("policy", "reference", "figure-eight").reason
    announce("disarmed", 0.2)
    probe.until(lambda: probe.set("policy", "reference", "figure-eight").successful)
    announce("armed", 0.2)
    probe.until_said("figure-eight: refused: it goes beyond the geofence", send)
    assert {command.header.frame_id for command in commands} <= {"idle"}
    announce("armed", 5.0)
    probe.until(lambda: probe.call("take_over").success, send)

    # A swap is given up if the states end, and the node outlives a caller that has left.
    client = probe.node.create_client(SetParameters, "policy/set_parameters")
    probe.until(client.service_is_ready)
    client.call_async(
        SetParameters.Request(parameters=[Parameter("policy", value="quadrotor-rates-ppo").to_parameter_msg()])
    )
    time.sleep(0.2)
    probe.node.destroy_client(client)
    assert "no states came" in probe.set("policy", "policy", "quadrotor-rates-ppo").reason
    policy.terminate()
    assert policy.wait() == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["policy"], "needs a value"), (["arm", "x"], "takes no value"), (["fault", "x=1"], "unknown")],
)
def test_call_refuses_a_bad_request_at_once(arguments, cause):
    with pytest.raises(ec.InputError, match=cause):
        ec.call("nobody", *arguments)


@pytest.mark.parametrize("length", range(8))
def test_a_plan_is_serialised_as_ros_would(length):
    data = messages.serialized_path("x" * length, 1_500_000_000, np.arange(20.0).reshape(10, 2), 4)
    path = deserialize_message(data, PathMessage)
    assert (path.header.frame_id, path.poses[3].header.stamp.nanosec) == ("x" * length, 500_000_000)
    points = [(each.pose.position.x, each.pose.position.y, each.pose.orientation.w) for each in path.poses]
    assert points == [(0, 1, 1), (6, 7, 1), (12, 13, 1), (18, 19, 1)]


def test_hardware_does_not_start_while_a_file_of_any_size_is_loading():
    robot, controller, read = Mock(period=0.01), Mock(), threading.Event()
    controller.tracker.begun = False
    robot.load_reference = lambda *_: read.wait()
    robot.references.duration.return_value = 1.0
    changes = Changes(Mock(), robot, controller, Mock(unlocalized="", fence=None))
    changes.armed = False
    change = changes.change("reference", Mock(chosen_reference="long.csv"))
    change.send(None)
    refusal = changes.refusal_to_start()
    read.set()
    with pytest.raises(StopIteration, match=r"the reference is now long\.csv"):
        while True:
            changes.poll()
            change.send(None)
    assert "long.csv is still loading" in refusal and changes.refusal_to_start() is None


def test_a_request_that_comes_while_a_node_starts_is_answered(probe):
    async def change(name, value):
        return f"the {name} is now {value}"

    probe.node.declare_parameter("reference", "hover")
    client = probe.node.create_client(SetParameters, "probe/set_parameters")
    assert client.wait_for_service(60)
    parameters = [Parameter("reference", value="circle").to_parameter_msg()]
    future = client.call_async(SetParameters.Request(parameters=parameters))
    offer_changes(probe.node, ["reference"], change)
    probe.until(future.done)
    assert future.result().results[0].reason == "the reference is now circle"
