import itertools
import json
import os
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box

from entropy_policies.hyperparameters import complete_settings
from entropy_policies.policy import load_policy
from entropy_sim.errors import CheckFailed, InputError
from entropy_training import runs
from entropy_training import train as training
from entropy_training.evaluate import evaluate
from entropy_training.export import export_policy
from entropy_training.gym_task import open_task
from entropy_training.learners.off_policy_settings import SacSettings
from entropy_training.train import learner_class, train

ALGOS = ["sac", "sac-auto", "sac-adaent", "ddpg", "sql", "sql-adaent"]
SMALL = {"actor": (16,), "critic": (16, 16), "batch": 32, "warm_up": 100, "rollout": 20, "updates": 2}
LOW, HIGH = np.float32([0, -0.3]), np.float32([1, 0.6])
START, GOOD = np.eye(6, dtype=np.float32)[:2, None]
each_learner = pytest.mark.parametrize("algo", ALGOS)


class Aiming(gymnasium.Env):
    """Observations of mean 100 and spread 0.01 tell where in the bounds to aim."""

    observation_space, action_space = Box(-np.inf, np.inf, (2,)), Box(LOW, HIGH)

    def __init__(self, broken=None, action_space=None):
        self.broken, self.steps, self.action_space = broken, 0, action_space or self.action_space

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.aim = self.np_random.uniform(0.2, 0.8, 2)
        return np.float32(100 + (self.aim - 0.5) * 0.058), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.steps += 1
        reward = -10 * np.square((action - LOW) / (HIGH - LOW) - self.aim).sum()
        return self.reset()[0], self.broken if self.broken and self.steps > 300 else reward, False, False, {}


class Counting(gymnasium.Env):
    observation_space, action_space = Box(0, 10, (1,)), Box(-1, 1, (1,))

    def __init__(self, lengths, terminates=False):
        self.length, self.terminates = lengths(), terminates

    def reset(self, seed=None, options=None):
        self.count = 0
        return np.float32([0]), {}

    def step(self, action):
        self.count += 1
        over = self.count == self.length
        # Round a circle, so that the last observation is one whose value is learned.
        seen = self.count if self.length != 5 or self.terminates else self.count % 4
        return np.float32([seen]), 1.0, over and self.terminates, over and not self.terminates, {}


@pytest.fixture(autouse=True)
def one_thread():
    with training.torch_set_up(1):
        yield


@pytest.fixture
def register():
    def add(kind, **options):
        gymnasium.register("OffPolicyCase-v0", lambda: kind(**options), disable_env_checker=True)
        return "OffPolicyCase-v0"

    yield add
    gymnasium.registry.pop("OffPolicyCase-v0", None)


def learned(task, algo, seed=0, **changes):
    kind = learner_class(algo)
    settings = kind.settings_class.for_task(task, changes)
    learner = kind(open_task(task, settings.num_envs, seed), settings, seed, torch.device("cpu"))
    while learner.steps < settings.steps:
        learner.train_step()
    return learner


def restored(folder):
    config = runs.read_config(folder)
    kind = learner_class(config.algo)
    settings = kind.settings_class(**config.settings)
    learner = kind(config.open_task(settings.num_envs, config.seed), settings, config.seed, torch.device("cpu"))
    runs.load_checkpoint(folder, learner)
    return learner


def tiny_alpha(algo):
    return {} if algo == "ddpg" else {"alpha": 1e-6} | ({"alpha_lr": 1e-9} if algo == "sac-auto" else {})


@pytest.mark.slow
@each_learner
def test_export_keeps_normaliser_and_bounds(algo, register, tmp_path):
    changes = SMALL | {"steps": 1600, "updates": 6, "gamma": 0, "critic_lr": 1e-2, "actor_lr": 3e-3}
    learner = learned(register(Aiming), algo, **changes)
    export_policy(learner, path := tmp_path / "policy.onnx", {})
    aims = np.random.default_rng(0).uniform(0.3, 0.7, (50, 2))
    observations = np.float32(100 + (aims - 0.5) * 0.058)
    observations = np.concatenate([observations, 1000 * observations, -1000 * observations])
    actions = learner.act(observations)["action"]
    assert np.abs((actions[:50] - LOW) / (HIGH - LOW) - aims).mean() < 0.06
    script = (
        "import json, sys; from entropy_policies.policy import load_policy;"
        "print(load_policy(sys.argv[1])(json.load(sys.stdin))['action'].tolist())"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, path], input=str(observations.tolist()), text=True)
    exported = np.float32(json.loads(printed))
    np.testing.assert_allclose(exported, actions, atol=1e-5)
    assert ((exported >= LOW) & (exported <= HIGH)).all()

    learner.normaliser.build = lambda graph, values: values
    with pytest.raises(CheckFailed, match="not written"):
        export_policy(learner, tmp_path / "lost.onnx", {})


def test_an_actor_whose_large_weights_cancel_is_exported_despite_its_rounding(tmp_path):
    learner = learned("Pendulum-v1", "ddpg", **SMALL | {"actor": (64,), "shortcut": False}, steps=600)
    hidden, output = learner.actor.weights
    hidden[32:] = hidden[:32]
    output[0, :32] += 12
    output[0, 32:64] -= 12
    export_policy(learner, tmp_path / "policy.onnx", {})
    observations = learner.recent_observations()
    assert np.abs(load_policy(tmp_path)(observations)["action"] - learner.act(observations)["action"]).max() < 6e-4


@each_learner
@pytest.mark.parametrize(("terminates", "span", "value"), [(False, 1, 10), (False, 3, 10), (True, 3, 4.095)])
def test_a_time_limit_is_not_an_ending(algo, terminates, span, value, register):
    task = register(Counting, lengths=lambda: 5, terminates=terminates)
    changes = {"steps": 600, "decay_steps": 600, "updates": 12, "gamma": 0.9, "tau": 0.5, "critic_lr": 0.03}
    # Without entropy, SQL takes the best of its samples, and the critic's errors with it.
    changes |= {"value_samples": 2} if "sql" in algo else {}
    learner = learned(task, algo, **SMALL | changes | tiny_alpha(algo), n_step=span)
    first = np.zeros((1, 1), np.float32)
    assert learner.q_of(learner.critics, first, learner.act(first)["action"])[0] == pytest.approx(value, rel=0.05)


@each_learner
def test_no_stored_step_crosses_a_reset(algo, register):
    task = register(Counting, lengths=itertools.cycle([3, 5]).__next__, terminates=True)
    replay = learned(task, algo, **SMALL, num_envs=2, steps=200).replay
    stored = replay.split(replay.filled)
    assert torch.equal(stored.next_observations, stored.observations + 1)
    assert stored.next_observations[stored.discounts == 0].unique().tolist() == [3, 5]


@pytest.mark.parametrize("algo", ["sac-adaent", "ddpg"])
def test_a_bfloat16_run_exports_and_resumes_exactly(algo, tmp_path):
    wide = {"actor": (128, 128), "critic": (128, 128), "batch": 128, "actor_batch": 128, "optimiser": "adam"}
    settings = (
        SMALL
        | wide
        | {"num_envs": 2, "bfloat16": True, "decay_steps": 8000}
        | ({} if algo == "ddpg" else {"switch_samples": 2})
    )
    train("quadrotor", algo, steps=280, out=tmp_path / "whole", settings=settings, progress=False, monitor=False)
    train("quadrotor", algo, steps=160, out=tmp_path / "halves", settings=settings, progress=False, monitor=False)
    train("quadrotor", steps=280, out=tmp_path / "halves", resume=True, progress=False, monitor=False)
    whole, halves = (restored(tmp_path / name) for name in ("whole", "halves"))
    assert whole.updates > 0
    assert all(map(torch.equal, whole.state_tensors(), halves.state_tensors()))


@pytest.mark.slow
@each_learner
@pytest.mark.parametrize("task", ["Pendulum-v1", "quadrotor"])
def test_resume_is_exact_and_survives_a_kill_while_saving(algo, task, tmp_path, monkeypatch):
    settings = SMALL | {"num_envs": 2, "buffer_size": 700, "n_step": 3, "actor_every": 3, "decay_steps": 2000}
    common = {"settings": settings, "progress": False, "monitor": False}
    train(task, algo, steps=2000, out=tmp_path / "whole", **common)
    train(task, algo, steps=1000, out=tmp_path / "halves", **common)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: sys.exit())
        with pytest.raises(SystemExit):
            runs.save_checkpoint(tmp_path / "halves", restored(tmp_path / "whole"), 0.0)
    assert restored(tmp_path / "halves").steps == 1000
    train(task, steps=2000, out=tmp_path / "halves", resume=True, progress=False, monitor=False)
    whole, halves = (restored(tmp_path / name) for name in ("whole", "halves"))
    assert whole.updates == halves.updates > 0
    for a, b in zip(
        [*whole.state_tensors(), whole.replay.filled], [*halves.state_tensors(), halves.replay.filled], strict=True
    ):
        assert torch.equal(a, b)


@each_learner
def test_signals_vary_and_entropy_includes_the_squashing(algo, tmp_path):
    learner = learned("Pendulum-v1", algo, **SMALL, steps=600)
    observations = learner.recent_observations()[:5]
    export_policy(learner, tmp_path / "policy.onnx", {})
    policy = load_policy(tmp_path)
    expected = [] if algo == "ddpg" else ["entropy", "q_disagreement"] if "adaent" in algo else ["entropy"]
    assert policy.describe()["monitored_signals"] == list(policy.signals) == expected
    for name in expected:
        assert (policy(observations)[name].dtype, policy(observations)[name].shape) == (np.float32, (5,))
    if expected:
        learner.actor.parameters.zero_()
        learner.actor.weights[-1][0, -1] = 8
        export_policy(learner, tmp_path / "policy.onnx", {})
        saturated = load_policy(tmp_path)
        # The unit Gaussian's 1.419, and log(1 - tanh(u)^2) = log 4 - 2u for large u.
        np.testing.assert_allclose(saturated(observations)["entropy"], 1.419 + np.log(4) - 16, atol=0.01)
        assert "entropy" not in saturated.describe()["monitored_signals"]


@each_learner
@pytest.mark.parametrize("space", [gymnasium.spaces.Discrete(2), Box(-np.inf, 1, (1,)), Box(0, 3, (1,), np.int64)])
def test_unfit_actions_are_refused_before_training(algo, space, register, tmp_path):
    with pytest.raises(InputError, match="continuous actions with finite bounds"):
        train(register(Aiming, action_space=space), algo, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("algo", "name", "value"),
    [
        ("sac", "alpha", -1),
        ("sac", "buffer_size", 10**12),
        ("sac", "buffer_size", 1),
        ("sac", "n_step", 64),
        ("sac", "batch", 0),
        ("sql", "alpha", 0),
        ("sql-adaent", "alpha", 0),
        ("sac-auto", "target_entropy", 1),
        ("sac-adaent", "plain_critic", False),
        ("sac-adaent", "threshold", 2),
        ("ddpg", "alpha", 0.2),
    ],
)
def test_bad_settings_are_refused_before_training(algo, name, value, tmp_path):
    with pytest.raises(InputError, match=name):
        train("Pendulum-v1", algo, settings={name: value}, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
@each_learner
@pytest.mark.parametrize(("reward", "cause"), [(np.nan, "rewards"), (1e30, "critic loss")])
def test_a_non_finite_value_stops_the_run_and_keeps_the_checkpoint(
    algo, reward, cause, register, tmp_path, monkeypatch
):
    monkeypatch.setattr(training, "CHECKPOINT_INTERVAL", 0)
    with pytest.raises(CheckFailed, match=f"non-finite {cause}"):
        train(register(Aiming, broken=reward), algo, settings=SMALL, out=tmp_path, progress=False)
    learner = restored(tmp_path)
    assert learner.steps >= 300
    assert all(tensor.isfinite().all() for tensor in learner.state_tensors())


TOY = {"num_envs": 64, "steps": 64_000, "decay_steps": 64_000, "batch": 128, "tau": 0.05}
TOY |= {"optimiser": "soap", "actor_lr": 1e-2, "critic_lr": 2e-2}


def test_entropy_misleads_sac_on_the_toy_and_a_plain_critic_fitted_later_shows_it(tmp_path):
    train("toy", "sac", settings=TOY, out=tmp_path, progress=False)
    learner = restored(tmp_path)
    assert learner.sample_actions(START, 500).mean() > 0
    starts, branches = START.repeat(2, 0), np.float32([[-0.5], [0.5]])
    to_good, to_bad = learner.soft_q(starts, branches)
    assert to_good < to_bad == pytest.approx(-0.31, abs=0.1)
    learner.fit_plain_critic(500)
    to_good, to_bad = learner.plain_q(starts, branches)
    assert to_good > to_bad == pytest.approx(-0.99, abs=0.1)


def test_the_toys_defaults_give_the_papers_outcome_for_ppo_and_the_papers_settings_remain(tmp_path):
    policy = load_policy(train("toy", out=tmp_path, progress=False).policy)
    assert evaluate(policy, episodes=1).return_mean == 1
    paper = SacSettings.paper("toy")
    assert (paper["steps"], paper["batch"], paper["alpha"], paper["optimiser"]) == (100_000, 256, 1.0, "adam")
    assert SacSettings.paper("Pendulum-v1")["actor"] == (256, 256)


@pytest.mark.slow
def test_adaent_takes_the_good_branch_of_the_toy():
    learner = learned("toy", "sac-adaent", **TOY, actor_batch=128)
    assert learner.act(START)["action"] < 0
    assert abs(learner.act(GOOD)["action"]) < 0.1
    assert learner.act(START)["q_disagreement"] > 0.1


def test_a_plain_critic_only_watches():
    alone, watched = (learned("Pendulum-v1", "sac", **SMALL, steps=400, plain_critic=on) for on in (False, True))
    assert torch.equal(alone.actor.parameters, watched.actor.parameters)


def test_the_learned_temperature_meets_its_entropy(register):
    changes = {"steps": 2000, "updates": 8, "gamma": 0, "actor_lr": 5e-3, "alpha_lr": 0.01, "critic_lr": 0.01}
    learner = learned(register(Aiming), "sac-auto", **SMALL | changes, alpha=1.0, target_entropy=-0.5)
    assert learner.act(learner.recent_observations())["entropy"].mean() == pytest.approx(-1, abs=0.25)
    # For Q = -2.5 (action - aim)^2, a Gaussian of entropy -0.5 is best at alpha = 5 exp(-1) / (2 pi e).
    assert float(learner.alpha) == pytest.approx(0.108, rel=0.4)


def test_older_runs_and_the_papers_settings_keep_n_step_entropy_where_the_task_turns_it_off():
    assert not SacSettings.for_task("Pendulum-v1", {}).n_step_entropy
    assert SacSettings.for_task("Pendulum-v1", complete_settings("sac", {"n_step": 3})).n_step_entropy
    assert SacSettings.for_task("Hopper-v5", SacSettings.paper("Hopper-v5")).n_step_entropy


def test_sac_swings_the_pendulum_up(tmp_path):
    assert evaluate(train("Pendulum-v1", "sac", out=tmp_path, progress=False).policy)["return_mean"] > -250


@each_learner
def test_study_tasks_take_the_papers_settings(algo):
    settings = learner_class(algo).settings_class.for_task("quadrotor-line", {})
    assert (settings.critic, settings.batch, settings.critic_lr, settings.tau) == ((256, 256), 256, 3e-4, 0.005)
    assert (settings.normalise, settings.n_step, settings.updates, settings.warm_up) == (False, 1, 1, 10_000)


@pytest.mark.parametrize("name", ["quadrotor-sac", "quadrotor-sac-adaent", "vehicle-sac-adaent"])
def test_shipped_policies_track_without_an_alarm(name):
    scores = evaluate(name, episodes=2)
    assert scores["rmse_m"] < 0.03
    assert scores["alarm_rate"] == scores["failure_rate"] == 0
