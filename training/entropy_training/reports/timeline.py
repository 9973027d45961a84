"""A flight's modes, signals, pose and commands, in panels on one time axis."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from entropy_policies.bags.flight import Recording
from entropy_policies.bags.layout import Source
from entropy_policies.bags.moments import FAILURES, Event, period_of
from entropy_training.json_file import Json
from entropy_training.reports import plots
from entropy_training.reports.poses import COLOURS, Poses

MAX_LINES = 32  # of signals, and as many of actuators
_REFERENCE = "reference_"
_POINTS, _MOST_BUCKETS, _MOST_SPANS = 90_000, 1500, 500
_SHORTEST_GAP = 10  # periods without a value, before a line is broken
_PANEL_PX, _LANE_PX, _HEADING_PX = 52, 14, 24


class Panel(NamedTuple):
    title: str
    lines: Mapping[str, np.ndarray]
    limits: tuple[float, float] = (-math.inf, math.inf)


def panels_of(flight: Recording, poses: Poses) -> list[Panel]:
    """Lay out the panels, signals with thresholds first. A reference shares the panel of what follows it."""
    signals = {name: values for name, values in flight.signals.items() if name != "mode"}
    position = dict(zip("xyz"[: 2 + poses.flies], poses.position.T, strict=False))
    angles = dict(zip(("roll", "pitch", "yaw"), poses.angles.T, strict=True))
    pose = [Panel("position (m)", position)] * poses.located + [Panel("attitude (rad)", angles)]
    for index, (title, lines, _) in enumerate(pose):
        wanted = {_REFERENCE + name: signals.pop(_REFERENCE + name) for name in lines if _REFERENCE + name in signals}
        pose[index] = Panel(title, {**lines, **wanted})
    watched = [
        Panel(name, {name: values}, flight.limits.get(name, (-math.inf, math.inf))) for name, values in signals.items()
    ]
    watched.sort(key=lambda panel: not np.isfinite(panel.limits).any())
    applied = dict(zip(flight.actuators[:MAX_LINES], flight.applied.T, strict=False))
    apart = [Panel(f"applied {name}", {name: values}) for name, values in applied.items()]
    # A few actuators differ in their units, as steering and speed do. Many are alike.
    return [*watched[:MAX_LINES], *pose, *(apart if len(apart) < 4 else [Panel("applied", applied)])]


def timeline(
    flight: Recording,
    time: np.ndarray,
    poses: Poses,
    panels: Sequence[Panel],
    events: Sequence[Event],
    keep: np.ndarray,
) -> plots.Figure:
    """Draw the timeline. Axes 1 are a backdrop, all panels share x axis 2, and the modes have y axis 2."""
    period = period_of(flight)
    buckets = min(_MOST_BUCKETS, _POINTS // (2 * sum(len(panel.lines) for panel in panels)))
    gap_s = max(_SHORTEST_GAP * period, 2 * time[-1] / buckets)
    lanes = _lanes(flight, poses, panels)
    traces = _backdrop(time, lanes, events, period)
    traces += [
        _bars(name, lane, plots.spans(time, holds, period, _MOST_SPANS)) | plots.on_axes(2, 2)
        for lane, (name, holds) in enumerate(lanes.items())
    ]

    heights = np.array([_LANE_PX * len(lanes), *[_PANEL_PX] * len(panels)])
    total = int((heights + _HEADING_PX).sum())
    bottoms = 1 - (heights + _HEADING_PX).cumsum() / total
    layout: Json = {"annotations": []}
    for axis, (panel, bottom, height) in enumerate(zip([Panel("mode", {}), *panels], bottoms, heights, strict=True), 2):
        top = bottom + height / total
        layout[f"yaxis{axis}"] = plots.GRID | {"domain": [bottom, top], "anchor": "x2", "nticks": 4}
        layout["annotations"].append(plots.heading(panel.title + _limits_text(*panel.limits), 0, top))
        listed = [name for name in panel.lines if len(panel.lines) > 1 and not name.startswith(_REFERENCE)]
        if 0 < len(listed) <= 4:  # more would wrap over the panel above; hovering names them
            place = {"x": 1, "y": top, "xanchor": "right", "yanchor": "bottom", "bgcolor": "rgba(0,0,0,0)"}
            layout[f"legend{axis}"] = place | {"orientation": "h", "tracegroupgap": 0}
        for trace in _lines(panel, time, buckets, keep, gap_s):
            if f"legend{axis}" in layout and trace["mode"] == "lines" and trace["name"] in map(plots.text, listed):
                trace |= {"showlegend": True, "legend": f"legend{axis}"}
            traces.append(trace | plots.on_axes(2, axis))

    ticks = {"tickvals": list(range(len(lanes))), "ticktext": list(map(plots.text, lanes)), "showgrid": False}
    layout["yaxis2"] |= ticks | {"range": [len(lanes) - 0.5, -0.5], "fixedrange": True}
    seconds = plots.GRID | {"range": [0, time[-1] + period], "ticksuffix": " s", "hoverformat": ".3f"}
    return plots.figure(
        traces,
        total + 70,
        xaxis=seconds | {"side": "top", "showgrid": False},
        xaxis2=seconds | {"matches": "x", "anchor": f"y{len(panels) + 2}"},
        yaxis={"visible": False, "range": [0, 1], "fixedrange": True},
        barmode="overlay",
        hovermode="x",
        **layout,
    )


def _lanes(flight: Recording, poses: Poses, panels: Sequence[Panel]) -> dict[str, np.ndarray]:
    lanes = {name: poses.modes == mode for mode, name in enumerate(COLOURS)}
    # A signal is also NaN where its message was lost, but then so are all the others.
    recorded = np.any([np.zeros(len(poses.modes), bool), *map(np.isfinite, flight.signals.values())], axis=0)
    for panel in panels:
        if panel.title in flight.signals:
            lanes[f"{panel.title} not finite"] = recorded & ~np.isfinite(flight.signals[panel.title])
    return {name: holds for name, holds in lanes.items() if holds.any()}


def _bars(name: str, lane: float, stretches: tuple[np.ndarray, np.ndarray]) -> plots.Trace:
    (starts, ends), colour = stretches, COLOURS.get(name, plots.RED)
    place = {"base": starts.round(4).tolist(), "x": plots.packed(ends - starts), "y": [lane] * len(starts)}
    outlined = {"color": colour, "line": {"color": colour, "width": 1}}  # so that a single step shows
    style = {"type": "bar", "orientation": "h", "width": 0.7, "marker": outlined}
    return place | style | {"name": plots.text(name), "showlegend": False, "hoverinfo": "skip"}


def _backdrop(
    time: np.ndarray, lanes: Mapping[str, np.ndarray], events: Sequence[Event], period: float
) -> list[plots.Trace]:
    failures = time[[event.row for event in events if event.kind in FAILURES]]
    traces = [plots.line("failures", failures.repeat(3), np.tile([0, 1, np.nan], len(failures)), plots.RED, 1)]
    if Source.FALLBACK in lanes:
        shade = _bars(Source.FALLBACK, 0.5, plots.spans(time, lanes[Source.FALLBACK], period, _MOST_SPANS))
        traces.append(shade | {"width": 1, "opacity": 0.1})
    return [trace | {"hoverinfo": "skip"} for trace in traces]


def _lines(panel: Panel, time: np.ndarray, buckets: int, keep: np.ndarray, gap_s: float) -> list[plots.Trace]:
    traces, names = [], list(panel.lines)
    for name, values in panel.lines.items():
        followed = name.removeprefix(_REFERENCE) if len(names) > 1 else name
        dotted = followed != name and followed in names
        colour = plots.colour(names.index(followed if dotted else name))
        x, y = plots.thin(time, values, buckets, keep, gap_s)
        traces.append(plots.line(name, x, y, colour, 1.2, "dot" if dotted else "solid"))
        # A short stretch between two gaps may be thinner than a pixel.
        blank = np.pad(np.isnan(y), 1, constant_values=len(y) < 2)
        if (ends := blank[:-2] | blank[2:]).any():
            dots = {"mode": "markers", "marker": {"color": colour, "size": 3}, "hoverinfo": "skip"}
            traces.append(plots.line(name, x[ends], y[ends], colour) | dots)
    for limit in filter(math.isfinite, panel.limits):
        traces.append(plots.line("limit", time[[0, -1]], [limit] * 2, plots.RED, 1, "dash") | {"hoverinfo": "skip"})
    return traces


def _limits_text(low: float, high: float) -> str:
    sides = [f"{side} {limit:.3g}" for side, limit in (("below", low), ("above", high)) if math.isfinite(limit)]
    return f" (trips {' or '.join(sides)})" if sides else ""
