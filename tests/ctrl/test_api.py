"""`import entropy_ctrl as ec`, as a user's program sees it."""

import copy
import dataclasses
import inspect
import json
import pickle
import subprocess
import sys
from pathlib import Path
from typing import get_type_hints

import gymnasium
import numpy as np
import pytest

import entropy_ctrl as ec
from entropy_ctrl.cli import _parser, main

COMMANDS = next(action for action in _parser()._actions if action.choices).choices
FEW = {"world": "batched", "episodes": 3}
SMALL = {"steps": 64, "settings": {"num_envs": 1, "rollout": 64, "actor": [8]}, "progress": False}


def python(code):
    return subprocess.run([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True, check=True).stdout.split()


@pytest.fixture(scope="module")
def cartpole(tmp_path_factory):
    return ec.train("CartPole-v1", out=tmp_path_factory.mktemp("cartpole"), **SMALL)


def test_the_import_loads_no_library_and_the_robots_side_needs_neither_torch_nor_ros():
    loaded = "print(*sorted({name.split('.')[0] for name in sys.modules} & {'numpy', 'torch', 'rclpy'}), '.')"
    uses = "ec.Controller, ec.load_policy, ec.read_bag, ec.RobotSpec, ec.evaluate, ec.run, ec.doctor, ec.tasks()"
    assert python(f"import sys, entropy_ctrl as ec; {loaded}; {uses}; {loaded}") == [".", "numpy", "."]


def test_inspecting_a_policy_a_bag_or_a_built_in_reference_loads_no_compiler():
    bag = Path(__file__).parents[1] / "released/bags/quadrotor-failure"
    kinds = f"ec.inspect('vehicle-ppo').kind, ec.inspect('{bag}').kind, ec.inspect('hover').kind"
    assert python(f"import sys, entropy_ctrl as ec; print({kinds}, 'numba' in sys.modules)") == [
        "policy",
        "bag",
        "reference",
        "False",
    ]


def test_every_public_name_exists_and_is_documented():
    assert set(ec.__all__) <= set(dir(ec)) and not hasattr(ec, "evaluat")
    assert [name for name in ec.__all__ if not getattr(ec, name).__doc__] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_is_a_function_with_a_typed_result_and_documented_arguments(command):
    function = inspect.unwrap(getattr(ec, COMMANDS[command].get_default("function")))
    result = get_type_hints(function)["return"]
    assert issubclass(result, ec.Result) and getattr(ec, result.__name__) is result
    assert [name for name in inspect.signature(function).parameters if f"{name}: " not in function.__doc__] == []


@pytest.mark.parametrize(
    "first", ["ec.run, ec.doctor", "import entropy_ctrl.run, entropy_ctrl.doctor", "from entropy_ctrl import run"]
)
def test_run_and_doctor_are_both_functions_and_modules_in_any_order(first):
    code = f"""import inspect, pickle, entropy_ctrl as ec
{first}
from entropy_ctrl.run import run
from entropy_ctrl.doctor import doctor
assert ec.run.run is run and ec.doctor.doctor is doctor and ec.doctor() == doctor()
assert inspect.signature(ec.run) == inspect.signature(run) and ec.run.__doc__ == run.__doc__
assert pickle.loads(pickle.dumps(ec.run)) is ec.run
try:
    ec.run("blimp")
except ec.InputError:
    print("refused")"""
    assert python(code) == ["refused"]


def test_a_result_is_the_commands_json_with_attributes(capsys):
    result = ec.evaluate("vehicle-ppo", **FEW, trajectories="states")
    assert main(["eval", "vehicle-ppo", "--world", "batched", "--episodes", "3", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert result == printed == dict(result) == json.loads(json.dumps(result))
    assert result.rmse_m == result["rmse_m"] == result.get("rmse_m") and "lap_time_s" in dir(result)
    assert result.classical.lap_time_s == printed["classical"]["lap_time_s"] and "trajectories" not in result
    with pytest.raises(AttributeError, match="no 'success_rate'"):
        _ = result.success_rate
    for twin in (pickle.loads(pickle.dumps(result)), copy.deepcopy(result)):
        assert twin == result and np.array_equal(twin.trajectories["states"], result.trajectories["states"])


def test_a_dataclass_result_keeps_its_attributes_and_indexes_by_its_json_keys(cartpole):
    assert cartpole.policy.is_file() and cartpole["policy"] == str(cartpole.policy)
    assert json.loads(json.dumps(cartpole)) == cartpole and list(cartpole) == list(dataclasses.asdict(cartpole))
    assert dict(pickle.loads(pickle.dumps(cartpole))) == cartpole and cartpole["steps"] == cartpole.steps == 64


def test_per_episode_data_and_trajectories_agree_with_the_metrics_of_both_controllers():
    result = ec.evaluate(ec.load_policy("quadrotor-ppo"), **FEW, reference="hover", trajectories=True)
    for scores in (result, result.classical):
        each, recorded = scores.per_episode, scores.trajectories
        assert {len(column) for column in each.values()} == {3} and len(set(each["rmse_m"])) == 3
        assert (each["rmse_m"].mean(), each["return"].mean()) == (scores.rmse_m, scores.return_mean)
        assert not each["fallback_share"].any() and not recorded["fallback"].any()
        assert recorded["states"].shape == (3, each["steps"][0], 13)
        assert recorded["signals"].shape[2] == len(scores.signal_names)
        np.testing.assert_allclose(recorded["positions"][:, -1], [(0, 0, 1)] * 3, atol=0.1)
    assert ec.evaluate("quadrotor-ppo", **FEW, reference="hover").trajectories == {}


def test_the_data_show_when_the_fallback_took_over():
    stored = Path(__file__).parents[1] / "released/policies/quadrotor-ppo.onnx"
    result = ec.evaluate(stored, **FEW, reference="hover", fault="motor=0.6@3", trajectories="fallback")
    assert (result.per_episode["alarm_cause"] != "").all() and (result.per_episode["fallback_share"] > 0).all()
    assert result.trajectories["fallback"].argmax(axis=1) == pytest.approx([325] * 3, abs=25)


def test_a_gymnasium_task_has_episodes_of_their_own_lengths(cartpole):
    result = ec.evaluate(cartpole.policy, episodes=4, trajectories=True, speed_scale=1.0, absolute=False)
    steps, recorded = result.per_episode["steps"].tolist(), result.trajectories
    assert result.per_episode["return"].tolist() == steps and result.return_mean == np.mean(steps)
    assert [len(rows) for rows in recorded["actions"]] == steps == [len(rows) - 1 for rows in recorded["observations"]]
    assert recorded["actions"][0].dtype == np.int64


def test_a_task_with_a_goal_says_which_episodes_reached_it(tmp_path):
    result = ec.evaluate(ec.train("nav-open", out=tmp_path, **SMALL).policy, episodes=4, trajectories=["rewards"])
    assert result.per_episode["success"].shape == (4,) and result.per_episode["success"].mean() == result.success_rate
    assert np.mean([rows.sum() for rows in result.trajectories["rewards"]]) == pytest.approx(result.return_mean)


def test_evaluate_takes_an_environment_object(tmp_path):
    env = gymnasium.wrappers.TransformReward(gymnasium.make("CartPole-v1"), lambda reward: 2 * reward)
    policy = ec.train(env, out=tmp_path, **SMALL).policy
    result = ec.evaluate(policy, env=env, episodes=2)
    assert (result.per_episode["return"] == 2 * result.per_episode["steps"]).all() and result.return_mean > 0
    with pytest.raises(ec.InputError, match="give it again"):
        ec.evaluate(policy)


@pytest.mark.parametrize(
    ("policy", "options", "cause"),
    [
        (None, {"episode": 1}, "unknown keyword argument 'episode'"),
        (None, {"speed_scale": 0.5}, "--speed-scale does not apply"),
        (None, {"trajectories": "states"}, "unknown trajectory 'states'"),
        ("vehicle-ppo", {"episode": 1}, "unknown keyword argument 'episode'"),
        ("vehicle-ppo", {"absolute": True}, "--absolute does not apply"),
        ("vehicle-ppo", {"trajectories": ["state"]}, "unknown trajectory 'state'"),
        ("vehicle-ppo", {"env": gymnasium.Env()}, "an environment does not apply"),
        ("vehicle-ppo", {"world": "gazebo"}, "unknown world 'gazebo'"),
    ],
)
def test_a_bad_argument_is_named(cartpole, policy, options, cause):
    with pytest.raises(ec.InputError, match=cause):
        ec.evaluate(policy or cartpole.policy, **options)


def test_the_controller_refuses_a_misspelt_keyword_and_takes_another_robots_default():
    with pytest.raises(ec.InputError, match="unknown keyword argument 'monitr'"):
        ec.Controller("quadrotor-ppo", monitr=False)
    assert ec.Controller("quadrotor-ppo", speed_scale=1.0).step([0, 0, 1, 1, *[0] * 9], 0).shape == (4,)


def test_inspect_says_what_checks_a_task_file(tmp_path):
    (path := tmp_path / "task.yaml").write_text("base: vehicle\n")
    with pytest.raises(ec.InputError, match=r"task\.yaml: is not a policy.*`train` checks a task file"):
        ec.inspect(path)


def test_inspect_asks_each_robot_about_a_reference():
    assert (ec.inspect("lap")["format"], ec.inspect("figure-eight").feasible) == ("track", True)


def test_a_tasks_name_stands_for_its_shipped_policy():
    assert ec.inspect("vehicle") == ec.inspect("vehicle-bptt")
