import numpy as np
import pytest
from gymnasium.spaces import Box

from entropy_training.diagnosis.disagreement import Values, judge
from entropy_training.diagnosis.landscapes import PLAIN_BEST, POLICY, SOFT_BEST, sample_landscape
from entropy_training.theory.toy import start_q

ACTIONS = np.linspace(-1, 1, 128)


def toy_start(alpha, policy):
    actions = np.append(policy, ACTIONS)[:, None]
    soft, plain = (np.where(actions < 0, *start_q(temperature)) for temperature in (alpha, 0))
    return Values(soft, plain, soft - plain)


@pytest.mark.parametrize(("alpha", "misled"), [(0.01, False), (0.86, False), (0.88, True), (1, True)])
def test_the_exact_toy_is_misled_only_above_its_temperature(alpha, misled):
    disagreement = judge(toy_start(alpha, policy=0.5), reward_size=0.5)
    assert disagreement.misled.tolist() == [misled]
    assert disagreement.soft_cost == pytest.approx(1.98 * misled)


def test_a_policy_that_does_not_follow_soft_q_is_not_misled():
    disagreement = judge(toy_start(1, policy=-0.5), reward_size=0.5)
    assert disagreement.disagree.all()
    assert not disagreement.misled.any()


def test_a_spike_at_the_edge_of_a_cliff_changes_nothing():
    values = toy_start(1, policy=0.5)
    values.soft[64] += 5
    assert judge(values, reward_size=0.5).misled.all()


def test_critics_that_differ_by_noise_alone_do_not_part():
    soft, plain, entropy = np.random.default_rng(0).normal(size=(3, 129, 500))
    assert not judge(Values(10 * soft, 10 * plain, 0.01 * entropy), reward_size=0.5).disagree.any()


def test_a_flat_landscape_does_not_part():
    assert not judge(Values(*(0.01 * part for part in toy_start(1, policy=0.5))), reward_size=0.5).disagree.any()


def test_a_near_tie_between_two_peaks_does_not_part():
    plain = np.where(np.abs(ACTIONS) > 0.5, 100.0 - 5 * (ACTIONS > 0), 0)[:, None]
    entropy = 10.0 * (ACTIONS > 0)[:, None]
    disagreement = judge(Values(plain + entropy, plain, entropy), reward_size=0.5)
    assert disagreement.soft_cost == 5
    assert not disagreement.disagree.any()


def test_the_scale_and_level_of_values_do_not_matter():
    plain, entropy = np.random.default_rng(0).normal(size=(2, 129, 500)) * np.array([1, 3])[:, None, None]
    before, after = (
        judge(Values(scale * (plain + entropy) + level, scale * plain - level, scale * entropy), scale).misled
        for scale, level in ((1, 0), (1000, -77))
    )
    assert 0 < before.mean() < 1
    assert (before == after).all()


@pytest.mark.parametrize(
    ("best", "varied"), [({}, [1, 3]), ({SOFT_BEST: np.array([1, 0, 1, 0.1]), PLAIN_BEST: np.zeros(4)}, [0, 2])]
)
def test_a_plane_spans_the_two_actions_that_matter_and_holds_the_rest(best, varied):
    slopes, policy = np.array([1, 30, 2, 40]), np.full(4, 0.5)
    landscape = sample_landscape(
        "", Box(-1, 1, (2, 2)), lambda actions: {"q": actions.reshape(-1, 4) @ slopes}, {POLICY: policy, **best}, 9
    )
    assert list(landscape.ticks) == varied
    corner = policy.copy()
    corner[varied] = -1, 1
    assert landscape.surfaces["q"][0, -1] == corner @ slopes
