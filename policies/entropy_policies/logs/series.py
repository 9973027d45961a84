"""One channel of a log on its own stamps, and resampling it."""

from typing import NamedTuple

import numpy as np

from entropy_policies.bags.layout import Damage
from entropy_policies.logs.clocks import Timeline, usual_step
from entropy_policies.logs.damage import SHORTEST_S, first_of, marked

# A sensor's samples are joined across this many of its periods, or this many seconds if that is more.
_BRIDGED, _BRIDGED_S = 3.5, 0.05
_SAME_TIME = 0.02  # of a period
_LARGEST = 1e15  # a logger's mark for a missing value is often the largest float


class Series(NamedTuple):
    time: np.ndarray
    values: np.ndarray  # [sample, column]
    marks: np.ndarray  # the damage of each sample, or ""
    disordered: np.ndarray  # see `Timeline`
    period: float

    def at(self, grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Interpolated values, which are NaN where they are damaged, and that damage."""
        before = self._before(grid)
        after = np.minimum(before + 1, len(self.time) - 1)
        between = np.abs(grid - self.time[before]) > _SAME_TIME * self.period
        after, span = np.where(between, after, before), self.time[after] - self.time[before]
        lost = between & ((span > max(_BRIDGED * self.period, _BRIDGED_S)) | (span == 0) | (grid < self.time[0]))
        marks = first_of(
            marked(between & self.disordered[before], Damage.STAMPS),
            marked(lost, Damage.GAP),
            self.marks[before],
            self.marks[after],
        )
        share = (grid - self.time[before]) / np.where(span > 0, span, np.inf)
        values = self.values[before] + share[:, None] * (self.values[after] - self.values[before])
        return np.where((marks != "")[:, None], np.nan, values), marks

    def held(self, grid: np.ndarray, period: float) -> tuple[np.ndarray, np.ndarray]:
        """The same for a command, which holds until the next. Its mean over each step keeps its timing exact."""
        first, last = self._before(grid), self._before(grid + period - 2 * _SAME_TIME * min(period, self.period))
        last = np.maximum(first, last)
        expired = grid - self.time[first] > max(_BRIDGED * self.period, 2 * SHORTEST_S)
        early = grid + _SAME_TIME * self.period < self.time[0]
        marks = first_of(marked(early, Damage.NO_COMMAND), marked(expired, Damage.GAP), *self.marks[[first, last]])
        sound = np.where((self.marks != "")[:, None], 0, self.values)
        areas = np.vstack([np.zeros(sound.shape[1]), (sound[:-1] * np.diff(self.time)[:, None]).cumsum(axis=0)])
        total = areas[last] - areas[first]
        total += sound[last] * (grid + period - self.time[last])[:, None]
        total -= sound[first] * (grid - self.time[first])[:, None]
        values = np.where((first == last)[:, None], sound[first], total / period)
        return np.where((marks != "")[:, None], np.nan, values), marks

    def _before(self, grid: np.ndarray) -> np.ndarray:
        return np.maximum(np.searchsorted(self.time, grid + _SAME_TIME * self.period, "right") - 1, 0)


def series(timeline: Timeline, values: np.ndarray, repeats: bool = False) -> Series | None:
    """The samples in a source's rows, or None if there are none.

    A channel that is slower than its table leaves most cells empty or, if `repeats`, may fill them with its last value.
    """
    time, values, disordered = timeline.time, values[timeline.rows], timeline.disordered
    missing = ~(np.abs(values) < _LARGEST).all(axis=1)
    if missing.all():
        return None
    values = np.where(missing[:, None], np.nan, values)
    kept, fresh = np.ones(len(time), bool), np.append(True, np.diff(values, axis=0).any(axis=1))
    if usual_step(np.flatnonzero(~missing)) > 1:
        kept = ~missing
    elif repeats and usual_step(np.flatnonzero(fresh)) > 1:
        # A value that holds for too long to be a slow sensor's is at rest, coarsely rounded, or frozen.
        longest = max(_BRIDGED * usual_step(time[fresh]), _BRIDGED_S)
        kept = fresh | (np.diff(time[fresh], append=time[-1]) > longest)[fresh.cumsum() - 1]
    period = usual_step(time[kept & fresh] if repeats and not kept.all() else time[kept])
    period = period if period > 0 else SHORTEST_S
    return Series(time[kept], values[kept], marked(missing[kept], Damage.NAN), disordered[kept], period)
