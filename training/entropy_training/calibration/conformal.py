"""Split conformal prediction: thresholds that few healthy episodes exceed, whatever the signals' distributions.

An episode's nonconformity score is the peak of a signal. The episode with the highest first score is removed, and that
score becomes the threshold. The next score does the same among the rest, and so on in turn. After k exceedances among
n exchangeable episodes, the chance that a new episode exceeds any threshold is Beta(k, n + 1 - k), as for the k-th
highest of a single score (Tukey's statistically equivalent blocks).
"""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, betaincinv

from entropy_policies.monitor import Limits

CONFIDENCE = 0.9
_QUIET_SHARE = 0.98  # of healthy episodes, in which a signal must not even warn


class Score(NamedTuple):
    """A nonconformity score: an episode's highest `sign * signal` that lasts for `patience` steps."""

    signal: str
    sign: int  # 1 for an upper threshold, -1 for a lower one
    patience: int
    headroom: float = 0.0  # the threshold lies at least this share above the median score


def chance(rate_per_hour: float, seconds: float) -> float:
    """The probability of an alarm in an episode of this length."""
    return -math.expm1(-rate_per_hour * seconds / 3600)


def rate(chance: float, seconds: float) -> float:
    """Alarms an hour: the inverse of `chance`."""
    return -math.log1p(-chance) * 3600 / seconds


def allowed_exceedances(episodes: int, chance: float) -> int:
    """The most episodes that may exceed the thresholds, if the alarm probability is to stay under `chance`."""
    return bisect_left(range(1, episodes + 1), True, key=lambda k: betainc(k, episodes + 1 - k, chance) < CONFIDENCE)


def bounded_chance(exceedances: int, episodes: int) -> float:
    """The upper confidence bound on the alarm probability."""
    return float(betaincinv(exceedances, episodes + 1 - exceedances, CONFIDENCE))


def episodes_needed(exceedances: int, chance: float) -> int:
    """The fewest episodes that allow this many exceedances."""
    return exceedances + bisect_left(
        range(2**40), True, key=lambda rest: betainc(exceedances, rest + 1, chance) >= CONFIDENCE
    )


def sustained(values: np.ndarray, patience: int) -> np.ndarray:
    """Row i is the highest threshold that `values` [step, ...] stay above from step i, for `patience` steps."""
    return reduce(np.minimum, (values[lag : len(values) - patience + 1 + lag] for lag in range(patience)))


def peaks_of(
    names: Sequence[str], signals: np.ndarray, scores: Sequence[Score], others: Mapping[str, Limits]
) -> np.ndarray:
    """The scores, as [episode, score]. An episode that exceeds `others` always alarms, so its first score is inf."""
    peaks = np.column_stack([_peaks(names, signals, score) for score in scores])
    peaks[tripping(names, signals, others), 0] = np.inf
    return peaks


def tripping(names: Sequence[str], signals: np.ndarray, limits: Mapping[str, Limits]) -> np.ndarray:
    """Which episodes of `signals` [step, episode, name] exceed these limits, or are not finite."""
    tripped = ~np.isfinite(signals.sum(axis=0)).all(axis=1)
    for name, limit in limits.items():
        for sign, bound in ((-1, limit.low), (1, limit.high)):
            if bound is not None:
                tripped |= _peaks(names, signals, Score(name, sign, limit.patience)) > sign * bound
    return tripped


def _peaks(names: Sequence[str], signals: np.ndarray, score: Score) -> np.ndarray:
    return sustained(score.sign * signals[:, :, names.index(score.signal)], score.patience).max(axis=0).astype(float)


def min_exceedances(peaks: np.ndarray) -> int:
    """The episodes that alarm under any thresholds, plus one for each threshold."""
    return int(np.isinf(peaks[:, 0]).sum()) + peaks.shape[1]


def thresholds_of(peaks: np.ndarray, scores: Sequence[Score], exceedances: int) -> dict[str, Limits]:
    """The thresholds, by signal, that this many of the episodes reach. Their margins set the warning levels."""
    healthy = peaks[np.isfinite(peaks[:, 0])]
    rest, levels = healthy, np.zeros(len(scores))
    for turn in range(exceedances - (len(peaks) - len(healthy))):
        column = turn % len(scores)
        highest = rest[:, column].argmax()
        levels[column], rest = rest[highest, column], np.delete(rest, highest, axis=0)
    # A trace holds float32, and the monitor must not trip on the very value that gave the threshold.
    levels += 1e-6 * np.abs(levels)
    # Where all episodes peak alike, as at take-off, the least change to the robot would otherwise trip it.
    typical, headrooms = np.median(healthy, axis=0), np.array([score.headroom for score in scores])
    levels = np.maximum(levels, typical * (1 + headrooms))
    quiet = np.maximum(np.quantile(healthy, _QUIET_SHARE, axis=0), typical * (1 + headrooms / 2))
    margins = np.maximum(0, levels - quiet)
    thresholds: dict[str, Limits] = {}
    for (name, sign, patience, _), level, margin in zip(scores, levels.tolist(), margins.tolist(), strict=True):
        known = thresholds.get(name, Limits(margin=margin, patience=patience))
        known = known._replace(high=level) if sign > 0 else known._replace(low=-level)
        thresholds[name] = known._replace(margin=min(margin, known.margin))
    return thresholds
