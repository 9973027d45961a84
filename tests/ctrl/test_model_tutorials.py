"""The two tutorials for robots from a URDF, from their task files to ROS."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from geometry_msgs.msg import TwistStamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Imu, JointState

import entropy_ctrl as ec
from entropy_ctrl.nodes import messages
from entropy_policies.registry import robot_of
from entropy_sim.custom import including
from entropy_sim.errors import InputError
from entropy_training.rollout import rollout

pytest.importorskip("mujoco")
pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"


def trained(name, folder, **options):
    """The policy file alone. Its task file is gone, and this process has forgotten the robot."""
    file = shutil.copy(EXAMPLES / f"{name}.yaml", folder)
    before = os.environ.get(including.VARIABLE, "")
    policy = ec.train(file, out=folder / "run", monitor=False, **options).policy
    os.environ[including.VARIABLE] = before
    including._declared.clear()
    Path(file).unlink()
    return policy


@pytest.fixture(scope="module")
def cartpole(tmp_path_factory):
    return trained("cartpole", tmp_path_factory.mktemp("cartpole"))


@pytest.fixture(scope="module")
def quadruped(tmp_path_factory):
    return trained("quadruped", tmp_path_factory.mktemp("quadruped"), steps=150_000, settings={"decay_steps": 200_000})


def test_the_task_files_are_short():
    lines = [len((EXAMPLES / f"{name}.yaml").read_text().splitlines()) for name in ("cartpole", "quadruped")]
    assert lines[0] <= 30 and lines[1] <= 60


def test_the_cartpole_balances_in_pybullet_and_goes_where_it_is_asked(cartpole):
    scores = ec.evaluate(cartpole, episodes=4, reference="slider_to_cart=1", trajectories="states")
    assert (scores.world, scores.failure_rate, scores.alarm_rate) == ("pybullet", 0, 0) and "classical" not in scores
    assert (np.abs(scores.trajectories["states"][:, -50:, 5:7] - (1, 0)) < (0.15, 0.05)).all()
    with pytest.raises(InputError, match=r"trained for slider_to_cart from -1\.5 to 1\.5"):
        ec.evaluate(cartpole, reference="slider_to_cart=2")


def test_a_bag_with_a_heavier_pole_gives_its_mass_and_a_better_policy(cartpole, probe):
    options = {"lockstep": True, "namespace": probe.namespace}
    result = ec.run("cartpole", policy=cartpole, fault="mass_pole=20@4", duration=14, **options)
    assert result.failed and result.stopped_by_monitor
    improved = ec.improve(cartpole, result.bags, out="repaired", episodes=10)
    assert improved.findings[0].changed == {"mass_pole": pytest.approx(20, rel=0.2)}
    assert improved.verdict == "better", improved.as_text()


def test_identify_finds_the_masses_in_a_bag_that_alone_describes_the_robot(cartpole, probe):
    options = {"lockstep": True, "namespace": probe.namespace, "duration": 6}
    result = ec.run("cartpole", policy=cartpole, fault="mass_pole=4", record="bag", **options)
    assert not result.failed and len(result.bags) == 1  # though the pole falls in the stop
    os.environ[including.VARIABLE] = ""
    including._declared.clear()
    assert ec.read_bag("bag").layout.joints == ("slider_to_cart", "cart_to_pole")
    found = ec.identify("cartpole", "bag", out="mine.yaml")
    assert found.parameters["mass_pole"] == pytest.approx(0.4, rel=0.2)
    assert found.validation.joint_error < found.validation.stock_joint_error
    assert "slider_to_cart" in Path(ec.report("bag").report).read_text()


def test_a_task_file_that_has_changed_since_training_is_refused(cartpole, tmp_path):
    (file := tmp_path / "cartpole.yaml").write_text((EXAMPLES / "cartpole.yaml").read_text().replace(": 10", ": 90"))
    with pytest.raises(InputError, match="trained with another model or `robot` section"):
        ec.run(str(file), policy=cartpole)
    with pytest.raises(InputError, match="a resumed run cannot change its robot"):
        ec.train(file, out=cartpole.parent, resume=True)


def test_efforts_answer_joint_states_that_come_in_any_order(cartpole, probe):
    probe.start("policy", robot="cartpole", policy=str(cartpole), reference="hold")
    joints, commands = probe.node.create_publisher(JointState, "joint_states", 1), probe.joints("command")
    stamps = iter(range(10**9, 10**13, 20_000_000))

    def send(**fields):
        message = JointState(name=["cart_to_pole", "wheel", "slider_to_cart"], position=[0.1, 9.0, 0.0], **fields)
        message.header.stamp = messages.stamp_at(next(stamps))
        joints.publish(message)

    probe.until_said("needs a position and a velocity", send)
    probe.until(lambda: commands, lambda: send(velocity=[0.0] * 3))
    assert list(commands[0].name) == ["slider_to_cart"] and 1 < commands[0].effort[0] <= 10  # under the falling pole


def test_the_cartpole_takes_a_new_policy_and_reference_while_it_balances(cartpole, probe):
    ec.include(cartpole)
    probe.start("driver", robot="cartpole", lockstep=True)
    probe.start("policy", robot="cartpole", policy=str(cartpole), reference="hold")
    probe.until_said("the policy is in control")
    assert "has no classical controller" in probe.set("policy", "policy", "classical").reason
    shutil.copy(cartpole, "new.onnx")
    assert probe.set("policy", "policy", "new.onnx").reason == "the policy is now new.onnx"
    Path("new.onnx").unlink()  # no later change may read it again
    assert probe.set("policy", "reference", "slider_to_cart=1").successful
    joints = probe.joints("joint_states")
    probe.until(lambda: joints and joints[-1].position[0] > 0.85)
    assert probe.phases()[-1][0] == "armed"


def test_the_quadruped_walks_in_pybullet_and_follows_cmd_vel_over_ros(quadruped, probe):
    scores = ec.evaluate(quadruped, episodes=2, reference="speed=0.5")
    assert (scores.world, scores.failure_rate) == ("pybullet", 0) and scores.slowest_mps > 0.25

    ec.include(quadruped)
    probe.start("driver", robot="quadruped", lockstep=True)
    probe.start("policy", robot="quadruped", policy=str(quadruped), reference="hold")
    states, records = probe.listen(Odometry, "odom"), probe.listen(Imu, "imu")
    twists, twist = probe.connect(probe.node.create_publisher(TwistStamped, "cmd_vel", 1)), TwistStamped()
    twist.twist.linear.x = 0.5
    probe.until(lambda: states and states[-1].pose.pose.position.x > 1, lambda: twists.publish(twist))
    probe.until(lambda: abs(np.mean([state.twist.twist.linear.x for state in states[-50:]])) < 0.1)
    assert probe.phases()[-1][0] == "armed" and any(record.angular_velocity.y for record in records)


def test_the_quadruped_stops_from_any_phase_of_its_gait_without_tipping_over(quadruped):
    robot = robot_of(policy := ec.load_policy(quadruped))
    episodes, steps = robot.episodes(robot.open_control(policy, 10, False), (0.5, 0.0)), iter(range(165))
    episodes.steps, starts = 165, np.arange(60, 80, 2)
    result = rollout(
        robot, episodes, "mujoco", on_step=lambda _: episodes.control.monitor.force(starts == next(steps), stop=True)
    )
    assert not result.failed.any() and episodes.world.robots["position"][:, 2].max() < 0.15


def test_the_quadruped_rises_before_its_policy_acts_and_lies_down_on_an_alarm(quadruped):
    controller = ec.Controller(quadruped, "forward")
    lying, pose = list(controller.tracker.at_rest), np.array(controller.tracker.at_rest[5:17])
    lying[5:17] = [0, 1.2, -2.6] * 4
    commands = np.array([controller.step(lying, step * 20_000_000) for step in range(75)])
    assert commands[0] == pytest.approx(lying[5:17], abs=0.01) and commands[-1] == pytest.approx(pose)
    assert np.abs(np.diff(commands, axis=0)).max() < 0.04 and not controller.tracker.scored
    controller.step([np.nan, *lying[1:]], 75 * 20_000_000)
    commands = [controller.step(controller.tracker.at_rest, step * 20_000_000) for step in range(76, 300)]
    assert controller.monitor.stopping[0] and commands[-1] == pytest.approx(lying[5:17])
