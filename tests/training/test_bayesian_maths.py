import runpy
from pathlib import Path

import pytest
import torch
from gymnasium.spaces import Box, Discrete

from entropy_sim.task import Channel, TaskSpec
from entropy_training.learners.bayesian.actor import Actor
from entropy_training.learners.bayesian.critic import Critic, Dictionary, Variances
from entropy_training.learners.bayesian.experience import Steps
from entropy_training.learners.bayesian.quadrature import DAMPING, Value, estimate
from entropy_training.learners.bayesian.settings import BacSettings

Process = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "exact_gradient.py")["Process"]

GAMMA, VARIANCES = 0.9, Variances(level=2.0, state=1.5, fisher=0.3, noise=0.5)
LENGTHS = (1, 9, 20, 30)
SPACES = [Discrete(3), Box(-1, 1, (2,))]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64)


def random_actor(space, waves=0):
    actor = Actor(TaskSpec("test", (Channel("x"),) * 2, (), space), waves, 0.6, torch.Generator())
    actor.weights[: actor.head.size] = 0.5 * normal(actor.head.size, 3 + waves)
    return actor


def kernel(left, right):
    return VARIANCES.level + VARIANCES.state * (-torch.cdist(left, right).square() / 2).exp()


def last_of(length):
    return torch.arange(length) == length - 1


def papers_posterior(prior, rewards):
    """Its alpha and C, from the discount matrix H of whole episodes and the noise sigma^2 H H^T."""
    h = torch.block_diag(*(torch.eye(n).double() - GAMMA * torch.ones(n - 1).double().diag(1) for n in LENGTHS))
    inverse = torch.linalg.inv(h @ prior @ h.T + VARIANCES.noise * h @ h.T)
    return h.T @ inverse @ rewards, h.T @ inverse @ h


@pytest.mark.parametrize(("novelty", "capacity", "tolerance"), [(0, 60, 1e-4), (1e-3, 60, 0.02), (0, 30, 0.05)])
def test_the_recursive_critic_is_batch_regression_and_stays_close_when_sparse(novelty, capacity, tolerance):
    states, scores, rewards = normal(60, 2), normal(60, 3), normal(60)
    dictionary = Dictionary(capacity, torch.eye(2).double(), novelty)
    critic = Critic(dictionary, 3, GAMMA, None)
    if capacity < len(states):
        dictionary.admit(states)
    for episode in zip(*(column[:, None].split(LENGTHS) for column in (states, scores, rewards)), strict=True):
        dictionary.admit(episode[0][:, 0])
        ends = last_of(len(episode[0]))[:, None]
        critic.observe(*episode, episode[0].roll(-1, 0), ends, ends)
    value = Value(critic, critic.posterior(VARIANCES))

    alpha, c = papers_posterior(kernel(states, states) + VARIANCES.fisher * scores @ scores.T, rewards)
    probes = 0.7 * normal(20, 2)
    across = kernel(probes, states)
    spreads = (kernel(probes, probes) - across @ c @ across.T).diagonal().sqrt()
    assert value.mean(probes) == pytest.approx(across @ alpha, abs=tolerance)
    assert value.std(probes) == pytest.approx(spreads, abs=tolerance)
    assert tolerance < 1e-3 or dictionary.count < 50
    assert value.std(probes + 8).min() > 2 * value.std(probes).max()


@pytest.mark.parametrize("trace", [0, 0.4])
def test_the_default_critic_is_batch_regression_on_the_projected_equations(trace):
    """Two worlds, with endings, time limits and unfinished episodes, against each equation written out."""
    states, next_states, scores, rewards = normal(30, 2, 2), normal(30, 2, 2), normal(30, 2, 3), normal(30, 2)
    ended = torch.rand(30, 2) < 0.2
    terminated = ended & (torch.rand(30, 2) < 0.5)
    next_states[:-1] = torch.where(ended[:-1, :, None], next_states[:-1], states[1:])
    dictionary = Dictionary(6, torch.eye(2).double(), 0)
    dictionary.admit(states.flatten(0, 1))
    critic = Critic(dictionary, 3, GAMMA, trace)
    critic.observe(states, scores, rewards, next_states, terminated, ended)

    equations, traces = [], []
    for world in range(2):
        carried = 0
        for step in range(30):
            now, after = critic.value_features(torch.stack([states[step, world], next_states[step, world]]))
            equations.append(torch.cat([now - GAMMA * after * ~terminated[step, world], scores[step, world]]))
            traces.append(torch.cat([now, scores[step, world]]) + carried)
            carried = GAMMA * trace * traces[-1] * ~ended[step, world]
    z = torch.stack(traces).T
    x = z @ torch.stack(equations)
    prior = torch.tensor([VARIANCES.level] + [VARIANCES.state] * 6 + [VARIANCES.fisher] * 3).double().diag()
    gain = prior @ x.T @ torch.linalg.inv(x @ prior @ x.T + VARIANCES.noise * z @ z.T)
    posterior = critic.posterior(VARIANCES)
    assert terminated.any() and (ended & ~terminated).any()
    assert posterior.mean == pytest.approx(gain @ z @ rewards.T.ravel(), abs=1e-6)
    assert posterior.covariance == pytest.approx(prior - gain @ x @ prior, abs=1e-6)


@pytest.mark.parametrize("space", SPACES)
def test_the_gradients_moments_are_the_papers(space):
    actor, observations, rewards = random_actor(space), torch.randn(60, 2), normal(60)
    features = actor.features(observations.double())
    draws = actor.head.draw(actor.outputs(features), torch.Generator())
    ends = torch.cat([last_of(length) for length in LENGTHS])
    steps = Steps(*(part[:, None] for part in (observations, draws, rewards, observations.roll(-1, 0), ends, ends)))
    settings = BacSettings(gamma=GAMMA, critic="returns", width=1, dictionary=60, novelty=0)
    gradient, _ = estimate(actor, steps, settings, 0, torch.eye(2).double(), VARIANCES)

    u, fisher = actor.by_parameters(features, actor.head.score(actor.outputs(features), draws)), gradient.fisher
    weighted = VARIANCES.fisher * torch.linalg.inv(fisher + DAMPING * torch.eye(len(fisher)))
    alpha, c = papers_posterior(kernel(observations.double(), observations.double()) + u @ weighted @ u.T, rewards)
    u = VARIANCES.fisher * u
    assert gradient.mean == pytest.approx(u.T @ alpha, abs=2e-3)
    assert gradient.covariance == pytest.approx(VARIANCES.fisher * fisher - u.T @ c @ u, abs=2e-3)


@pytest.mark.parametrize("space", SPACES)
def test_the_integrals_over_actions_match_samples(space):
    actor = random_actor(space, waves=1)
    head, features = actor.head, actor.features(normal(4, 2)).repeat(20_000, 1)
    outputs = actor.outputs(features)
    draws = head.draw(outputs, torch.Generator())
    scores, fisher = actor.by_parameters(features, head.score(outputs, draws)), actor.fisher(features[:4])
    assert scores.T @ scores / len(scores) == pytest.approx(fisher, abs=0.03 * float(fisher.max()))
    assert scores.mean(0).abs().max() < 0.03

    if isinstance(space, Discrete):
        logs = outputs.log_softmax(1).gather(1, draws.long())
    else:
        gaussian = torch.distributions.Normal(outputs[:, :2], outputs[:, 2:].exp())
        logs = gaussian.log_prob(draws) - torch.log1p(-draws.tanh().square())
    free = outputs[:4].clone().requires_grad_()
    entropies, slopes = (part.detach() for part in head.entropy(free))
    assert entropies == pytest.approx(-logs.sum(1).view(-1, 4).mean(0), abs=0.03)
    assert head.deploy(outputs[:4])["entropy"] == pytest.approx(entropies.numpy(), abs=1e-3)
    torch.testing.assert_close(slopes, torch.autograd.grad(head.entropy(free)[0].sum(), free)[0])

    change = 1e-4 * normal(len(fisher))
    assert actor.move(change, features[:4], 1.0) == pytest.approx(float(change @ fisher @ change) / 2, rel=1e-2)


@pytest.mark.parametrize("space", SPACES)
def test_a_step_is_halved_into_its_bound_and_renormalising_keeps_the_policy(space):
    actor, observations = random_actor(space), 5 + 0.5 * torch.randn(50, 2)
    before = actor.outputs(actor.features(actor.states(observations)))
    actor.renormalise(observations)
    features = actor.features(actor.states(observations))
    assert actor.outputs(features) == pytest.approx(before, abs=1e-5)
    assert 0.01 < actor.move(100 * normal(len(actor.fisher(features))), features, 0.1) <= 0.1
    assert actor.head.divergence(before, actor.outputs(features)).mean() <= 0.1


def test_repeated_states_take_one_place_and_slopes_are_derivatives():
    dictionary, weights = Dictionary(8, normal(2, 2), 0), normal(8)
    dictionary.admit(normal(3, 2).repeat(10, 1))
    assert dictionary.count == 3
    probes = normal(5, 2).requires_grad_()
    expected = torch.autograd.grad((dictionary.features(probes) @ weights).sum(), probes)[0]
    torch.testing.assert_close(dictionary.state_grads(probes.detach(), weights), expected)


@pytest.mark.parametrize("alpha", [0, 2])
@pytest.mark.parametrize("shape", [(1, 5, 0.0, 0.5), (6, 3, 0.9, 0.1)], ids=["bandit", "mdp"])
def test_the_mean_converges_to_the_exact_gradient_and_the_covariance_shrinks(shape, alpha):
    process = Process(*shape, seed=7)
    exact, few, many = process.exact(alpha), *(process.bayesian(process.sample(n), alpha) for n in (200, 20_000))
    assert (many.mean - exact).norm() < 0.05 * exact.norm()
    assert (process.exact(2 - alpha) - exact).norm() > 0.25 * exact.norm()
    assert 0 < many.covariance.trace() < few.covariance.trace() / 30


def test_its_error_is_under_half_of_monte_carlos_which_is_unbiased():
    process = Process(6, 3, 0.9, 0.1, seed=7)
    samples, exact = [process.sample(200) for _ in range(30)], process.exact()
    ours = torch.stack([process.bayesian(steps).mean - exact for steps in samples])
    theirs = torch.stack([process.monte_carlo(steps) - exact for steps in samples])
    assert ours.norm() < theirs.norm() / 2
    assert theirs.mean(0).norm() < 2 * theirs.norm() / len(samples)
