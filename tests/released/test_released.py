"""Files that an earlier release wrote still work. Expected figures are what that release gave."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from entropy_ctrl.inspection import inspect
from entropy_policies.bags.flight import read_flight
from entropy_policies.hyperparameters import RENAMED
from entropy_policies.policy import load_policy
from entropy_sim.errors import InputError
from entropy_training.demonstrations.replay import replay_bag
from entropy_training.evaluate import evaluate
from entropy_training.reports.report import report
from entropy_training.sweeps.sweep import sweep
from entropy_training.train import learner_class, train

HERE = Path(__file__).parent

FIGURES = {
    "policies/quadrotor-ppo.onnx": ("rmse_m", 0.0024),
    "policies/quadrotor-sac-adaent.onnx": ("rmse_m", 0.0041),
    "policies/quadrotor-configured.onnx": ("rmse_m", 0.0024),
    "policies/quadrotor-rates-ppo.onnx": ("rmse_m", 0.0092),
    "policies/vehicle-ppo.onnx": ("rmse_m", 0.0089),
    "policies/vehicle-efp.onnx": ("rmse_m", 0.0088),
    "policies/opencat-ppo.onnx": ("speed_mps", 0.143),
    "improved": ("rmse_m", 0.0025),
}


@pytest.mark.parametrize("policy", FIGURES)
def test_a_policy_controls_its_robot_as_well_as_it_did(policy):
    figures, (name, expected) = evaluate(HERE / policy, world="batched", episodes=2), FIGURES[policy]
    assert figures[name] == pytest.approx(expected, rel=0.25)
    assert figures["failure_rate"] == figures["alarm_rate"] == 0
    assert load_policy(HERE / policy).metadata.heads  # the monitor's learned part


def test_a_policy_keeps_its_robot_config():
    constants = load_policy(HERE / "policies/quadrotor-configured.onnx").metadata.constants
    assert constants == {"mass": 0.0379, "max_thrust": 0.18, "motor_lag": 1 / 6.887}


def test_a_gymnasium_policy_still_balances():
    assert evaluate(HERE / "runs/cartpole-ppo", episodes=5)["return_mean"] >= 475


# Each run's steps, the steps to go on to, and settings that are not its defaults.
RUNS = {
    "cartpole-ppo": (20480, 21504, {"num_envs": 4, "actor_lr": 0.003}),
    "quadrotor-ppo": (512, 640, {"num_envs": 4, "rollout": 32}),
    "quadrotor-rates-ppo": (512, 640, {"num_envs": 4, "minibatch": 64}),
    "opencat-ppo": (512, 640, {"num_envs": 4, "actor": [8]}),
    "vehicle-sac-adaent": (512, 576, {"buffer_size": 128, "n_step": 4, "actor_lr": 0.002, "critic_lr": 0.004}),
    "cartpole-mebac": (400, 500, {"window": 2, "dictionary": 8}),
    "nav-open-efp": (40, 60, {"hidden": [8], "head_steps": 40}),
}


@pytest.mark.parametrize("name", RUNS)
def test_a_run_resumes_with_its_weights_and_settings(tmp_path, name):
    run, (steps, further, settings) = shutil.copytree(HERE / "runs" / name, tmp_path / name), RUNS[name]
    stored = load_policy(run)
    samples, options = stored.metadata.samples, {"out": run, "resume": True, "monitor": False, "progress": False}
    inputs = {"noise": np.float32(samples["noise"])} if "noise" in samples else {}

    same = train(stored.metadata.task, **options)  # takes no step, and exports the checkpoint
    assert (same.steps, same.updates) == (steps, stored.metadata.training["updates"])
    for output, values in load_policy(run)(np.float32(samples["obs"]), **inputs).items():
        assert values == pytest.approx(np.array(samples[output]), abs=1e-3)

    longer = train(stored.metadata.task, steps=further, **options)
    assert longer.steps == further and longer.updates > same.updates
    assert settings.items() <= longer.config.items()


def test_a_sweep_finds_its_finished_runs_and_trains_only_a_missing_one(tmp_path):
    folder = shutil.copytree(HERE / "sweep", tmp_path / "sweep")
    before = [run["folder"] for run in json.loads((folder / "sweep.json").read_text())["runs"]]
    (folder / before[-1] / "policy.onnx").unlink()
    swept = sweep(HERE / "sweep.yaml", out=folder, jobs=1)
    assert swept.passed and swept.trained == 1 and [run["folder"] for run in swept.runs] == before


def test_a_sweep_finds_its_runs_after_its_file_takes_the_new_names(tmp_path):
    folder, text = shutil.copytree(HERE / "sweep", tmp_path / "sweep"), (HERE / "sweep.yaml").read_text()
    for _ in range(2):  # the rewritten index still admits the old file
        assert sweep(HERE / "sweep.yaml", out=folder, jobs=1).trained == 0
    for old, new in RENAMED.items():
        text = text.replace(f" {old}:", f" {new}:")
    (tmp_path / "new.yaml").write_text(text)
    swept = sweep(tmp_path / "new.yaml", out=folder, jobs=1)
    assert swept.trained == 0 and [run["settings"]["actor_lr"] for run in swept.runs] == [0.002, 0.004] * 2
    with pytest.raises(InputError, match=r"line 6: the setting 'worlds' is now called 'num_envs'"):
        sweep(HERE / "sweep.yaml", out=tmp_path / "new")


@pytest.mark.parametrize("policy", ["quadrotor-ppo", "quadrotor-sac-adaent", "vehicle-efp"])
def test_a_policys_settings_can_be_trained_with_again(policy):
    metadata = load_policy(HERE / "policies" / f"{policy}.onnx").metadata
    stored = metadata.training["settings"]
    settings = learner_class(metadata.training["algo"]).settings_class.for_task(metadata.task, stored)
    assert stored.items() <= settings.model_dump(mode="json").items() and {"lr", "actor_lr"} & stored.keys()


# States, transitions, those that the policy controlled, alarms, and the start of the last state.
BAGS = {
    "quadrotor": (243, 221, 150, 0, (-0.0962, -0.0832, 0.0260)),
    "quadrotor-failure": (491, 470, 170, 1, (0.0489, 0.0151, 0.4763)),
    "vehicle": (239, 224, 150, 0, (11.0550, 2.4047, 0.0803)),
    "opencat": (144, 136, 75, 0, (0.9998, 0.0022, -0.0056)),
}


@pytest.mark.parametrize("name", BAGS)
def test_a_bag_opens_whole(name):
    flight, (*counts, last) = read_flight(HERE / "bags" / name), BAGS[name]
    sources = flight.transitions().sources
    assert [len(flight.states), len(sources), (sources == "policy").sum(), len(flight.alarms)] == counts
    assert flight.states[-1, :3] == pytest.approx(last, abs=1e-4) and not flight.loss
    assert inspect(HERE / "bags" / name)["about"]["robot"] == name.removesuffix("-failure")


@pytest.mark.parametrize("robot", ["quadrotor", "vehicle"])
def test_a_bag_still_serves_as_a_demonstration(robot):
    replay = replay_bag(HERE / "bags" / robot, robot)
    assert not replay.strayed and np.isfinite(replay.actions).all(axis=1).sum() == 151


REPORTS = {
    **{f"runs/{name}": ("run", name.partition("-")[2].removeprefix("rates-").removeprefix("open-")) for name in RUNS},
    **{f"bags/{name}": ("bag", name.removesuffix("-failure")) for name in BAGS},
    "sweep": ("sweep", "0.004"),
    "improved/comparison.json": ("comparison", "failures go from 100% to 0%"),
}


@pytest.mark.parametrize("source", REPORTS)
def test_it_has_a_report(tmp_path, source):
    written, (kind, words) = report(HERE / source, out=tmp_path / "page.html"), REPORTS[source]
    assert written["kind"] == kind and not written["warnings"]
    assert words in (tmp_path / "page.html").read_text()
