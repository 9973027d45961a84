"""What the learners and the commands make of a task file."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import entropy_ctrl as ec
from entropy_ctrl.cli import main
from entropy_sim.catalogue import make_task
from entropy_sim.custom.including import VARIABLE
from entropy_sim.errors import InputError
from entropy_training.improvement.fine_tuning import FineTuning
from entropy_training.runs import read_config
from entropy_training.sweeps.grid import read_runs

BRIEF = {"steps": 64, "settings": {"num_envs": 4, "rollout": 16}, "monitor": False}
TERMS = """\
import numpy as np

def keep_left(true_lateral_error): return -np.abs(true_lateral_error - 0.15)
def aside(lateral_error): return np.c_[lateral_error, np.clip(lateral_error - 0.15, -0.05, 0.05)]
def upright(attitude, command): return attitude[:, 0] + 1e-3 * command[:, 0]
def calm(true_rates): return -np.square(true_rates).sum(axis=1)
def ceiling(position): return np.sqrt(50 - position[:, 2])
"""
KEEP_LEFT = """\
observations: {add: aside, remove: [lateral_error, near_lateral_error, error_integral]}
rewards: {lateral_error: 0, keep_left: 25}
"""
VARIANT = "observations: {add: upright}\nrewards: {calm: 0.1}\n"


@pytest.fixture
def write(tmp_path):
    (tmp_path / "mine.py").write_text(TERMS)

    def write(base, text=VARIANT, name="task.yaml"):
        (tmp_path / name).write_text(f"base: {base}\nterms: mine.py\n{text}")
        return tmp_path / name

    return write


def errors_under(policy, steps=150):
    """The task's true errors [robot, column] after some steps, on robots that training never saw."""
    policy = ec.load_policy(policy)
    task, actor = make_task(policy.metadata.task, 64, 99, policy.metadata.task_config), policy.bind(64)
    actor.observations[:] = task.reset()
    for _ in range(steps):
        actor.run()
        actor.observations[:] = task.step(actor.outputs["action"]).observations
    return task.errors


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "steps"), [("bptt", 200_000), ("ppo", 600_000)])
def test_a_car_learns_a_lane_that_only_custom_terms_reward_and_show(write, tmp_path, algo, steps):
    trained = ec.train(write("vehicle", KEEP_LEFT), algo, steps=steps, out=tmp_path / "run", monitor=False)
    assert np.median(np.abs(errors_under(trained.policy)[:, 0] - 0.15)) < 0.05


@pytest.mark.parametrize("name", ["quadrotor", "quadrotor-rates", "vehicle", "vehicle-race", "opencat"])
def test_every_robots_variant_is_trained_deployed_and_fine_tuned(write, tmp_path, name):
    trained = ec.train(write(name), out=tmp_path / "run", **BRIEF)
    assert trained.config == ec.train(name, out=tmp_path / "base", **BRIEF).config
    controller = ec.Controller(trained.policy)
    state, attitude = controller.tracker.at_rest, controller.robot.state.attitude
    command = controller.step(state, 0)
    assert controller.control.observations[0, -1] == pytest.approx(state[attitude][0])
    controller.step(state, 1e9 * controller.robot.period)
    assert controller.control.observations[0, -1] == pytest.approx(state[attitude][0] + 1e-3 * command[0])
    tuning = FineTuning(trained.policy, {"steps": 64, **BRIEF["settings"]})
    tuning.run({}, 0, tmp_path / "tuned.onnx")
    old, new = (ec.load_policy(path).metadata for path in (trained.policy, tmp_path / "tuned.onnx"))
    assert new.observations == old.observations and new.task_config.functions.keys() == {"upright", "calm"}


def test_a_policy_imports_nothing_and_deploys_without_its_rewards(write, tmp_path, monkeypatch, capsys):
    run = ec.train(write("quadrotor"), out=tmp_path / "run", **BRIEF).run
    monkeypatch.delenv(VARIABLE), monkeypatch.chdir(tmp_path), monkeypatch.syspath_prepend(tmp_path)
    for folder in (tmp_path, run):
        (folder / "mine.py").write_text("open('imported', 'w')")
    assert main(["inspect", "run/policy.onnx"]) == main(["report", "run"]) == 0
    assert main(["eval", "run"]) == 2 and not Path("imported").exists()
    assert "needs the observation term 'upright' of mine.py; name that file" in capsys.readouterr().err

    Path("edited.py").write_text(TERMS.replace("1e-3", "2e-3"))
    assert main(["eval", "run", "--include", "edited.py"]) == 2
    assert "'upright' of edited.py gives other values than in training" in capsys.readouterr().err

    monkeypatch.delenv(VARIABLE)
    Path("deployed.py").write_text(TERMS.replace("def calm", "def _calm"))
    assert main(["eval", "run", "--include", "deployed.py", "--world", "batched", "--episodes", "1"]) == 0
    with pytest.raises(InputError, match=r"needs the reward term 'calm' of mine\.py"):
        FineTuning(run, {})


def test_a_plugin_supplies_terms(write, tmp_path):
    policy = ec.train(write("quadrotor"), out=tmp_path / "run", **BRIEF).policy
    (about := tmp_path / "mine-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[entropy_ctrl.terms]\nmine = mine\n")
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    code = f"import entropy_ctrl as ec; ec.Controller({str(policy)!r})"
    subprocess.run([sys.executable, "-c", code], env=os.environ | {VARIABLE: "", "PYTHONPATH": path}, check=True)


def test_an_observation_that_fails_on_the_robot_hands_over(write, tmp_path, caplog):
    policy = ec.load_policy(
        ec.train(write("quadrotor", "observations: {add: ceiling}"), out=tmp_path / "r", **BRIEF).run
    )
    controller = ec.Controller(policy, monitor=False)
    state = np.array(controller.tracker.at_rest)
    controller.step(state, 0)
    assert controller.source == "policy"
    state[2] = 51
    assert np.isfinite(controller.step(state, 10**7)).all() and controller.source == "fallback"
    assert "'ceiling' of mine.py returned nan for position=" in caplog.text


def test_a_resumed_run_gives_the_same_policy_and_refuses_other_terms(write, tmp_path):
    file, options = write("quadrotor"), {"settings": BRIEF["settings"] | {"decay_steps": 256}, "monitor": False}
    whole = ec.train(file, steps=256, out=tmp_path / "whole", **options)
    ec.train(file, steps=128, out=tmp_path / "parts", **options)
    parts = ec.train(file, steps=256, out=tmp_path / "parts", resume=True, monitor=False)
    assert ec.load_policy(parts.policy).metadata.samples == ec.load_policy(whole.policy).metadata.samples
    (tmp_path / "mine.py").write_text(TERMS.replace("-np.square", "-np.abs"))
    with pytest.raises(InputError, match="cannot change the terms"):
        ec.train(file, steps=512, out=tmp_path / "parts", resume=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("algo: pop", "line 3: .*did you mean 'ppo'"),
        ("settings:\n  std: 0.1\n  actor_rl: 0.1", "line 5: .*actor_lr"),
        ("settings:\n  std: 0.1\n  gamma: 2", "line 5: .*gamma"),
    ],
)
def test_a_files_learner_and_settings_are_checked_before_any_work(write, tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        ec.train(write("quadrotor", text), out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_sweep_takes_task_files_and_notices_a_change(write, tmp_path, monkeypatch):
    write("quadrotor", VARIANT + "algo: ppo\nsettings: {gamma: 0.9}", "a.yaml"), write("quadrotor", VARIANT, "b.yaml")
    (file := tmp_path / "sweep.yaml").write_text(
        "tasks: [a.yaml, b.yaml]\nsettings: {steps: 64, num_envs: 4, rollout: 16}"
    )
    runs, out = read_runs(file), tmp_path / "out"
    for run in runs:
        monkeypatch.delenv(VARIABLE)  # as in a worker
        run.train(run.folder, out)
    first, second = (read_config(out / run.folder) for run in runs)
    assert (first.algo, first.settings["gamma"], second.algo) == ("ppo", 0.9, "bptt")
    assert second.task_config.rewards["calm"] == 0.1 and all(run.is_finished(out / run.folder) for run in runs)
    write("quadrotor", "observations: {add: upright}", "b.yaml")
    with pytest.raises(InputError, match=r"b\.yaml, its model or its terms have changed"):
        read_runs(file)[1].is_finished(out / runs[1].folder)
    with pytest.raises(InputError, match=r"mine\.py is not sent to a cluster"):
        ec.sweep(file, out=out, address="127.0.0.1:1", dry_run=True)


def test_each_task_file_of_a_sweep_keeps_its_own_function_of_a_shared_name(tmp_path):
    for name, value in (("a", 1), ("b", 2)):
        (tmp_path / f"{name}.py").write_text(f"def calm(true_mass): return {value} + 0 * true_mass")
        (tmp_path / f"{name}.yaml").write_text(f"base: quadrotor\nterms: {name}.py\nrewards: {{calm: 1}}")
    (file := tmp_path / "sweep.yaml").write_text("tasks: [a.yaml, b.yaml]")
    assert [run.variant.terms.functions["calm"].samples[0] for run in read_runs(file)] == [1, 2]


def test_a_stored_gymnasium_id_imports_its_module_only_if_the_user_names_it(tmp_path, monkeypatch):
    (tmp_path / "own_envs.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    run = ec.train("own_envs:Pendulum-v1", out=tmp_path / "run", **BRIEF).run
    assert ec.evaluate(run, episodes=1).return_mean < 0
    monkeypatch.setattr("entropy_training.gym_task._opened", set())  # as in a new process
    sys.modules.pop("own_envs", None)
    for command in (ec.evaluate, ec.diagnose):
        with pytest.raises(InputError, match="name it with --include own_envs"):
            command(run)
    assert "own_envs" not in sys.modules
    assert main(["eval", str(run), "--episodes", "1", "--include", "own_envs"]) == 0


def test_imitation_observes_custom_terms(write, tmp_path):
    settings = {"scripted": 2, "scripted_failures": 0, "head_steps": 1}
    trained = ec.train(write("vehicle"), "bc", steps=2, settings=settings, out=tmp_path / "run", monitor=False)
    assert ec.load_policy(trained.policy).metadata.observations[-1].name == "upright"
