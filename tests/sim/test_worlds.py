import math
from contextlib import closing
from pkgutil import resolve_name
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from transforms3d.euler import euler2quat
from transforms3d.quaternions import axangle2quat, qmult, quat2mat

from entropy_sim import rotations
from entropy_sim.errors import InputError
from entropy_sim.faults import Fault, parse_faults
from entropy_sim.quadrotor import constants as c
from entropy_sim.quadrotor.airframe import CRAZYFLIE
from entropy_sim.quadrotor.forces import MAX_SPEED, MIN_SPEED, speed_for, thrust_at
from entropy_sim.quadrotor.task import WORLDS
from entropy_sim.worlds.world import open_world


@pytest.fixture(params=["batched", "pybullet"])
def aloft(request):
    """Makes nominal robots at 4 m, in each kind of world."""
    made = []

    def make(*faults, rotors=0.0, noise=0):
        world = open_world(WORLDS, request.param, 1, 0, parse_faults([f"noise={noise}", *faults]))
        world.reset()
        robots = world.robots
        robots["mass"], robots["inertia"], robots["position"] = c.MASS, c.INERTIA, (0, 0, 4)
        robots["motor_lag"] = c.MOTOR_LAG
        robots["rotors"] = robots["commands"] = rotors
        made.append(world)
        return world

    yield make
    for world in made:
        world.close()


def advance(world, steps, speeds=0.0):
    for _ in range(steps):
        states = world.step(np.full((len(world.robots), 4), speeds, float))
    return states[0]


def test_rotor_limits_match_the_source():
    rpm = np.array([MIN_SPEED, CRAZYFLIE.hover_speed, MAX_SPEED]) * 60 / math.tau
    assert 2.4583e-10 * rpm**2 - 5.3822e-7 * rpm == pytest.approx([0.0128, 0.0319 * 9.81 / 4, 0.12])
    assert thrust_at(speed_for(0.05)) == pytest.approx(0.05)


def test_urdf_repeats_the_constants():
    link = ElementTree.parse(c.URDF).find("link")
    assert float(link.find("inertial/mass").get("value")) == c.MASS
    assert tuple(float(link.find("inertial/inertia").get(key)) for key in ("ixx", "iyy", "izz")) == c.INERTIA
    assert float(link.find("collision/geometry/box").get("size").split()[2]) == 2 * c.REST_HEIGHT


def test_free_fall_without_drag_reaches_g(aloft):
    world = aloft()
    world.robots["mass"], world.robots["position"] = 1e6, (0, 0, 20)  # so heavy that the modelled drag is nothing
    advance(world, 100)
    assert world.robots["velocity"][0, 2] == pytest.approx(-9.81, rel=0.005)


def test_a_torque_free_spin_holds(aloft):
    world = aloft()
    world.robots["rates"] = (0, 0, 5)
    assert advance(world, 60)[10:] == pytest.approx((0, 0, 5), abs=1e-6)


def test_a_wild_tumble_stays_finite(aloft):
    world = aloft()
    world.robots["rates"], world.robots["position"] = (90, 60, 90), (0, 0, 1000)
    assert np.isfinite(advance(world, 1000)).all()


def test_hover_speed_holds_height_and_drag_slows_exponentially(aloft):
    world = aloft(rotors=CRAZYFLIE.hover_speed)
    world.robots["velocity"] = (1, 0, 0)
    sensed = advance(world, 100, CRAZYFLIE.hover_speed)
    assert sensed[2] == pytest.approx(4, abs=1e-6)
    assert sensed[7] == pytest.approx(math.exp(-0.01472 / 0.0319), rel=0.002)


@pytest.mark.parametrize(("faults", "delay"), [((), 1), (("latency=0.04",), 5)])
def test_a_command_acts_after_the_delay_with_the_motor_lag(aloft, faults, delay):
    world = aloft(*faults)
    advance(world, delay, 2000)
    assert not world.robots["rotors"].any()
    advance(world, 15, 2000)
    assert world.robots["rotors"] == pytest.approx(2000 * (1 - math.exp(-0.15 / 0.045)))


def test_commands_are_held_to_the_thrust_limits_and_nan_is_off(aloft):
    world = aloft()
    advance(world, 2, [1e9, 1, 0, np.nan])
    assert world.robots["targets"][0] == pytest.approx([MAX_SPEED, MIN_SPEED, 0, 0])


def test_the_front_right_rotor_rolls_left_pitches_up_and_yaws_clockwise(aloft):
    rates = advance(aloft(rotors=CRAZYFLIE.hover_speed), 5, CRAZYFLIE.hover_speed + np.array([200, 0, 0, 0]))[10:]
    assert (rates < 0).all()


@pytest.mark.parametrize(
    ("fault", "velocity"),
    [
        ("payload=0.25", (0, 0, -0.2 * 9.81 * 0.01)),
        ("wind=2", (2 * 0.01472 / 0.0319 * 0.01, 0, 0)),
        ("push=1", (0, 1, 0)),
    ],
)
def test_faults_begin_on_time_with_their_size(aloft, fault, velocity):
    world = aloft(f"{fault}@0.2", rotors=CRAZYFLIE.hover_speed)
    assert advance(world, 20, CRAZYFLIE.hover_speed)[7:10] == pytest.approx((0, 0, 0), abs=1e-9)
    assert advance(world, 1, CRAZYFLIE.hover_speed)[7:10] == pytest.approx(velocity, rel=0.01, abs=1e-9)


def test_a_weak_motor_loses_its_share_of_thrust(aloft):
    sensed = advance(aloft("motor=0.6", rotors=CRAZYFLIE.hover_speed), 1, CRAZYFLIE.hover_speed)
    assert sensed[9] == pytest.approx(-0.1 * 9.81 * 0.01, rel=0.01)


def test_velocity_and_rates_are_sensed_in_the_body_frame(aloft):
    world = aloft(rotors=CRAZYFLIE.hover_speed)
    attitude = euler2quat(0, 0, math.pi / 2)
    world.robots["attitude"], world.robots["velocity"] = attitude, (1, 0, 0)
    world.robots["rates"] = quat2mat(attitude).T @ (1, 0, 0)
    assert advance(world, 1, CRAZYFLIE.hover_speed)[7:] == pytest.approx((0, -1, 0, 0, -1, 0), abs=0.02)
    # It did turn about world x.
    assert quat2mat(world.robots["attitude"][0])[:, 2] == pytest.approx((0, -0.01, 1), abs=1e-3)


def test_a_tilted_attitude_is_reported_w_first(aloft):
    world, attitude = aloft(), euler2quat(*np.radians([20, -10, 90]))
    world.robots["attitude"] = attitude
    assert abs(advance(world, 1)[3:7] @ attitude) == pytest.approx(1)


@pytest.mark.parametrize(("height", "crashes"), [(0.05, False), (1.0, True)])
def test_a_hard_landing_is_a_crash_and_a_soft_one_is_not(aloft, height, crashes):
    world = aloft()
    world.robots["position"] = (0, 0, height)
    assert advance(world, 150)[2] == pytest.approx(c.REST_HEIGHT, abs=0.003)
    assert world.robots["crashed"][0] == crashes


def test_leaving_the_flight_volume_is_a_crash(aloft):
    world = aloft(rotors=CRAZYFLIE.hover_speed)
    world.robots["position"] = (10.1, 0, 1)
    advance(world, 1, CRAZYFLIE.hover_speed)
    assert world.robots["crashed"][0]


def test_noise_and_builds_have_their_stated_spread():
    world = open_world(WORLDS, "batched", 20_000, 0)
    sensed, robots = world.reset(), world.robots
    sigmas = [0.002] * 3 + [0] + [math.radians(0.5) / 2] * 3 + [0.02] * 6
    assert sensed.std(axis=0) == pytest.approx(sigmas, rel=0.03, abs=5e-5)
    lag = robots["motor_lag"]
    for shares, spread in [(robots["mass"] / c.MASS, 0.1), (robots["inertia"] / c.INERTIA, 0.2), (lag / 0.045, 1 / 3)]:
        assert (shares.min(), shares.max()) == pytest.approx((1 - spread, 1 + spread), abs=0.002)


def test_the_two_worlds_fly_alike():
    worlds = [
        open_world(WORLDS, name, 4, 1, parse_faults(["payload=0.1@0.2 push=1@0.4"])) for name in ("batched", "pybullet")
    ]
    for world in worlds:
        world.reset()
        world.robots["position"], world.robots["rotors"] = (0, 0, 4), CRAZYFLIE.hover_speed
    for commands in np.random.default_rng(0).normal(CRAZYFLIE.hover_speed, 200, (70, 4, 4)):
        first, second = (world.step(commands) for world in worlds)
    worlds[1].close()
    assert np.abs(first[:, 10:]).max() > 1
    assert np.delete(first, range(3, 7), 1) == pytest.approx(np.delete(second, range(3, 7), 1), abs=1e-4)
    assert np.abs((first[:, 3:7] * second[:, 3:7]).sum(axis=1)) == pytest.approx(1)


def test_a_robot_does_not_depend_on_its_batch():
    assert np.array_equal(
        open_world(WORLDS, "batched", 1, 5).reset()[0], open_world(WORLDS, "batched", 9, 5).reset()[0]
    )


angles = st.tuples(*[st.floats(-3, 3)] * 3)


@settings(deadline=None, derandomize=True, max_examples=50)
@given(angles, angles)
def test_kernel_rotations_agree_with_transforms3d(euler, direction):
    attitude, turn = euler2quat(*euler), 0.03 * np.array(direction) + 1e-3
    axes = rotations.axes_of(tuple(attitude))
    assert rotations.to_world(axes, direction) == pytest.approx(quat2mat(attitude) @ direction)
    assert rotations.to_body(axes, direction) == pytest.approx(quat2mat(attitude).T @ direction)
    expected = qmult(attitude, axangle2quat(turn, np.linalg.norm(turn)))
    assert rotations.turned(tuple(attitude), tuple(turn)) == pytest.approx(expected, abs=1e-5)


def test_faults_are_parsed_from_lists_and_joined_text():
    assert parse_faults(["Motor=0.7@3, wind=2", ""]) == (Fault("motor", 0.7, 3), Fault("wind", 2, 0))


@pytest.mark.parametrize(
    "text", ["engine=1", "motor", "motor=x", "motor=2", "motor=nan", "wind=1@-1", "latency=1", "push=1@"]
)
def test_a_bad_fault_is_refused_by_name(text):
    with pytest.raises(InputError, match=f"fault '{text}'"):
        parse_faults([text])


@pytest.mark.parametrize(
    ("kind", "command", "tolerance"),
    [("quadrotor", [1e5] * 4, 0), ("vehicle", [0.2, 2.0], 1e-6), ("opencat", [0.3] * 8, 1e-3)],
)
def test_robots_move_alike_however_many_clients_hold_them(monkeypatch, kind, command, tolerance):
    """Only the order of contacts differs, and with it their rounding."""
    ends = []
    for per_client in (3, 2):
        monkeypatch.setattr("entropy_sim.worlds.bullet.PER_CLIENT", per_client)
        with closing(resolve_name(f"entropy_sim.{kind}.bullet_world:BulletWorld")(3, 0)) as world:
            world.reset()
            start = world.robots["position"].copy()
            for _ in range(60):
                world.step(np.tile(command, (3, 1)))
            ends.append(world.robots["position"].copy())
    assert np.abs(ends[0] - ends[1]).max() <= tolerance and (np.linalg.norm(ends[1] - start, axis=1) > 0.005).all()
