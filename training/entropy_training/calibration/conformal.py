"""Thresholds that few sound episodes pass, whatever the signals' distributions.

The episode with the highest peak of one signal is set aside, and that peak is the signal's threshold. The next signal
does the same among the rest, and so on in turn. After k of n exchangeable episodes, the chance that another passes any
threshold is Beta(k, n + 1 - k), as for one signal's k-th highest (Tukey's statistically equivalent blocks).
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
_QUIET_SHARE = 0.98  # of sound episodes, in which a signal gives no warning either


class Side(NamedTuple):
    """A threshold to be found."""

    signal: str
    sign: int  # 1 for an upper one, -1 for a lower
    patience: int
    headroom: float = 0.0  # the least that it lies above a typical episode's peak, as a share of that


def chance(rate_per_hour: float, seconds: float) -> float:
    """Of an alarm in an episode."""
    return -math.expm1(-rate_per_hour * seconds / 3600)


def rate(chance: float, seconds: float) -> float:
    return -math.log1p(-chance) * 3600 / seconds


def spare_episodes(episodes: int, chance: float) -> int:
    """The most that may be set aside."""
    return bisect_left(range(1, episodes + 1), True, key=lambda k: betainc(k, episodes + 1 - k, chance) < CONFIDENCE)


def bounded_chance(spare: int, episodes: int) -> float:
    """What the chance of an alarm stays under, with this many set aside."""
    return float(betaincinv(spare, episodes + 1 - spare, CONFIDENCE))


def episodes_needed(spare: int, chance: float) -> int:
    return spare + bisect_left(range(2**40), True, key=lambda rest: betainc(spare, rest + 1, chance) >= CONFIDENCE)


def sustained(values: np.ndarray, patience: int) -> np.ndarray:
    """Row i is the highest threshold that `values` [step, ...] stay above from step i, for `patience` steps."""
    return reduce(np.minimum, (values[lag : len(values) - patience + 1 + lag] for lag in range(patience)))


def peaks_of(
    names: Sequence[str], signals: np.ndarray, sides: Sequence[Side], others: Mapping[str, Limits]
) -> np.ndarray:
    """[episode, side]. One that trips `others` has an alarm under any thresholds, so its first peak is infinite."""
    peaks = np.column_stack([_peaks(names, signals, side) for side in sides])
    peaks[tripping(names, signals, others), 0] = np.inf
    return peaks


def tripping(names: Sequence[str], signals: np.ndarray, limits: Mapping[str, Limits]) -> np.ndarray:
    """Which episodes of `signals` [step, episode, name] exceed these limits, or are not finite."""
    tripped = ~np.isfinite(signals.sum(axis=0)).all(axis=1)
    for name, limit in limits.items():
        for sign, bound in ((-1, limit.low), (1, limit.high)):
            if bound is not None:
                tripped |= _peaks(names, signals, Side(name, sign, limit.patience)) > sign * bound
    return tripped


def _peaks(names: Sequence[str], signals: np.ndarray, side: Side) -> np.ndarray:
    return sustained(side.sign * signals[:, :, names.index(side.signal)], side.patience).max(axis=0).astype(float)


def fewest_spare(peaks: np.ndarray) -> int:
    """The episodes that must be set aside: those that trip in any case, and one for each threshold."""
    return int(np.isinf(peaks[:, 0]).sum()) + peaks.shape[1]


def thresholds_of(peaks: np.ndarray, sides: Sequence[Side], spare: int) -> dict[str, Limits]:
    sound = peaks[np.isfinite(peaks[:, 0])]
    rest, levels = sound, np.zeros(len(sides))
    for turn in range(spare - (len(peaks) - len(sound))):
        column = turn % len(sides)
        highest = rest[:, column].argmax()
        levels[column], rest = rest[highest, column], np.delete(rest, highest, axis=0)
    # A record holds float32, and the monitor must not trip on the very value that gave the threshold.
    levels += 1e-6 * np.abs(levels)
    # Where all episodes peak alike, as at take-off, the least change to the robot would otherwise trip it.
    typical, headrooms = np.median(sound, axis=0), np.array([side.headroom for side in sides])
    levels = np.maximum(levels, typical * (1 + headrooms))
    quiet = np.maximum(np.quantile(sound, _QUIET_SHARE, axis=0), typical * (1 + headrooms / 2))
    margins = np.maximum(0, levels - quiet)
    thresholds: dict[str, Limits] = {}
    for (name, sign, patience, _), level, margin in zip(sides, levels.tolist(), margins.tolist(), strict=True):
        known = thresholds.get(name, Limits(margin=margin, patience=patience))
        known = known._replace(high=level) if sign > 0 else known._replace(low=-level)
        thresholds[name] = known._replace(margin=min(margin, known.margin))
    return thresholds
