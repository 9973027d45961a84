import json
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete

from entropy_policies.hyperparameters import BAYESIAN
from entropy_policies.policy import load_policy
from entropy_sim.errors import CheckFailed, InputError
from entropy_sim.terms import TaskConfig
from entropy_sim.vehicle.task import DEFAULT
from entropy_training import runs
from entropy_training.evaluate import evaluate
from entropy_training.export import export_policy
from entropy_training.gym_task import GymTask
from entropy_training.learners.bayesian.actor_critic import Mebac
from entropy_training.learners.bayesian.quadrature import Gradient
from entropy_training.reproduction.papers import reproduce
from entropy_training.train import train

UNEVEN = Box(np.array([0, -0.3], np.float32), np.array([1, 0.6], np.float32))


class Scripted(gymnasium.Env):
    """It shows `see(step, cue)` and pays `pay(action, cue)`, for a cue that is drawn at each reset."""

    def __init__(self, limit=1, ends=True, see=lambda step, cue: 0, pay=lambda action, cue: 1, actions=None, size=1):
        self.limit, self.ends, self.see, self.pay = limit, ends, see, pay
        self.observation_space, self.action_space = Box(-np.inf, np.inf, (size,)), actions or Discrete(2)

    def observe(self):
        return np.full(self.observation_space.shape, self.see(self.count, self.cue), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count, self.cue = 0, self.np_random.normal()
        return self.observe(), {}

    def step(self, action):
        assert action in self.action_space
        self.count += 1
        over = self.count == self.limit
        return self.observe(), self.pay(action, self.cue), over and self.ends, over and not self.ends, {}


def learned(environments, updates, **changes):
    settings = Mebac.settings_class.for_task("test", {"rollout": 50, "dictionary": 12, "alpha": 0} | changes)
    learner = Mebac(GymTask("test", environments, 0), settings, 0, torch.device("cpu"))
    for _ in range(updates):
        learner.train_step()
    return learner


def test_the_export_keeps_the_normaliser_and_the_bounds_and_doubts_what_it_has_not_seen(tmp_path):
    faint = Scripted(
        see=lambda step, cue: 100 + 0.01 * cue,
        pay=lambda action, cue: -abs(action[0] - 0.5 - 0.2 * cue),
        actions=UNEVEN,
    )
    learner, path = learned([faint], 12, waves=2, gradient="natural"), tmp_path / "policy.onnx"
    export_policy(learner, path, {})
    rows = [[99.99], [100.0], [100.01], [1e5], [-1e5]]
    outputs = f"onnxruntime.InferenceSession('{path}').run(None, {{'obs': {rows}}})"
    code = f"import onnxruntime; print([output.tolist() for output in {outputs}])"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    actions, _, spreads = (np.array(output, np.float32) for output in json.loads(printed))
    assert actions == pytest.approx(learner.act(np.array(rows))["action"], abs=1e-5)
    assert actions[:3, 0] == pytest.approx([0.3, 0.5, 0.7], abs=0.05)
    assert all(action in UNEVEN for action in actions)
    assert spreads[3:].min() > load_policy(path).signal_limits()["value_spread"].high > spreads[:3].max()


@pytest.mark.parametrize("critic", ["steps", "returns"])
@pytest.mark.parametrize(("ends", "value"), [(False, 10), (True, 1 + 0.9 + 0.81 + 0.729 + 0.6561)])
def test_a_time_limit_is_not_an_ending(critic, ends, value):
    learner = learned([Scripted(5, ends, lambda step, cue: step * ends)], 2, gamma=0.9, critic=critic)
    assert learner.value().mean(learner.actor.states(torch.zeros(1, 1))).item() == pytest.approx(value, abs=0.01)


def test_a_quadratic_kernel_fits_what_one_inducing_point_cannot_and_is_exported(tmp_path):
    def bowl():
        return Scripted(see=lambda step, cue: cue, pay=lambda action, cue: np.tanh(cue) ** 2)

    cues, errors = torch.linspace(-2, 2, 9)[:, None], {}
    for quadratic in (False, True):
        learner = learned([bowl()], 8, dictionary=1, quadratic=quadratic)
        errors[quadratic] = (learner.value().mean(learner.actor.states(cues)) - cues[:, 0].tanh() ** 2).abs().max()
    assert errors[True] < 0.1 < errors[False]
    export_policy(learner, path := tmp_path / "policy.onnx", {})
    expected = learner.act(cues.numpy())["value_spread"]
    assert load_policy(path)(cues.numpy())["value_spread"] == pytest.approx(expected, abs=1e-4)
    with pytest.raises(InputError, match="quadratic: task 'test' has over 40"):
        learned([Scripted(size=41)], 0, quadratic=True)


def test_damping_turns_the_natural_gradient_towards_the_conventional_and_the_budget_decays():
    def step(steps=0, **changes):
        learner = learned([Scripted(actions=UNEVEN)], 0, gradient="natural", kl=1e-4, decay_steps=100, **changes)
        start, learner.steps, fisher = learner.actor.weights.clone(), steps, torch.eye(6).double() * 0.1 + 0.9
        learner.ascend(Gradient(torch.eye(6).double()[0], 0 * fisher, fisher), torch.zeros(1, 1, 1))
        return (learner.actor.weights - start)[0]

    natural, damped = step(), step(damping=1e4)
    assert natural[1] < -0.1 * natural[0] and abs(damped[1]) < 1e-3 * damped[0]
    assert step(100, damping=1e4, final_rate_share=0.25)[0] == pytest.approx(damped[0] / 2)


def test_no_step_crosses_a_reset_and_the_window_keeps_the_latest():
    learner = learned([Scripted(limit, False, lambda step, cue: step) for limit in (3, 5)], 3, rollout=7, window=2)
    steps = learner.window.steps()
    assert torch.equal(steps.next_observations, steps.observations + 1)
    assert steps.observations[..., 0].T.tolist() == [[step % limit for step in range(7, 21)] for limit in (3, 5)]


@pytest.mark.parametrize("gradient", ["natural", "conventional"])
def test_it_settles_at_the_soft_optimum(gradient):
    bandit = Scripted(pay=lambda action, cue: action + 0.5 * cue, actions=Discrete(3))
    learner = learned([bandit], 25, alpha=1, kl=0.01, gradient=gradient)
    assert learner.actor.weights[:, -1].softmax(0) == pytest.approx(torch.arange(3.0).softmax(0), abs=0.07)


@pytest.mark.parametrize("actions", [Discrete(1), Discrete(3, start=-1), UNEVEN])
@pytest.mark.parametrize("reward", [0, 1e-30, 1, -1e30])
@pytest.mark.parametrize(("rollout", "critic"), [(1, "steps"), (10, "returns")])
def test_one_state_one_step_and_huge_logits_give_no_nan(actions, reward, rollout, critic):
    environment = Scripted(pay=lambda action, cue: reward, actions=actions, size=2)
    learner = learned(
        [environment],
        2,
        rollout=rollout,
        critic=critic,
        novelty=0,
        alpha=0.1 * (reward == 1),
        gradient="natural" if rollout > 1 else "conventional",
    )
    learner.actor.weights[0] = 1e6
    learner.train_step()
    assert learner.actor.weights.isfinite().all() and np.isfinite(list(learner.metrics().values())).all()
    assert all(np.isfinite(output).all() for output in learner.act(np.array([[0, 0], [1e9, -1e9]])).values())


def test_a_constant_signal_is_not_monitored(tmp_path):
    export_policy(learned([Scripted(pay=lambda action, cue: cue, actions=UNEVEN)], 2), tmp_path / "policy.onnx", {})
    assert load_policy(tmp_path).describe()["monitored_signals"] == []


def test_bad_tasks_are_refused_with_their_cause():
    with pytest.raises(InputError, match="514 parameters, and the Fisher kernel takes 512 at most"):
        Mebac.check_compatible(GymTask("test", [Scripted(size=256)], 0))
    with pytest.raises(InputError, match="continuous and bounded"):
        Mebac.check_compatible(GymTask("test", [Scripted(actions=Box(0, np.inf, (1,)))], 0))
    with pytest.raises(CheckFailed, match="non-finite rewards by step 50"):
        learned([Scripted(pay=lambda action, cue: np.nan)], 1)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"waves": 10**9}, "512 at most"), ({"window": 1000}, "32768 at most"), ({"alpha": 1}, "unknown setting 'alpha'")],
)
def test_bad_settings_are_refused_before_a_folder_is_made(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        train("CartPole-v1", "bac", settings=changes, out=tmp_path / "run")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(("task", "algo"), [("vehicle", "mebac"), ("CartPole-v1", "bac")])
def test_resuming_gives_the_same_state_as_not_stopping(tmp_path, task, algo):
    settings = {"num_envs": 4, "rollout": 50, "window": 3, "waves": 3, "dictionary": 16}
    for name, steps in [("whole", 2000), ("halves", 1000)]:
        train(task, algo, seed=3, steps=steps, out=tmp_path / name, settings=settings, progress=False, monitor=False)
    for _ in range(2):  # the second has nothing left to learn, and exports from the checkpoint alone
        train(task, steps=2000, out=tmp_path / "halves", resume=True, progress=False, monitor=False)
    folders = [tmp_path / name for name in ("whole", "halves")]
    whole, halves = (torch.load(folder / runs.CHECKPOINT, weights_only=True)["learner"] for folder in folders)
    torch.testing.assert_close(whole, halves, rtol=0, atol=0)
    assert load_policy(folders[0]).metadata.samples == load_policy(folders[1]).metadata.samples


def test_it_balances_the_cart_pole(tmp_path):
    trained = train("CartPole-v1", "mebac", steps=6000, out=tmp_path, progress=False)
    assert evaluate(trained.policy, episodes=3)["return_mean"] >= 475
    assert "entropy" in load_policy(trained.policy).describe()["monitored_signals"]


@pytest.mark.slow
def test_it_learns_to_lap_on_healthy_cars_within_200_episodes(tmp_path):
    healthy = TaskConfig(rewards=DEFAULT.rewards, inherit_randomization=False)
    options = {"settings": BAYESIAN, "task_config": healthy, "robot_config": {"steering_lag": 0.03}, "monitor": False}
    trained = train("vehicle", "mebac", seed=7, out=tmp_path, progress=False, **options)
    ended = torch.load(tmp_path / runs.CHECKPOINT, weights_only=True)["learner"]["tensors"][-1]
    assert 150 < ended + trained.config["num_envs"] <= 200
    for policy, most in ((trained.policy, 0.03), ("vehicle-mebac", 0.05)):  # that one is for the whole envelope
        scores = evaluate(policy, world="batched", episodes=3)
        assert scores["failure_rate"] == scores["alarm_rate"] == 0 and scores["rmse_m"] < most
        assert load_policy(policy).signals == ("entropy", "value_spread")
    assert load_policy(trained.policy).describe()["monitored_signals"] == ["entropy", "value_spread"]


def test_the_reproduction_reports_every_method_and_reruns_only_what_is_damaged(tmp_path):
    first = reproduce("mebac", out=tmp_path)
    returns = {cell["method"]: cell["returns"] for cell in first.cells}
    assert len(returns) == 7 and min(returns["mebac-conventional"]) > 30 and "monte-carlo" in first.report.read_text()
    assert first.picture.read_bytes().startswith(b"\x89PNG")
    assert {claim["verdict"] for claim in first.claims} == {"no verdict"}
    damaged, *others = sorted(tmp_path.rglob("curve.json"))
    before = [path.read_bytes() for path in others]
    damaged.write_text("{")
    assert {cell["method"]: cell["returns"] for cell in reproduce("mebac", out=tmp_path).cells} == returns
    assert [path.read_bytes() for path in others] == before
    with pytest.raises(InputError, match="unknown size 'huge'"):
        reproduce("mebac", size="huge", out=tmp_path)
