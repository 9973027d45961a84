import math
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from entropy_policies.controller import Controller
from entropy_policies.policy import load_policy
from entropy_policies.registry import robot_of
from entropy_sim.errors import InputError
from entropy_sim.quadrotor import rates_task
from entropy_sim.quadrotor import task as quadrotor
from entropy_sim.quadrotor.forces import MAX_SPEED
from entropy_sim.tracks.paths import goal_track
from entropy_sim.tracks.track import Track, rows_along
from entropy_sim.vehicle.task import WORLDS
from entropy_sim.worlds.world import open_world
from entropy_training.evaluate import evaluate
from entropy_training.improvement.compare import compare
from entropy_training.improvement.findings import values_of
from entropy_training.robot_config import read_robot_config
from entropy_training.train import train

EXAMPLE = Path(__file__).parents[2] / "examples" / "robot-config.yaml"
BIG = {"mass": 0.08, "max_thrust": 0.5, "arm": 0.07}


def aloft(worlds, name, constants):
    world = open_world(worlds, name, 1, 0, constants=constants)
    world.reset()
    robots, frame = world.robots, world.frame
    robots["position"], robots["mass"], robots["inertia"], robots["noise"] = (0, 0, 2), frame.mass, frame.inertia, 0
    return world


@pytest.mark.parametrize("name", ["batched", "pybullet"])
def test_a_quadrotor_accelerates_as_its_constants_say(name):
    world, speeds = aloft(quadrotor.WORLDS, name, BIG | {"inertia_x": 1e-4}), np.array([[0, 0, MAX_SPEED, MAX_SPEED]])
    world.robots["rotors"] = world.robots["commands"] = speeds
    state = world.step(speeds)[0]
    assert world.robots["velocity"][0, 2] / 0.01 == pytest.approx(2 * 0.5 / 0.08 - 9.81, rel=0.02)
    assert state[10] / 0.01 == pytest.approx(2 * 0.5 * 0.07 / math.sqrt(2) / 1e-4, rel=0.01)


def test_thrust_by_rates_is_in_true_newtons():
    world = aloft(rates_task.WORLDS, "batched", BIG)
    world.robots["thrust_scale"], world.robots["rotors"] = 1, world.frame.hover_speed
    for _ in range(100):
        world.step(np.array([[0.08 * 9.81, 0, 0, 0]]))
    before = world.robots["velocity"][0, 2]
    world.step(np.array([[0.08 * 9.81, 0, 0, 0]]))
    assert abs(world.robots["velocity"][0, 2] - before) / 0.01 < 0.3


@pytest.mark.parametrize("name", ["batched", "pybullet"])
def test_a_slow_car_turns_by_its_wheelbase_and_lock(name):
    world = open_world(WORLDS, name, 1, 0, constants={"mass": 10, "wheelbase": 0.5, "max_steering": 0.6})
    world.reset()
    world.robots["trim"] = world.robots["noise"] = 0
    for _ in range(100):
        state = world.step(np.array([[1.0, 0.7]]))[0]
    assert state[12] / state[7] == pytest.approx(math.tan(0.6) / 0.5, rel=0.04)


@pytest.mark.slow
def test_a_car_with_the_steering_limits_of_a_stock_f1tenth_trains_and_is_asked_only_for_bends_it_can_take(tmp_path):
    limits = {"max_steering": 0.31, "max_steering_right": 0.26}
    world = open_world(WORLDS, "batched", 2, 0, constants=limits)
    world.reset()
    for _ in range(50):
        world.step(np.array([[1.0, 0], [-1.0, 0]]))
    assert world.robots["steering"] == pytest.approx([0.31, -0.26], abs=1e-3)

    policy = train("vehicle", robot_config=limits, out=tmp_path, progress=False, monitor=False).policy
    scores = evaluate(policy, episodes=3, world="batched")
    assert scores["rmse_m"] < 0.02

    controller, world = (
        Controller(policy, None, constants=limits),
        open_world(WORLDS, "batched", 1, 0, constants=limits),
    )
    controller.follow(goal_track("goal", (0, -2.4, math.pi)))  # half a turn to the right at the usual radius of 1.2 m
    sensed, errors = world.reset(), []
    for step in range(700):
        controller.step(sensed[0].tolist(), step * 20_000_000)
        sensed = world.step(controller.command[None])
        errors.append(abs(controller.control.memories[0]["lateral_error"]))
    assert max(errors) < 0.08 and sensed[0, :2] == pytest.approx([0, -2.4], abs=0.15)
    controller.follow(Track("left", rows_along((0, 0, 0), np.full(120, 0.8), 1.0), closed=False))
    with pytest.raises(InputError, match=r"turns right inside the car's 1\.37 m radius"):
        controller.follow(Track("right", rows_along((0, 0, 0), np.full(120, -0.8), 1.0), closed=False))


def test_a_brushless_crazyflie_that_hovers_on_a_third_of_its_thrust_trains(tmp_path):
    brushless = {"mass": 0.039, "max_thrust": 0.3013}
    trained = train("quadrotor", robot_config=brushless, steps=2048, out=tmp_path, monitor=False)
    assert trained.updates and load_policy(trained.policy).metadata.constants == brushless


@pytest.mark.slow
def test_the_policy_carries_its_constants_to_every_later_command(tmp_path):
    trained = train("quadrotor", robot_config=EXAMPLE, out=tmp_path, progress=False, monitor=False)
    policy = load_policy(trained.policy)
    assert policy.metadata.constants == trained.config["constants"] == {"mass": 0.0379, "max_thrust": 0.18}
    scores = evaluate(trained.policy, episodes=5)
    assert scores["rmse_m"] < 0.005 and scores["classical"]["rmse_m"] < 0.01
    robot, constants = robot_of(policy), policy.metadata.constants
    weak = values_of(robot, np.zeros(len(robot.parameters.identifiable))) | {"motor_front_left": 0.45}
    assert "takes 52%" in robot.repair.infeasible(weak, None, constants)
    assert robot.make_task(1, 0, constants=constants).spec.constants == constants
    with pytest.raises(InputError, match="different constants"):
        compare("quadrotor-ppo", trained.policy)
    with pytest.raises(InputError, match="cannot change"):
        train("quadrotor", robot_config={"mass": 0.03}, out=tmp_path, resume=True)
    resumed = train("quadrotor", out=tmp_path, resume=True, progress=False, monitor=False)
    assert load_policy(resumed.policy).metadata.constants == policy.metadata.constants


def test_gymnasium_takes_constants():
    environment = gymnasium.make("entropy_sim:entropy/vehicle-v0", constants={"mass": 1.0})
    environment.reset(seed=0)
    assert 0.9 <= environment.unwrapped._task.world.robots["mass"][0] <= 1.1


def test_a_file_of_format_1_is_for_our_robot_as_it_then_was(altered_policy):
    assert load_policy(altered_policy(format_version=1)).metadata.constants == {"motor_lag": 1 / 6.887}


def test_a_file_may_be_typed_loosely(tmp_path):
    (path := tmp_path / "car.yaml").write_bytes(b"\xef\xbb\xbf# mine\r\n\r\nMass: 2\r\ninertia_z: 2e-2\r\n")
    assert read_robot_config(path, "vehicle") == {"mass": 2, "inertia_z": 0.02}


@pytest.mark.parametrize(
    ("task", "text", "cause"),
    [
        ("quadrotor", "arm: 0.05\nmass: 38", "line 2: mass must be from 0.015 to 2.5 kg, not 38"),
        ("quadrotor", "mass: 0.045", "line 1: hovering would take 92%"),
        ("quadrotor", "mass: .nan", "line 1: mass must be"),
        ("quadrotor", "mass: 0,038", "line 1: mass: .*valid number"),
        ("quadrotor", "\nwheelbase: 0.3", "line 2: the quadrotor has no constant 'wheelbase'"),
        ("quadrotor", "max_thrust: 0.5\nmass: 0.03", "line 2: hovering would take 15%"),
        ("quadrotor", "rate_kp: 200", "line 1: the quadrotor has no constant 'rate_kp'"),
        ("vehicle", "wheelbase: 0.5\nmax_steering_right: 0.2", "line 2: .*max_steering_right of 0.28 rad"),
        ("vehicle", "mass = 2", "expected `key: value` entries"),
        ("vehicle", "mass: 2\nMass: 3", "line 1: mass is given twice"),
        ("vehicle", "\nMass: 2000", "line 2: mass must be"),
        ("vehicle", "mass: 2\nwheelbase:", "line 2: wheelbase has no value"),
        ("CartPole-v1", "mass: 1", "has no constants"),
    ],
)
def test_a_bad_config_is_refused_by_its_line_before_any_work(tmp_path, task, text, cause):
    (path := tmp_path / "robot.yaml").write_text(text)
    with pytest.raises(InputError, match=f"robot.yaml:.*{cause}"):
        train(task, robot_config=path, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_heavy_weak_quadrotor_learns_to_fly_by_rates(tmp_path):
    config = {"mass": 2.5, "arm": 0.35, "max_thrust": 10.0, "motor_lag": 0.08}
    trained = train("quadrotor-rates", robot_config=config, steps=1_000_000, out=tmp_path / "run", monitor=False)
    scores = evaluate(trained.policy, world="batched", monitor=False)
    assert scores.failure_rate == 0 and scores.rmse_m < scores.classical.rmse_m
