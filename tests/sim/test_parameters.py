"""One table serves robot configs, domain randomization and faults, in every world."""

from contextlib import closing

import numpy as np
import pytest

from entropy_policies.registry import robot_spec
from entropy_sim.errors import InputError
from entropy_sim.faults import KINDS, parse_faults
from entropy_sim.opencat.body import LIMBS_MASS
from entropy_sim.opencat.constants import STAND

ROBOTS = ["quadrotor", "quadrotor-rates", "vehicle", "opencat"]


def stepped(name, steps=1, count=400, faults="", constants=None, world="batched", **randomization):
    """The records of robots that were drawn, and then stepped at rest."""
    spec = robot_spec(name)
    opened = spec.open_world(world, count, 0, parse_faults(faults), constants or {}, randomization=randomization)
    with closing(opened):
        opened.reset()
        for _ in range(steps):
            opened.step(np.tile(STAND if name == "opencat" else [0.0] * len(spec.actuators.names), (count, 1)))
    return opened.robots


def span(values):
    return pytest.approx((values.min(), values.max()), abs=0.03 * np.ptp(values) + 1e-12)


@pytest.mark.parametrize("name", ROBOTS)
def test_a_table_agrees_with_the_record_and_the_faults(name):
    table, robots = robot_spec(name).parameters, stepped(name, 0, 1)
    assert set(table.faults) <= set(KINDS)
    for one in table.values():
        assert all(values.dtype == float for values, _ in one.targets(robots))
        assert not one.randomization or one.randomization[0] <= one.nominal <= one.randomization[1]
    assert all(one.description.format(one.healthy) and one.effects for one in table.identifiable)


def test_a_default_range_moves_with_the_config_and_a_given_one_replaces_it():
    assert span(stepped("vehicle")["mass"]) == (3.366, 4.114)
    assert span(stepped("vehicle", constants={"mass": 5})["mass"]) == (4.5, 5.5)
    assert span(stepped("vehicle", constants={"trim": 0.05})["trim"]) == (0.04, 0.06)
    assert span(stepped("vehicle", constants={"mass": 5}, mass=(2, 7))["mass"]) == (2, 7)


def test_narrowing_one_range_leaves_the_other_draws_as_they_were():
    usual, narrow = stepped("quadrotor"), stepped("quadrotor", mass=(0.03, 0.03))
    assert (narrow["mass"] == 0.03).all() and (narrow["inertia"] == usual["inertia"]).all()


def test_a_parameter_that_is_not_drawn_by_default_can_be_configured_and_randomized():
    robots = stepped("quadrotor", 3, constants={"motor_back_left": 0.9}, wind_y=(-2, 1), latency=(0.01, 0.05))
    assert (robots["strength"] == (1, 1, 0.9, 1)).all()
    assert span(robots["wind"][:, 1]) == (-2, 1) and span(robots["delay"]) == (2, 6)
    assert (robots["slot_mask"] >= 7).all()


@pytest.mark.parametrize(
    ("randomization", "cause"),
    [
        ({"mas": (1, 2)}, "the quadrotor has no parameter 'mas' to randomize; choose from mass,"),
        ({"arm": (0.04, 0.05)}, "no parameter 'arm' to randomize"),
        ({"mass": (8, 12)}, "range of mass must .* 2.5 kg, not from 8 to 12"),
        ({"mass": (0.04, 0.03)}, "range of mass must rise"),
        ({"wind_x": (0, np.nan)}, "range of wind_x"),
    ],
)
def test_a_bad_range_is_refused_by_name(randomization, cause):
    with pytest.raises(InputError, match=cause):
        stepped("quadrotor", **randomization)


def test_a_configured_latency_leaves_less_room_for_the_fault():
    with pytest.raises(InputError, match=r"0\.2 s at most"):
        stepped("quadrotor", faults="latency=0.25", constants={"latency": 0.1})


def test_a_later_fault_replaces_an_earlier_one_but_payloads_add_up():
    faults = "motor=0@0.01 motor=0.8@0.02 latency=0.02@0.02 latency=0.1 wind=5 wind=1@0.01 payload=1 payload=0.5@0.01"
    robots, healthy = stepped("quadrotor", 3, 1, faults), stepped("quadrotor", 3, 1)
    assert (robots["strength"][0, 0], robots["delay"][0], robots["wind"][0, 0]) == pytest.approx((0.8, 3, 1))
    assert robots["mass"] == pytest.approx(3 * healthy["mass"])


@pytest.mark.parametrize("world", ["stiff", "batched", "pybullet"])
def test_an_opencats_config_acts_in_every_world(world):
    def run(steps, **constants):
        return stepped("opencat", steps, 4, constants=constants, world=world)

    stock, heavy = run(0), run(0, mass=0.4, servo_torque=0.11, friction=0.4)
    assert (heavy["mass"] + heavy["head_mass"] + LIMBS_MASS).mean() == pytest.approx(0.4, abs=0.03)
    assert heavy["torques"] == pytest.approx(stock["torques"] / 2)
    assert heavy["friction"] == pytest.approx(stock["friction"] / 2)
    # While they stand up, slower servos are further from the stand.
    usual, slow = (np.abs(robots["angles"] - STAND).mean() for robots in (run(12), run(12, servo_lag=0.09)))
    assert slow > usual + 0.05
