import math
import signal
from types import SimpleNamespace

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry, Path
from rclpy.serialization import serialize_message
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState

from entropy_ctrl.nodes import messages
from entropy_ctrl.nodes.command_inbox import CommandInbox
from entropy_policies.bags.describe import describe_bag
from entropy_policies.bags.flight import read_flight
from entropy_sim.quadrotor.constants import ROTORS


def position(states):
    return np.array(messages.read_state(serialize_message(states[-1]))[:3]) if states else np.zeros(3)


def pose(x, y, z, frame="odom"):
    stamped = PoseStamped()
    stamped.header.frame_id = frame
    stamped.pose.position.x, stamped.pose.position.y, stamped.pose.position.z = map(float, (x, y, z))
    return stamped


def answer(names, speeds, stamp_ns):
    command = JointState(name=names, velocity=[float(speed) for speed in speeds])
    command.header.stamp = messages.stamp_at(stamp_ns)
    return command


@pytest.fixture
def answers():
    answers = CommandInbox(
        SimpleNamespace(
            actuators=["left", "right"], by_position=[], by_effort=[], reachable=lambda values: np.minimum(values, 5)
        )
    )
    answers.expect(100), answers.expect(200)
    return answers


@pytest.mark.parametrize("command", [answer(["left", "right"], [1, 2], 200), answer(["right", "left"], [2, 1], 200)])
def test_joint_order_does_not_matter(answers, command):
    answers.receive(command, 0, True)
    assert answers.latest[0].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (answer(["left"], [1], 200), "'right' is missing"),
        (answer(["left", "right", "left"], [1, 2, 3], 200), "'left' is repeated"),
        (answer(["left", "right", "tail"], [1, 2, 3], 200), "'tail' is not an actuator"),
        (answer(["left", "right"], [1], 200), "2 names and 1 velocities"),
        (answer(["left", "right"], [1, math.nan], 200), "'right' is not finite"),
        (answer(["left", "right"], [math.inf, 1], 200), "'left' is not finite"),
        (answer(["left", "right"], [1, 2], 150), "not that of a recent state"),
    ],
)
def test_a_bad_command_is_rejected_with_the_reason(answers, command, cause):
    answers.receive(command, 0, True)
    assert answers.latest is None and answers.rejected == 1 and cause in answers.problem


def test_a_command_is_held_to_the_actuators_limits_and_a_stranger_is_named(answers):
    answers.receive(answer(["left", "right"], [1, 1e300], 200), 0, True)
    assert (answers.latest[0].tolist(), answers.latest[1]) == ([1, 5], "external")


def test_a_late_command_is_dropped_and_counted(answers):
    answers.receive(answer(["left", "right"], [1, 2], 100), 0, True)
    assert answers.latest is None and answers.late == 1


def test_it_follows_a_foreign_controller_only_when_armed_and_obeys_the_emergency_stop(probe):
    probe.start("driver", auto_arm=False, watchdog=1.0, use_sim_time=True)
    applied, clock = probe.joints("applied"), probe.listen(Clock, "/clock")
    commands = probe.node.create_publisher(JointState, "command", 10)
    reply = lambda state: commands.publish(answer(ROTORS, [1000] * 4, messages.nanoseconds(state.header.stamp)))  # noqa: E731
    probe.node.create_subscription(Odometry, "odom", reply, 1)
    probe.connect(commands)
    probe.until(lambda: len(applied) > 50 and clock)
    assert not any(any(command.velocity) for command in applied)
    assert messages.nanoseconds(clock[0].clock) < 100 * 10**9
    assert probe.call("arm", True).success
    probe.until(lambda: list(applied[-1].velocity) == [1000] * 4)
    assert probe.call("estop").success
    probe.until(lambda: applied[-1].header.frame_id == "stop")
    assert not any(applied[-1].velocity)
    assert not probe.call("arm", True).success and not probe.call("reset").success
    assert probe.call("clear_estop").success
    probe.until(lambda: applied[-1].header.frame_id == "idle")


@pytest.mark.slow
def test_the_driver_lands_by_itself_when_the_policy_is_killed(probe):
    # A long watchdog, so that a busy machine cannot set it off before the kill.
    probe.start("driver", watchdog=0.25, await_recorder=True)
    states, applied = probe.states(), probe.joints("applied")
    probe.start("recorder")
    policy = probe.start("policy")
    probe.until(lambda: position(states)[2] > 0.6)
    policy.kill()
    probe.until_phase("disarmed")
    probe.until(lambda: applied[-1].header.frame_id == "idle" and position(states)[2] < 0.02)
    assert probe.phases()[-2:] == [("stopping", "watchdog"), ("disarmed", "watchdog")]
    sources = [command.header.frame_id for command in applied]
    last_answer = max(index for index, source in enumerate(sources) if source in ("policy", "fallback"))
    assert set(sources[last_answer + 1 : last_answer + 25]) <= {"held", "stop"} and sources[last_answer + 25] == "stop"
    bag = probe.until(lambda: list(probe.folder.glob("bags/*/metadata.yaml")))[0].parent
    assert describe_bag(bag)["about"]["reason"].endswith("stopping: watchdog")

    probe.start("policy")
    commands = probe.joints("command")
    probe.until(lambda: len(commands) > 50)
    assert position(states)[2] < 0.02 and probe.phases()[-1][0] == "disarmed"
    assert probe.call("arm", True).success
    probe.until(lambda: position(states)[2] > 0.3)


@pytest.mark.slow
def test_goals_paths_marks_and_resets_in_flight(probe):
    probe.start("driver", lockstep=True, await_recorder=True)
    probe.start("policy", reference="hover")
    recorder = probe.start("recorder")
    states = probe.listen(Odometry, "odom", 1)
    near = lambda *point: lambda: np.linalg.norm(position(states) - point) < 0.02  # noqa: E731
    goals, paths = (
        probe.node.create_publisher(kind, topic, 1) for kind, topic in [(PoseStamped, "goal_pose"), (Path, "path")]
    )
    probe.until(near(0, 0, 1))
    probe.until(lambda: goals.get_subscription_count() == paths.get_subscription_count() == 3)

    goals.publish(pose(1, -1, 0, "map"))  # as RViz sends it
    probe.until(near(1, -1, 1))
    goals.publish(pose(0, 0, 30))
    assert "z = 30 m" in probe.until_said("goal_pose: not feasible")
    goals.publish(pose(1, 0, 1, "base_link"))
    probe.until_said("its frame is 'base_link'")
    paths.publish(Path(poses=[pose(1, -1 + step / 500, 1 + step / 1000) for step in range(1001)]))
    probe.until(near(1, 1, 2))

    marked = probe.call("mark_failure")
    assert probe.call("reset").success
    probe.until(near(0, 0, 1))
    assert [phase for phase, _ in probe.phases()[-2:]] == ["disarmed", "armed"]
    assert not any("fallback" in sentence for sentence in probe.sentences())
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait() == 0 and describe_bag(marked.message)["about"]["reason"] == "mark_failure"
    assert [alarm.reason for alarm in read_flight(marked.message).alarms] == ["mark_failure"]
