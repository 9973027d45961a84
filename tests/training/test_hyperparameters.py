import json
from dataclasses import replace

import pytest

from entropy_policies.hyperparameters import PPO, RENAMED, with_defaults
from entropy_policies.policy import load_policy
from entropy_policies.registry import robot_spec
from entropy_sim.catalogue import TASKS
from entropy_sim.errors import InputError
from entropy_training.algorithms import ALGORITHMS
from entropy_training.learners import defaults
from entropy_training.learners.imitation.settings import ImitationSettings
from entropy_training.reproduction.efp import experiments as efp
from entropy_training.reproduction.efp.trials import Trial as EfpTrial
from entropy_training.reproduction.experiments import Cell
from entropy_training.reproduction.mebac.trials import PoleTrial
from entropy_training.reproduction.trials import Trial
from entropy_training.train import learner_class, train

FORMER = {new: old for old, new in RENAMED.items()}


def settings_of(algo, task):
    return learner_class(algo).settings_class.for_task(task, {})


@pytest.mark.parametrize("task", TASKS.own)
def test_every_learner_has_valid_defaults(task):
    assert all(settings_of(algo, task).steps > 0 for algo in ALGORITHMS)


def test_a_learner_takes_its_familys_settings_and_then_its_own():
    assert [settings_of(algo, "opencat-sprint").actor_lr for algo in ("sac", "ddpg")] == [1e-3, 3e-4]
    assert [settings_of(algo, "vehicle").actor_batch for algo in ("sac", "sac-adaent", "sql-adaent")] == [
        None,
        256,
        256,
    ]
    assert [settings_of(algo, "vehicle").guidance for algo in ("efp", "guided-bc")] == [0, 1]


@pytest.mark.parametrize(
    ("algo", "task", "changes", "decay_steps"),
    [
        ("ppo", "quadrotor", {"steps": 10_000_000}, 10_000_000),
        ("sac", "vehicle", {"steps": 1000}, 1000),
        ("sac", "Hopper-v5", {"steps": 400_000}, 500_000),
        ("ppo", "quadrotor", {"steps": 1000, "decay_steps": 7}, 7),
        ("ppo", "quadrotor", {"steps": 1000, "decay_steps": None}, None),
        ("ppo", "CartPole-v1", {"steps": 1000}, None),
    ],
)
def test_a_tasks_schedule_stretches_to_the_steps_unless_it_is_set(algo, task, changes, decay_steps):
    assert learner_class(algo).settings_class.for_task(task, changes).decay_steps == decay_steps


def test_an_extended_run_keeps_the_schedule_that_it_began_with(tmp_path):
    train("Pendulum-v1", "sac", steps=320, out=tmp_path, progress=False)
    assert train("Pendulum-v1", steps=384, out=tmp_path, resume=True, progress=False).config["decay_steps"] == 320


@pytest.mark.parametrize("task", ["quadrotor", "quadrotor-rates", "vehicle"])
@pytest.mark.parametrize("algo", ["ppo", "sac", "sac-adaent", "efp"])
def test_a_robots_policy_has_memory_and_an_entropy_and_trains_on_the_whole_envelope(tmp_path, task, algo):
    brief = {"steps": 20, "head_steps": 20, "scripted": 4, "scripted_failures": 4} if algo == "efp" else {"steps": 1}
    policy = load_policy(train(task, algo, settings=brief, out=tmp_path, progress=False, monitor=False).policy)
    assert policy.recurrent and any("entropy" in name for name in policy.describe()["monitored_signals"])
    robot, trained = robot_spec(task), policy.metadata.task_config
    assert trained.randomization == robot.make_task.default.randomization
    assert robot.feedforward_config.rewards.items() <= trained.rewards.items()


@pytest.mark.parametrize(("task", "warned"), [("quadrotor", True), ("vehicle", False)])
def test_a_learner_that_a_robot_has_no_settings_for_gets_a_warning(tmp_path, caplog, task, warned):
    train(task, "mebac", steps=1, settings={"num_envs": 2, "rollout": 50}, out=tmp_path, progress=False, monitor=False)
    assert ("has no settings for mebac" in caplog.text) == warned


def test_playing_whole_chunks_turns_a_tasks_history_off_and_refuses_a_given_one():
    assert ImitationSettings.for_task("vehicle", {"play": "4"}).history == ()
    with pytest.raises(InputError, match="history needs play=1"):
        ImitationSettings.for_task("vehicle", {"play": 4, "history": 8})


def test_a_robot_model_changes_only_the_defaults_that_it_names():
    assert with_defaults("rover", {"ppo": {"clip": 0.1}})["ppo"] == PPO | {"clip": 0.1}


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"ppo": {"gama": 0.9}}, "hyperparameters of 'vehicle': unknown setting 'gama'; did you mean 'gamma'"),
        ({"pppo": {}}, "have the entry 'pppo'"),
        ({"steps": 100}, "have the entry 'steps'"),
    ],
)
def test_a_specs_misspelt_hyperparameter_is_named_before_any_work(tmp_path, monkeypatch, table, cause):
    monkeypatch.setattr(defaults, "robot_spec", lambda name: replace(robot_spec(name), hyperparameters=table))
    with pytest.raises(InputError, match=cause):
        train("vehicle", "ppo", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("old", "new"), RENAMED.items())
def test_a_former_name_gets_an_error_that_gives_the_new_one(tmp_path, old, new):
    algo = next(algo for algo in ALGORITHMS if new in learner_class(algo).settings_class.model_fields)
    with pytest.raises(InputError, match=f"^the setting '{old}' is now called '{new}'$"):
        train("Pendulum-v1", algo, settings={old: 1}, out=tmp_path)


def with_former_names(settings):
    assert settings.keys() & FORMER.keys()
    return {FORMER.get(name, name): value for name, value in settings.items()}


@pytest.mark.parametrize(("kind", "cell"), [(Trial, Cell("toy", "sac")), (PoleTrial, Cell("pole", "bac-natural"))])
def test_a_reproduction_keeps_curves_that_have_the_former_names(tmp_path, kind, cell):
    trial = kind(tmp_path, "quick", cell, 0)
    trial.folder.mkdir(parents=True)
    stored = {"settings": with_former_names(trial.curve().settings), "returns": [7]}
    (trial.folder / "curve.json").write_text(json.dumps(stored))
    assert trial.curve().returns == [7]


def test_a_reproduction_keeps_results_that_have_the_former_names(tmp_path):
    study = efp.EXPERIMENTS["efp-arm"].studies[0]
    trial = EfpTrial(tmp_path, "quick", study, 0, ("bc",), ())
    trial.folder.mkdir(parents=True)
    settings = with_former_names(trial.settings("bc").model_dump(mode="json", exclude={"bfloat16", "history"}))
    (trial.folder / "results.json").write_text(json.dumps({"bc": dict.fromkeys(study.starts) | {"settings": settings}}))
    assert not trial.unfinished()
