"""Where a flight's robot and its reference were: the path, and the frames of the playback."""

from collections.abc import Sequence

import numpy as np

from entropy_policies.bags.flight import Recording
from entropy_policies.bags.layout import SOURCE_COLOURS
from entropy_policies.bags.moments import Event
from entropy_sim import state
from entropy_training.json_file import Json
from entropy_training.reports import plots

BEFORE_S, AFTER_S = 4.0, 2.0  # of an event, in its playback
COLOURS = SOURCE_COLOURS | {"unknown": "#444444"}
_REFERENCE_COLOUR = "rgba(0,0,0,0.17)"
_PATH_BUCKETS = 2000
_FLAT_M = 0.1  # a robot whose height varies by less is on the ground
_ABOVE, _SIDE, _FRONT = ("From above", 0, 1), ("From the side", 0, 2), ("From the front", 1, 2)


class Poses:
    """Each array has a row for each state. A robot without odometry stays at the origin."""

    def __init__(self, flight: Recording) -> None:
        states = np.where(np.isfinite(flight.states), flight.states, np.nan)
        blank = np.full(len(states), np.nan)
        self.located = flight.layout is state.ODOMETRY
        self.position = states[:, state.POSITION : state.POSITION + 3] if self.located else np.zeros((len(states), 3))
        self.angles = euler_angles(states[:, flight.layout.attitude])
        self.reference = np.column_stack([flight.signals.get(f"reference_{axis}", blank) for axis in "xyz"])
        self.reference[np.isinf(self.reference)] = np.nan
        self.modes = np.select([flight.sources == name for name in COLOURS], range(len(COLOURS)), len(COLOURS) - 1)
        heights = self.position[np.isfinite(self.position[:, 2]), 2]
        self.flies = "reference_z" in flight.signals or bool(len(heights) and np.ptp(heights) > _FLAT_M)
        self.views = [_ABOVE, _SIDE][: 1 + self.flies] if self.located else [_SIDE, _FRONT]

    def path(self) -> plots.Figure:
        errors = np.nansum(np.abs(self.position - self.reference), axis=1)
        series = [*self.position.T[: 2 + self.flies], errors, self.modes.astype(float)]
        rows = np.unique(np.concatenate([plots.extremes(values, _PATH_BUCKETS) for values in series]))
        lines = []
        for mode, (name, colour) in enumerate(COLOURS.items()):
            # A stretch reaches to the first state of the next, and one blank row follows it.
            own = self.modes[rows] == mode
            drawn = own | np.append(False, own[:-1])
            points = np.where(drawn[:, None], self.position[rows], np.nan)[drawn | np.append(False, drawn[:-1])]
            lines.append((name, points, colour, 1.5))
        lines.append(("reference", self.reference[rows], _REFERENCE_COLOUR, 6))  # last, or many laps would hide it
        traces = [
            plots.line(name, points[:, across], points[:, up], colour, width)
            | plots.on_axes(panel, panel)
            | {"legendgroup": name, "showlegend": panel == 1}
            for panel, (_, across, up) in enumerate(self.views, 1)
            for name, points, colour, width in lines
            if np.isfinite(points[:, [across, up]]).all(axis=1).any()
        ]
        return plots.figure(traces, 380, showlegend=True, **self._layout(len(self.views)))

    def playback(self, time: np.ndarray, rows: np.ndarray, events: Sequence[Event]) -> Json:
        """What the page's script plays. It fills in four traces for each view."""
        traces = [
            trace | plots.on_axes(panel, panel) | {"hoverinfo": "skip"}
            for panel in range(1, len(self.views) + 1)
            for trace in (
                plots.line("reference", [], [], _REFERENCE_COLOUR, 6),
                plots.line("trail", [], [], "#444444", 1),
                plots.line("robot", [], [], plots.GREY, 2) | {"fill": "toself"},
                plots.line("due", [], [], "black")
                | {"mode": "markers", "marker": {"symbol": "circle-open", "size": 9}},
            )
        ]
        return {
            "figure": plots.figure(traces, 140 + 190 * len(self.views), **self._layout(1)),
            "views": [view[1:] for view in self.views],
            "located": self.located,
            "time": plots.packed(time[rows]),
            "mode": plots.packed(self.modes[rows]),
            "modes": list(COLOURS.items()),
            **{name: plots.packed(getattr(self, name)[rows]) for name in ("position", "angles", "reference")},
            "clips": [{"at": time[event.row], "before": BEFORE_S, "after": AFTER_S} for event in events],
        }

    def _layout(self, columns: int) -> Json:
        layout = plots.grid([view[0] for view in self.views], columns, (0.15, 0.35))
        for panel, (_, across, up) in enumerate(self.views, 1):
            n = plots.suffix(panel)
            for axis, part in ((f"xaxis{n}", across), (f"yaxis{n}", up)):
                layout[axis] |= {"title": {"text": f"{'xyz'[part]} (m)", "standoff": 4}, "visible": self.located}
            layout[f"yaxis{n}"]["scaleanchor"] = f"x{n}"
        return layout


def euler_angles(quaternions: np.ndarray) -> np.ndarray:
    """Roll, pitch and yaw, as transforms3d gives them one at a time. NaN for what is no rotation."""
    with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
        w, x, y, z = quaternions.T / np.linalg.norm(quaternions, axis=1)
    roll = np.arctan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y))
    yaw = np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
    return np.column_stack([roll, np.arcsin(np.clip(2 * (w * y - z * x), -1, 1)), yaw])


def frames_around(time: np.ndarray, events: Sequence[Event], most: int) -> tuple[np.ndarray, int]:
    """The rows to play back, and the stride that kept them to about `most`."""
    near, rows = np.zeros(len(time), bool), np.array([event.row for event in events], int)
    for row in rows:
        near[np.searchsorted(time, time[row] - BEFORE_S) : np.searchsorted(time, time[row] + AFTER_S, "right")] = True
    stride = -(-int(near.sum()) // most)
    return np.union1d(np.flatnonzero(near)[::stride], rows), stride
