import math

import numpy as np
import pytest

from entropy_sim.catalogue import make_task
from entropy_sim.errors import InputError
from entropy_training.theory.mdp import solve
from entropy_training.theory.toy import gaussian_start_q, misleading_temperature, start_q, toy_mdp

GOOD, BAD = (0.013, 0.027), (0.016, 0.877)  # the Gaussians of Appendix A.1.2


def test_soft_q_is_the_papers():
    assert start_q() == pytest.approx((-0.603, -0.304), abs=5e-4)
    assert start_q() == pytest.approx(0.99 * np.log([0.2 * math.e + 1.8 * math.exp(-20), 2 / math.e]))


@pytest.mark.parametrize("alpha", [0, 1e-9])
def test_without_entropy_the_good_branch_wins(alpha):
    assert start_q(alpha) == pytest.approx((0.99, -0.99))


def test_misleading_starts_where_the_entropy_gap_equals_the_reward_gap():
    assert misleading_temperature() == pytest.approx(2 / math.log(10))


@pytest.mark.parametrize("alpha", [0.01, 0.2, 30])
def test_scaling_the_rewards_misleads_at_any_temperature(alpha):
    assert solve(toy_mdp(reward_scale=alpha), alpha).q[0] == pytest.approx(alpha * np.array(start_q()))


def test_gaussian_values_are_not_the_printed_ones():
    assert gaussian_start_q(GOOD, BAD) == pytest.approx((-1.195, -0.313), abs=5e-4)


def test_gaussian_values_match_playing_the_task():
    count, generator = 200_000, np.random.default_rng(0)
    task = make_task("toy", count, 0)
    for first, (mean, deviation), exact in zip((-1, 1), (GOOD, BAD), gaussian_start_q(GOOD, BAD), strict=True):
        task.reset()
        task.step(np.full(count, first))
        noise = generator.normal(size=count)
        actions = np.tanh(mean + deviation * noise)
        log_densities = -(noise**2) / 2 - np.log(deviation * math.sqrt(math.tau) * (1 - actions**2))
        returns = 0.99 * (task.step(actions).rewards - log_densities)
        assert returns.mean() == pytest.approx(exact, abs=4 * returns.std() / math.sqrt(count))


def test_bad_arguments_are_refused():
    with pytest.raises(InputError, match="alpha"):
        start_q(-1)
    with pytest.raises(InputError, match="positive deviation"):
        gaussian_start_q((0, 0), BAD)
