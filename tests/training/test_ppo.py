import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary

from entropy_policies.policy import load_policy
from entropy_sim.errors import CheckFailed, InputError
from entropy_sim.terms import TaskConfig
from entropy_training import runs
from entropy_training.evaluate import evaluate
from entropy_training.export import export_policy
from entropy_training.gym_task import GymTask
from entropy_training.learners.mlp import with_ones
from entropy_training.learners.normaliser import Normaliser
from entropy_training.learners.ppo import Ppo, PpoSettings
from entropy_training.task_wrapper import TaskWrapper
from entropy_training.train import train

SMALL = {"num_envs": 4, "rollout": 50, "minibatch": 100, "epochs": 4, "actor": "16", "critic": "16,16"}


class Counter(gymnasium.Env):
    """Counts to a time limit, for a reward of 1 a step."""

    observation_space, action_space = Box(0, 100, (1,)), Discrete(2)

    def __init__(self, limit=5, seen=1, ends=False, reward=1.0):
        self.limit, self.seen, self.ends, self.reward = limit, seen, ends, reward

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.count += 1
        over = self.count == self.limit
        return (
            np.full(1, self.seen * self.count, np.float32),
            self.reward,
            over and self.ends,
            over and not self.ends,
            {},
        )


class Faint(gymnasium.Env):
    """The best action follows an observation of mean 100 and spread 0.01."""

    observation_space = Box(99, 101, (1,))
    action_space = Box(np.array([0, -0.3], np.float32), np.array([1, 0.6], np.float32))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = self.np_random.normal()
        return np.array([100 + 0.01 * self.cue], np.float32), {}

    def step(self, action):
        assert action in self.action_space
        return np.full(1, 100, np.float32), -abs(action[0] - 0.5 - 0.2 * self.cue), True, False, {}


def learner_on(environments, **settings):
    chosen = PpoSettings.for_task("test", SMALL | settings)
    return Ppo(GymTask("test", environments, 0), chosen, 0, torch.device("cpu"))


def advanced(learner, times):
    for _ in range(times):
        learner.train_step()
    return learner


@pytest.fixture(scope="module")
def faint(tmp_path_factory):
    learner = advanced(learner_on([Faint() for _ in range(4)], actor_lr=3e-3), 30)
    path = tmp_path_factory.mktemp("faint") / "policy.onnx"
    export_policy(learner, path, {})
    return learner, path


def test_the_export_keeps_the_normaliser_in_a_new_process(faint):
    learner, path = faint
    rows = [[99.99], [100.0], [100.01]]
    code = (
        f"import onnxruntime as o; print(*o.InferenceSession('{path}').run(['action'], {{'obs': {rows}}})[0].ravel())"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    actions = np.array(printed.split(), float).reshape(3, 2)
    assert actions == pytest.approx(learner.act(np.array(rows))["action"], abs=1e-5)
    assert actions[:, 0] == pytest.approx([0.3, 0.5, 0.7], abs=0.15)


def test_the_export_keeps_the_bounds_and_offers_no_constant_entropy(faint):
    learner, path = faint
    rows, policy = np.array([[1e5], [-1e5], [0]]), load_policy(path)
    actions = policy(rows)["action"]
    assert all(action in Faint.action_space for action in actions) and set(actions[:, 0]) == {0, 1}
    assert actions == pytest.approx(learner.act(rows)["action"], abs=1e-5)
    assert policy.signals == ()


def test_an_export_that_differs_from_the_trainer_is_not_written(faint, tmp_path, monkeypatch):
    monkeypatch.setattr(Normaliser, "build", lambda self, graph, values: values)
    with pytest.raises(CheckFailed, match="not written"):
        export_policy(faint[0], tmp_path / "policy.onnx", {})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("ends", "value"), [(False, 10), (True, 1 + 0.9 + 0.81 + 0.729 + 0.6561)])
def test_a_time_limit_is_not_an_ending(ends, value):
    learner = learner_on(
        [Counter(seen=ends, ends=ends) for _ in range(4)], gamma=0.9, critic_lr=1e-2, decay_steps=12_000
    )
    advanced(learner, 60)
    assert learner.value(with_ones(learner.normaliser(torch.zeros(1, 1)))).item() == pytest.approx(value, abs=0.15)


class Revealing(TaskWrapper):
    """Shows the count only to the critic."""

    def __init__(self, task):
        super().__init__(task)
        self.privileged = np.zeros((task.count, 1), np.float32)

    def reset(self, which=None):
        self.privileged[:] = self.task.reset(which)
        return 0 * self.privileged

    def step(self, actions):
        step = self.task.step(actions)
        self.privileged[:] = step.observations
        return step._replace(observations=0 * self.privileged)


def test_an_asymmetric_critic_values_what_the_actor_cannot_see_and_resumes_exactly(tmp_path):
    changes = {"privileged": True, "history": 4, "gamma": 0.9, "critic_lr": 1e-2, "decay_steps": 8000}
    settings = PpoSettings.for_task("test", SMALL | changes)
    learner, resumed = (
        Ppo(Revealing(GymTask("test", [Counter(7, ends=True) for _ in range(4)], 0)), settings, 0, torch.device("cpu"))
        for _ in range(2)
    )
    runs.save_checkpoint(tmp_path, advanced(learner, 40), 0.0)
    values = learner.value_of(np.zeros((2, 2), np.float32), np.float32([[3], [6]]))
    assert values == pytest.approx([1 + 0.9 + 0.81 + 0.729, 1], abs=0.15)
    runs.load_checkpoint(tmp_path, resumed)
    assert all(map(torch.equal, advanced(learner, 1).state_tensors(), advanced(resumed, 1).state_tensors()))
    export_policy(learner, tmp_path / "policy.onnx", {})
    with pytest.raises(InputError, match="has no privileged values"):
        learner_on([Counter()], privileged=True)


def test_no_step_crosses_a_reset():
    learner = learner_on([Counter(3), Counter(5)])
    learner.rollout.collect()
    values, next_values = learner.rollout.values(
        learner.rollout.inputs[..., 0], lambda rows, _: rows[:, 0]
    )  # the count
    assert np.array_equal(next_values, values + 1)
    assert values.max(axis=0).tolist() == [2, 4]


def test_a_non_finite_reward_stops_the_run_with_its_cause():
    with pytest.raises(CheckFailed, match="non-finite rewards by step 50"):
        learner_on([Counter(reward=np.nan)]).train_step()


def test_structured_observations_are_flattened_and_other_actions_refused():
    environment = Counter()
    environment.observation_space = Dict({"place": Discrete(3), "speed": Box(0, 1, (2,))})
    assert len(GymTask("test", [environment], 0).spec.observations) == 5
    environment.action_space = MultiBinary(3)
    with pytest.raises(InputError, match="its actions are MultiBinary"):
        GymTask("test", [environment], 0)


def test_it_balances_the_cart_pole_and_exports_a_varying_entropy(tmp_path):
    trained = train("CartPole-v1", steps=40_000, out=tmp_path, progress=False)
    assert evaluate(trained.policy, episodes=5)["return_mean"] > 400
    assert load_policy(trained.policy).describe()["monitored_signals"] == ["entropy"]


@pytest.mark.slow
def test_it_learns_to_fly_healthy_robots_better_than_the_fallback(tmp_path):
    linear = {"actor": (), "history": (), "state_dependent_std": False, "actor_lr": 6e-3, "steps": 2_500_000}
    options = {"settings": linear, "task_config": TaskConfig(inherit_randomization=False), "monitor": False}
    scores = evaluate(train("quadrotor", "ppo", seed=7, out=tmp_path, progress=False, **options).policy, episodes=10)
    assert scores["rmse_m"] < min(0.005, scores["classical"]["rmse_m"])
    assert scores["failure_rate"] == scores["alarm_rate"] == 0


@pytest.mark.parametrize("task", ["quadrotor", "CartPole-v1", "Pendulum-v1"])
def test_resuming_gives_the_same_weights_as_not_stopping(tmp_path, task):
    options = {"seed": 3, "settings": SMALL | {"rollout": 25, "decay_steps": 3000}, "progress": False, "monitor": False}
    train(task, "ppo", steps=2000, out=tmp_path / "whole", **options)
    train(task, "ppo", steps=1000, out=tmp_path / "halves", **options)
    assert train(task, steps=2000, out=tmp_path / "halves", resume=True, progress=False, monitor=False).steps == 2000
    whole, halves = (
        torch.load(tmp_path / name / runs.CHECKPOINT, weights_only=True)["learner"] for name in ("whole", "halves")
    )
    torch.testing.assert_close(whole, halves, rtol=0, atol=0)
