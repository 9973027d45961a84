"""The quadrotor's classical controllers, which are also the fallback, at the ends of the envelope."""

import numpy as np
import pytest

from entropy_policies.quadrotor.gains import BY_MOTORS
from entropy_policies.registry import robot_spec
from entropy_sim.faults import parse_faults
from entropy_sim.quadrotor.airframe import CRAZYFLIE, airframe
from entropy_sim.references.curves import figure_eight, hover
from entropy_training.rollout import rollout

TASKS = {"quadrotor": 0.03, "quadrotor-rates": 0.07}  # the envelope's longest delay


def fly(task, faults, count=16, constants=None, reference=None):
    robot = robot_spec(task)
    control = robot.open_control(None, count, False, constants or {})
    episodes = robot.episodes(control, reference or figure_eight(), parse_faults(faults))
    return rollout(robot, episodes, "batched", 0)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    "faults", ["thrust=0.85", "thrust=1.8", "lag=0.18", "lag=0.03,latency={}", "wind=9@4", "motor=0.8@4", "push=3@4"]
)
def test_no_robot_crashes_at_the_end_of_a_range(task, faults):
    flown = fly(task, faults.format(TASKS[task]))
    assert not flown.failed.any() and np.median(flown.errors) < 0.25


@pytest.mark.parametrize("faults", ["thrust=1.6,latency=0.03@4", "thrust=1.8,lag=0.03,latency=0.01"])
def test_strong_and_quick_rotors_with_a_delay_do_not_make_it_oscillate(faults):
    flown = fly("quadrotor", faults)
    assert not flown.failed.any() and np.median(flown.errors) < 0.05


def test_the_gains_follow_the_motor_lag_from_the_stock_ones_to_the_slow_ones():
    assert BY_MOTORS.of(CRAZYFLIE) == pytest.approx(BY_MOTORS.stock)
    assert BY_MOTORS.of(airframe({"motor_lag": BY_MOTORS.slow.lag})) == pytest.approx(BY_MOTORS.slow)
    assert BY_MOTORS.slow.tilt < BY_MOTORS.of(airframe({"motor_lag": 0.08})).tilt < BY_MOTORS.stock.tilt


def test_noise_does_not_keep_a_large_and_sluggish_robot_on_the_floor():
    flown = fly("quadrotor", "", 8, {"mass": 2.5, "arm": 0.5, "max_thrust": 9.5, "motor_lag": 0.08}, hover())
    assert not flown.failed.any() and flown.errors.max() < 0.03


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("faults", ["lag=0.18", "thrust=1.8", "motor=0.8@2"])
@pytest.mark.parametrize("seed", range(2))
def test_a_drivers_stop_lands_a_robot_that_it_knows_nothing_about(task, faults, seed):
    robot = robot_spec(task)
    control, stop = robot.open_control(None), robot.controlled_stop({})
    episodes = robot.episodes(control, figure_eight(), parse_faults(faults))
    episodes.steps = 760
    rollout(robot, episodes, "batched", seed)
    world = episodes.world
    assert world.robots["position"][0, 2] > 0.8
    stop.begin(world.states[0], control.commands[0].copy())
    while (command := stop.command(world.states[0])) is not None:
        world.step(command[None])
    assert world.robots["position"][0, 2] < 0.1 and not world.robots["crashed"][0]
