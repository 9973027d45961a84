import math
from functools import reduce

import numpy as np
import pytest
import torch
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from entropy_sim.catalogue import make_task
from entropy_training.learners.adaent import similarity
from entropy_training.learners.mlp import Mlp, split_like, with_ones
from entropy_training.learners.off_policy import with_each
from entropy_training.learners.replay import ReplayBuffer, accumulate_n_step
from entropy_training.learners.squashed import SquashedGaussian
from entropy_training.train import learner_class

CPU = torch.device("cpu")


def traced(network, inputs, parameters=None):
    """The network in operations that autograd follows."""
    weights = split_like(network.parameters if parameters is None else parameters, network.shapes)
    *hidden, last = weights[:-1] if network.shortcut else weights
    below = inputs
    for weight in hidden:
        below = with_ones((weight @ below).relu().T)
    return last @ below + (weights[-1] @ inputs if network.shortcut else 0)


def least(critics, inputs):
    return reduce(torch.minimum, [traced(network, inputs) for network in critics.networks])


def log_density(output, noise):
    mean, log_spread = output.chunk(2)
    normal = Normal(mean, log_spread.clamp(-20, 2).exp())
    squash = TanhTransform(cache_size=1)
    actions = squash(mean + normal.scale * noise)
    return actions, TransformedDistribution(normal, squash).log_prob(actions).sum(-2)


def scrambled(algo, **changes):
    """A learner with a drawn batch, whose networks all differ and whose actor stands still at rate 0."""
    kind = learner_class(algo)
    sizes = {"num_envs": 8, "batch": 64, "actor": (16,), "critic": (16, 16), "warm_up": 10_000, "buffer_size": 1000}
    settings = kind.settings_class.for_task("", sizes | changes)
    learner = kind(make_task("quadrotor", 8, 0), settings, 0, CPU)
    learner.train_step()
    learner.batch.draw()
    plain = learner.plain.networks if getattr(learner, "plain", None) else []
    for network in [learner.actor, *learner.critics.networks, *plain]:
        network.parameters.normal_(0, 0.2, generator=learner.generator)
    return learner


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-4 * float(expected.abs().max()))


@pytest.mark.parametrize("sizes", [(5, 2), (5, 8, 8, 2), (5, 128, 160, 2)])
@pytest.mark.parametrize("shortcut", [False, True])
def test_narrow_and_wide_networks_match_autograd(sizes, shortcut):
    generator = torch.Generator().manual_seed(0)
    network = Mlp(sizes, 1.0, shortcut, generator)
    parameters = network.parameters.normal_(0, 0.2, generator=generator).clone().requires_grad_()
    inputs, error = with_ones(torch.randn(130, 5, generator=generator)), torch.randn(2, 130, generator=generator)
    leaf = inputs.clone().requires_grad_()
    expected = traced(network, leaf, parameters)
    expected.backward(error)
    assert_close(network.forward(inputs), expected.detach())
    assert_close(network.input_gradient(error, 3), leaf.grad[:3])
    network.backward(inputs, error)
    assert_close(network.gradient, parameters.grad)


def test_bfloat16_keeps_the_gradient_and_leaves_an_exact_pass_alone():
    plain, rough = (Mlp((5, 128, 160, 2), 1.0, True, torch.Generator().manual_seed(0), on) for on in (False, True))
    generator = torch.Generator().manual_seed(1)
    inputs, error = with_ones(torch.randn(130, 5, generator=generator)), torch.randn(2, 130, generator=generator)
    expected = plain.forward(inputs)
    assert torch.equal(rough.forward(inputs, exact=True), expected)
    assert 1e-4 < (rough.forward(inputs) - expected).norm() / expected.norm() < 1e-2
    plain.backward(inputs, error)
    rough.backward(inputs, error)
    assert torch.cosine_similarity(rough.gradient, plain.gradient, dim=0) > 0.995


@pytest.mark.parametrize(
    ("algo", "changes"),
    [
        ("sac", {}),
        ("sac", {"critics": 1}),
        ("sql", {}),
        ("ddpg", {}),
        ("sac-adaent", {"actor_batch": None}),
        ("sql-adaent", {"actor_batch": None}),
    ],
)
def test_actor_gradient_matches_autograd(algo, changes):
    learner = scrambled(algo, **changes)
    inputs, before = learner.batch.now, learner.generator.get_state()
    parameters = learner.actor.parameters.clone().requires_grad_()
    output = traced(learner.actor, inputs.actor, parameters)
    actions, log_pi = (output.tanh(), 0) if algo == "ddpg" else log_density(output, learner.noise(4, 64))
    chosen = torch.cat([actions, inputs.actor])
    q = least(learner.critics, chosen)
    if "adaent" in algo:
        many = with_each(log_density(output, learner.noise(100, 4, 64))[0], inputs.actor)
        soft, plain = (least(critics, many).view(100, 64) for critics in (learner.critics, learner.plain))
        misled = torch.cosine_similarity(soft - soft.amin(0), plain - plain.amin(0), dim=0) < 0.9
        assert 0 < misled.sum() < 64
        q = torch.where(misled, least(learner.plain, chosen), q)
    (0.2 * log_pi - q).sum().backward()
    learner.generator.set_state(before)
    learner.update_actor(inputs, 0.0)
    assert_close(learner.actor.gradient, parameters.grad)


@pytest.mark.parametrize("changes", [{}, {"n_step": 4}, {"n_step": 4, "n_step_entropy": False}])
def test_critic_gradients_match_autograd(changes):
    learner = scrambled("sac", plain_critic=True, **changes)
    batch, before = learner.batch, learner.generator.get_state()
    actions, log_pi = log_density(traced(learner.actor, batch.next.actor), learner.noise(4, 64))
    expected = []
    for critics, alpha in ((learner.critics, 0.2), (learner.plain, 0.0)):
        critics.start_from(critics)
        value = least(critics, torch.cat([actions, batch.next.actor])) - alpha * log_pi
        rewards = batch.rewards - alpha * log_pi * batch.skipped * changes.get("n_step_entropy", True)
        for network in critics.networks:
            parameters = network.parameters.clone().requires_grad_()
            errors = traced(network, batch.now.critic, parameters) - (rewards + batch.discounts * value)
            (errors.square().sum() / 2).backward()
            expected.append((network, parameters.grad))
    learner.generator.set_state(before)
    learner.update_critics(batch, 0.0)
    for network, gradient in expected:
        assert_close(network.gradient, gradient)


def test_sql_backs_up_the_integral_whatever_its_policy():
    learner = scrambled("sql", value_samples=256, alpha=1.0)
    learner.actor.parameters.zero_()
    learner.actor.weights[-1][:4, -1] = 0.3
    learner.critics.networks[0].parameters.zero_()
    learner.critics.start_from(learner.critics)
    value, entropy = learner.soft_value(learner.batch.next)
    assert float(value.mean()) == pytest.approx(4 * math.log(2), abs=0.02)
    assert float(entropy.mean()) < 4 * math.log(2) - 0.15


@pytest.mark.parametrize(("mean", "spread"), [(0, 0.877), (0.5, 0.01), (8, 1), (-15, 0.3), (1, 7.3)])
def test_entropy_matches_a_sampled_estimate(mean, spread):
    output = torch.tensor([[mean], [math.log(spread)]])
    noise = torch.randn(200_000, 1, 1, generator=torch.Generator().manual_seed(0))
    _, log_pi = log_density(output.double(), noise.double())
    assert float(SquashedGaussian(output).entropy()) == pytest.approx(-float(log_pi.mean()), abs=0.01 * (1 + spread))


def test_similarity_ignores_offset_and_scale():
    ramp = torch.tensor([[0.0], [1.0], [2.0]])
    assert float(similarity(ramp, 3 * ramp + 100)) == pytest.approx(1)
    assert float(similarity(ramp + 100, 100 - ramp)) == pytest.approx(0.2)
    assert float(similarity(0 * ramp, 0 * ramp)) == pytest.approx(1)


@pytest.mark.parametrize("span", [1, 2, 5, 12])
def test_spans_end_with_their_episode_or_rollout(span):
    random, gamma = np.random.default_rng(span), 0.9
    replay = ReplayBuffer(100, 1, 1, CPU)
    rows = torch.from_numpy(random.normal(size=(12, 6, 6)).astype(np.float32))
    ended = random.random((12, 6)) < 0.2
    replay.split(rows).discounts[..., 0] = torch.from_numpy(gamma * ~(ended & (random.random((12, 6)) < 0.5)))
    single, spans = replay.split(rows.clone()), replay.split(rows)
    accumulate_n_step(spans, ended, span, gamma)
    for first, world in np.ndindex(12, 6):
        last = next(step for step in range(first, 12) if ended[step, world] or step in (11, first + span - 1))
        weights = gamma ** np.arange(last - first + 1)
        expected = (
            single.next_observations[last, world].item(),
            weights @ single.rewards[first : last + 1, world, 0].numpy(),
            weights[-1] * single.discounts[last, world].item(),
            weights[1:].sum(),
        )
        assert [part[first, world].item() for part in spans[2:]] == pytest.approx(expected, abs=1e-5)


def test_replay_keeps_the_newest_rows_in_the_same_memory():
    replay = ReplayBuffer(10, 1, 1, CPU)
    replay.add(torch.zeros(1, 6))
    address = replay.filled.data_ptr()
    for start in range(1, 29, 4):
        replay.add(torch.arange(start, start + 4.0)[:, None].expand(4, 6))
    drawn = replay.empty_rows(500)
    replay.draw(torch.Generator().manual_seed(0), drawn)
    assert drawn.unique().tolist() == list(range(19, 29))
    assert (replay.filled.data_ptr(), replay.filled.dtype) == (address, torch.float32)
