"""References from files: Crazyswarm's polynomials and waypoints, and plain tables of points."""

import logging
import math
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyder

from entropy_sim.errors import InputError
from entropy_sim.quadrotor.constants import HOVER_POINT, PERIOD
from entropy_sim.references.feasibility import require_feasible
from entropy_sim.references.paths import smooth_path, unwrap_yaw
from entropy_sim.references.reference import MAX_DURATION, POSITION, VELOCITY, Reference
from entropy_sim.tables import Table, read_table

logger = logging.getLogger(__name__)

# The largest step between polynomial pieces, by derivative: well above rounding, and below what upsets a controller.
MAX_JUMPS = (("position", "m", 0.01), ("velocity", "m/s", 0.05), ("acceleration", "m/s^2", 0.5))
MAX_YAW_JUMP = 0.02
# Through closer points, a spline turns their rounding into snap.
MIN_POINT_INTERVAL = 0.2
MAX_POINT_MISS = 0.02
MIN_HOLD = 0.5

_POWERS = 8
_POLYNOMIAL_COLUMNS = ("duration", *(f"{axis}^{power}" for axis in ("x", "y", "z", "yaw") for power in range(_POWERS)))
_WAYPOINT_COLUMNS = ("id", "x", "y", "z", "t")
_ALIASES = {"time": "t", "timestamp": "t", "heading": "yaw", "psi": "yaw"}
_LARGEST_VALUE = 1e30  # far beyond any flight, and small enough that no arithmetic here overflows


@dataclass(frozen=True)
class _Reading:
    format: str
    reference: Reference
    flaw: str | None = None  # why it cannot be flown, where its setpoints would not show that


@dataclass(frozen=True)
class _Pieces:
    """Polynomials flown in turn. Coefficients are [power, piece, axis], in the time since the piece began."""

    durations: np.ndarray
    coefficients: np.ndarray

    def evaluate(self, pieces: np.ndarray, elapsed: np.ndarray, order: int) -> np.ndarray:
        values = np.zeros((*elapsed.shape, 4))
        for coefficient in polyder(self.coefficients, order)[::-1]:
            values = values * elapsed[..., None] + coefficient[pieces]
        return values

    def __call__(self, times: np.ndarray, order: int) -> np.ndarray:
        starts = np.append(0.0, self.durations[:-1].cumsum())
        pieces = np.searchsorted(starts, times, side="right") - 1
        return self.evaluate(pieces, times - starts[pieces], order)

    def reference(self, name: str) -> Reference:
        return Reference.from_curve(name, self, self.durations.sum())


def read_reference(source: str | Path, absolute: bool = False) -> Reference:
    """Read FILE, or one drone's waypoints from FILE#ID. Polynomials start at the hover point unless `absolute`."""
    return _require_flyable(_read(source, absolute))


def describe_reference(source: str | Path, absolute: bool = False) -> dict[str, Any]:
    """What a file holds, ready for JSON. One that reads but cannot be flown is described, with the reason."""
    reading = _read(source, absolute)
    reason = None
    try:
        _require_flyable(reading)
    except InputError as error:
        reason = str(error)
    reference = reading.reference
    heights = reference.setpoints[:, POSITION + 2]
    return {
        "kind": "reference",
        "format": reading.format,
        "length_m": reference.length,
        "duration_s": round(reference.duration, 6),
        "peak_speed_mps": float(np.linalg.norm(reference.setpoints[:, VELOCITY : VELOCITY + 3], axis=1).max()),
        "height_range_m": [float(heights.min()), float(heights.max())],
        "feasible": reason is None,
        "reason": reason,
    }


def _require_flyable(reading: _Reading) -> Reference:
    if reading.flaw:
        raise InputError(reading.flaw)
    return require_feasible(reading.reference)


def _read(source: str | Path, absolute: bool) -> _Reading:
    name = str(source)
    path, mark, drone = name.rpartition("#")
    if not (mark and drone.isdecimal()) or Path(name).exists():
        path, drone = name, ""
    table = read_table(path)
    table = replace(table, names=tuple(_ALIASES.get(label, label) for label in table.names or _guess_names(table)))
    is_polynomial = "x^0" in table.names
    is_waypoints = "id" in table.names and "t" in table.names
    if drone and not is_waypoints:
        raise table.error(f"has no id and t columns, so #{drone} picks nothing")
    known = _POLYNOMIAL_COLUMNS if is_polynomial else (*_WAYPOINT_COLUMNS, "yaw")
    unknown = [label for label in table.names if label and label not in known]
    if is_polynomial and any("^" in label for label in unknown):
        raise table.error(f"polynomials need the powers 0 to {_POWERS - 1} of x, y, z and yaw, and no others")
    if is_polynomial:
        reading = _read_polynomials(name, table, absolute)
    elif is_waypoints:
        reading = _read_waypoints(name, table, drone)
    elif "t" in table.names:
        reading = _read_timed_points(name, table)
    else:
        reading = _Reading("points", smooth_path(name, _points(table)))
    if unknown:
        logger.warning("%s: ignoring the columns %s", path, ", ".join(unknown))
    return reading


def _guess_names(table: Table) -> tuple[str, ...]:
    """The columns of a table without a header, where only one meaning fits."""
    if table.width == len(_POLYNOMIAL_COLUMNS):
        return _POLYNOMIAL_COLUMNS
    if table.width == 3:
        return ("x", "y", "z")
    if table.width == len(_WAYPOINT_COLUMNS):
        ids, fourth, last = (table.column(index) for index in (0, 3, 4))
        same_drone = np.diff(ids) == 0
        drones_in_turn = (ids % 1 == 0).all() and (np.diff(ids) >= 0).all() and same_drone.any()
        if drones_in_turn and (np.diff(last)[same_drone] > 0).all() and (np.diff(fourth) <= 0).any():
            return _WAYPOINT_COLUMNS
    raise table.error(
        f"cannot tell what its {table.width} columns mean; add a header such as x,y,z,t,yaw or id,x,y,z,t"
        f" (polynomials have {len(_POLYNOMIAL_COLUMNS)} columns)"
    )


def _column(table: Table, name: str, unit: str | None = None) -> np.ndarray:
    values = table.column(name, unit)
    _require_rows(table, np.abs(values) <= _LARGEST_VALUE, f"{name} is too large")
    return values


def _require_rows(table: Table, valid: np.ndarray, cause: str) -> None:
    if not valid.all():
        raise table.error(cause, int(valid.argmin()))


def _points(table: Table) -> np.ndarray:
    yaw = _column(table, "yaw", "rad") if "yaw" in table.names else np.zeros(len(table.rows))
    return np.column_stack([*(_column(table, axis, "m") for axis in "xyz"), unwrap_yaw(yaw)])


def _times(table: Table) -> np.ndarray:
    """Seconds since the first row."""
    times = _column(table, "t", "s")
    _require_rows(table, np.diff(times, prepend=-math.inf) > 1e-9, "t must be later than at the point before")
    return times - times[0]


def _read_polynomials(name: str, table: Table, absolute: bool) -> _Reading:
    durations = _column(table, "duration", "s")
    _require_rows(table, durations > 0, "the duration must be above 0")
    _require_rows(table, durations <= MAX_DURATION, f"the duration may be {MAX_DURATION:.0f} s at most")
    columns = [_column(table, label, "rad" if label.startswith("yaw") else "m") for label in _POLYNOMIAL_COLUMNS[1:]]
    coefficients = np.reshape(columns, (4, _POWERS, -1)).transpose(1, 2, 0)
    if not absolute:
        coefficients[0, :, :3] += HOVER_POINT - coefficients[0, 0, :3]
    pieces = _Pieces(durations, coefficients)
    # A yaw that wraps between pieces is no jump.
    coefficients[0, 1:, 3] -= math.tau * np.round(_jumps(pieces, 0)[:, 3] / math.tau).cumsum()
    return _Reading("polynomials", pieces.reference(name), _first_jump(table, pieces))


def _jumps(pieces: _Pieces, order: int) -> np.ndarray:
    before = np.arange(len(pieces.durations) - 1)
    ends = pieces.evaluate(before, pieces.durations[:-1], order)
    return pieces.evaluate(before + 1, np.zeros(len(before)), order) - ends


def _first_jump(table: Table, pieces: _Pieces) -> str | None:
    checks = [(*limit, np.linalg.norm(_jumps(pieces, order)[:, :3], axis=1)) for order, limit in enumerate(MAX_JUMPS)]
    for what, unit, most, sizes in [*checks, ("yaw", "rad", MAX_YAW_JUMP, np.abs(_jumps(pieces, 0)[:, 3]))]:
        for joint in np.flatnonzero(sizes > most)[:1]:
            cause = f"the {what} jumps by {sizes[joint]:.3g} {unit} from the piece before, and the most is {most:g}"
            return str(table.error(f"not feasible: {cause}", joint + 1))
    return None


def _read_waypoints(name: str, table: Table, drone: str) -> _Reading:
    ids = _column(table, "id")
    _require_rows(table, (ids % 1 == 0) & (ids >= 0), "the id must be a whole number, 0 or more")
    drones = np.unique(ids)
    listed = ", ".join(f"{each:.0f}" for each in drones[:20]) + (", ..." if len(drones) > 20 else "")
    if len(drones) == len(ids) > 1 and not drone:
        raise table.error("every row has its own id, which names a drone; remove the column if it numbers the points")
    chosen = float(drone) if drone else drones[0]
    if chosen not in drones:
        raise InputError(f"{table.path}: has no drone {drone}, only {listed}")
    if len(drones) > 1 and not drone:
        logger.warning("%s holds drones %s: using %.0f; pick another with %s#ID", name, listed, chosen, name)
    rows = np.flatnonzero(ids == chosen)
    table = replace(table, rows=[table.rows[row] for row in rows], lines=[table.lines[row] for row in rows])
    return _Reading("waypoints", _through(_times(table), _points(table), np.ones(len(rows), bool)).reference(name))


def _read_timed_points(name: str, table: Table) -> _Reading:
    times, points = _times(table), _points(table)
    kept = [0]
    for row in range(1, len(times)):
        if min(times[row] - times[kept[-1]], times[-1] - times[row]) >= MIN_POINT_INTERVAL - 1e-9:
            kept.append(row)
    knots = np.union1d(kept, len(times) - 1)
    holds = ~np.diff(points[knots], axis=0).any(axis=1) & (np.diff(times[knots]) >= MIN_HOLD)
    stops = np.append(True, holds) | np.append(holds, True)
    pieces = _through(times[knots], points[knots], stops)
    reference = pieces.reference(name)
    misses = np.linalg.norm((pieces(times, 0) - points)[:, :3], axis=1)
    cause = f"not feasible: a smooth flight misses this point by {misses.max():.3g} m, and the most is {MAX_POINT_MISS}"
    flaw = str(table.error(cause, int(misses.argmax()))) if misses.max() > MAX_POINT_MISS else None
    return _Reading("timed points", reference, flaw)


def _through(times: np.ndarray, points: np.ndarray, stops: np.ndarray) -> _Pieces:
    """Reach each point at its time: at rest where it `stops`, as both ends must, and on a quintic spline between."""
    if len(points) == 1:
        return _through(np.array([0.0, PERIOD]), points.repeat(2, axis=0), stops.repeat(2))
    states = np.zeros((4, *points.shape))  # position to jerk
    states[0] = points
    for first, last in pairwise(np.flatnonzero(stops)):
        if last > first + 1:
            from scipy.interpolate import make_interp_spline

            run, rest = slice(first, last + 1), [(order, np.zeros(4)) for order in (1, 2)]
            spline = make_interp_spline(times[run], points[run], k=5, bc_type=(rest, rest))
            states[1:, run] = [spline(times[run], order) for order in (1, 2, 3)]
    durations = np.diff(times)
    scales = (durations ** np.arange(_POWERS)[:, None])[..., None]
    # Each row gives one derivative, at one end, of a polynomial that lasts a unit of time.
    conditions = [
        [math.perm(power, order) * end ** max(power - order, 0) for power in range(_POWERS)]
        for end in (0, 1)
        for order in range(4)
    ]
    ends = np.concatenate([states[:, :-1] * scales[:4], states[:, 1:] * scales[:4]])
    return _Pieces(durations, np.linalg.solve(conditions, ends.reshape(_POWERS, -1)).reshape(ends.shape) / scales)
