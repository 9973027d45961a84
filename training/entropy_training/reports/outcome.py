"""What happened in a bag: its gravest failure, the signal that tripped, and the events around it."""

import re
from collections.abc import Container, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from entropy_policies.bags.layout import MARKED, Phase
from entropy_policies.bags.moments import ALARM, CLOCK, DRIVER_STOP, END, FAILURES, MONITOR_STOP, Event
from entropy_training.reports.page import Headline

_ROUTINE = (Phase.ARMED, Phase.STOPPING, Phase.DISARMED, CLOCK, END)
_WORDS = {
    Phase.CRASHED: "Crashed",
    Phase.ESTOP: "Emergency stop",
    DRIVER_STOP: "Stopped by the driver",
    MONITOR_STOP: "Stopped by the monitor",
    ALARM: "Alarm",
}
_TRIP = re.compile(
    r"(\S+) is (?:not finite|\S+, (above|below) (-?\d[\d.]*(?:e[-+]\d+)?))"
)  # as `Monitor.reason` has it
_BEFORE, _AFTER = 2, 1  # events that the headline lists around the gravest


class Trip(NamedTuple):
    """A signal that left its limits."""

    event: Event
    signal: str
    side: str | None  # "above" or "below"; None for a value that is not finite
    limit: float
    words: str


class Outcome:
    """Picks out a bag's gravest failure, or the first of several that are as grave.

    Attributes:
        notable: The events that are not routine.
        failure: That failure, if there is one.
        cause: The last trip up to it.
        trips: All of them, beginning with `cause`.
    """

    def __init__(self, events: Sequence[Event], signals: Container[str]) -> None:
        phases = [event for event in events if event.phase]
        # A planned stop is routine, unless the robot crashes in it.
        fatal = {one for one, then in pairwise(phases) if (one.kind, then.kind) == (Phase.STOPPING, Phase.CRASHED)}
        self.notable = [event for event in events if event.kind not in _ROUTINE or event in fatal]
        failures = [event for event in events if event.kind in FAILURES]
        self.failure = failure = min(failures, key=lambda event: FAILURES.index(event.kind), default=None)
        trips = [
            Trip(event, found[1], found[2], float(found[3] or "nan"), found[0])
            for event in failures
            if (found := _TRIP.search(event.reason)) and found[1] in signals
        ]
        earlier = [trip for trip in trips if failure and trip.event.row <= failure.row]
        self.cause = earlier[-1] if earlier else None
        self.trips = earlier[::-1] + trips[len(earlier) :]

    def headline(self, time: np.ndarray) -> Headline:
        failure, cause = self.failure, self.cause
        place = self.notable.index(failure) if failure else _BEFORE
        near = self.notable[max(0, place - _BEFORE) : place + 1 + _AFTER]
        details = [describe(event, time) for event in near]
        if others := len(self.notable) - len(near):
            details.append(f"and {others} more")
        if failure is None:
            return Headline(f"No alarm, crash or forced stop in {time[-1]:.2f} s", "good", details)
        at = f"at {time[failure.row]:.2f} s"
        if failure.reason == MARKED:
            text = f"Marked as a failure {at}"
        elif cause and cause.event is failure:
            text = f"{_WORDS[failure.kind]} {at}: {cause.words}"
        else:
            text = f"{_WORDS[failure.kind]} {at}" + f": {failure.reason}" * (failure.reason not in ("", failure.kind))
            tripped = cause and f"{cause.signal} tripped at {time[cause.event.row]:.2f} s"
            text += f". {tripped or 'No signal had tripped'}"
        return Headline(text, "doubtful" if failure.kind == ALARM else "bad", details)


def describe(event: Event, time: np.ndarray) -> str:
    return f"{time[event.row]:.2f} s, {event.kind}" + f": {event.reason}" * bool(event.reason)
