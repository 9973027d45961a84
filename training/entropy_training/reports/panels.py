"""Which of a flight's values share a chart, in which order, and with which limits."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from entropy_policies.bags.flight import Recording
from entropy_policies.bags.moments import MONITOR_STOP
from entropy_training.reports.outcome import Trip
from entropy_training.reports.poses import Poses

MAX_LINES = 32  # of signals, and as many of actuators
REFERENCE = "reference_"  # before the name of what follows it


class Limit(NamedTuple):
    does: str  # such as "trips above"
    value: float
    rows: slice  # in which it holds


class Panel(NamedTuple):
    title: str
    lines: Mapping[str, np.ndarray]
    limits: Sequence[Limit] = ()


def panels_of(flight: Recording, poses: Poses, trips: Sequence[Trip]) -> list[Panel]:
    """Lay out the panels: signals that tripped, those that came nearest to it, and the rest.

    A reference shares the panel of what follows it.
    """
    signals = {name: values for name, values in flight.signals.items() if name != "mode"}
    position = dict(zip("xyz"[: 2 + poses.flies], poses.position.T, strict=False))
    angles = dict(zip(("roll", "pitch", "yaw"), poses.angles.T, strict=True))
    pose = [Panel("position (m)", position)] * poses.located + [Panel("attitude (rad)", angles)]
    pose += [Panel("joints", dict(list(poses.joints.items())[:MAX_LINES]))] * bool(poses.joints)
    for index, (title, lines, _) in enumerate(pose):
        wanted = {REFERENCE + name: signals.pop(REFERENCE + name) for name in lines if REFERENCE + name in signals}
        pose[index] = Panel(title, {**lines, **wanted})
    watched = {name: Panel(name, {name: values}, _limits(flight, name, trips)) for name, values in signals.items()}
    tripped = [watched.pop(trip.signal) for trip in trips if trip.signal in watched]
    ordered = [*tripped, *sorted(watched.values(), key=lambda panel: -_nearness(panel))]
    applied = dict(zip(flight.actuators[:MAX_LINES], flight.applied.T, strict=False))
    apart = [Panel(f"applied {name}", {name: values}) for name, values in applied.items()]
    # A few actuators differ in their units, as steering and speed do. Many are alike.
    return [*ordered[:MAX_LINES], *pose, *(apart if len(apart) < 4 else [Panel("applied", applied)])]


def _nearness(panel: Panel) -> float:
    """The signal's peak, as a share of its upper threshold. Without a threshold it is -1."""
    values, upper = panel.lines[panel.title], (one for one in panel.limits if one.does == "trips above" and one.value)
    shares = (float(np.nanmax(values[one.rows], initial=0)) / abs(one.value) for one in upper)
    return max(shares, default=0.0 if panel.limits else -1.0)


def _limits(flight: Recording, signal: str, trips: Sequence[Trip]) -> list[Limit]:
    """Each policy's thresholds, and any other limit that an alarm names, such as one that holds under the fallback."""
    limits = [
        Limit(f"trips {side}", value, rows)
        for rows, bounds in thresholds_of(flight)
        for side, value in zip(("below", "above"), bounds.get(signal, ()), strict=False)
    ]
    for trip in trips:
        if trip.signal == signal and f"{trip.limit:.3g}" not in [f"{one.value:.3g}" for one in limits]:
            verb = "stops the robot" if trip.event.kind == MONITOR_STOP else "tripped"
            limits.append(Limit(f"{verb} {trip.side}", trip.limit, slice(None)))
    return [one for one in limits if math.isfinite(one.value)]


def thresholds_of(flight: Recording) -> list[tuple[slice, Mapping[str, tuple[float, float]]]]:
    """The rows under each policy, with the thresholds of its signals."""
    spans = [(span.rows, span.limits) for span in flight.spans if len(flight.time[span.rows])]
    return [*spans] or [(slice(None), flight.limits)]
