"""A flight's modes, events, signals, pose and commands, as charts on one time axis."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from entropy_policies.bags.flight import Recording
from entropy_policies.bags.layout import Source
from entropy_policies.bags.moments import FAILURES, FAULT, Event, period_of
from entropy_training.json_file import Json
from entropy_training.reports import plots
from entropy_training.reports.outcome import Outcome
from entropy_training.reports.panels import REFERENCE, Panel, thresholds_of
from entropy_training.reports.poses import COLOURS, Poses

MARGIN = {"l": 76, "r": 8, "t": 2, "b": 18}  # px. It is the same for every chart, so that their time axes line up.
_POINTS, _MOST_BUCKETS, _MOST_SPANS, _MOST_SHADES = 90_000, 1500, 500, 100
_SHORTEST_GAP = 10  # periods without a value, before a line is broken
_PANEL_PX, _TRIPPED_PX, _LANE_PX = 80, 150, 14
_CHANGE = "change"  # the one lane for all that was asked of a running stack
_FAULT_COLOUR, _CHANGE_COLOUR = "#8e24aa", "#00838f"


class Timeline:
    """Draws the charts. Each has the same backdrop: a line at each event, and a shade under the fallback or a stop.

    Args:
        time: Of each row, on the axis.
        keep: Rows that thinning must not leave out.
    """

    def __init__(self, flight: Recording, time: np.ndarray, poses: Poses, outcome: Outcome, keep: np.ndarray) -> None:
        self._flight, self._time, self._outcome, self._keep = flight, time, outcome, keep
        self._period = period_of(flight)
        self._modes = {name: holds for mode, name in enumerate(COLOURS) if (holds := poses.modes == mode).any()}
        self._events: defaultdict[str, list[Event]] = defaultdict(list)
        for event in outcome.notable:
            self._events[event.kind if event.kind in (*FAILURES, FAULT) else _CHANGE].append(event)
        # A signal is also NaN where its message was lost, but then so are all the others.
        self._recorded = np.any([np.zeros(len(time), bool), *map(np.isfinite, flight.signals.values())], axis=0)
        shaded = (name for name in (Source.FALLBACK, Source.STOP) if name in self._modes)
        self._backdrop = [self._shade(name, self._modes[name], COLOURS[name], 0.12) for name in shaded]
        self._backdrop += [self._rules(kind, events) for kind, events in self._events.items()]

    def charts(self, panels: Sequence[Panel]) -> list[plots.Chart]:
        """The lanes, and then a chart for each panel."""
        buckets = min(_MOST_BUCKETS, _POINTS // (2 * sum(len(panel.lines) for panel in panels)))
        return [self._lanes(), *(self._panel(panel, buckets) for panel in panels)]

    def _lanes(self) -> plots.Chart:
        """A lane for each mode, and one for each kind of event."""
        traces = [
            self._bands(name, holds, COLOURS[name], lane - 0.3, lane + 0.3, _MOST_SPANS)
            for lane, (name, holds) in enumerate(self._modes.items())
        ]
        for lane, (kind, events) in enumerate(self._events.items(), len(traces)):
            marks = plots.line(kind, self._times(events), [lane] * len(events), _colour(kind))
            reasons = {"hovertext": [plots.text(event.reason[:60]) for event in events], "hoverinfo": "x+text"}
            traces.append(marks | reasons | {"mode": "markers", "marker": {"symbol": "diamond", "size": 9}})
        names = [plots.text(str(name)) for name in (*self._modes, *self._events)]
        lanes = {"tickvals": list(range(len(names))), "ticktext": names, "range": [len(names) - 0.5, -0.5]}
        return plots.Chart("", self._figure(traces, _LANE_PX * len(names) + 20, lanes | {"showgrid": False}))

    def _panel(self, panel: Panel, buckets: int) -> plots.Chart:
        gap_s, traces = max(_SHORTEST_GAP * self._period, 2 * self._time[-1] / buckets), []
        names = list(panel.lines)
        for name, values in panel.lines.items():
            followed = name.removeprefix(REFERENCE)
            followed = followed if followed in names else name
            x, y = plots.thin(self._time, values, buckets, self._keep, gap_s)
            own = _line_and_ends(
                name, x, y, plots.colour(names.index(followed)), "solid" if followed == name else "dot"
            )
            traces += [plots.listed(trace, followed) for trace in own] if len(names) > 1 else own
        for limit in panel.limits:
            rule = plots.line("limit", self._time[limit.rows][[0, -1]], [limit.value] * 2, plots.RED, 1, "dash")
            traces.append(rule | {"hoverinfo": "skip", "meta": "limit"})
        notes = list(dict.fromkeys(f"{limit.does} {limit.value:.3g}" for limit in panel.limits))
        if panel.title in self._flight.signals and (bad := self._not_finite(panel.title)).any():
            traces.append(self._shade("not finite", bad, plots.RED, 0.5))
            notes.append("not finite where red")
        tripped = any(trip.signal == panel.title for trip in self._outcome.trips)
        figure = self._figure(traces, _TRIPPED_PX if tripped else _PANEL_PX, {"nticks": 5})
        return plots.Chart(panel.title, figure, ", ".join(notes))

    def _not_finite(self, signal: str) -> np.ndarray:
        """The rows in which a signal is recorded and not finite. After a swap, a policy may lack another's signal."""
        bad, thresholds = self._recorded & ~np.isfinite(self._flight.signals[signal]), thresholds_of(self._flight)
        if any(signal in bounds for _, bounds in thresholds):
            for rows, bounds in thresholds:
                bad[rows] &= signal in bounds
        return bad

    def _figure(self, traces: list[plots.Trace], height: int, y: Json) -> plots.Figure:
        """Only time can be dragged. The page's script fits the vertical axis to what is then in view."""
        whole = [0, self._time[-1] + self._period]
        return plots.figure(
            [*self._backdrop, *traces],
            height,
            {"range": whole, "ticksuffix": " s", "hoverformat": ".3f", "automargin": False},
            y | {"fixedrange": True, "automargin": False},
            yaxis2={"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True},  # the backdrop's
            margin=MARGIN,
            hovermode="x",
        )

    def _times(self, events: Sequence[Event]) -> np.ndarray:
        return self._time[[event.row for event in events]]

    def _rules(self, kind: str, events: Sequence[Event]) -> plots.Trace:
        x, y = self._times(events).repeat(3), np.tile([0, 1, np.nan], len(events))
        return plots.line(kind, x, y, _colour(kind), 1) | {"yaxis": "y2", "hoverinfo": "skip"}

    def _shade(self, name: str, holds: np.ndarray, colour: str, opacity: float) -> plots.Trace:
        return self._bands(name, holds, colour, 0, 1, _MOST_SHADES) | {"yaxis": "y2", "opacity": opacity}

    def _bands(self, name: str, holds: np.ndarray, colour: str, low: float, high: float, most: int) -> plots.Trace:
        """A rectangle over each stretch of true rows. It is outlined, so that a single step shows."""
        starts, ends = plots.spans(self._time, holds, self._period, most)
        x = np.column_stack([starts, ends, ends, starts, starts, starts]).ravel()
        outline = plots.line(str(name), x, np.tile([low, low, high, high, low, np.nan], len(starts)), colour, 1)
        return outline | {"fill": "toself", "fillcolor": colour, "hoverinfo": "skip"}


def _colour(kind: str) -> str:
    return plots.RED if kind in FAILURES else _FAULT_COLOUR if kind == FAULT else _CHANGE_COLOUR


def _line_and_ends(name: str, x: np.ndarray, y: np.ndarray, colour: str, dash: str) -> list[plots.Trace]:
    """A line, with a dot on both sides of each gap, since a short stretch may be thinner than a pixel."""
    traces = [plots.line(name, x, y, colour, 1.2, dash) | {"meta": "values"}]
    blank = np.pad(np.isnan(y), 1, constant_values=len(y) < 2)
    if (ends := blank[:-2] | blank[2:]).any():
        dots = {"mode": "markers", "marker": {"color": colour, "size": 3}, "hoverinfo": "skip"}
        traces.append(plots.line(name, x[ends], y[ends], colour) | dots)
    return traces
