"""Making a log's stamps run forward, on one clock."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

# Stamps that differ from others by more than this are on another clock, and not merely late.
OTHER_CLOCK_S = 0.5


class Timeline(NamedTuple):
    """The rows of a source whose stamps can be used."""

    rows: np.ndarray
    time: np.ndarray  # increasing
    disordered: np.ndarray  # whether rows were left out after each of these, or the clock was set back
    repeated_s: float  # the rows left out that left no hole, at the usual period


def usual_step(time: np.ndarray) -> float:
    """The median of the forward steps, or NaN if there is none."""
    steps = np.diff(time)
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else np.nan


def on_one_clock(stamps: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> dict[str, np.ndarray]:
    """Put a bag's topics on the clock of the first, given when each message was recorded, and its own stamp.

    Stamps are the more exact, so they are kept. The recorder's clock only relates those of different clocks.
    """
    times, shared = {}, None
    for topic, (recorded, stamped) in stamps.items():
        if not np.mean(np.diff(stamped, prepend=0) > 0) > 0.5:  # the publisher did not fill them in
            stamped = recorded - (shared or 0.0)
        delays = recorded - stamped
        # A bag that was written faster than real time says nothing of the clocks.
        if not 0.5 < usual_step(recorded[::10]) / usual_step(stamped[::10]) < 2:
            times[topic] = stamped
            continue
        shared = float(np.nanmedian(delays[:100])) if shared is None else shared
        parts = np.split(delays, np.flatnonzero(~(np.abs(np.diff(delays)) <= OTHER_CLOCK_S)) + 1)
        shifts = np.repeat([np.median(part) - shared for part in parts], [len(part) for part in parts])
        late = np.abs(np.nanmedian(shifts)) <= OTHER_CLOCK_S and (np.diff(stamped) >= 0).all()
        steady = late and abs(shifts[-1] - shifts[0]) <= OTHER_CLOCK_S  # the recorder stalled, and caught up
        times[topic] = stamped if steady else stamped + np.where(np.abs(shifts) > OTHER_CLOCK_S, shifts, 0)
    return times


def forward(time: np.ndarray, values: Iterable[np.ndarray], alone: bool) -> Timeline:
    """Leave out the rows whose stamps are missing, stray, repeat or go back.

    Args:
        time: The stamps of a source's rows.
        values: Its channels [row, column], by which copies are told from a clock that was set back.
        alone: Whether it is the log's only clock. Then what follows a reset of that clock is kept.
    """
    rows = np.flatnonzero(np.isfinite(time))
    if len(rows) > 1:
        rows = rows[np.abs(time[rows] - median_filter(time[rows], 5, mode="nearest")) <= OTHER_CLOCK_S]
        _, first, same = np.unique(time[rows], return_index=True, return_inverse=True)
        earlier = rows[first[same]]
        copies = earlier != rows
        for each in values:
            copies[copies] = np.isclose(each[earlier[copies]], each[rows[copies]], 0, 0, equal_nan=True).all(axis=1)
        rows = rows[~copies]
    kept, period = time[rows], usual_step(time[rows])
    if np.isnan(period):
        return Timeline(rows[:1], kept[:1], np.zeros(len(rows[:1]), bool), 0.0)
    steps = np.diff(kept, prepend=kept[0])
    resets = (steps < -OTHER_CLOCK_S) & alone
    kept = kept + np.where(resets, 2 * period - steps, 0).cumsum()
    ahead = np.append(True, kept[1:] > np.maximum.accumulate(kept)[:-1])
    late, late_rows = kept[~ahead], rows[~ahead]
    rows, kept, resets = rows[ahead], kept[ahead], resets[ahead]
    skipped, holes = np.diff(rows, append=len(time)) - 1, np.diff(kept, append=kept[-1]) > 1.5 * period
    disordered = holes & ((skipped > 0) | np.append(resets[1:], False))
    # A row that came too late has left a hole where it belongs, and must not be counted twice.
    belongs = np.searchsorted(kept, late) - 1
    missed = (belongs >= 0) & holes[belongs] & (late < kept[belongs + 1])
    disordered[belongs[missed]] = True
    np.subtract.at(skipped, np.searchsorted(rows, late_rows[missed]) - 1, 1)
    return Timeline(rows, kept, disordered, float((rows[0] + skipped[~holes].sum()) * period))
