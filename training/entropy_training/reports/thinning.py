"""Downsampling a signal for drawing, without losing its spikes."""

import numpy as np


def extremes(values: np.ndarray, buckets: int) -> np.ndarray:
    """The rows of both ends, and of the minimum and maximum in each of `buckets` stretches. NaN is skipped."""
    rows = np.flatnonzero(np.isfinite(values))
    if len(rows) <= 2 * buckets:
        return rows
    size = -(-len(rows) // buckets)
    stretches = np.pad(rows, (0, -len(rows) % size), "edge").reshape(-1, size)
    picks = np.column_stack([values[stretches].argmin(axis=1), values[stretches].argmax(axis=1)])
    return np.union1d(np.take_along_axis(stretches, picks, axis=1), rows[[0, -1]])


def thin(
    time: np.ndarray, values: np.ndarray, buckets: int, keep: np.ndarray, gap_s: float
) -> tuple[np.ndarray, np.ndarray]:
    """A line through the extremes and the rows in `keep`, with a NaN wherever `gap_s` passed without a value."""
    finite = np.flatnonzero(np.isfinite(values))
    gaps = np.flatnonzero(np.diff(time[finite]) > gap_s)
    chosen = [extremes(values, buckets), keep[np.isfinite(values[keep])], finite[gaps], finite[gaps + 1]]
    rows = np.unique(np.concatenate(chosen))
    breaks = np.searchsorted(rows, finite[gaps + 1])
    return np.insert(time[rows], breaks, np.nan), np.insert(values[rows], breaks, np.nan)


def spans(time: np.ndarray, holds: np.ndarray, period: float, most: int) -> tuple[np.ndarray, np.ndarray]:
    """When each stretch of true rows starts and ends. Past `most`, the closest are joined, so that none is lost."""
    edges = np.diff(holds.astype(np.int8), prepend=0, append=0)
    starts, ends = time[edges[:-1] > 0], time[edges[1:] < 0] + period
    joined = np.argsort(starts[1:] - ends[:-1])[: max(0, len(starts) - most)]
    return np.delete(starts, joined + 1), np.delete(ends, joined)
