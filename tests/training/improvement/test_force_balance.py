"""System identification of a walking robot, on PyBullet's contacts."""

from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from entropy_policies.bags.layout import Source
from entropy_policies.registry import robot_spec
from entropy_sim.articulated.interface import Interface
from entropy_sim.errors import InputError
from entropy_sim.faults import parse_faults
from entropy_sim.state import JOINT_TARGETS
from entropy_sim.task_file import read_task_file
from entropy_training.identification import force_balance
from entropy_training.identification.changes import POOR_FIT, identify
from entropy_training.identification.dataset import Dataset, TooShort
from entropy_training.identification.fitting import fit_robot
from entropy_training.improvement.findings import values_of

pytest.importorskip("mujoco")

STEPS, ONSET = 200, 100


def steps_on_the_spot(*faults, speed=0.5):
    """The tutorial's quadruped under its gait alone, with no policy. At a speed of 0 it stands."""
    robot = robot_spec(read_task_file(Path(__file__).parents[3] / "examples/quadruped.yaml").task)
    with closing(robot.open_world("pybullet", 1, 3, parse_faults(faults), {})) as world:
        interface, states, commands = Interface(world.robot), [], []
        memories = np.zeros(1, interface.memory)
        interface.ask(memories, np.array([speed, 0]))
        world.reset()
        for _ in range(STEPS):
            states.append(world.states[0].copy())
            commands.append(interface.command(memories, np.zeros((1, 12)))[0])
            world.step(commands[-1][None])
    rows, ones = np.arange(STEPS), np.ones(STEPS)
    series = rows, np.array(states), np.array(commands), ones, np.outer(rows > 20, np.ones(3))
    recording = SimpleNamespace(sources=np.full(STEPS, Source.POLICY.value), mapped=False)
    return Dataset("bag", robot, {}, recording, *series, np.zeros(0), np.zeros(0), ones, {}, STEPS - 1)


@pytest.mark.parametrize("name, size", [("motor_fr_lower_joint", 0.5), ("mass_rl_upper", 2.5), ("latency", 0.03)])
def test_a_fault_is_found_with_its_size_and_onset(name, size):
    estimate = identify(data := steps_on_the_spot(f"{name}={size}@2"))
    assert values_of(data.robot, estimate.change)[name] == pytest.approx(size, rel=0.1)
    assert np.count_nonzero(estimate.change) == 1 and estimate.onset == pytest.approx(ONSET, abs=5)
    assert estimate.misfit < POOR_FIT < estimate.unchanged_misfit and not any(estimate.confounded.values())


def test_a_healthy_robot_shows_nothing_whatever_happens_in_its_stop():
    data = steps_on_the_spot()
    data.recording.sources[150:], data.commands[150:] = Source.STOP, 0
    estimate = identify(data)
    assert not estimate.change.any() and estimate.misfit < POOR_FIT


def test_a_fault_that_no_parameter_stands_for_is_badly_explained():
    data = steps_on_the_spot()
    data.states[ONSET:, JOINT_TARGETS + 2] += 0.1  # a knee's encoder slips
    assert identify(data).misfit > POOR_FIT


def test_whole_logs_give_a_weak_motor():
    fit = fit_robot([steps_on_the_spot("motor_fr_lower_joint=0.5")] * 2)
    motors = sorted((value, name) for name, value in fit.values.items() if name.startswith("motor"))
    assert motors[0] == (pytest.approx(0.5, rel=0.2), "motor_fr_lower_joint") and motors[1][0] > 0.8
    assert "friction" in fit.undetermined


@pytest.mark.parametrize("faults, speed", [(["kp=0.05"], 0.5), ([], 0)])
def test_a_robot_that_lies_or_stands_is_refused(faults, speed):
    with pytest.raises(TooShort, match="under 1 s of steps"):
        identify(steps_on_the_spot(*faults, speed=speed))


def test_long_logs_are_worked_through_in_parts_with_the_same_result(monkeypatch):
    data, found = steps_on_the_spot(), []
    parameters = data.robot.parameters.identifiable
    before, after = np.random.default_rng(0).normal(0, [one.tolerance for one in parameters], (2, 5, len(parameters)))
    for at_once, projected in ((10**6, STEPS), (2 * STEPS, 70)):
        monkeypatch.setattr(force_balance, "_AT_ONCE", at_once)
        monkeypatch.setattr(force_balance, "_PROJECTED", projected)
        predictor = force_balance.ForceBalance([data], parameters)
        found.append([predictor.residuals(before, after, rows) for rows in ([ONSET], [[60], [80], [90], [120], [150]])])
    assert np.allclose(*found) and not np.allclose(*found[0])


def test_logs_of_over_half_an_hour_are_refused():
    with pytest.raises(InputError, match="at most 1800 s"):
        fit_robot([steps_on_the_spot()] * 451)
