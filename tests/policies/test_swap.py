"""Changing a controller's policy and reference while its robot moves, and taking over."""

from pathlib import Path

import numpy as np
import pytest

from entropy_policies.controller import Controller
from entropy_policies.policy import load_policy
from entropy_policies.registry import robot_spec
from entropy_policies.swap import FADE_S, SHADOW_S
from entropy_sim.errors import InputError

RELEASED = Path(__file__).parents[1] / "released/policies"


class Loop:
    """One robot under one controller, four seconds into its default reference."""

    def __init__(self, robot, policy, **options):
        self.spec, self.commands, self.alarms = robot_spec(robot), [], 0
        self.controller = controller = Controller(policy, self.spec.open_references().default, robot=robot, **options)
        start = controller.references.world_options(controller.tracker.first)
        self.world = self.spec.open_world("batched", 1, 0, (), controller.control.constants, **start)
        self.world.reset()
        self.run(4)

    def run(self, seconds):
        """Returns the change of each actuator's command in each step."""
        first = max(0, len(self.commands) - 1)
        for _ in range(round(seconds / self.spec.period)):
            stamp_ns = round(1e9 * len(self.commands) * self.spec.period)
            self.commands.append(self.controller.step(self.world.states[0], stamp_ns))
            self.alarms += self.controller.monitor.watches["raised"][0]
            self.world.step(self.commands[-1][None])
        return np.abs(np.diff(self.commands[first:], axis=0))


@pytest.mark.parametrize(
    ("robot", "old", "new"),
    [
        ("quadrotor", "quadrotor-bptt", "quadrotor-efp"),
        ("quadrotor-rates", "quadrotor-rates-ppo", "quadrotor-rates-bptt"),
        ("quadrotor-rates", "quadrotor-rates-bptt", "classical"),
        ("vehicle", "classical", "vehicle-bptt"),
        ("opencat", "opencat-ppo", "opencat-sac-adaent"),
    ],
)
def test_a_new_policy_waits_in_the_shadow_and_takes_over_without_a_jump(robot, old, new):
    loop, *alone = (Loop(robot, policy) for policy in (old, old, new))
    usual = np.max([each.run(3.2).max(axis=0) for each in alone], axis=0)
    swap, first = loop.controller.swap(Controller(new, robot=robot)), len(loop.commands)
    loop.run(SHADOW_S - loop.spec.period)
    assert np.array_equal(loop.commands[first:], alone[0].commands[first : len(loop.commands)])
    assert (loop.run(FADE_S + 0.2) <= 1.25 * usual).all()
    loop.run(2)
    assert swap.over and not swap.refusal and not loop.alarms and new in loop.controller.name
    assert len(loop.controller.signals()) == len(loop.controller.signal_names)


def test_a_recurrent_state_and_the_monitors_history_are_warm_when_it_takes_over():
    loop, alone = Loop("quadrotor", "quadrotor-ppo"), Loop("quadrotor", "quadrotor-ppo")
    loop.controller.swap(Controller("quadrotor-ppo"))
    loop.run(SHADOW_S + 0.01), alone.run(SHADOW_S + 0.01)
    warm, always = (each.controller.control for each in (loop, alone))
    cold = load_policy("quadrotor-ppo")(always.observations)["action"]
    assert np.abs(warm.actions - always.actions).max() < 0.02 * np.abs(cold - always.actions).max()
    entropies = [each.monitor.signals[0, each.monitor.names.index("predictive_entropy")] for each in (warm, always)]
    assert warm is not always and entropies[0] and entropies[0] == pytest.approx(entropies[1], abs=0.1)


def test_a_released_policy_with_its_older_monitor_swaps_in():
    policy = RELEASED / "quadrotor-ppo.onnx"
    loop = Loop("quadrotor", policy)
    swap = loop.controller.swap(Controller(policy))
    loop.run(4)
    assert swap.over and not swap.refusal and not loop.alarms


@pytest.mark.parametrize("flaw", ["not finite", "fails", "would raise an alarm at once: speed_mps"])
def test_one_that_goes_wrong_in_the_shadow_is_refused_and_leaves_no_trace(flaw):
    loop, alone = Loop("vehicle", "vehicle"), Loop("vehicle", "vehicle")
    policy = load_policy("vehicle-ppo")
    successor = Controller(policy.changed(thresholds={"speed_mps": loop.spec.limits["speed_mps"]._replace(high=0.1)}))
    if "alarm" not in flaw:
        successor.control._actor.run = lambda: successor.control.actions.fill(np.nan if "finite" in flaw else "x")
    swap = loop.controller.swap(successor)
    loop.run(2), alone.run(2)
    assert flaw in swap.refusal and loop.controller.name == "vehicle" and not loop.controller.swapping
    assert np.array_equal(loop.commands, alone.commands)


def test_a_swap_is_immediate_between_episodes_and_only_for_the_same_robot():
    controller = Controller("vehicle")
    controller.monitor.hands_back = False
    assert controller.swap(Controller("vehicle-ppo")).over and controller.name == "vehicle-ppo"
    assert not controller.monitor.hands_back
    with pytest.raises(InputError, match="is for another robot"):
        controller.swap(Controller("opencat"))


@pytest.mark.parametrize("robot", ["quadrotor", "quadrotor-rates", "vehicle", "vehicle-race", "opencat"])
def test_a_takeover_is_no_alarm_outlasts_a_swap_and_ends_only_on_request(robot):
    assert "arm it first" in Controller(robot).take_over()
    loop = Loop(robot, robot)
    assert loop.controller.take_over() is None
    loop.controller.swap(Controller(robot))
    assert "under way" in loop.controller.resume()
    loop.run(6)
    assert loop.controller.monitor.taken_over() and loop.controller.source == "fallback"
    assert loop.controller.resume() is None
    loop.run(3)
    assert loop.controller.source == "policy" and not loop.alarms and not loop.world.robots["crashed"][0]


def test_the_classical_controller_never_ends_a_takeover():
    loop = Loop("vehicle", "vehicle")
    loop.controller.take_over()
    swap = loop.controller.swap(Controller("classical", robot="vehicle"))
    loop.run(2)
    assert "call resume" in swap.refusal and loop.controller.monitor.taken_over()


def test_a_car_eases_into_a_new_reference_and_keeps_it_for_later_episodes():
    loop = Loop("vehicle", "vehicle")
    usual = loop.run(5.4).max(axis=0)
    loop.controller.follow("slalom", lasting=True)
    assert (loop.run(0.2) <= (1, 1.5) * usual).all() and not loop.alarms
    loop.controller.restart()
    assert loop.controller.tracker.current.name == "slalom"


@pytest.mark.parametrize(("robot", "reference"), [("quadrotor", "hover"), ("vehicle", "slalom")])
def test_a_new_reference_is_over_within_its_approach_and_one_pass(robot, reference):
    loop = Loop(robot, robot)
    references, tracker = loop.controller.references, loop.controller.tracker
    loop.controller.follow(reference, lasting=True)
    approach = tracker.approach_time()
    loop.run(approach + references.duration(tracker.current, ()))
    assert approach > 0 and tracker.finished
