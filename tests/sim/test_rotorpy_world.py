import sys
from importlib.util import find_spec

import numpy as np
import pytest

from entropy_policies.quadrotor.episodes import TrajectoryEpisodes
from entropy_policies.registry import robot_spec
from entropy_sim.errors import InputError
from entropy_sim.faults import parse_faults
from entropy_sim.references.curves import hover
from entropy_training.rollout import rollout

needs_rotorpy = pytest.mark.skipif(not find_spec("rotorpy"), reason="needs the `rotorpy` extra")
MASS, K_ETA, LAG, GRAVITY = 0.03, 2.3e-8, 0.072, 9.81  # RotorPy's
HOVER = np.sqrt(MASS * GRAVITY / 4 / K_ETA)


def aloft(name="rotorpy", faults="", task="quadrotor", **constants):
    world = robot_spec(task).open_world(name, 1, 0, parse_faults(faults), constants)
    world.reset()
    world.robots["position"][:, 2], world.robots["rotors"] = 3, HOVER
    world.robots["commands"] = HOVER if task == "quadrotor" else (MASS * GRAVITY, 0, 0, 0)
    return world


def hold(world, command, steps):
    for _ in range(steps):
        world.step(np.full((1, 4), command, float))
    return world.robots[0]


def test_without_the_extra_it_says_which_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "rotorpy.vehicles.crazyflie_params", None)
    with pytest.raises(InputError, match="needs this project's `rotorpy` extra"):
        aloft()


@needs_rotorpy
@pytest.mark.parametrize(
    ("faults", "constants", "lift"),
    [
        ("", {}, 1),
        ("payload=0.25", {}, 0.8),
        ("thrust=1.5", {}, 1.5),
        ("motor=0.6", {}, None),
        ("", {"mass": 0.04, "max_thrust": 0.24}, 1.5),
    ],
)
def test_it_has_rotorpys_mass_and_thrust_but_for_faults_and_configs(faults, constants, lift):
    robot = hold(aloft(faults=faults, **constants), HOVER, 1 if lift else 10)
    if lift:
        assert robot["velocity"][2] == pytest.approx(0.01 * GRAVITY * (lift - 1), abs=1e-4)
    else:  # the front right sinks
        assert robot["rates"][0] > 0.5 and robot["rates"][1] > 0.5


@needs_rotorpy
@pytest.mark.parametrize(("faults", "lag", "waited"), [("", LAG, 1), ("lag=0.03,latency=0.03", 0.03, 4)])
def test_rotors_follow_a_command_after_its_delay(faults, lag, waited):
    speeds = hold(aloft(faults=faults), HOVER + 100, 8)["rotors"]
    assert speeds == pytest.approx(HOVER + 100 * (1 - np.exp(-0.01 * (8 - waited) / lag)), abs=0.1)


@needs_rotorpy
@pytest.mark.parametrize("rotor", range(4))
def test_each_rotor_turns_it_the_way_that_ours_does(rotor):
    theirs, ours = (hold(aloft(name), HOVER + 200 * np.eye(4)[rotor], 5)["rates"] for name in ("rotorpy", "batched"))
    assert (theirs / ours > 0.5).all() and (theirs / ours < 2).all()


@needs_rotorpy
def test_its_own_rate_loop_follows_the_rates():
    robot = hold(aloft(task="quadrotor-rates"), (MASS * GRAVITY, 0.3, -0.2, 0.5), 70)
    assert robot["rates"] == pytest.approx((0.3, -0.2, 0.5), abs=0.02)


@needs_rotorpy
def test_the_classical_controller_takes_off_and_hovers_in_a_wind():
    robot = robot_spec("quadrotor")
    reference = hover((0, 0, 0.4), duration=1)
    result = rollout(robot, TrajectoryEpisodes(robot.open_control(None), reference, parse_faults("wind=2")), "rotorpy")
    assert not result.failed.any() and result.errors[0] < 0.05


@needs_rotorpy
def test_it_refuses_what_it_cannot_express_and_is_not_for_training():
    with pytest.raises(InputError, match="cannot express the constant 'rate_kp'"):
        aloft(task="quadrotor-rates", rate_kp=200)
    with pytest.raises(InputError, match="not for training"):
        robot_spec("quadrotor").open_world("rotorpy", 1, 0, (), {}, randomization={"mass": (0.03, 0.035)})
