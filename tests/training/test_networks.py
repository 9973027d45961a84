import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete

from entropy_training.learners.distributions import Categorical, Gaussian
from entropy_training.learners.mlp import Mlp, with_ones
from entropy_training.learners.normaliser import Normaliser
from entropy_training.learners.optimisers import Adam, Soap
from entropy_training.learners.ppo import advantages

CPU = torch.device("cpu")


@pytest.fixture
def generator():
    torch.manual_seed(0)
    return torch.Generator().manual_seed(0)


@pytest.mark.parametrize(("sizes", "shortcut"), [([3, 2], False), ([3, 5, 4, 2], False), ([3, 5, 2], True)])
def test_the_backward_pass_equals_autograd(generator, sizes, shortcut):
    network, inputs, error = Mlp(sizes, 1.0, shortcut, generator), with_ones(torch.randn(7, 3)), torch.randn(2, 7)
    network.parameters.normal_()
    weights = [weight.clone().requires_grad_() for weight in network.weights]
    value = inputs
    for weight in weights[: len(sizes) - 2]:
        value = with_ones((weight @ value).relu().T)
    value = weights[len(sizes) - 2] @ value + (weights[-1] @ inputs if shortcut else 0)
    (value * error).sum().backward()
    torch.testing.assert_close(network.forward(inputs), value.detach())
    network.backward(inputs, error)
    torch.testing.assert_close(network.gradients, [weight.grad for weight in weights])


def test_rescaling_changes_only_the_output(generator):
    network, inputs = Mlp([3, 5, 1], 1.0, True, generator), with_ones(torch.randn(7, 3))
    network.parameters.normal_()
    before = network.forward(inputs).clone()
    network.rescale_output(torch.tensor([2.0]), torch.tensor([-1.0]))
    torch.testing.assert_close(network.forward(inputs), 2 * before - 1)


def test_gaussian_gradients_equal_autograd(generator):
    gaussian, draws, weights = Gaussian(Box(-1, 1, (2,)), 0.5, CPU), torch.randn(2, 9), torch.randn(9)
    mean, log_spread = torch.randn(2, 9, requires_grad=True), gaussian.parameters.clone().requires_grad_()
    normal = torch.distributions.Normal(mean, log_spread.exp())
    (-(weights * normal.log_prob(draws).sum(0)).sum() - 0.3 * normal.entropy().sum(0).mean()).backward()
    gaussian.log_probability(mean.detach(), draws)
    torch.testing.assert_close(gaussian.backward(weights, 0.3), mean.grad)
    torch.testing.assert_close(gaussian.gradient, log_spread.grad)


def test_categorical_gradients_and_entropy_equal_autograd(generator):
    ours, draws, weights = Categorical(Discrete(3), CPU), torch.randint(3, (1, 9)), torch.randn(9)
    logits = torch.randn(3, 9, requires_grad=True)
    theirs = torch.distributions.Categorical(logits=logits.T)
    (-(weights * theirs.log_prob(draws[0])).sum() - 0.3 * theirs.entropy().mean()).backward()
    ours.log_probability(logits.detach(), draws.float())
    torch.testing.assert_close(ours.backward(weights, 0.3), logits.grad)
    assert ours.deploy(logits.detach())["entropy"] == pytest.approx(theirs.entropy().detach().numpy(), abs=1e-6)


def test_categorical_draws_follow_the_softmax(generator):
    ours, shares, draws = (
        Categorical(Discrete(3, start=5), CPU),
        torch.tensor([[0.1], [0.3], [0.6]]),
        torch.zeros(1, 20_000),
    )
    ours.draw(shares.log(), ours.noise(1, 20_000, generator)[0], draws)
    assert np.bincount(ours.task_actions(draws))[5:] / 20_000 == pytest.approx([0.1, 0.3, 0.6], abs=0.01)


def test_adam_equals_torchs(generator):
    parameters, gradient = torch.randn(5), torch.zeros(5)
    copy = parameters.clone().requires_grad_()
    ours, theirs = Adam(parameters, gradient), torch.optim.Adam([copy], 0.1)
    for _ in range(20):
        copy.grad = gradient.normal_().clone()
        ours.step(0.1), theirs.step()
    torch.testing.assert_close(parameters, copy.detach())


def test_soap_fits_a_small_difference_of_correlated_inputs_sooner_than_adam(generator):
    common, difference = torch.randn(2, 4096, 1)
    inputs = with_ones(torch.cat([common + 0.02 * difference, common, torch.randn(4096, 2)], dim=1))

    def loss_after_training(make_optimiser):
        network = Mlp([4, 1], 0.01, False, generator)
        optimiser = make_optimiser(network)
        for step in range(400):
            batch = slice(step % 16 * 256, (step % 16 + 1) * 256)
            network.backward(inputs[:, batch], network.forward(inputs[:, batch]) - 0.03 * difference[batch].T)
            optimiser.step(0.05 * (1 - step / 400))
        return (network.forward(inputs) - 0.03 * difference.T).square().mean()

    assert loss_after_training(Soap) < 0.5 * loss_after_training(lambda net: Adam(net.parameters, net.gradient))


def test_the_normaliser_matches_the_whole_sample_far_from_zero(generator):
    rows, normaliser = 100 + 0.01 * torch.randn(3000, 2), Normaliser(2, CPU)
    for part in rows.split([10, 990, 2000]):
        normaliser.update(part)
    assert normaliser(rows).mean(0).tolist() == pytest.approx([0, 0], abs=1e-3)
    assert normaliser(rows).std(0).tolist() == pytest.approx([1, 1], abs=1e-3)


def test_advantages_worked_by_hand():
    column = lambda *values: np.array(values)[:, None]  # noqa: E731
    # Errors of one step are 1 + 0.5 * 2 - 1, 1 + 0 - 2 and 1 + 0.5 * 4 - 1. The episode ends at the second.
    found = advantages(column(1.0, 1, 1), column(1.0, 2, 1), column(2.0, 0, 4), column(False, True, False), 0.5, 0.5)
    assert found.ravel().tolist() == [1 - 0.25, -1, 2]
