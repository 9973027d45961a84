"""Where a flight's robot and its reference were, who was in control, and the charts of that path."""

import numpy as np

from entropy_policies.bags.flight import Recording
from entropy_policies.bags.layout import SOURCE_COLOURS
from entropy_policies.bags.moments import in_control
from entropy_sim import state
from entropy_training.reports import plots

COLOURS = SOURCE_COLOURS | {"unknown": "#444444"}
_REFERENCE_COLOUR = "rgba(0,0,0,0.17)"
_PATH_BUCKETS = 2000
_FLAT_M = 0.1  # a robot whose height varies by less is on the ground
_VIEWS = ("From above", 1), ("From the side", 2)  # each with the axis that points up in it


class Poses:
    """Each array has a row for each state. A robot without odometry stays at the origin."""

    def __init__(self, flight: Recording) -> None:
        states, layout = flight.states, flight.layout
        self.joints = {name: states[:, layout.names.index(name)] for name in layout.joints}
        if flight.odometry is not None:  # a simulator's, of a robot that senses none
            states, layout = flight.odometry, state.ODOMETRY
        states = np.where(np.isfinite(states), states, np.nan)
        blank, sources = np.full(len(states), np.nan), in_control(flight)
        self.located = layout is state.ODOMETRY
        self.position = states[:, layout.position] if self.located else np.zeros((len(states), 3))
        self.angles = euler_angles(states[:, layout.attitude])
        self.reference = np.column_stack([flight.signals.get(f"reference_{axis}", blank) for axis in "xyz"])
        self.reference[np.isinf(self.reference)] = np.nan
        self.modes = np.select([sources == name for name in COLOURS], range(len(COLOURS)), len(COLOURS) - 1)
        heights = self.position[np.isfinite(self.position[:, 2]), 2]
        self.flies = "reference_z" in flight.signals or bool(len(heights) and np.ptp(heights) > _FLAT_M)

    def path(self) -> list[plots.Chart]:
        if not self.located:
            return []
        errors = np.nansum(np.abs(self.position - self.reference), axis=1)
        series = [*self.position.T[: 2 + self.flies], errors, self.modes.astype(float)]
        rows = np.unique(np.concatenate([plots.extremes(values, _PATH_BUCKETS) for values in series]))
        lines = []
        for mode, (name, colour) in enumerate(COLOURS.items()):
            # A stretch reaches to the first state of the next, and one blank row follows it.
            own = self.modes[rows] == mode
            drawn = own | np.append(False, own[:-1])
            points = np.where(drawn[:, None], self.position[rows], np.nan)[drawn | np.append(False, drawn[:-1])]
            lines.append((str(name), points, colour, 1.5))
        lines.append(("reference", self.reference[rows], _REFERENCE_COLOUR, 6))  # last, or many laps would hide it
        charts = []
        for title, up in _VIEWS[: 1 + self.flies]:
            traces = [
                plots.listed(plots.line(name, points[:, 0], points[:, up], colour, width), name)
                for name, points, colour, width in lines
                if np.isfinite(points[:, [0, up]]).all(axis=1).any()
            ]
            axes = plots.titled("x (m)"), plots.titled(f"{'xyz'[up]} (m)") | {"scaleanchor": "x"}
            charts.append(plots.Chart(title, plots.figure(traces, 340, *axes)))
        return charts


def euler_angles(quaternions: np.ndarray) -> np.ndarray:
    """Roll, pitch and yaw, as transforms3d gives them one at a time. NaN for what is no rotation."""
    with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
        w, x, y, z = quaternions.T / np.linalg.norm(quaternions, axis=1)
    roll = np.arctan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y))
    yaw = np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
    return np.column_stack([roll, np.arcsin(np.clip(2 * (w * y - z * x), -1, 1)), yaw])
