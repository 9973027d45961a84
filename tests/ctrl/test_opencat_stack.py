import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped, TwistStamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Imu, JointState

from entropy_ctrl.client import call
from entropy_ctrl.nodes import messages
from entropy_ctrl.run import run
from entropy_policies.bags.flight import read_flight
from entropy_sim.errors import CheckFailed
from entropy_sim.opencat import state
from entropy_sim.opencat.constants import JOINTS, REST


@pytest.mark.slow
def test_it_stands_up_walks_lies_down_and_its_bag_holds_only_what_the_board_senses(probe):
    result = run("opencat", lockstep=True, duration=10, record="bag", namespace=probe.namespace)
    assert (result["missed"], result["alarms"], result["failed"], result["rmse_m"]) == (0, 0, False, None)
    assert result["speed_mps"] == pytest.approx(0.15, rel=0.2)
    flight = read_flight(*result["bags"])
    steps = flight.transitions()
    assert flight.layout.joints == flight.actuators and (steps.sources == "policy").sum() == result["steps"]
    assert steps.next_states[:, state.TARGETS :] == pytest.approx(steps.applied)
    assert steps.states[:, state.IMU_AGE].max() <= state.IMU_PERIOD + state.PERIOD
    assert steps.applied[-1] == pytest.approx(REST) and np.isnan(flight.applied[-1]).all()


def test_cmd_vel_turns_it_and_expires_and_a_goal_is_refused(probe):
    probe.start("driver", robot="opencat", lockstep=True), probe.start("policy", robot="opencat", reference="stand")
    states = probe.listen(Odometry, "odom")
    twists, twist = probe.connect(probe.node.create_publisher(TwistStamped, "cmd_vel", 1)), TwistStamped()
    twist.twist.linear.x, twist.twist.angular.z = 0.08, -0.4
    yaw_rates = lambda: [state.twist.twist.angular.z for state in states[-50:]] or [0]  # noqa: E731
    probe.until(lambda: np.mean(yaw_rates()) < -0.2, lambda: twists.publish(twist))
    probe.until(lambda: np.abs(yaw_rates()).max() < 0.02)
    probe.connect(goals := probe.node.create_publisher(PoseStamped, "goal_pose", 1))
    probe.until_said("follows only cmd_vel", lambda: goals.publish(PoseStamped()))


def test_joints_go_by_name_and_the_imu_ages_by_itself(probe):
    probe.start("policy", robot="opencat")
    joints, imu = (probe.node.create_publisher(*pair, 1) for pair in [(JointState, "joint_states"), (Imu, "imu")])
    commands, stamps = probe.joints("command"), iter(range(10**9, 10**13, round(state.PERIOD * 1e9)))
    angles = dict(zip(JOINTS, map(float, REST), strict=True))

    def send(names, with_imu=True):
        message, record = JointState(name=names, position=[angles[name] for name in names]), Imu()
        message.header.stamp = record.header.stamp = messages.stamp_at(next(stamps))
        if with_imu:
            imu.publish(record)
        joints.publish(message)

    probe.until_said("/imu", lambda: send(JOINTS, with_imu=False))
    probe.until_said(f"'{JOINTS[0]}' is missing", lambda: send(JOINTS[1:]))
    assert not commands
    probe.until(lambda: commands, lambda: send(JOINTS[::-1]))
    assert list(commands[0].position) == pytest.approx(REST, abs=state.LARGEST_STEP + 1e-6)
    probe.until_said("imu_age", lambda: send(JOINTS, with_imu=False))


@pytest.mark.slow
def test_through_the_emulator_it_lies_down_when_the_policy_is_killed(probe):
    emulated = {"robot": "opencat", "driver": "emulator"}
    probe.start("driver", watchdog=0.5, **emulated)
    policy, applied = probe.start("policy", monitor=False, **emulated), probe.joints("applied")
    probe.until(lambda: sum(command.header.frame_id == "policy" for command in applied) > 25)
    assert probe.set("driver", "fault", "payload=0.1").reason == "injected payload=0.1"
    assert call(probe.namespace, "fault", "friction=0.9").message == "injected friction=0.9"
    assert call(probe.namespace, "fault", "none").message == "ended payload=0.1, friction=0.9"
    with pytest.raises(CheckFailed, match=r"fault: refused: .* no such fault"):
        call(probe.namespace, "fault", "motor=0.5")
    probe.until(lambda: sum(command.header.frame_id == "policy" for command in applied) > 50)
    policy.kill()
    probe.until(lambda: ("disarmed", "watchdog") in probe.phases() and applied[-1].header.frame_id == "idle")
    stopping = [list(command.position) for command in applied if command.header.frame_id == "stop"]
    assert stopping[-2] == pytest.approx(REST, abs=0.01)
    assert probe.set("driver", "fault", "payload=0.1").successful and probe.call("reset").success  # which ends it
    assert probe.set("driver", "fault", "").reason == "the faults stay as they are"
