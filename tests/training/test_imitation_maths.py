import math

import numpy as np
import onnxruntime
import pytest
import torch
from torch.nn.functional import softplus

from entropy_sim.errors import InputError
from entropy_sim.study import pusht
from entropy_sim.vehicle.interface import SPEC
from entropy_training.demonstrations.episodes import Episode, Outcome, steps_left
from entropy_training.graph import Graph
from entropy_training.learners.imitation import regressor
from entropy_training.learners.imitation.cloning import Mixture
from entropy_training.learners.imitation.dataset import DemonstrationDataset
from entropy_training.learners.imitation.dynamics import Dynamics
from entropy_training.learners.imitation.reachability import Reachability, entropy_labels
from entropy_training.learners.imitation.sampler import ddpm_schedule, flow_schedule
from entropy_training.learners.imitation.settings import ImitationSettings
from entropy_training.reproduction.efp.block_view import BlockView

CPU, NAN, INF = torch.device("cpu"), np.nan, np.inf


def seeded():
    return torch.Generator().manual_seed(0)


def lateral(errors, outcome):
    observations = np.zeros((len(errors), len(SPEC.observations)))
    observations[:, 0] = errors
    return Episode(observations, np.zeros((len(errors), 2)), outcome)


@pytest.fixture(scope="module")
def heads():
    """Points that walk to the origin by 0.1 a step, and the dynamics s' = s + 0.1 a."""
    random = np.random.default_rng(0)
    angles, left = random.uniform(0, math.tau, 200), np.arange(20.0)[::-1]
    states = (0.1 * left[:, None] * np.stack([np.cos(angles), np.sin(angles)], 1)[:, None]).reshape(-1, 2)
    actions = random.normal(size=states.shape)
    entropy = Reachability(states, np.tile(left, 200), np.arange(200).repeat(20), seeded(), (32, 32)).fit(600)
    nexts = states + 0.1 * actions + random.normal(0, 0.01, states.shape)
    return entropy, Dynamics(states, actions, nexts, seeded(), (32,)).fit(200)


def test_labels_count_steps_and_rise_to_a_failure():
    labels = entropy_labels(np.array([3, 0, NAN, INF, INF, INF]), np.array([0, 0, 1, 1, 1, 2]), 2.0)
    top = math.log(200) + 2
    assert labels == pytest.approx([math.log(4), 0, NAN, top - 1, top, top], nan_ok=True)
    assert np.diff(entropy_labels(np.array([9999, INF]), np.arange(2), 2.0)) > 1.9


def test_a_tracking_label_counts_steps_until_the_robot_stays_in_its_tube():
    errors = [0.3, 0.2, 0, -0.2, 0, 0, 0, 0, 0, 0, 0.2, 0]  # crossing the line is not being back
    left = steps_left(SPEC, lateral(errors, Outcome.GOOD), 3)
    assert left == pytest.approx([4, 3, 2, 1, 0, 0, *[NAN] * 6], nan_ok=True)
    failing = [0, 0.1, 0.2, 0.3, 0.4]
    assert steps_left(SPEC, lateral(failing, Outcome.FAILED), 2) == pytest.approx([0, NAN, NAN, INF, INF], nan_ok=True)
    assert np.isnan(steps_left(SPEC, lateral(failing, Outcome.UNKNOWN), 2)).all()


def test_no_chunk_spans_a_gap_or_the_end_of_a_record_but_one_may_overrun_a_goal():
    episode = lateral(np.zeros(10), Outcome.GOOD)
    episode.actions[:] = np.arange(10)[:, None]
    episode.actions[4] = NAN
    settings = ImitationSettings(chunk=3)
    assert DemonstrationDataset(SPEC, [episode], settings, CPU).starts.tolist() == [0, 1, 5, 6]
    dataset = DemonstrationDataset(SPEC._replace(name="reaching"), [episode], settings, CPU)
    assert dataset.starts.tolist() == [0, 1, 5, 6, 7, 8] and dataset.ends.tolist() == [3, 4, 8, 9, 9, 9]
    assert dataset.chunks(None, dataset.codes)[-2, ::2].tolist() == pytest.approx([7, 8, 8])


def test_the_estimator_learns_the_logarithm_of_the_steps_left(heads):
    states = torch.tensor([[0, 0], [0.3, 0], [0, -0.7], [1.2, 0.9]])
    assert heads[0](states)[:, 0].tolist() == pytest.approx(np.log1p([0, 3, 7, 15]).tolist(), abs=0.2)


def test_the_estimators_error_is_that_of_ranking_anchor_regression_and_failure():
    left = np.array([2, 1, 0, INF])
    estimator = Reachability(np.eye(4), left, np.array([0, 0, 0, 1]), seeded(), failure_weight=0.7, batch=2)
    outputs = torch.tensor([0.2, 1.0, 0.9, 0.5, -0.3, 2.0], requires_grad=True)
    labels, h = torch.tensor([2.0, 1.0, 1.0, 1.1, 0.0, 5.0]), softplus(outputs)
    ranking = ((0.3 - (h[0] - h[2])).relu() + (0.1 - (h[3] - h[1])).relu()) / 2
    loss = ranking + 0.5 * h[4] ** 2 + 0.3 * (h[:4] - labels[:4]).square().mean() + 0.7 * (h[5] - 5) ** 2
    assert torch.allclose(estimator._error(outputs.detach(), labels), torch.autograd.grad(loss, outputs)[0], atol=1e-6)
    assert estimator.loss == pytest.approx(loss.item())


def test_the_mixtures_error_is_that_of_its_likelihood():
    mixture = Mixture(torch.zeros(1, 1), torch.zeros(1, 2), ImitationSettings(), seeded())
    outputs, codes = torch.randn(5, 15, generator=seeded()).requires_grad_(), torch.linspace(-1, 1, 10).view(5, 2)
    parts = torch.distributions.Normal(outputs[:, 3:9].view(5, 3, 2), softplus(outputs[:, 9:]).view(5, 3, 2) + 0.02)
    loss = -(outputs[:, :3].log_softmax(1) + parts.log_prob(codes[:, None]).sum(2)).logsumexp(1).mean()
    assert torch.allclose(mixture._error(outputs.detach(), codes), torch.autograd.grad(loss, outputs)[0], atol=1e-5)


def test_the_gradient_through_the_dynamics_is_autograds_and_points_away_from_the_goal(heads, monkeypatch):
    monkeypatch.setattr(regressor, "_KINK", 1e-6)
    entropy, dynamics = heads
    states, actions = torch.rand(200, 2, generator=seeded()) + 0.3, torch.zeros(200, 2, requires_grad=True)
    exact = torch.autograd.grad(entropy(dynamics(states, actions)).sum(), actions)[0]
    nexts, by_actions = dynamics.linearised(states, actions.detach())
    gradient = by_actions(entropy.linearised(nexts)[1])
    assert ((gradient - exact).norm(dim=1) / exact.norm(dim=1)).median() < 1e-4
    assert torch.cosine_similarity(gradient, states).mean() > 0.95


def test_surprise_is_about_one_until_the_dynamics_change(heads):
    states, actions, noise = torch.randn(3, 500, 2, generator=seeded()) * 0.7
    assert heads[1].surprise(states, actions, states + 0.1 * actions + noise / 70).mean() == pytest.approx(1, abs=0.3)
    assert heads[1].surprise(states, actions, states + noise / 70).mean() > 4


def test_both_heads_write_themselves_into_any_graph(heads):
    (entropy, dynamics), graph, states = heads, Graph(), torch.randn(50, 2, generator=seeded())
    outputs = {"h": entropy.build(graph, "obs"), "next": dynamics.build(graph, "obs", graph.node("Neg", "obs"))}
    expected = {"h": entropy(states)[:, 0].numpy(), "next": dynamics(states, -states).numpy()}
    model = graph.model(outputs, {"obs": states.numpy(), **expected})
    results = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"obs": states.numpy()})
    for actual, wanted in zip(results, expected.values(), strict=True):
        assert actual == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize("schedule", [ddpm_schedule(10), ddpm_schedule(50), flow_schedule(10)])
def test_with_a_perfect_guess_each_step_lands_on_the_next_level_of_noise(schedule):
    assert schedule.keep * schedule.signal + schedule.take == pytest.approx([*schedule.signal[1:], 1])
    assert np.hypot(schedule.keep * schedule.noise, schedule.fresh) == pytest.approx([*schedule.noise[1:], 0])
    assert schedule.signal[0] < 0.25


def test_a_raw_push_is_not_varied_and_its_noisy_copies_keep_their_actions():
    random = np.random.default_rng(0)
    states = np.cumsum(random.normal(0, (9, 9, 5, 5, 0.1), (40, 5)), axis=0) + 200
    episode = Episode(pusht.with_moves(states), states[:, :2] + random.normal(0, 9, (40, 2)), Outcome.GOOD)
    settings = ImitationSettings.for_task("pusht", {"task_features": False, "chunk": 1, "play": 1})
    dataset, seen = DemonstrationDataset(pusht.PushT.spec, [episode], settings, CPU), episode.observations
    raw = np.column_stack([seen[:, :4], np.cos(seen[:, 4]), np.sin(seen[:, 4]), seen[:, 5:]])
    assert dataset.features.numpy() == pytest.approx(raw, abs=1e-4)

    features, codes = dataset.examples((3, 1, 0, 0, 0, 0, 0), seeded())
    noisy = features / dataset.normaliser.scale + dataset.normaliser.mean
    assert (noisy.numpy() - np.tile(raw[:-1], (32, 1))).std(0) == pytest.approx([3, 1, *[0] * 6], rel=0.1, abs=1e-3)
    assert dataset.chunks(noisy, codes).numpy() == pytest.approx(np.tile(episode.actions[:-1], (32, 1)), abs=1e-2)
    with pytest.raises(InputError, match="observation_noise: has 2 numbers, and needs 7"):
        dataset.examples((3, 3), seeded())


def test_a_varied_push_ends_on_the_goal_and_keeps_its_shape():
    random, view = np.random.default_rng(0), BlockView(1, CPU)
    states = np.cumsum(random.normal(0, (9, 9, 5, 5, 0.1), (12, 5)), axis=0) + 200
    states[5:8, 2:] = states[4, 2:]
    episode = Episode(pusht.with_moves(states), states[:, :2] + random.normal(0, 9, (12, 2)), Outcome.GOOD)

    def seen(part):
        observations, actions = torch.tensor(part.observations).float(), torch.tensor(part.actions).float()
        codes = view.encode(observations, actions)
        assert torch.allclose(view.decode(observations, codes), actions, atol=1e-3)
        return torch.cat([view.features(observations)[:, :4], codes], 1).numpy()

    whole, cut, mirrored, _ = varied = view.variations(episode, 3)
    assert all(part.observations[-1, 2:5] == pytest.approx(pusht.GOAL) for part in varied)
    assert seen(whole) == pytest.approx(seen(episode), abs=0.01)
    assert seen(cut) == pytest.approx(seen(episode)[1:5], abs=0.01)
    assert seen(mirrored) == pytest.approx(seen(episode) * np.tile((-1, 1), 3), abs=0.01)
