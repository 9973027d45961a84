import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from entropy_policies.controller import Controller
from entropy_policies.policy import SHIPPED, find_policy, load_policy
from entropy_policies.quadrotor.control import Control
from entropy_policies.registry import robot_of, robot_spec
from entropy_sim.catalogue import make_task
from entropy_sim.errors import InputError
from entropy_sim.quadrotor.task import QuadrotorTask
from entropy_sim.terms import TaskConfig, group_terms
from entropy_training.calibration.calibrate import calibrate
from entropy_training.demonstrations.scripted import script
from entropy_training.evaluate import evaluate
from entropy_training.train import train

pytestmark = pytest.mark.usefixtures("rover")
TASKS = ["quadrotor", "quadrotor-rates", "vehicle", "opencat", "rover"]
BRIEF = {"steps": 64, "settings": {"num_envs": 4, "rollout": 16}, "monitor": False, "progress": False}


def names(channels):
    return [channel.name for channel in channels]


def shuffled(spec):
    """Every term of the library but the second, in reverse."""
    first, _, *rest = group_terms(names(spec.library))
    return (*reversed(rest), first)


def play(task, steps=8):
    """Observations [step, copy, channel], rewards and the two kinds of ending."""
    actions = np.random.default_rng(0).uniform(-0.5, 0.5, (steps, task.count, len(task.spec.actions)))
    actions += 0.8 * (task.spec.name == "opencat")  # far enough from the stand for every cost
    task.reset()
    return [np.array(part) for part in zip(*([x.copy() for x in task.step(each)] for each in actions), strict=True)]


@pytest.mark.parametrize("name", TASKS)
def test_a_variant_selects_and_orders_terms_and_leaves_their_values(name):
    default = make_task(name, 8, 0)
    variant = make_task(name, 8, 0, TaskConfig(observations=shuffled(default.spec)))
    (usual, rewards, *_), (chosen, same_rewards, *_) = play(default), play(variant)
    assert (rewards == same_rewards).all() and set(default.spec.extras) < set(variant.spec.observations)
    for column, channel in enumerate(variant.spec.observations):
        if channel in default.spec.extras:
            assert chosen[..., column].any()
        else:
            assert (chosen[..., column] == usual[..., default.spec.observations.index(channel)]).all()
    other = make_task(name, 8, 1, variant.spec.config)
    other.restore(variant.snapshot())
    assert (other.reset(np.zeros(8, bool)) == chosen[-1]).all()


def test_the_quadrotors_extra_terms_are_its_sensed_state():
    task = make_task("quadrotor", 8, 0, TaskConfig(observations=["velocity", "rates", "projected_gravity"]))
    observations, (w, x, y, z) = task.reset(), task.world.states[:, 3:7].T
    down = np.column_stack([2 * (w * y - x * z), -2 * (w * x + y * z), 2 * (x * x + y * y) - 1])
    assert observations == pytest.approx(np.hstack([task.world.states[:, 7:], down]), abs=1e-5)


@pytest.mark.parametrize("name", TASKS)
def test_every_weight_threshold_and_start_setting_has_its_effect(name):
    def played(**changes):
        return play(make_task(name, 16, 0, TaskConfig(**changes)), 30)

    spec, (observations, rewards, terminated, truncated) = make_task(name, 1, 0).spec, played()
    for term, weight in spec.config.rewards.items():
        same, changed, *_ = played(rewards={term: 3 * weight + 1})
        assert (same == observations).all() and (changed != rewards).any(), term
        assert ((changed >= rewards) if term == "model" else (changed <= rewards)).all(), term
    for setting, value in spec.config.start.items():
        assert (played(start={setting: value / 50})[0] != observations).any(), setting
    for term in spec.config.terminations.keys() - {"time_limit_s"}:
        assert played(terminations={term: 1e-3})[2].sum() > terminated.sum(), term
    *_, ended, cut = played(terminations={"time_limit_s": 5 * spec.period})
    assert not truncated.any() and not cut[:4].any() and (cut | ended)[4].all()


@pytest.mark.parametrize(
    ("task", "changes", "cause"),
    [
        ("quadrotor", {"observations": ["postion_error"]}, r"no observation term 'postion_error' \(did you mean 'posi"),
        ("quadrotor", {"observations": ["rates", "rates"]}, "'rates' is listed twice"),
        ("quadrotor", {"observations": "rates"}, "must be a list"),
        ("quadrotor", {"rewards": {"roughness": 1}}, "'quadrotor' has no reward term 'roughness'; it has position_e"),
        ("vehicle", {"rewards": {"speed_error": -1}}, "'speed_error' must be a finite number, 0 or more"),
        ("vehicle", {"terminations": {"time_limit_s": np.nan}}, "'time_limit_s' must be a finite"),
        ("opencat", {"terminations": {"time_limit": 1}}, "no termination term 'time_limit'"),
        ("rover", {"start": {"position_m": 1}}, "no start setting 'position_m'; it has none"),
        ("quadrotor", {"randomization": {"mass": 0.03}}, "'mass' must be its lowest and highest"),
        ("quadrotor", {"randomization": {"mas": (0.03, 0.04)}}, "'mas'"),
        ("toy", {"rewards": {"goal": 1}}, "'toy' has no terms"),
        ("CartPole-v1", {"rewards": {"goal": 1}}, "'CartPole-v1' has no terms"),
    ],
)
def test_a_bad_term_is_refused_by_name_before_any_work(tmp_path, task, changes, cause):
    with pytest.raises(InputError, match=cause):
        train(task, out=tmp_path / "run", task_config=TaskConfig(**changes))
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", TASKS)
def test_the_controller_builds_the_observation_that_the_file_lists(tmp_path, name):
    robot = robot_spec(name)
    terms = shuffled(robot.task)
    policy = load_policy(train(name, out=tmp_path / "run", task_config=TaskConfig(observations=terms), **BRIEF).policy)
    assert policy.metadata.task_config.observations == terms
    assert robot_of(policy).make_task(1, 0).spec.observations == policy.metadata.observations
    variant, classical = Controller(policy), Controller("classical", robot=name)
    for controller in (variant, classical):
        state = np.array(controller.tracker.at_rest, float)
        controller.step(state + 0.01 * (np.arange(len(state)) % 3), 0)
    built = dict(zip(policy.metadata.observations, variant.control.observations[0], strict=True))
    usual = dict(zip(robot.task.observations, classical.control.observations[0], strict=True))
    assert all(built[channel] == usual[channel] for channel in built.keys() & usual.keys()) and any(built.values())


@pytest.mark.slow
def test_a_variant_trains_evaluates_and_calibrates(tmp_path):
    dropped = {"near_position_error", "reference_snap", "extra_lift"}
    terms = ("velocity", *(term for term in reversed(QuadrotorTask.spec.terms) if term not in dropped))
    config = TaskConfig(observations=terms, rewards={"heading_error": 4}, terminations={"tracking_error_m": 0.6})
    trained = train("quadrotor", out=tmp_path / "run", task_config=config, monitor=False, progress=False)
    calibrated = calibrate(trained.policy, rate=60, effort=0.2).policy
    stored = load_policy(calibrated).metadata
    assert stored.task_config.rewards["heading_error"] == 4 and stored.task_config.rewards["position_error"] == 80
    assert stored.risk and "regret" in stored.thresholds
    healthy, faulty = (evaluate(calibrated, episodes=16, world="batched", faults=f) for f in ([], ["motor=0.4@4"]))
    assert healthy["rmse_m"] < 0.03 and healthy["failure_rate"] == 0 and healthy["alarm_rate"] < 0.5
    assert faulty["alarm_rate"] == 1


@pytest.mark.parametrize("demonstrator", ["classical", "vehicle-ppo"])
def test_demonstrations_of_a_variant_hold_its_terms(demonstrator):
    config = TaskConfig(observations=["speed", "yaw_rate", "lateral_error"])
    (usual,), (chosen,) = (script("vehicle", 1, 0, 0, demonstrator, config=each) for each in (None, config))
    assert (chosen.actions == usual.actions).all() and chosen.observations.shape[1] == 3
    assert (chosen.observations[:, [0, 2]] == usual.observations[:, [9, 0]]).all()


def test_randomization_ranges_reach_the_world_and_the_file(tmp_path):
    config = TaskConfig(randomization={"mass": [0.036, 0.038]})
    policy = load_policy(train("quadrotor", out=tmp_path / "run", task_config=config, **BRIEF).policy)
    assert policy.metadata.task_config.randomization["mass"] == (0.036, 0.038)
    task = robot_of(policy).make_task(256, 0)
    task.reset()
    masses = task.world.robots["mass"]
    assert (masses.min(), masses.max()) == pytest.approx((0.036, 0.038), abs=1e-4)


def test_a_run_resumes_with_its_own_terms_after_the_defaults_have_changed(tmp_path, monkeypatch):
    run, config = tmp_path / "run", TaskConfig(rewards={"rate_error": 1})
    before = load_policy(train("quadrotor", out=run, task_config=config, **BRIEF).policy).metadata.task_config
    monkeypatch.setattr(QuadrotorTask, "spec", QuadrotorTask.spec.observing(["rates"]))
    monkeypatch.setattr(QuadrotorTask, "default", replace(before, rewards=dict.fromkeys(before.rewards, 7)))
    assert names(make_task("quadrotor", 1, 0).spec.observations) == ["rates_x", "rates_y", "rates_z"]
    for steps, given in [(128, None), (192, config)]:
        train("quadrotor", out=run, resume=True, task_config=given, **BRIEF | {"steps": steps})
        assert load_policy(run).metadata.task_config == before
    with pytest.raises(InputError, match="cannot change the terms"):
        train("quadrotor", out=run, resume=True, task_config=TaskConfig(rewards={"rate_error": 2}), **BRIEF)


def test_a_stored_policy_flies_the_same_when_the_default_terms_change(monkeypatch):
    def flown():
        result = evaluate("quadrotor-ppo", episodes=2, world="batched")
        return result["rmse_m"], result["return_mean"]

    before = flown()
    monkeypatch.setattr(Control, "spec", Control.spec.observing(shuffled(Control.spec)))
    assert Control(None).observations.shape == (1, 52) and flown() == before


@pytest.mark.parametrize("name", ["quadrotor-ppo", "quadrotor-rates-ppo", "vehicle-ppo", "opencat-ppo"])
def test_an_older_file_gets_its_terms_from_its_channels(name):
    policy = load_policy(Path(__file__).parents[2] / "released" / "policies" / f"{name}.onnx")
    terms = policy.metadata.task_config.observations
    assert robot_spec(policy.metadata.task).task.observing(terms).observations == policy.metadata.observations and terms


def test_a_file_with_an_unknown_term_is_refused_by_name_and_imports_nothing(altered_policy):
    path = altered_policy(format_version=3, task_config={"observations": ["this:s"]})
    with pytest.raises(InputError, match=rf"{path.name}: the task 'quadrotor' has no observation term 'this:s'"):
        Controller(path)
    assert "this" not in sys.modules
    with pytest.raises(InputError, match=r"damaged metadata: task_config\.reward"):
        load_policy(altered_policy(format_version=3, task_config={"reward": {}}))


def test_a_file_flies_although_it_was_trained_on_an_unknown_reward(altered_policy):
    path = altered_policy(format_version=3, task_config={"rewards": {"users_own": 1}})
    assert json.dumps(Controller(path).step([0, 0, 0.4, 1, *[0] * 9], 0).tolist(), allow_nan=False)


def test_a_tasks_name_means_its_shipped_policy_unless_a_file_or_folder_has_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert find_policy("quadrotor-rates") == SHIPPED / "quadrotor-rates-bptt.onnx"
    (tmp_path / "vehicle").mkdir()
    for path in ("vehicle/policy.onnx", "opencat"):
        (tmp_path / path).touch()
        assert str(find_policy(path.partition("/")[0])) == path
    with pytest.raises(InputError, match="rover: no such policy file"):
        find_policy("rover")


def test_a_plugins_robot_takes_a_task_file(tmp_path):
    (tmp_path / "mine.py").write_text("def ahead(velocity): return velocity[:, 0]\n")
    (file := tmp_path / "task.yaml").write_text(
        "base: rover\nterms: mine\nobservations: {add: ahead}\nrewards: {ahead: 2}"
    )
    policy = load_policy(train(file, out=tmp_path / "run", **BRIEF).policy)
    assert Controller(policy).control.observations.shape[1] == len(robot_spec("rover").task.observations) + 1
    (_, usual, *_), (seen, rewards, *_) = (
        play(make_task("rover", 8, 0, one)) for one in (None, policy.metadata.task_config)
    )
    assert seen[..., -1].any() and rewards == pytest.approx(usual + 2 * seen[..., -1], abs=1e-5)
