import json
import math
from pathlib import Path

import numpy as np
import pytest

from entropy_policies.policy import load_policy
from entropy_policies.registry import robot_spec
from entropy_sim.alterations import Alterations
from entropy_sim.errors import InputError
from entropy_sim.worlds.world import COMMAND_HISTORY
from entropy_training.identification.changes import identify
from entropy_training.identification.dataset import read_dataset
from entropy_training.improvement.findings import describe, nearest_faults, values_of

RELEASED = Path(__file__).parents[2] / "released" / "policies"


@pytest.fixture
def bag(bag):
    """Stored policies fly, so that retraining the shipped ones changes no bag."""
    return lambda task, *faults, **options: bag(task, *faults, policy=RELEASED / f"{task}-ppo.onnx", **options)


def usual_reference(robot):
    references = robot.open_references()
    return references.load(references.default)


def healthy(robot):
    return values_of(robot, np.zeros(len(robot.parameters.identifiable)))


def finding(task, path):
    data = read_dataset(path, robot_spec(task), load_policy(RELEASED / f"{task}-ppo.onnx").metadata.constants)
    return describe(data, identify(data), usual_reference(data.robot))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "fault", "name", "change"),
    [
        ("quadrotor", "latency=0.035@3", "latency", 0.035),
        ("quadrotor", "payload=0.2@3", "payload", 0.2),
        ("quadrotor-rates", "motor=0.8@3", "motor_front_right", -0.2),
        ("vehicle", "friction=0.6@3", "friction", -0.4),
        ("vehicle", "steering=0.7@3", "steering", -0.3),
    ],
)
def test_finds_what_changed_and_when(bag, task, fault, name, change):
    found = finding(task, bag(task, fault))
    nominal = robot_spec(task).parameters[name].healthy
    assert list(found.changed) == [name]
    assert found.changed[name] - nominal == pytest.approx(change, rel=0.2)
    assert found.onset_s == pytest.approx(3, abs=0.5)
    assert found.explains_well and not found.beyond_help


def two_at_once(robots, seconds):
    if seconds >= 3:
        robots["strength"][:, 2], robots["wind"][:, 1] = 0.85, -3.0


@pytest.mark.slow
def test_finds_two_changes_that_no_fault_can_name(bag):
    found = finding("quadrotor", bag("quadrotor", meddle=two_at_once))
    assert found.changed == pytest.approx({"motor_back_left": 0.85, "wind_y": -3.0}, rel=0.05)


def test_finds_a_change_that_was_there_throughout(bag):
    found = finding("quadrotor", bag("quadrotor", "motor=0.85"))
    assert found.changed == pytest.approx({"motor_front_right": 0.85}, abs=0.03)
    assert found.words[0].startswith("Throughout, the front right rotor's thrust is 8")


@pytest.mark.slow
def test_finds_a_fault_that_comes_and_goes(bag):
    found = finding("quadrotor", bag("quadrotor", "motor=0.93@2.5..3.5", "motor=0.93@4.5..5.2"))
    assert found.changed == pytest.approx({"motor_front_right": 0.93}, abs=0.01)
    assert [found.onset_s, *found.switches_s] == pytest.approx([2.5, 3.5, 4.5, 5.2], abs=0.05)


@pytest.mark.slow
def test_finds_a_weak_rotor_that_the_rate_loop_hides_between_its_switches(bag):
    found = finding("quadrotor-rates", bag("quadrotor-rates", "motor=0.8@2.5..3.2", "motor=0.8@4..5"))
    assert found.changed == pytest.approx({"motor_front_right": 0.8}, abs=0.02) and found.explains_well
    assert [found.onset_s, *found.switches_s] == pytest.approx([2.5, 3.2, 4, 5], abs=0.05)


def test_a_fault_that_replaces_a_value_is_given_as_that_value(bag):
    """This robot's motors had a lag of their own before, so the ratio to that would be another number."""
    found = finding("quadrotor", bag("quadrotor", "lag=0.3@3", seconds=4.5))
    lag = load_policy(RELEASED / "quadrotor-ppo.onnx").metadata.constants["motor_lag"]
    assert found.changed == pytest.approx({"motor_lag": 0.3 / lag}, rel=0.08)
    assert found.onset_s == pytest.approx(3, abs=0.1) and not found.switches_s


@pytest.mark.slow
@pytest.mark.parametrize(("task", "name", "size"), [("quadrotor", "gust", 3.0), ("vehicle", "drift", 0.1)])
def test_takes_a_random_disturbance_for_no_change(bag, task, name, size):
    """A few seconds hold few independent gusts, and their mean is a steady force."""
    found = finding(task, bag(task, f"{name}={size}"))
    assert found.disturbances == pytest.approx({name: size}, rel=0.5) and found.explains_well and found.found
    assert found.changed.keys() <= {"wind_x", "wind_y", "payload"}


def test_a_light_car_with_a_large_inertia_is_healthy(bag):
    assert list(finding("vehicle", bag("vehicle", "steering=0.75@5", seconds=10.0, seed=102)).changed) == ["steering"]


def test_names_what_it_cannot_tell_apart(bag):
    """A loaded car is slow to reach its speed, and so is one with a slow speed loop."""
    found = finding("vehicle", bag("vehicle", "payload=0.5"))
    assert "speed_lag" in found.cannot_tell_apart["payload"] and "cannot tell that from" in found.words[1]


def test_blames_nothing_in_a_healthy_flight_whatever_its_notes_say(bag):
    found = finding("quadrotor", bag("quadrotor", stack=json.dumps({"fault": "motor=0.5@2"})))
    assert not found.found and found.explains_well and found.misfit == pytest.approx(1, abs=0.3)


@pytest.mark.slow
def test_tells_noise_and_an_impact_from_a_changed_body(bag):
    assert finding("quadrotor", bag("quadrotor", "noise=4@2")).changed == pytest.approx({"noise": 4}, rel=0.1)
    loud = finding("quadrotor", bag("quadrotor", "noise=15@5", seconds=10.0, seed=101))
    assert loud.changed == pytest.approx({"noise": 15}, rel=0.1) and loud.knock_mps is None
    knocked = finding("quadrotor", bag("quadrotor", "push=2@3"))
    assert not knocked.changed and knocked.knock_mps == pytest.approx(2, rel=0.1)


def test_bears_holes_and_a_quaternion_of_either_sign(bag):
    def edit(messages):
        for _, _, odom in [entry for entry in messages if entry[1] == "odom"][::2]:
            turn = odom.pose.pose.orientation
            turn.x, turn.y, turn.z, turn.w = -turn.x, -turn.y, -turn.z, -turn.w
        steps = [round(seconds * 100) for seconds, _, _ in messages]
        lost = [entry[1] == "applied" and (at < 5 or at % 20 == 0) for at, entry in zip(steps, messages, strict=True)]
        return [entry for entry, gone in zip(messages, lost, strict=True) if not gone]

    found = finding("quadrotor", bag("quadrotor", "motor=0.8@3", edit=edit))
    assert found.changed == pytest.approx({"motor_front_right": 0.8}, abs=0.04)
    assert found.explains_well


def wobbling(robots, seconds):
    robots["strength"][:, 1] = 1 + 0.1 * math.sin(9 * seconds)


@pytest.mark.slow
def test_says_when_no_parameter_explains_the_bag(bag):
    found = finding("quadrotor", bag("quadrotor", seconds=4.0, meddle=wobbling))
    assert not found.explains_well and "explains the bag badly" in " ".join(found.words)


def test_says_when_the_track_asks_for_more_grip_than_is_left(bag):
    assert "the tyres give 3." in finding("vehicle", bag("vehicle", "friction=0.35@3")).beyond_help


@pytest.mark.parametrize(
    ("task", "values", "cause"),
    [
        ("vehicle", {"steering": 0.37}, "the wheels reach 7"),
        ("vehicle", {"steering": 0.42, "friction": 0.5}, None),
        ("vehicle", {"friction": 0.39}, "lower its speeds by 20%"),
        ("quadrotor", {"payload": 0.45}, None),
        ("quadrotor-rates", {"payload": 0.45}, "a command of 95% of full thrust, and 92%"),
        ("quadrotor-rates", {"thrust": 2.6}, None),
        ("quadrotor-rates", {"thrust": 2.8}, "23.3% of full thrust, and a policy's least is 23.5%"),
        ("quadrotor", {"thrust": 3.0}, "a policy's least"),
        ("quadrotor", {"wind_x": 18.0, "wind_y": 18.0}, "hovering takes 102%"),
    ],
)
def test_knows_what_a_policy_cannot_reach(task, values, cause):
    robot = robot_spec(task)
    said = robot.repair.infeasible(healthy(robot) | values, usual_reference(robot), {})
    assert cause in said if cause else said is None


@pytest.mark.parametrize(
    ("task", "fault", "values"),
    [("vehicle", "payload=0.6", {"payload": 0.6}), ("quadrotor-rates", "latency=0.05", {"latency": 0.05})],
)
def test_a_parameter_does_what_its_fault_does(task, fault, values):
    robot = robot_spec(task)
    parameters, plain = robot.parameters.identifiable, robot.make_task(2, 0)
    plain.world.robots["slot_mask"] = COMMAND_HISTORY - 1
    faulted = type(plain)(2, 0, faults=[fault])
    deviations = np.array([[one.deviation(values.get(one.name, one.healthy)) for one in parameters]] * 2)
    plain.reset(), faulted.reset()
    Alterations(parameters, plain.world.robots.dtype, deviations).apply(plain.world.robots, np.arange(2))
    for action in np.random.default_rng(0).uniform(-1, 1, (20, 2, len(plain.spec.actions))):
        assert plain.step(action).observations == pytest.approx(faulted.step(action).observations, abs=1e-5)


@pytest.mark.parametrize(
    ("task", "values", "faults"),
    [
        ("quadrotor", {"motor_back_left": 0.8, "motor_front_left": 0.9, "inertia_x": 0.5}, ["motor=0.8"]),
        ("quadrotor", {"wind_x": -3, "wind_y": 4, "payload": -0.2, "latency": -0.01}, ["payload=-0.2", "wind=5"]),
        (
            "opencat",
            {"servo_right_back_knee": 0.1, "servo_speed": 0.05, "payload": -0.3},
            ["servo=0.1", "payload=-0.3"],
        ),
    ],
)
def test_one_fault_stands_for_all_parameters_of_its_kind(task, values, faults):
    robot = robot_spec(task)
    assert nearest_faults(robot, healthy(robot) | values) == faults


def test_refuses_bags_that_it_cannot_use(bag):
    def without(topic):
        return lambda messages: [entry for entry in messages if entry[1] != topic]

    for path, cause in [
        (bag("vehicle", seconds=2.0, robot="vehicle"), "recorded on 'vehicle', not on 'quadrotor'"),
        (bag("quadrotor", seconds=1.5, stack='{"constants": "mass=0.035"}'), "recorded with .*mass=0.035"),
        (bag("vehicle", seconds=2.0), "commands steering, speed, not rotor_front_right"),
        (bag("quadrotor", seconds=1.5, edit=without("applied")), "lacks readable messages on applied"),
        (bag("quadrotor", seconds=1.5, period_s="0.02"), "0.02 s apart"),
        (bag("quadrotor", seconds=1.5), "under 1 s of motion .* above z = 0.08 m"),
    ]:
        with pytest.raises(InputError, match=cause) as refusal:
            read_dataset(path, robot_spec("quadrotor"))
        assert str(path) in str(refusal.value)
