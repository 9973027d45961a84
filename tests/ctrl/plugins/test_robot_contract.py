"""What every robot in the registry must do: the built-in ones, and the example rover."""

import math
from dataclasses import replace

import numpy as np
import pytest

from entropy_ctrl.robots import Robot
from entropy_policies.controller import Controller
from entropy_policies.limits import Limits
from entropy_policies.policy import load_policy
from entropy_policies.registry import ROBOTS, robot_spec
from entropy_sim.catalogue import make_task
from entropy_sim.errors import InputError
from entropy_sim.faults import parse_faults
from entropy_sim.terms import TaskConfig
from entropy_training.calibration.rollouts import random_rollout
from entropy_training.evaluate import evaluate
from entropy_training.rollout import rollout
from entropy_training.train import train

pytestmark = pytest.mark.usefixtures("rover")


@pytest.fixture(scope="module", params=[*ROBOTS.own, "rover"])
def spec(request, rover):
    return robot_spec(request.param)


@pytest.fixture(scope="module")
def untrained(spec, tmp_path_factory):
    return train(spec.name, steps=1, out=tmp_path_factory.mktemp("run"), monitor=False, progress=False).policy


def default_reference(spec):
    references = spec.open_references()
    return references.load(references.default)


def open_world(spec, name="batched"):
    return spec.open_world(name, 1, 0, (), {}, **spec.open_references().world_options(default_reference(spec)))


def classical_rollout(spec, seed=0, faults=(), steps=None, **options):
    episodes = spec.episodes(spec.open_control(None, 4), default_reference(spec), parse_faults(faults))
    episodes.steps = steps or episodes.steps
    return rollout(spec, episodes, "batched", seed, **options)


def stamp(spec, step):
    return round(step * spec.period * 1e9)


@pytest.mark.slow
def test_its_task_and_worlds_have_the_shapes_that_it_states(spec):
    task = make_task(spec.name, 3, 0)
    assert task.reset().shape == (3, len(spec.task.observations)) and task.spec.period == spec.period
    for name in spec.worlds.keys() - {"rotorpy"}:  # an extra, with tests of its own
        world = open_world(spec, name)
        world.reset()
        (state,) = world.step(np.full((1, len(spec.actuators.names)), spec.actuators.rest))
        assert len(state) == len(spec.state.names) and spec.state.validate(state.tolist()) is None
        world.close()
    assert spec.urdf.is_file()


def test_its_classical_controller_makes_the_default_pass_and_a_seed_repeats(spec):
    first, again, other = (classical_rollout(spec, seed) for seed in (0, 0, 1))
    assert not first.failed.any() and (first.scored_steps > 100).all() and first.errors.max() < 0.15
    assert np.array_equal(first.errors, again.errors) and not np.array_equal(first.errors, other.errors)


def test_each_of_its_faults_changes_the_rollout_from_its_onset(spec):
    sizes = {"latency": 0.1, "noise": 5, "wind": 5, "push": 1, "payload": 0.5}
    onset, steps = round(3 / spec.period), round(4 / spec.period)

    def states(*faults):
        return classical_rollout(spec, faults=faults, steps=steps, record=["states"]).trajectories["states"]

    nominal = states()
    for name in spec.parameters.faults:
        faulty = states(f"{name}={sizes.get(name, 0.1)}@3")
        assert np.array_equal(faulty[:onset], nominal[:onset]) and not np.array_equal(faulty, nominal), name


def test_the_controller_follows_its_reference_and_the_controlled_stop_then_brings_it_to_rest(spec):
    robot, world = Robot(spec.name), open_world(spec)
    controller, stop = robot.controller(None, True), robot.controlled_stop()
    world.reset()
    for step in range(round(6 / spec.period)):
        command = controller.step(world.states[0].tolist(), stamp(spec, step))
        assert robot.reachable(command.tolist()) == pytest.approx(command) and not controller.tracker.halt_if_lost()
        world.step(command[None])
    assert controller.tracker.scored and np.linalg.norm(world.robots["position"][0]) > 0.2
    assert len(controller.signals()) == len(controller.signal_names)
    stop.begin(world.states[0], command)
    for _ in range(round(10 / spec.period)):
        command = stop.command(world.states[0])
        world.step((robot.rest if command is None else command)[None])
    assert command is None and not world.robots["crashed"][0] and np.linalg.norm(world.robots["velocity"][0]) < 0.02


def test_without_a_reference_it_stays_where_it_is(spec):
    controller, world = Controller("classical", robot=spec.name), open_world(spec)
    world.reset()
    start = world.robots["position"][0, :2].copy()
    for step in range(round(4 / spec.period)):
        world.step(controller.step(world.states[0].tolist(), stamp(spec, step))[None])
    assert math.dist(world.robots["position"][0, :2], start) < 0.1


def test_an_invalid_state_gets_no_command_and_hands_over_until_a_reset(spec, untrained):
    controller = Controller(untrained)
    at_rest = list(controller.tracker.at_rest)
    first = controller.step(at_rest, 0)
    assert controller.source == "policy" and controller.step(at_rest, 0) is None
    assert controller.step([math.nan, *at_rest[1:]], stamp(spec, 1)) is None and "not finite" in controller.problem
    assert np.isfinite(controller.step(at_rest, stamp(spec, 2))).all() and controller.source == "fallback"
    controller.reset()
    assert np.array_equal(controller.step(at_rest, 0), first) and controller.source == "policy"
    with pytest.raises(InputError, match="13 numbers, not 12"):
        controller.step(at_rest[1:], 0)


def test_a_policy_trains_and_is_scored_beside_the_classical_controller(spec, untrained):
    scores = evaluate(untrained, world="batched", episodes=2)
    promised = {"fallback_share", "speed_mps", "return_mean", "failure_rate", "alarm_rate", "stop_rate", "alarm_causes"}
    assert promised <= set(scores) and promised <= set(scores["classical"])
    assert scores["return_mean"] < scores["classical"]["return_mean"]


def test_calibration_has_random_episodes_with_the_signals_that_it_names(spec, untrained):
    result, episodes = random_rollout(spec, load_policy(untrained), 3, [0], steps=300, record=["observations"])
    assert len(np.unique(result.trajectories["observations"][-1].round(1), axis=0)) == 3
    assert set(spec.limits) <= set(episodes.control.monitor.names)


def test_another_robots_option_is_refused_by_name(spec):
    for name, value in {"absolute": True, "speed_scale": 0.5, "speed_sclae": 0.5}.items():
        if name in spec.open_references().options():
            assert spec.open_references(**{name: value}).options()[name] == value
        else:
            with pytest.raises(InputError, match=name if name == "speed_sclae" else name.replace("_", "-")):
                spec.open_references(**{name: value})


def test_the_controller_takes_float_stamps_and_refuses_what_it_would_ignore(spec, untrained):
    controller = Controller(untrained, spec.open_references().default)
    assert all(controller.step(controller.tracker.at_rest, step * spec.period * 1e9) is not None for step in range(8))
    with pytest.raises(InputError, match="a dict is no reference"):
        controller.follow({"x": 1})
    with pytest.raises(InputError, match=r"`constants` gives mas=0\.035"):
        Controller(untrained, constants={"mas": 0.035})
    with pytest.raises(InputError, match="no signal 'sped_mps'"):
        replace(spec, limits={**spec.limits, "sped_mps": Limits(high=0.5)}).open_control(None)


@pytest.mark.parametrize("section", [{"terminations": {"time_limit_s": 0}}, {"start": {"standing_share": 7}}])
def test_a_variant_that_cannot_be_meant_is_refused(section, tmp_path):
    with pytest.raises(InputError, match=r"must be (above 0|1 at most)"):
        TaskConfig(**section)
    with pytest.raises(InputError, match="must be a TaskConfig"):
        train("vehicle", task_config=section, out=tmp_path)


def test_a_swap_under_way_carries_the_whole_episode_over(spec):
    def commands(swapped):
        controller, world = Controller("classical", default_reference(spec), robot=spec.name), open_world(spec)
        states, sent = world.reset(), []
        for step in range(round(5 / spec.period)):
            if swapped and step == round(1.5 / spec.period):
                controller.swap(Controller("classical", robot=spec.name))
            sent.append(controller.step(states[0], round(1e9 * step * spec.period)))
            states = world.step(sent[-1][None])
        assert not controller.swapping
        return np.array(sent)

    assert commands(True) == pytest.approx(commands(False), rel=1e-6, abs=1e-6)
