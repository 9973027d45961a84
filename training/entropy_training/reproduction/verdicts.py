"""From learning curves, [seed, point], to intervals and verdicts."""

import math
from typing import NamedTuple

import numpy as np
from scipy import stats

LEVEL_SHARE = 0.1
HOLDS, REVERSED, NOT_SHOWN, NO_VERDICT = "holds", "reversed", "not shown", "no verdict"
_RESAMPLES = 10_000


class Interval(NamedTuple):
    mean: float
    low: float
    high: float


def final_returns(curves: np.ndarray) -> np.ndarray:
    """Each seed's mean over the last quarter of its curve."""
    return curves[:, -(curves.shape[1] // 4) :].mean(axis=1)


def has_levelled_off(curves: np.ndarray) -> bool:
    """Whether seeds moved little from the third quarter to the last. Rises and falls do not cancel."""
    quarter = curves.shape[1] // 4
    before, last = curves[:, -2 * quarter : -quarter].mean(axis=1), final_returns(curves)
    return bool(np.abs(last - before).mean() <= LEVEL_SHARE * np.abs(last).mean())


def resampled_means(values: np.ndarray, seed: int = 0) -> np.ndarray:
    """[resample, ...] from [seed, ...]."""
    return values[np.random.default_rng(seed).integers(len(values), size=(_RESAMPLES, len(values)))].mean(axis=1)


def limits(resamples: np.ndarray, count: int) -> np.ndarray:
    """The ends of a 95% interval. Plain percentiles are too close for so few seeds, so these are Student's."""
    tail = stats.norm.cdf(stats.t.ppf(0.025, count - 1) * math.sqrt(count / (count - 1)))
    return np.quantile(resamples, [tail, 1 - tail], axis=0)


def mean_interval(values: np.ndarray) -> Interval:
    return Interval(float(values.mean()), *limits(resampled_means(values), len(values)).tolist())


def gap_interval(first: np.ndarray, second: np.ndarray) -> Interval:
    gaps = resampled_means(first) - resampled_means(second, seed=1)
    return Interval(float(first.mean() - second.mean()), *limits(gaps, min(len(first), len(second))).tolist())


def verdict(gap: Interval, bar: float) -> str:
    """On the claim that the gap is above `bar`."""
    return HOLDS if gap.low > bar else REVERSED if gap.high < bar else NOT_SHOWN
