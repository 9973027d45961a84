import numpy as np
import pytest

from entropy_training import intervals
from entropy_training.reproduction.results import has_levelled_off, verdict


def test_a_flat_curve_has_levelled_off_and_a_moving_one_has_not():
    ramp = np.tile(np.linspace(-1000, -100, 12), (5, 1))
    assert not has_levelled_off(ramp)
    assert not has_levelled_off(ramp[:, ::-1])
    assert has_levelled_off(np.minimum(ramp, -600))


@pytest.mark.parametrize(("before", "levelled"), [(-109, True), (-111, False), (-91, True), (-89, False)])
def test_an_early_climb_does_not_loosen_the_rule(before, levelled):
    assert has_levelled_off(np.array([[-1e6, -1e3, before, -100]])) is levelled


def test_seeds_that_swing_in_opposite_ways_have_not_levelled_off():
    assert not has_levelled_off(np.array([[0, 0, -50, -150], [0, 0, -150, -50]]))


def test_a_seed_scores_the_mean_of_its_last_quarter():
    assert intervals.final_returns(np.arange(16.0).reshape(2, 8)).tolist() == [6.5, 14.5]


def test_intervals_of_five_seeds_cover_the_truth():
    samples = np.random.default_rng(0).normal(3, 2, (300, 2, 5))
    means = [intervals.mean_interval(first) for first, _ in samples]
    gaps = [intervals.gap_interval(first + 1, second) for first, second in samples]
    assert 0.87 < np.mean([low < 3 < high for _, low, high in means]) < 0.98
    assert 0.92 < np.mean([low < 1 < high for _, low, high in gaps]) < 0.995


@pytest.mark.parametrize(
    ("low", "high", "bar", "expected"),
    [
        (1, 3, 0, "holds"),
        (-3, -1, 0, "reversed"),
        (-1, 3, 0, "not shown"),
        (0, 0, 0, "not shown"),
        (-3, -1, -5, "holds"),
    ],
)
def test_a_verdict_needs_the_whole_interval(low, high, bar, expected):
    assert verdict(intervals.Interval((low + high) / 2, low, high), bar) == expected
