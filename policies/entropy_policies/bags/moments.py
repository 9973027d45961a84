"""A flight's rows and events on one time axis that only runs forward."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from pydantic import TypeAdapter, ValidationError

from entropy_policies.bags.flight import LONGEST_PAUSE_S, PhaseChange, Recording
from entropy_policies.bags.layout import STOPPING_MODE, ChangeKind, Phase, Source
from entropy_sim.errors import InputError
from entropy_sim.faults import Fault, parse_faults

ALARM, CLOCK, END, FAULT = "alarm", "clock", "end", "fault"
MONITOR_STOP, DRIVER_STOP = "monitor stop", "driver stop"  # an alarm that stops the robot; a stop that nobody asked for
FAILURES = (Phase.CRASHED, Phase.ESTOP, DRIVER_STOP, MONITOR_STOP, ALARM)  # the gravest first
MAX_EVENTS = 1000  # of alarms, and as many of the rest
_PLANNED_STOPS = ("disarm", "shutdown", "the duration is over")
_UNANSWERED = 2  # states at either end of a bag, whose commands may lie beyond it


class Event(NamedTuple):
    row: int
    kind: str  # one of the above, a layout.Phase or a layout.ChangeKind
    reason: str

    @property
    def phase(self) -> str:
        """The driver's phase that it begins, or "" if it begins none."""
        return Phase.STOPPING if self.kind == DRIVER_STOP else self.kind if self.kind in list(Phase) else ""


def period_of(flight: Recording) -> float:
    """The control period in seconds, or 0.01 for a bag with one state that does not give it."""
    return float(np.nan_to_num(flight.period_s, nan=0.01))


def steady_time(flight: Recording) -> np.ndarray:
    """Seconds from the first state. A jump of the clock takes one period."""
    steps = np.diff(flight.time, prepend=flight.time[0])
    return np.where(_is_jump(steps), period_of(flight), steps).cumsum()


def notes_of(flight: Recording) -> dict[str, object]:
    """The bag's notes, with the stack's options expanded. A recorder started by hand may have any text there."""
    try:
        options = TypeAdapter(dict[str, object]).validate_json(flight.about.get("stack", ""))
    except ValidationError:
        return dict(flight.about)
    return options | {key: value for key, value in flight.about.items() if key != "stack"}


def in_control(flight: Recording) -> np.ndarray:
    """The Source of each row, or "". The fallback counts as STOP while the monitor has it stop the robot."""
    sources = np.where(_stopping(flight) & (flight.sources == Source.FALLBACK.value), Source.STOP.value, flight.sources)
    if len(known := np.flatnonzero(sources != "")):
        first, last = known[0], known[-1]
        sources[max(0, first - _UNANSWERED) : first] = sources[first]
        sources[last : last + 1 + _UNANSWERED] = sources[last]
    return sources


def events_of(flight: Recording) -> tuple[list[Event], int]:
    """List the events in order. Also returns how many more were left out."""
    last, steps = len(flight.time) - 1, np.diff(flight.time, prepend=flight.time[0])
    others = [Event(min(int(change.row), last), _kind(change), change.reason) for change in flight.phases]
    others += _faults(flight)
    others += [Event(min(one.row, last), one.kind, one.text) for one in flight.changes if one.kind != ChangeKind.FAULT]
    others += [Event(int(row), CLOCK, f"it jumps by {steps[row]:+.6g} s") for row in np.flatnonzero(_is_jump(steps))]
    events = _alarms(flight) + sorted(others, key=lambda event: event.kind not in FAILURES)[:MAX_EVENTS]
    end = Event(last, END, "the last state of the bag")
    left_out = len(flight.alarms) + len(others) - len(events)
    return sorted([*events, end], key=lambda event: (event.row, event.kind != FAULT)), left_out


def _is_jump(steps: np.ndarray) -> np.ndarray:
    return (steps < 0) | (steps > LONGEST_PAUSE_S)


def _kind(change: PhaseChange) -> str:
    return DRIVER_STOP if change.phase == Phase.STOPPING and change.reason not in _PLANNED_STOPS else change.phase


def _stopping(flight: Recording) -> np.ndarray:
    return flight.signals.get("mode", np.zeros(len(flight.time))) == STOPPING_MODE


def _faults(flight: Recording) -> list[Event]:
    """Place the faults, injected ones too. A simulation times them from its first arming, and anew after each reset."""
    time, events = steady_time(flight), []
    episode: list[PhaseChange] = []
    for change in [*flight.phases, PhaseChange(0.0, Phase.DISARMED, "reset", len(time))]:
        if change.reason == "reset":
            if episode and (faults := _faults_before(flight, change.row)):
                since, first = _simulated_time(flight, time, episode, change.row), episode[0].row
                events += [event for fault in faults for event in _fault_events(fault, since, first, period_of(flight))]
            episode = []
        elif change.row < len(time) and (change.simulated_s > 0 or (change.phase == Phase.ARMED and not episode)):
            episode.append(change)
    return events


def _simulated_time(flight: Recording, time: np.ndarray, statuses: list[PhaseChange], end: int) -> np.ndarray:
    """The clock of the faults, in the rows from the first of these statuses up to `end`.

    Each status sets it, since stamps may leap ahead while the robot is disarmed. A failure bag may begin long after
    its first status, which keeps its stamp.
    """
    offsets = np.zeros(len(time))
    for status in statuses:
        offsets[status.row :] = status.simulated_s + max(0, flight.time[status.row] - status.time) - time[status.row]
    return np.minimum.accumulate((time + offsets)[statuses[0].row : end][::-1])[::-1]


def _faults_before(flight: Recording, row: int) -> tuple[Fault, ...]:
    """Those of the episode that ends at this row."""
    changed = [change.value for change in flight.changes if change.kind == ChangeKind.FAULT and change.row < row]
    try:
        return parse_faults(changed[-1] if changed else str(notes_of(flight).get("fault", "")))
    except InputError:  # the notes may hold any text
        return ()


def _fault_events(fault: Fault, since: np.ndarray, first: int, period: float) -> Iterator[Event]:
    """Its start and its end, given the seconds `since` arming of the rows from `first` on."""
    for verb, seconds in (("begins", fault.start), ("ends", fault.end)):
        if (row := int(np.searchsorted(since, seconds - period / 2))) < len(since):
            early = since[0] - seconds
            when = f"{seconds:g} s after arming" + f" and {early:.2f} s before the bag" * bool(early > period / 2)
            yield Event(first + row, FAULT, f"{fault.name}={fault.size:g} {verb}, {when}")


def _alarms(flight: Recording) -> list[Event]:
    """Place each alarm. If the clock went back and several states bear its stamp, it goes to the handover."""
    mode = flight.signals.get("mode", np.zeros(len(flight.time)))
    hands_over = np.diff((mode >= 1).astype(np.int8), prepend=0) > 0
    stops = np.diff(_stopping(flight).astype(np.int8), prepend=0) > 0
    events, previous = [], -1
    for alarm in flight.alarms[:MAX_EVENTS]:
        distances = np.abs(flight.time - alarm.time)
        rows = np.flatnonzero(distances <= distances.min() + period_of(flight) / 2)
        previous = int(rows[np.lexsort((~hands_over[rows], rows <= previous))[0]])
        events.append(Event(previous, MONITOR_STOP if stops[previous] else ALARM, alarm.reason))
    return events
