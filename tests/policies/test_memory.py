"""The recurrent state of the default policies, in the controller."""

import numpy as np
import pytest

from entropy_policies.controller import Controller
from entropy_policies.policy import load_policy
from entropy_policies.registry import robot_spec
from entropy_sim.faults import parse_faults


class Run:
    def __init__(self, name, faults="", seed=0):
        self.robot = robot_spec(name)
        self.controller = Controller(name, self.robot.open_references().default)
        options = self.controller.references.world_options(self.controller.tracker.first)
        self.world = self.robot.open_world("batched", 1, seed, parse_faults(faults), {}, **options)
        self.world.reset()
        self.steps = 0

    def go(self, steps, lost=False):
        """The states and commands. Where states are lost, the robot holds its last command."""
        rows = []
        for _ in range(steps):
            self.steps += 1
            state = self.world.states[0].copy()
            if not lost:
                rows.append((state, self.controller.step(state, round(self.steps * self.robot.period * 1e9))))
            self.world.step(self.controller.command[None])
        return rows

    def errors(self, steps):
        column = self.controller.signal_names.index("tracking_error_m")
        return [self.controller.signals()[column] for _ in range(steps) if self.go(1)]


@pytest.mark.parametrize("name", ["quadrotor", "quadrotor-rates", "vehicle", "vehicle-race", "opencat"])
def test_after_a_reset_the_same_states_give_the_same_commands_and_signals(name):
    run = Run(name, "latency=0.02")
    rows, controller = run.go(150), run.controller
    signals = controller.signals()
    run.go(50)
    controller.restart()
    for step, (state, command) in enumerate(rows, 1):
        assert np.array_equal(controller.step(state, round(step * run.robot.period * 1e9)), command)
    assert load_policy(name).recurrent and controller.signals() == signals


def largest_error(event):
    """In the second after an event, on a robot that the policy has had to adapt to."""
    run = Run("quadrotor-rates", "thrust=1.6,wind=6@2")
    run.go(600)
    event(run)
    assert run.controller.source == "policy"
    return max(run.errors(100))


@pytest.fixture(scope="module")
def forgetful():
    return largest_error(lambda run: run.controller.control._actor.reset())


def test_memory_survives_lost_states(forgetful):
    assert largest_error(lambda run: run.go(3, lost=True)) < forgetful / 2


def test_memory_is_warm_when_control_comes_back_from_the_fallback():
    """The thrust changes under the fallback. The policy's first thrust suits that, and a cleared memory's does not."""
    run = Run("quadrotor-rates", "thrust=1.6@4.5")
    run.go(400)
    run.controller.monitor.hands_back = False
    run.controller.step([np.nan] * 13, 0)
    needed = np.mean([command[0] for _, command in run.go(400)[-30:]])
    assert run.controller.source == "fallback" and run.controller.monitor.resume() is None
    control, warm = run.controller.control, run.go(1) and run.controller.control.actions[0, 0].copy()
    cold = load_policy("quadrotor-rates")(control.observations)["action"][0, 0]
    wanted = control.actions_for(np.array([[needed, 0, 0, 0]]))[0, 0]
    assert run.controller.source == "policy" and abs(warm - wanted) < abs(cold - wanted) / 2
