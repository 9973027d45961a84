"""Finding the state that a message belongs to.

Stamps repeat after the clock jumps back, so among equal stamps the nearest place in the bag decides.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from entropy_policies.bags.columns import Event, Shape, Table


def align(odom: Table, tables: Mapping[Shape, Table], names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The values [state, name] of the message that answers each state, and its `frame_id`; NaN and "" if none does."""
    values, numbers = np.full((len(odom), len(names)), np.nan), np.full(len(odom), len(tables))
    if tables:
        rows, messages = _pair(odom, list(tables.values()))
        for number, (shape, table) in enumerate(tables.items()):
            own = (messages >= 0) & (messages < len(table))
            values[rows[own, None], [names.index(name) for name in shape.names]] = table.values()[messages[own]]
            numbers[rows[own]] = number
            messages -= len(table)
    return values, np.array([*(shape.frame_id for shape in tables), ""])[numbers]


def _pair(odom: Table, tables: Sequence[Table]) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `odom` that are answered, and the message that answers each, counting through all the tables."""
    stamps = np.concatenate([table.stamps_ns for table in tables])
    places = np.concatenate([table.places for table in tables])
    odom_stamps, odom_places = np.asarray(odom.stamps_ns), np.asarray(odom.places)

    # One integer that sorts by stamp and then by place.
    known, ranks = np.unique(odom_stamps, return_inverse=True)
    span = max(places.max(), odom_places.max()) + 1
    keys = ranks * span + odom_places
    order = np.argsort(keys)
    after = np.searchsorted(keys[order], np.searchsorted(known, stamps) * span + places)
    neighbours = order[np.clip([after - 1, after], 0, len(order) - 1)]
    distances = np.where(odom_stamps[neighbours] == stamps, np.abs(odom_places[neighbours] - places), span)
    rows, distance = np.choose(distances.argmin(axis=0), neighbours), distances.min(axis=0)

    # Where several messages claim one state, the nearest has it.
    claims = np.argsort(distance, kind="stable")[: np.count_nonzero(distance < span)]
    answered, first = np.unique(rows[claims], return_index=True)
    return answered, claims[first]


def event_rows(odom: Table, events: Sequence[Event], reach_ns: float) -> list[int]:
    """For each event the last state at or before it, or the next one if that is more than `reach_ns` old."""
    stamps, places = np.asarray(odom.stamps_ns), np.asarray(odom.places)
    starts = [0, *(np.flatnonzero(np.diff(stamps) < 0) + 1).tolist()]
    times = np.array([event.stamp_ns for event in events], dtype=np.int64)
    event_places = np.array([event.place for event in events], dtype=np.int64)
    best_rows, best_distance = np.zeros(len(events), dtype=np.int64), np.full(len(events), np.inf)
    for start, end in zip(starts, [*starts[1:], len(stamps)], strict=True):
        after = start + np.searchsorted(stamps[start:end], times, side="right")
        before = np.maximum(after - 1, start)
        rows = np.where(times - stamps[before] <= reach_ns, before, after)
        # An event that is later than all of a stretch must not be taken for the start of the next.
        distance = np.abs(places[np.minimum(rows, end - 1)] - event_places) + np.where(rows == end, len(stamps), 0)
        best_rows = np.where(distance < best_distance, rows, best_rows)
        best_distance = np.minimum(distance, best_distance)
    return [int(row) for row in best_rows]
