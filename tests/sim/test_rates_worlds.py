import math
from contextlib import closing

import numpy as np
import pytest
from transforms3d.euler import euler2quat, quat2euler

from entropy_sim.catalogue import make_task
from entropy_sim.errors import InputError
from entropy_sim.faults import parse_faults
from entropy_sim.quadrotor import constants as c
from entropy_sim.quadrotor.airframe import CRAZYFLIE
from entropy_sim.quadrotor.forces import speed_for, thrust_at, wrench
from entropy_sim.quadrotor.interface import observe
from entropy_sim.quadrotor.rates_interface import MEMORY, SPEC, amend
from entropy_sim.quadrotor.rates_task import WORLDS
from entropy_sim.references.course import Course, load_reference, resting_setpoint
from entropy_sim.worlds.world import open_world

WEIGHT = c.MASS * c.GRAVITY


def aloft(name="batched", faults=(), yaw=0.0):
    world = open_world(WORLDS, name, 1, 0, parse_faults(faults))
    world.reset()
    robots = world.robots
    robots["position"], robots["attitude"] = (0, 0, 3), euler2quat(0, 0, yaw)
    robots["mass"], robots["thrust_scale"], robots["rotors"] = c.MASS, 1, CRAZYFLIE.hover_speed
    return world


def hold(world, command, steps):
    for _ in range(steps):
        world.step(np.array([command], float))
    return world.robots[0]


@pytest.mark.parametrize(("faults", "periods"), [((), 3), (["latency=0.02"], 5), (["latency=0.26"], 29)])
def test_a_command_takes_a_period_and_the_radios_20_ms(faults, periods):
    world = aloft(faults=faults)
    assert hold(world, [WEIGHT, 0, 0, 0], periods)["setpoint"][0] == 0
    assert hold(world, [WEIGHT, 0, 0, 0], 1)["setpoint"][0] == pytest.approx(WEIGHT)


def test_a_latency_beyond_the_history_is_refused():
    with pytest.raises(InputError, match=r"0\.26 s at most"):
        aloft(faults=["latency=0.3"])


def test_the_first_answer_to_a_rate_error_is_the_firmwares():
    world = aloft()
    world.robots["inertia"] = 1e6  # so that nothing turns
    thrusts = [thrust_at(speed) for speed in hold(world, [WEIGHT, math.radians(10), 0, 0], 4)["targets"]]
    counts = (250 * 10 + 500 * 10 * c.PERIOD) / 2
    assert thrusts == pytest.approx(WEIGHT / 4 + np.array([-1, -1, 1, 1]) * counts / 65535 * 0.12)


def test_thrust_is_off_by_the_robots_own_scale_and_capped_where_cflib_caps_it():
    world = aloft()
    world.robots["thrust_scale"] = 0.9
    robot, most = hold(world, [9, 0, 0, 0], 50), 0.12 * 60000 / 65535
    assert robot["targets"] == pytest.approx(speed_for(most))
    force, _ = wrench(world.frame, robot, ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)))
    assert force[2] + c.DRAG[2] * robot["velocity"][2] == pytest.approx(4 * 0.9 * most, rel=1e-3)
    assert not hold(world, [0, 1, 1, 1], 4)["targets"].any()


def test_the_heading_ends_at_the_integral_of_the_yaw_rate_across_the_wrap():
    world = aloft(yaw=3.0)
    hold(world, [WEIGHT, 0, 0, 0.5], 100)
    assert quat2euler(hold(world, [WEIGHT, 0, 0, 0], 300)["attitude"])[2] == pytest.approx(3.5 - math.tau, abs=0.03)


def test_both_worlds_follow_the_rates_alike():
    ends = []
    for name in ("pybullet", "batched"):
        with closing(aloft(name)) as world:
            assert hold(world, [WEIGHT, 0.4, -0.3, 0], 70)["rates"][:2] == pytest.approx((0.4, -0.3), abs=0.03)
            ends.append(world.truth(0))
    assert ends[0] == pytest.approx(ends[1], abs=2e-3)


def test_errors_are_level_with_the_floor_and_turn_with_the_heading():
    sensed = np.array([0, 0, 1, *euler2quat(0.3, -0.2, math.pi / 2), *[0] * 6])
    memory, observation = np.zeros(1, MEMORY)[0], np.zeros(len(SPEC.observations), np.float32)
    observe(CRAZYFLIE, memory, sensed, resting_setpoint(np.array([0.1, 0, 1.2]), 0), observation)
    amend(memory, sensed, observation)
    assert observation[:3] == pytest.approx((0, -0.1, 0.2), abs=1e-6)


def test_training_draws_delays_and_thrust_maps_and_a_reset_leaves_the_others_alone():
    task = make_task("quadrotor-rates", 500, 0)
    task.reset()
    robots = task.world.robots
    assert np.percentile(robots["delay"], [0, 100]) == pytest.approx((1, 5), abs=0.1)
    before = task.step(np.full((500, 4), 0.1)).observations.copy()  # the envelope's draws come with the first step
    assert np.percentile(robots["thrust_scale"], [0, 100]) == pytest.approx((0.85, 1.8), abs=0.03)
    after = task.reset(np.arange(500) == 0)
    assert (after[1:] == before[1:]).all() and (after[0] != before[0]).any()


@pytest.mark.parametrize(("height", "hover"), [(c.REST_HEIGHT, 0.4), (1.5, 1.5)])
def test_here_stays_above_its_start(height, hover):
    course = Course(resting_setpoint(np.array([3, -2, height]), 2.0), load_reference("here"))
    for step in range(0, 2000, 10):
        assert course.at(step)[[0, 1, 15]] == pytest.approx((3, -2, 2))
    assert course.at(2000)[2] == pytest.approx(hover)
