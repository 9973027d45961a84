"""Bootstrap confidence intervals over seeds or episodes."""

import math
from typing import NamedTuple

import numpy as np
from scipy import stats

_RESAMPLES = 10_000


class Interval(NamedTuple):
    mean: float
    low: float
    high: float


def final_returns(curves: np.ndarray) -> np.ndarray:
    """Each seed's mean over the last quarter of its learning curve. `curves` is [seed, point]."""
    return curves[:, -(curves.shape[1] // 4) :].mean(axis=1)


def resampled_means(values: np.ndarray, seed: int = 0) -> np.ndarray:
    """Bootstrap the mean over the first axis. Returns [resample, ...]."""
    return values[np.random.default_rng(seed).integers(len(values), size=(_RESAMPLES, len(values)))].mean(axis=1)


def limits(resamples: np.ndarray, count: int) -> np.ndarray:
    """The ends of a 95% interval from `count` samples. Percentiles are widened by Student's t, as suits few seeds."""
    tail = stats.norm.cdf(stats.t.ppf(0.025, count - 1) * math.sqrt(count / (count - 1)))
    return np.quantile(resamples, [tail, 1 - tail], axis=0)


def mean_interval(values: np.ndarray) -> Interval:
    return Interval(float(values.mean()), *limits(resampled_means(values), len(values)).tolist())


def gap_interval(first: np.ndarray, second: np.ndarray) -> Interval:
    gaps = resampled_means(first) - resampled_means(second, seed=1)
    return Interval(float(first.mean() - second.mean()), *limits(gaps, min(len(first), len(second))).tolist())
