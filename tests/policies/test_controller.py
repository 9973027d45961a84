import math
import time
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from entropy_policies.controller import Controller
from entropy_policies.policy import BoundPolicy, load_policy
from entropy_policies.quadrotor.control import Descent
from entropy_sim.catalogue import make_task
from entropy_sim.errors import InputError
from entropy_sim.quadrotor.airframe import CRAZYFLIE
from entropy_sim.quadrotor.constants import REST_HEIGHT
from entropy_sim.quadrotor.forces import MAX_SPEED, MIN_SPEED
from entropy_sim.quadrotor.interface import MEMORY, observe
from entropy_sim.quadrotor.task import WORLDS
from entropy_sim.references.course import resting_setpoint
from entropy_sim.references.curves import figure_eight, hover
from entropy_sim.state import yaw
from entropy_sim.worlds.world import open_world

MS = 1_000_000
STATELESS = Path(__file__).parents[1] / "released/policies/quadrotor-ppo.onnx"
HOVERING = [0, 0, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0]


@pytest.fixture
def controller():
    return Controller("quadrotor", hover())


def fly(controller, world, steps):
    for _ in range(steps):
        assert controller.step(world.states[0].tolist(), int(world.robots["steps"][0]) * 10 * MS) is not None
        world.step(controller.command[None])


@pytest.fixture
def world():
    world = open_world(WORLDS, "batched", 1, 0)
    world.reset()
    return world


def with_signal(operator, column):
    """Adds an output `entropy`: the operator applied to one observation."""

    def edit(model):
        model.graph.initializer.append(numpy_helper.from_array(np.array(column), "column"))
        model.graph.node.append(helper.make_node("Gather", ["obs", "column"], ["picked"], axis=1))
        model.graph.node.append(helper.make_node(operator, ["picked"] * (2 if operator == "Sub" else 1), ["entropy"]))
        model.graph.output.append(helper.make_tensor_value_info("entropy", TensorProto.FLOAT, ["batch"]))

    return edit


@pytest.mark.parametrize("bad", [math.nan, math.inf, 1e200])
@pytest.mark.parametrize("column", [0, 4, 8, 12])
def test_a_non_finite_state_gets_no_command_trips_the_monitor_and_leaves_no_trace(controller, column, bad):
    controller.step(HOVERING, 0)
    assert controller.step([*HOVERING[:column], bad, *HOVERING[column + 1 :]], 10 * MS) is None
    assert "not finite" in controller.problem
    assert controller.step(HOVERING, 20 * MS) is not None and controller.source == "fallback"
    assert "invalid_states" in controller.monitor.reason()
    assert np.isfinite([*controller.command, *controller.signals(), *controller.control.observations[0]]).all()


def test_a_zero_quaternion_is_invalid(controller):
    assert controller.step([0, 0, 1, *[0] * 10], 0) is None
    assert "unit quaternion" in controller.problem


@pytest.mark.parametrize("bad", [math.nan, math.inf])
@pytest.mark.parametrize("monitored", [True, False])
def test_a_non_finite_action_never_becomes_a_command(monkeypatch, world, bad, monitored):
    controller = Controller("quadrotor", hover(), monitor=monitored)
    fly(controller, world, 300)
    with monkeypatch.context() as patch:
        patch.setattr(BoundPolicy, "run", lambda self: self.outputs["action"].fill(bad))
        fly(controller, world, 1)
    assert controller.monitor.reason() == "action_size is not finite"
    assert ((controller.command >= MIN_SPEED - 1e-6) & (controller.command <= MAX_SPEED + 1e-6)).all()
    fly(controller, world, 300)
    assert controller.source == "policy"
    assert world.robots["position"][0] == pytest.approx((0, 0, 1), abs=0.01)


def test_a_stale_state_trips_the_monitor_and_a_frozen_one_gets_no_command(controller):
    assert controller.step(HOVERING, 0) is not None and controller.step(HOVERING, 0) is None
    assert controller.step(HOVERING, 80 * MS) is not None
    assert controller.monitor.reason() == "state_age_s is 0.08, above 0.055"


@pytest.mark.parametrize(("operator", "trips"), [("Abs", True), ("Sub", False)])
def test_entropy_is_monitored_only_where_it_varies(altered_policy, operator, trips):
    path = altered_policy(with_signal(operator, 11), thresholds={"entropy": [1.0, 2.0, 0.0, 1]})
    controller = Controller(path, hover())
    controller.step(HOVERING, 0)
    assert (controller.source == "fallback") == trips
    assert dict(zip(controller.signal_names, controller.signals(), strict=True))["entropy"] == pytest.approx(
        9.81 * trips
    )


def test_a_nan_signal_trips_the_monitor(altered_policy):
    controller = Controller(load_policy(altered_policy(with_signal("Sqrt", 11))), hover(), monitor=False)
    controller.step([0, 0, 1, 0, 1, *[0] * 8], 0)  # upside down, so the root is of a negative number
    assert controller.monitor.reason() == "entropy is not finite"


@pytest.mark.parametrize("by_clock", [False, True])
def test_a_reset_or_a_clock_set_back_forgets_the_episode(controller, by_clock):
    standing = [0, 0, REST_HEIGHT, 1, *[0] * 9]
    controller.step(standing, 0)
    first = controller.control.observations.copy(), controller.command.copy()
    for step in range(1000, 1100):
        controller.step([1, 0, 0.5, 0.7, 0.7, *[0] * 8], step * 10 * MS)
    assert controller.source == "fallback"
    if not by_clock:
        controller.reset()
    assert controller.step(standing, (1000 if by_clock else 12000) * MS) is not None and controller.source == "policy"
    assert np.array_equal(controller.control.observations, first[0]) and np.array_equal(controller.command, first[1])


def test_the_first_observation_is_the_one_training_would_see():
    controller = Controller(STATELESS, hover())
    sensed = make_task("quadrotor", 1, 0).world.states[0]
    controller.step(sensed.tolist(), 0)
    memory, expected = np.zeros(1, MEMORY), np.zeros_like(controller.control.observations[0])
    memory["rotors"] = CRAZYFLIE.hover_speed
    observe(CRAZYFLIE, memory[0], sensed, resting_setpoint(sensed[:3], yaw(sensed)), expected)
    untimed = np.r_[:15, 18:34]  # all but the snap with which the approach begins
    assert controller.control.observations[0, untimed] == pytest.approx(expected[untimed], abs=1e-5)


def test_warm_up_pays_for_a_slow_first_call_and_a_slow_actor_is_refused(monkeypatch):
    delays, run = [0.7], BoundPolicy.run
    monkeypatch.setattr(BoundPolicy, "run", lambda self: (time.sleep(delays.pop() if delays else 0), run(self)))
    Controller("quadrotor", hover())
    assert not delays
    delays += [0.03] * 100
    with pytest.raises(InputError, match=r"quadrotor\S*: too slow: .* of a 10 ms period"):
        Controller("quadrotor", hover())


def test_a_new_goal_in_flight_is_reached_without_an_alarm(world):
    controller = Controller("quadrotor", figure_eight())
    fly(controller, world, 500)
    controller.follow(hover((1, -1, 2), 3.0))
    fly(controller, world, 1000)
    assert world.robots["position"][0] == pytest.approx((1, -1, 2), abs=0.01)
    assert yaw(world.states[0]) == pytest.approx(3, abs=0.05)
    assert controller.monitor.alarms[0] == 0


@pytest.mark.parametrize("name", ["batched", "pybullet"])
def test_the_controlled_stop_lands_from_full_speed(name):
    world, controller, descent = open_world(WORLDS, name, 1, 0), Controller("quadrotor", figure_eight()), Descent()
    world.reset()
    fly(controller, world, 760)
    assert np.linalg.norm(world.robots["velocity"]) > 1
    descent.begin(world.states[0], world.robots["rotors"][0])
    steps = 0
    while (command := descent.command(world.states[0])) is not None:
        world.step(command[None])
        steps += 1
    for _ in range(100):
        world.step(np.zeros((1, 4)))
    world.close()
    assert 100 < steps < 250 and not world.robots["crashed"][0]
    assert world.robots["position"][0, 2] == pytest.approx(REST_HEIGHT, abs=0.003)
