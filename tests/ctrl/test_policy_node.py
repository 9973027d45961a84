import math
from itertools import count, groupby

import pytest
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry, Path
from rcl_interfaces.srv import DescribeParameters, SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import serialize_message
from transforms3d.euler import euler2quat

from entropy_ctrl.nodes import messages
from entropy_ctrl.nodes.base import LATCHED, OK
from entropy_ctrl.parameters import PolicyParameters
from entropy_policies.bags.describe import describe_bag
from entropy_policies.controller import Controller
from entropy_sim.references.curves import hover

HOVERING = [0.0, 0.0, 1.0, 1.0, *[0.0] * 9]


class Source:
    """Plays the driver's part, without a status."""

    def __init__(self, probe, reliability=ReliabilityPolicy.RELIABLE, **parameters):
        probe.start("policy", reference="hover", **parameters)
        self.probe, self.commands = probe, probe.joints("command")
        self.odom = probe.node.create_publisher(Odometry, "odom", QoSProfile(depth=10, reliability=reliability))
        self.ask(HOVERING, 10**6)

    def send(self, sensed, seconds):
        odometry = Odometry()
        odometry.header.stamp = messages.stamp_at(round(seconds * 1e9))
        messages.write_state(odometry, [float(value) for value in sensed])
        self.odom.publish(odometry)

    def ask(self, sensed, seconds):
        """A stamp before the last begins a new episode."""
        stamp = messages.stamp_at(round(seconds * 1e9))
        answers = lambda: [command for command in self.commands if command.header.stamp == stamp]  # noqa: E731
        if seconds == 10**6:  # until the nodes have found each other, an answer can be lost
            stamps = count(seconds, 0.01)
            return self.probe.until(lambda: self.commands, lambda: self.send(sensed, next(stamps)))
        return self.probe.until(answers, lambda: self.send(sensed, seconds))[0]


@pytest.mark.parametrize("reliability", [ReliabilityPolicy.RELIABLE, ReliabilityPolicy.BEST_EFFORT])
def test_it_commands_what_the_control_step_does_for_either_quaternion_sign(probe, reliability):
    source, attitude = Source(probe, reliability), euler2quat(math.radians(20), math.radians(-10), math.pi / 2)
    sensed = [0, 0, 1, *attitude, 0, -1, 0, 0, -1, 0]
    controller = Controller("quadrotor", hover())
    controller.step(sensed, 0)
    for seconds, sign in [(20, 1), (10, -1)]:
        answer = source.ask([*sensed[:3], *sign * attitude, *sensed[7:]], seconds)
        assert list(answer.velocity) == pytest.approx(controller.command)
        assert answer.header.frame_id == "policy"


@pytest.mark.parametrize("frame", ["x" * length for length in range(9)])
def test_ros_puts_w_last_and_the_state_is_found_behind_any_frame_name(frame):
    odometry = Odometry(child_frame_id=frame)
    odometry.header.stamp = messages.stamp_at(1234567890123)
    messages.write_state(odometry, [float(value) for value in range(13)])
    assert (odometry.pose.pose.orientation.w, odometry.pose.pose.orientation.z, odometry.twist.twist.angular.x) == (
        3,
        6,
        10,
    )
    data = serialize_message(odometry)
    assert (messages.read_stamp(data), *messages.read_state(data)) == (1234567890123, *range(13))


@pytest.mark.parametrize("length", range(9))
def test_poses_are_found_behind_any_frame_names(length):
    poses = [PoseStamped() for _ in range(3)]
    for number, stamped in enumerate(poses):
        stamped.header.frame_id = "x" * (length + 3 * number)
        p, q = stamped.pose.position, stamped.pose.orientation
        p.x, p.y, p.z, q.w, q.x, q.y, q.z = 1.0, 2.0, float(number), *euler2quat(0.2, -0.1, 0.5).tolist()
    path = Path(poses=poses)
    path.header.frame_id = "y" * length
    expected = [pytest.approx((1, 2, number, 0.5)) for number in range(3)]
    assert messages.read_poses(serialize_message(path), is_path=True) == ("y" * length, expected)
    assert messages.read_poses(serialize_message(poses[0]), is_path=False) == ("x" * length, expected[:1])


@pytest.mark.slow
def test_a_path_larger_than_a_sockets_buffer_is_flown_and_recorded(probe):
    recorder, source, stamps = probe.start("recorder", record="bag"), Source(probe), count(10, 0.01)
    publisher, signals, far = probe.node.create_publisher(Path, "path", 1), probe.joints("signals"), PoseStamped()
    probe.until(lambda: publisher.get_subscription_count() == 3 and source.odom.get_subscription_count() == 2)
    source.ask(HOVERING, next(stamps))
    far.pose.position.x = 1.0
    publisher.publish(Path(poses=[PoseStamped()] * 15_000 + [far]))
    assert publisher.wait_for_all_acked()
    moved = lambda: signals and signals[-1].position[signals[-1].name.index("reference_x")] > 0.01  # noqa: E731
    probe.until(moved, lambda: source.send(HOVERING, next(stamps)))
    recorder.terminate()
    assert recorder.wait() == 0 and describe_bag("bag")["topics"][f"/{probe.namespace}/path"] == 1


@pytest.mark.slow
def test_the_recorder_keeps_best_effort_states(probe):
    recorder = probe.start("recorder", record="bag")
    source, stamps = Source(probe, ReliabilityPolicy.BEST_EFFORT), count(10, 0.01)
    probe.until(lambda: source.odom.get_subscription_count() == 2)
    probe.until(lambda: len(source.commands) > 100, lambda: source.send(HOVERING, next(stamps)))
    recorder.terminate()
    assert recorder.wait() == 0 and describe_bag("bag")["topics"][f"/{probe.namespace}/odom"] > 50


@pytest.mark.slow
def test_bad_sources_are_reported_and_get_no_command(probe):
    source, alarms = Source(probe), probe.listen(DiagnosticArray, "alarm")
    source.ask(HOVERING, 10)
    answered = len(source.commands)
    probe.until_said("not advancing", lambda: source.send(HOVERING, 10))
    probe.until_said("not finite", lambda: source.send([math.nan, *HOVERING[1:]], 10.01))
    assert len(source.commands) == answered
    answer = source.ask(HOVERING, 10.01)
    assert answer.header.frame_id == "fallback" and all(map(math.isfinite, answer.velocity))
    assert "invalid_states" in probe.until(lambda: alarms)[0].status[0].message
    stamps = count(10.05, 0.04)
    probe.until_said("states are slow", lambda: source.send(HOVERING, next(stamps)))


def test_it_names_the_topic_it_awaits_and_describes_its_fixed_parameters(probe):
    probe.start("policy")
    assert probe.until_said("waiting for states").endswith(f"/{probe.namespace}/odom")

    def call(kind, name, **fields):
        client = probe.node.create_client(kind, f"policy/{name}")
        probe.until(client.service_is_ready)
        future = client.call_async(kind.Request(**fields))
        probe.until(future.done)
        return future.result()

    descriptors = call(DescribeParameters, "describe_parameters", names=list(PolicyParameters.model_fields)).descriptors
    assert [item.description for item in descriptors] == [
        field.description for field in PolicyParameters.model_fields.values()
    ]
    change = Parameter("monitor", value=False).to_parameter_msg()
    assert not call(SetParameters, "set_parameters", parameters=[change]).results[0].successful


def test_a_missing_clock_is_reported(probe):
    probe.start("policy", use_sim_time=True)
    assert "use_sim_time" in probe.until_said("/clock")


@pytest.mark.parametrize(
    ("name", "parameters", "cause"),
    [
        ("policy", {"period": 0.02}, "trained at a period of 0.01 s"),
        ("policy", {"policy": "missing.onnx"}, "missing.onnx: no such policy file"),
        ("driver", {"robot": "opencat", "driver": "emulator", "use_sim_time": True}, "refuses use_sim_time"),
        ("driver", {"watchdog": 5}, "watchdog=5: Input should be less than or equal to 1"),
    ],
)
def test_a_bad_parameter_stops_a_node_with_one_error(probe, capfd, name, parameters, cause):
    assert probe.start(name, **parameters).wait() == 2
    printed = capfd.readouterr().err
    assert cause in printed and "Traceback" not in printed


def test_it_refuses_a_driver_that_was_started_without_the_robots_constants(probe, capfd):
    probe.start("driver", auto_arm=False)
    policy = probe.start("policy", policy="classical", constants="mass=0.03")
    probe.until(lambda: policy.poll() is not None)
    assert policy.returncode == 2
    assert "the driver has the stock constants, and the policy node mass=0.03" in capfd.readouterr().err


def test_on_hardware_it_is_idle_until_a_status_says_armed_and_does_not_count_that_as_its_one_pass(probe):
    source = Source(probe, robot="quadrotor-rates", driver="crazyflie", one_pass=True)
    assert {command.header.frame_id for command in source.commands} == {"idle"}
    status = probe.connect(probe.node.create_publisher(DiagnosticArray, "status", LATCHED))
    status.publish(messages.report("driver", 0, OK, "disarmed", {"reason": "start"}))
    assert source.ask(HOVERING, 1).header.frame_id == source.ask(HOVERING, 2).header.frame_id == "idle"


def test_arming_again_clears_the_policys_memory(probe):
    source = Source(probe, robot="quadrotor-rates")
    status = probe.connect(probe.node.create_publisher(DiagnosticArray, "status", LATCHED))
    stamps = count(2 * 10**6, 0.01)  # they never go back, which would clear it too
    for phase in ("disarmed", "armed") * 2:
        status.publish(messages.report("driver", 0, OK, phase, {"reason": "request"}))
        while (source.ask(HOVERING, next(stamps)).header.frame_id == "idle") != (phase == "disarmed"):
            pass
        source.ask(HOVERING, next(stamps))
    spells = groupby(source.commands, lambda command: command.header.frame_id == "idle")
    *_, first, second = ([list(command.velocity) for command in spell] for idle, spell in spells if not idle)
    assert first[0] == second[0] != second[1]


def test_in_the_stack_it_answers_nothing_until_its_alarms_have_a_subscriber(probe):
    probe.start("policy", await_recorder=True)
    commands, odom = probe.joints("command"), probe.node.create_publisher(Odometry, "odom", 1)
    probe.until_said("idle until the driver is armed", lambda: odom.publish(Odometry()))
    assert not commands
    probe.listen(DiagnosticArray, "alarm"), probe.joints("signals")
    probe.until(lambda: commands, lambda: odom.publish(Odometry()))
