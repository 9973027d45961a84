"""Race tracks: a centre line with its widths, and a smooth frame in which a car sees the edges.

Distances along and across a centre line are ill-defined in a bend that is as tight as the track is wide, and surveyed
lines are noisy. So the frame is a smoothing spline that stays inside the track, and the edges are measured from that.
"""

import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.ndimage import gaussian_filter1d, map_coordinates, maximum_filter1d
from scipy.sparse import diags

from entropy_sim.errors import InputError
from entropy_sim.kernels import kernel
from entropy_sim.tracks import speeds
from entropy_sim.tracks.curves import random_centre_line
from entropy_sim.tracks.files import read_line
from entropy_sim.tracks.paths import distances_along, even_rows, track_through, usable
from entropy_sim.tracks.track import COS, CURVATURE, DEFAULT_WIDTH, LEFT, RIGHT, SIN, SPACING, SPEED, Track, X, Y
from entropy_sim.vectors import clamp
from entropy_sim.vehicle.constants import WIDTH

NARROWEST = 0.8  # m from edge to edge
_SMOOTHING = 3.0  # m, the length below which the spline flattens bends
_KEPT_CLEAR, _LEAST_ROOM = 0.4, 0.05  # m from the frame to each edge; and that it may always move from the middle
_FIRST_SMOOTHING = 4  # rows, which rounds off any corner
_STEPS = (0, 0.4, 0.6, 0.8, 1.0)  # the share of its shifts that each pass makes
_PENALTY, _ITERATIONS = 50.0, 40  # of ADMM
_OVERLAP = 400  # rows by which a closed line is continued past its ends, to be smoothed as an open one
_TRACING_STEPS = 8
_SURVEY_SMOOTHING = 2.5  # rows, against a surveyed line's noise
_TIGHT, _BLEND = (0.9, 1.4), 12  # the curvatures (1/m) and rows over which the centre line gives way to the frame
# The speed column sums up the bends ahead: it is what these limits allow, in m/s^2 and m/s.
_CORNERING, _BRAKING, _FASTEST = 8.0, 5.0, 10.0


@dataclass(frozen=True, eq=False)
class Circuit(Track):
    """A track to race on. Its `rows` follow the centre line, at speeds for the classical controller."""

    frame: np.ndarray  # rows of the smooth line, with the distances from it to the edges
    top_speed: float  # m/s


def load_circuit(source: str | Path, speed_scale: float = 1.0) -> Circuit:
    """Load a closed centre line. `speed_scale` scales the classical controller's speeds, and lowers the top speed."""
    points, closed, _, widths = read_line(source)
    kept = usable(str(source), points, closed)
    if not closed:
        raise InputError(f"{source}: a race needs a track that ends where it begins")
    widths = np.full((len(points), 2), DEFAULT_WIDTH) if widths is None else widths
    if (narrowest := widths.sum(axis=1).min()) < NARROWEST:
        x, y = points[widths.sum(axis=1).argmin()]
        cause = f"near ({x:.2f}, {y:.2f}) it is {narrowest:.2f} m wide, and a race needs {NARROWEST} m"
        raise InputError(f"{source}: not feasible: {cause}")
    centre = _surveyed(points[kept], widths[kept], closed)
    frame, abreast = _frame(centre, closed)
    rows = _steerable_centre(str(source), centre, frame, abreast, speed_scale)
    return Circuit(str(source), rows, closed, frame, min(1.0, speed_scale) * speeds.TOP_SPEED)


@cache
def random_circuit(rows: int, seed: int) -> tuple[Circuit, np.ndarray]:
    """One long open track, and for each row of its frame the row of its centre line that lies abreast."""
    centre = _surveyed(*random_centre_line(np.random.default_rng(seed), rows), closed=False)
    centre[:, SPEED] = speeds.cornering_speeds(centre[:, CURVATURE], speeds.CRUISE_SPEED, speeds.CRUISE_CORNERING)
    speeds.limit_speeds(centre, closed=False)
    frame, abreast = _frame(centre, closed=False)
    return Circuit("a random track", centre, False, frame, speeds.TOP_SPEED), abreast


def _surveyed(points: np.ndarray, widths: np.ndarray, closed: bool) -> np.ndarray:
    """Rows through the points as they are. If the line is closed, its last point repeats the first."""
    rows, even, lengths = even_rows(points, closed)
    rows[:, RIGHT], rows[:, LEFT] = (np.interp(even, lengths, side) for side in widths.T)
    return rows[: len(rows) - closed]


def _steerable_centre(
    name: str, centre: np.ndarray, frame: np.ndarray, abreast: np.ndarray, speed_scale: float
) -> np.ndarray:
    """Rows along a closed centre line. They follow the frame round any bend that is too tight to steer."""
    smooth = gaussian_filter1d(centre, _SURVEY_SMOOTHING, axis=0, mode="wrap")
    shares = np.interp(np.abs(smooth[:, CURVATURE]), _TIGHT, (0, 1))
    shares = gaussian_filter1d(maximum_filter1d(shares, 6 * _BLEND, mode="wrap"), _BLEND, mode="wrap")
    x, y, shares = (map_coordinates(values, [abreast], mode="grid-wrap") for values in (*smooth[:, :COS].T, shares))
    points = (1 - shares[:, None]) * np.column_stack([x, y]) + shares[:, None] * frame[:, :COS]
    rows, lengths = track_through(name, points, True, speed_scale=speed_scale).rows, distances_along(points)
    _measure_edges(rows, np.interp(np.linspace(0, lengths[-1], len(rows)), lengths, abreast), centre, True)
    if (room := rows[:, RIGHT : LEFT + 1].min(axis=1)).min() < WIDTH / 2:
        x, y = rows[room.argmin(), :COS]
        raise InputError(f"{name}: not feasible: near ({x:.2f}, {y:.2f}) the car cannot turn between its edges")
    return rows


def _frame(centre: np.ndarray, closed: bool) -> tuple[np.ndarray, np.ndarray]:
    """The frame's rows, and the centre line's row abreast of each. Each pass smooths the middle that the last found."""
    rows, abreast = centre, np.arange(len(centre), dtype=float)
    for step in _STEPS:
        if step:
            shifts = step * _smoothing_shifts(rows, closed)
            line = rows[:, :COS] + shifts[:, None] * np.column_stack([-rows[:, SIN], rows[:, COS]])
        else:
            line = gaussian_filter1d(rows[:, :COS], _FIRST_SMOOTHING, axis=0, mode="wrap" if closed else "nearest")
        if closed:
            line, abreast = np.vstack([line, line[0]]), np.append(abreast, abreast[0] + len(centre))
        rows, even, lengths = even_rows(line, closed)
        rows, abreast = rows[: len(rows) - closed], np.interp(even, lengths, abreast)[: len(rows) - closed]
        _measure_edges(rows, abreast, centre, closed)
    rows[:, SPEED] = speeds.cornering_speeds(rows[:, CURVATURE], _FASTEST, _CORNERING)
    reach = 2 * _BRAKING * SPACING * np.arange((1 + closed) * len(rows))  # of the squared speed, by braking
    squared = np.minimum.accumulate((np.tile(rows[:, SPEED] ** 2, 1 + closed) + reach)[::-1])[::-1] - reach
    rows[:, SPEED] = np.sqrt(squared[: len(rows)])
    return rows, abreast


def _smoothing_shifts(rows: np.ndarray, closed: bool) -> np.ndarray:
    """How far to move each row to the left: a Gauss-Newton step on the squared curvature and distance from the middle.

    ADMM keeps it off the edges.
    """
    margin, count = _OVERLAP * closed, len(rows)
    rows = rows.take(np.arange(-margin, count + margin), axis=0, mode="wrap")
    middle, curvatures = (rows[:, LEFT] - rows[:, RIGHT]) / 2, rows[1:-1, CURVATURE]
    room = np.maximum((rows[:, LEFT] + rows[:, RIGHT]) / 2 - _KEPT_CLEAR, _LEAST_ROOM)
    taps = np.array([[1], [-2], [1]]) / SPACING**2 + np.outer([0, 0.5, 0], curvatures**2)
    slopes = _SMOOTHING**2 * diags(taps, [0, 1, 2], (len(curvatures), len(rows)))  # of the curvatures, by the shifts
    normal, pull = slopes.T @ slopes, -(_SMOOTHING**2) * (slopes.T @ curvatures)
    bands = np.array([np.pad(normal.diagonal(band), (band, 0)) for band in (2, 1, 0)])
    bands[2] += 1 + _PENALTY
    factor, bounded, dual = (cholesky_banded(bands), False), np.zeros(len(rows)), np.zeros(len(rows))
    for _ in range(_ITERATIONS):
        shifts = cho_solve_banded(factor, pull + middle + _PENALTY * (bounded - dual), check_finite=False)
        bounded = np.minimum(np.maximum(shifts + dual, middle - room), middle + room)
        dual += shifts - bounded
    return shifts[margin : margin + count]


@kernel
def _squared_gap(centre: np.ndarray, row: int, x: float, y: float) -> float:
    return (x - centre[row % len(centre), X]) ** 2 + (y - centre[row % len(centre), Y]) ** 2


@kernel
def _inside_by(centre: np.ndarray, closed: bool, row: int, x: float, y: float, side: int) -> float:
    """How far a point is inside one edge, judged by the centre line's nearest point downhill from `row`."""
    for step in (1, -1):
        while _squared_gap(centre, row + step, x, y) < _squared_gap(centre, row, x, y):
            if not (closed or 0 <= row + step < len(centre)):
                break
            row += step
    near = centre[row % len(centre)]
    left = near[COS] * (y - near[Y]) - near[SIN] * (x - near[X])
    return near[LEFT] - left if side > 0 else near[RIGHT] + left


@kernel
def _measure_edges(rows: np.ndarray, abreast: np.ndarray, centre: np.ndarray, closed: bool) -> None:
    """Fill in the distance along each row's normal to both edges."""
    for index in range(len(rows)):
        row, start = rows[index], int(abreast[index])
        width = centre[start % len(centre), LEFT] + centre[start % len(centre), RIGHT]
        for side in (-1, 1):
            distance = 0.0
            for _ in range(_TRACING_STEPS):
                x, y = row[X] - side * distance * row[SIN], row[Y] + side * distance * row[COS]
                distance += _inside_by(centre, closed, start, x, y, side)
                distance = clamp(distance, -width, width)  # a normal may run along an edge
            row[LEFT if side > 0 else RIGHT] = distance


def nearest_row(rows: np.ndarray, pose: tuple[float, float, float]) -> int:
    """The row nearest to a pose. Where the line crosses or doubles back, it takes the branch that runs the same way."""
    alignment = rows[:, COS] * math.cos(pose[2]) + rows[:, SIN] * math.sin(pose[2])
    return int((np.hypot(*(rows[:, :COS] - pose[:2]).T) + 2 * (1 - alignment)).argmin())
