import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box

from entropy_policies.policy import load_policy
from entropy_sim.errors import InputError
from entropy_training import runs
from entropy_training.demonstrations.episodes import Episode, Outcome
from entropy_training.diagnosis.diagnose import diagnose
from entropy_training.export import export_policy
from entropy_training.gym_task import GymTask
from entropy_training.learners.distributions import StateDependentGaussian
from entropy_training.learners.history import History
from entropy_training.learners.ppo import PpoSettings
from entropy_training.train import learner_class, train

SMALL = {"num_envs": 8, "rollout": 16, "actor": "8", "critic": "16", "history": "2,8", "gamma": 0.5}
SETTINGS = {
    "ppo": SMALL | {"minibatch": 64, "actor_lr": 5e-3, "state_dependent_std": True},
    "sac": SMALL | {"batch": 64, "warm_up": 128, "actor_lr": 5e-3, "alpha": 0.02},
    "sac-adaent": SMALL | {"batch": 64, "warm_up": 128, "actor_lr": 5e-3, "alpha": 0.02, "switch_samples": 8},
}


class Recall(gymnasium.Env):
    """Shows a cue once, and then pays for repeating it."""

    observation_space = action_space = Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.count = self.np_random.choice([-0.5, 0.5]), 0
        return np.float32([self.cue]), {}

    def step(self, action):
        self.count += 1
        return np.zeros(1, np.float32), -abs(action[0] - self.cue), self.count == 5, False, {}


def recall(count):
    return GymTask("test", [Recall() for _ in range(count)], 0)


@pytest.fixture(scope="module", params=SETTINGS)
def learned(request, tmp_path_factory):
    kind, path = learner_class(request.param), tmp_path_factory.mktemp("recall") / "policy.onnx"
    learner = kind(recall(8), kind.settings_class.for_task("test", SETTINGS[request.param]), 0, torch.device("cpu"))
    for _ in range(25):
        learner.train_step()
    export_policy(learner, path, {})
    return learner, load_policy(path)


def test_an_average_starts_at_the_first_observation_and_decays_by_its_time_constant():
    task = recall(2)
    task = History(task.spec, (2, 8)).wrap(task)
    cues = task.reset()[:, :1].copy()
    for _ in range(4):
        features = task.step(np.zeros((2, 1))).observations
    assert features == pytest.approx(cues * [0, -np.exp(-4 / 2), -np.exp(-4 / 8)])
    kept, after = features[1].copy(), task.reset(np.array([True, False]))
    assert np.abs(after[0]).tolist() == [0.5, 0, 0] and np.array_equal(after[1], kept)


def test_the_file_remembers_a_cue_and_acts_as_the_learner_through_episodes(learned):
    learner, policy = learned
    assert policy.recurrent and len(policy.metadata.observations) == 1 and "entropy" in policy.signal_limits()
    assert "next_state" not in {*policy.signals, *policy.metadata.thresholds}
    task, actor = learner.history.wrap(recall(16)), policy.bind(16)
    for _ in range(2):
        features = task.reset().copy()
        cues = features[:, :1]
        actor.reset()
        for _ in range(5):
            actor.observations[:] = features[:, :1]
            actor.run()
            assert actor.outputs["action"] == pytest.approx(learner.act(features)["action"], abs=1e-5)
            assert actor.outputs["action"] == pytest.approx(cues, abs=0.3)
            features = task.step(actor.outputs["action"]).observations


def test_an_imitator_recalls_the_cue_as_its_demonstrations_did(tmp_path):
    shown = [Episode(np.eye(6, 1) * cue, np.full((6, 1), cue), Outcome.GOOD) for cue in (-0.5, 0.5)]
    kind, task = learner_class("bc"), recall(2)
    settings = kind.settings_class.for_task("test", {"history": "2,8", "hidden": 16, "steps": 300})
    learner = kind(task, settings, 0, torch.device("cpu"), shown)
    while learner.steps < settings.steps:
        learner.train_step()
    export_policy(learner, tmp_path / "policy.onnx", {})
    actor = load_policy(tmp_path).bind(1)
    for episode in shown:
        actor.reset()
        for observation, features in zip(
            episode.observations[:5], learner.history.features_of(episode.observations), strict=False
        ):
            actor.observations[:] = observation
            actor.run()
            assert actor.outputs["action"] == pytest.approx(learner.act(features[None])["action"], abs=1e-5)
            assert actor.outputs["action"] == pytest.approx(episode.actions[0, 0], abs=0.05)


def test_a_long_standstill_leaves_the_action_that_an_episode_begins_with(learned):
    actor = learned[1].bind(1)
    actor.observations[:] = -0.5
    actor.run()
    actor.observations[:] = 0.3
    for _ in range(3000):
        actor.run()
    assert actor.outputs["action"] == pytest.approx(learned[1](actor.observations)["action"], abs=1e-4)


@pytest.mark.parametrize("algo", ["ppo", "sac"])
def test_a_run_with_history_resumes_exactly_and_is_diagnosed(tmp_path, algo):
    options = {"settings": SETTINGS[algo] | {"decay_steps": 512}, "progress": False}
    train("Pendulum-v1", algo, steps=512, out=tmp_path / "whole", **options)
    train("Pendulum-v1", algo, steps=256, out=tmp_path / "halves", **options)
    train("Pendulum-v1", steps=512, out=tmp_path / "halves", resume=True, progress=False)
    whole, halves = (torch.load(tmp_path / name / runs.CHECKPOINT)["learner"] for name in ("whole", "halves"))
    torch.testing.assert_close(whole, halves, rtol=0, atol=0)
    if algo == "ppo":  # test_diagnose has SAC's, on a robot
        assert diagnose(tmp_path / "whole").pictures[0].exists()


@pytest.mark.parametrize("history", ["0", "2,1001", "0.5", [2] * 9])
def test_a_bad_history_is_refused(history):
    with pytest.raises(InputError, match="setting history="):
        PpoSettings.for_task("test", {"history": history})


def test_the_state_dependent_gaussian_agrees_with_autograd():
    torch.manual_seed(0)
    distribution = StateDependentGaussian(Box(-1, 1, (2,)), 0.4, torch.device("cpu"))
    output, draws, weights = torch.randn(4, 6, requires_grad=True), torch.randn(2, 6), torch.randn(6)
    level = distribution.parameters.clone().requires_grad_()
    normal = torch.distributions.Normal(output[:2], (level + output[2:].tanh()).exp())
    log_probability, entropy = normal.log_prob(draws).sum(0), normal.entropy().sum(0)
    (-weights @ log_probability - 0.1 * entropy.mean()).backward()
    with torch.no_grad():
        torch.testing.assert_close(distribution.log_probability(output, draws), log_probability + np.log(2 * np.pi))
        torch.testing.assert_close(distribution.backward(weights, 0.1), output.grad)
        torch.testing.assert_close(distribution.gradient, level.grad)
        assert distribution.deploy(output)["entropy"] == pytest.approx(entropy.numpy(), abs=1e-5)
        distribution.draw(output, 0.4 * draws, drawn := torch.empty(2, 6))
        torch.testing.assert_close(drawn, normal.mean + normal.stddev * draws)
