"""A flight's rows and events on one time axis that only runs forward."""

from typing import NamedTuple

import numpy as np

from entropy_policies.bags.flight import LONGEST_PAUSE_S, Recording
from entropy_policies.bags.layout import Phase

ALARM, CLOCK, END = "alarm", "clock", "end"
FAILURES = (ALARM, Phase.CRASHED, Phase.ESTOP)
MAX_EVENTS = 1000  # of alarms, and as many of the rest


class Event(NamedTuple):
    row: int
    kind: str  # one of the above, or a layout.Phase
    reason: str


def period_of(flight: Recording) -> float:
    """The control period in seconds, or 0.01 for a bag with one state that does not give it."""
    return float(np.nan_to_num(flight.period_s, nan=0.01))


def steady_time(flight: Recording) -> np.ndarray:
    """Seconds from the first state. A jump of the clock takes one period."""
    steps = np.diff(flight.time, prepend=flight.time[0])
    return np.where(_is_jump(steps), period_of(flight), steps).cumsum()


def events_of(flight: Recording) -> tuple[list[Event], int]:
    """List the events in order. Also returns how many more were left out."""
    last, steps = len(flight.time) - 1, np.diff(flight.time, prepend=flight.time[0])
    others = [Event(min(int(change.row), last), change.phase, change.reason) for change in flight.phases]
    others += [Event(int(row), CLOCK, f"it jumps by {steps[row]:+.6g} s") for row in np.flatnonzero(_is_jump(steps))]
    events = _alarms(flight) + sorted(others, key=lambda event: event.kind not in FAILURES)[:MAX_EVENTS]
    left_out = len(flight.alarms) + len(others) - len(events)
    return sorted([*events, Event(last, END, "the last state of the bag")], key=lambda event: event.row), left_out


def _is_jump(steps: np.ndarray) -> np.ndarray:
    return (steps < 0) | (steps > LONGEST_PAUSE_S)


def _alarms(flight: Recording) -> list[Event]:
    """Place each alarm. If the clock went back and several states bear its stamp, it goes to the handover."""
    mode = flight.signals.get("mode", np.zeros(len(flight.time)))
    hands_over = np.diff((mode >= 1).astype(np.int8), prepend=0) > 0
    events, previous = [], -1
    for alarm in flight.alarms[:MAX_EVENTS]:
        distances = np.abs(flight.time - alarm.time)
        rows = np.flatnonzero(distances <= distances.min() + period_of(flight) / 2)
        previous = int(rows[np.lexsort((~hands_over[rows], rows <= previous))[0]])
        events.append(Event(previous, ALARM, alarm.reason))
    return events
