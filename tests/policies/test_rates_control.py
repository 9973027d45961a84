from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from entropy_policies.policy import load_policy
from entropy_policies.quadrotor.control import Control, Descent
from entropy_policies.quadrotor.rates_control import RatesControl
from entropy_policies.quadrotor.spec import QUADROTOR_RATES
from entropy_sim.catalogue import make_task
from entropy_sim.errors import InputError
from entropy_sim.faults import parse_faults
from entropy_sim.quadrotor.airframe import CRAZYFLIE
from entropy_sim.quadrotor.constants import REST_HEIGHT
from entropy_sim.quadrotor.forces import speed_for
from entropy_sim.quadrotor.rates_world import BatchedRatesWorld
from entropy_sim.references.course import from_the_floor, load_reference, resting_setpoint
from entropy_training.calibration.rollouts import random_rollout
from entropy_training.evaluate import evaluate
from entropy_training.train import train

POLICY = "quadrotor-rates"
STATELESS = Path(__file__).parents[1] / "released/policies/quadrotor-rates-ppo.onnx"


def test_the_shipped_policy_and_the_fallback_fly_crazyswarms_figure_eight(shared):
    scores = evaluate(POLICY, reference=shared / "data/tracks/crazyswarm/figure8.csv", episodes=4, monitor=False)
    assert scores["rmse_m"] < 0.03 and scores["classical"]["rmse_m"] < 0.03 and not scores["failure_rate"]


@pytest.mark.parametrize("fault", ["wind=5@4", "push=2@4", "latency=0.04@4", "latency=0.1@4"])
def test_no_robot_crashes_under_a_fault(fault):
    scores = evaluate(POLICY, world="batched", episodes=16, fault=fault)
    assert not scores["failure_rate"] and scores["rmse_m"] < 0.2


def test_it_sees_and_commands_what_training_would():
    with closing(make_task("quadrotor-rates", 1, 0)) as task:
        control, episodes = RatesControl(load_policy(STATELESS), monitored=False), task._episodes
        task.reset()
        # Training draws what it remembers of the flight so far. Give it the control step's first look instead.
        control.reset(CRAZYFLIE.hover_speed)
        control._observe(task.world.states, task._laps[episodes["lap"], episodes["row"]])
        task._memories[:], observations = control.memories, control.observations.copy()
        control.reset(CRAZYFLIE.hover_speed)
        for _ in range(200):
            commands = control.step(task.world.states, task._laps[episodes["lap"], episodes["row"]])
            assert control.observations == pytest.approx(observations, abs=1e-6)
            observations, _, terminated, _ = task.step(control.actions)
            assert commands == pytest.approx(task._commands) and not terminated


def test_each_kind_of_control_refuses_the_others_policy():
    for kind, name in [(RatesControl, "quadrotor"), (Control, POLICY)]:
        with pytest.raises(InputError, match="quadrotor-rates"):
            kind(load_policy(name))


def test_no_rate_is_commanded_until_it_has_left_the_floor_wherever_that_is():
    control, setpoints = RatesControl(None), resting_setpoint(np.array([0.2, 0, 0.3]), 0.5)[None]
    control.reset()
    for height, turns in [(0.06, False), (0.07, False), (0.08, True), (0.06, True)]:
        command = control.step(np.array([[0, 0, height, 1, *[0] * 9]]), setpoints)[0]
        assert command[0] > 0.3 and command[1:].any() == turns


@pytest.mark.parametrize(("mass", "scale"), [(0.035, 0.85), (0.029, 1.15)])
def test_the_controlled_stop_lands_the_weakest_and_the_strongest_robot(mass, scale):
    world, control, descent = BatchedRatesWorld(1, 0), RatesControl(load_policy(POLICY)), Descent(RatesControl)
    course = from_the_floor(load_reference("figure-eight"))
    states, robot = world.reset(), world.robots[0]
    robot["mass"], robot["thrust_scale"] = mass, scale
    control.reset()
    for step in range(760):
        world.step(control.step(states, course.at(step)[None]))
    assert np.linalg.norm(robot["velocity"]) > 1 and robot["position"][2] > 0.9
    descent.begin(states[0], control.commands[0].copy())
    while (command := descent.command(states[0])) is not None:
        speed = np.linalg.norm(robot["velocity"])
        world.step(command[None])
    assert speed < 1 and robot["position"][2] < REST_HEIGHT + 0.03 and not robot["crashed"]


def test_the_controlled_stop_lands_under_a_delay_that_it_has_yet_to_estimate():
    crashes = 0
    for seed in range(8):
        world, descent = BatchedRatesWorld(1, seed, parse_faults("latency=0.2")), Descent(RatesControl)
        states, robot = world.reset(), world.robots[0]
        robot["position"][2], robot["velocity"][0] = 1.0, 1.2
        hover = np.array([9.81 * robot["mass"] / robot["thrust_scale"], 0, 0, 0])
        robot["rotors"], robot["commands"] = speed_for(hover[0] / 4), hover
        descent.begin(world.step(hover[None])[0], hover)
        while (command := descent.command(states[0])) is not None:
            world.step(command[None])
        crashes += robot["crashed"]
    assert crashes <= 1


def test_a_ppo_policy_is_mirrored_so_that_sinking_does_not_make_it_roll(tmp_path):
    run = train("quadrotor-rates", algo="ppo", steps=20_000, out=tmp_path, progress=False, monitor=False)
    policy = load_policy(run.policy)
    names = [channel.name for channel in policy.metadata.observations]
    level = np.zeros((1, len(names)))
    level[0, names.index("reference_lift_z")] = 9.81
    moved = policy(level + 0.01 * np.eye(len(names)))["action"] != policy(level.repeat(len(names), axis=0))["action"]
    expected = {"position_error_z": 0, "velocity_error_y": 1, "rate_error_x": 1, "reference_jerk_x": 2}
    for name, action in (expected | {"heading_error": 3, "extra_lift": 0, "recent_rate_command_z": 3}).items():
        assert moved[names.index(name)].nonzero()[0].tolist() == [action]


def test_the_slowest_and_weakest_robots_fly_random_laps_without_ringing():
    def weaken(episodes):
        robots = episodes.world.robots
        if not robots["steps"].any():
            robots["mass"], robots["thrust_scale"], robots["inertia"] = 0.034, 0.86, 1.2 * np.array(CRAZYFLIE.inertia)
            robots["motor_lag"] = 0.174

    result, _ = random_rollout(
        QUADROTOR_RATES, load_policy(POLICY), 64, [0], (), 1500, record=["signals"], on_step=weaken
    )
    errors = result.trajectories["signals"][300:, :, 4]  # of the rates, after take-off
    assert np.sqrt((errors**2).mean(axis=0)).max() < 0.8 and not result.failed.any()
    assert (errors > 2).sum(axis=0).max() < 15  # steps: a jolt, and less than half a period of the ringing
