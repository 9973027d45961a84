"""References from files: Crazyswarm's polynomials and waypoints, and plain tables of points."""

import logging
import math
import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from entropy_sim.errors import InputError
from entropy_sim.pose_columns import QUATERNION, pose_names
from entropy_sim.quadrotor.airframe import CRAZYFLIE, Airframe
from entropy_sim.quadrotor.constants import HOVER_POINT
from entropy_sim.references.feasibility import MIN_HEIGHT, require_feasible
from entropy_sim.references.paths import smooth_path, unwrap_yaw
from entropy_sim.references.pieces import BRIDGE_TIME, POWERS, Pieces, through_points
from entropy_sim.references.reference import MAX_DURATION, POSITION, VELOCITY, Reference
from entropy_sim.tables import Table, read_table

logger = logging.getLogger(__name__)

# The largest step between polynomial pieces, by derivative: well above rounding, and below what disturbs a controller.
MAX_JUMPS = (("position", "m", 0.01), ("velocity", "m/s", 0.05), ("acceleration", "m/s^2", 0.5))
MAX_YAW_JUMP = 0.02
# Crazyswarm's own examples have a few pieces that are offset from their neighbours, though the velocity runs on.
MAX_BRIDGES, MAX_BRIDGE_LENGTH = 10, 0.5
# Seconds. A spline through closer points would turn their rounding into snap.
MIN_POINT_INTERVAL = 0.2
MAX_POINT_MISS = 0.02
MIN_HOLD = 0.5
# A flight that begins or ends on the floor, give or take the first height, does so at the second.
FLOOR_TOLERANCE, LOWEST_HOVER = 0.05, MIN_HEIGHT + 0.02

_POLYNOMIAL_COLUMNS = ("duration", *(f"{axis}^{power}" for axis in ("x", "y", "z", "yaw") for power in range(POWERS)))
_WAYPOINT_COLUMNS = ("id", "x", "y", "z", "t")
_ALIASES = {"time": "t", "timestamp": "t", "heading": "yaw", "psi": "yaw"}
_TUM_COLUMNS, _EUROC_COLUMNS = ("t", "x", "y", "z", "qx", "qy", "qz", "qw"), ("t", "x", "y", "z", *QUATERNION)
# Unix times from 1973 on are over these in ns, us and ms, and under them all in seconds.
_UNIX_TIMES = {1e17: 1e-9, 1e14: 1e-6, 1e11: 1e-3}
_LEAST_UPRIGHT = 0.5  # the cosine of a tilt. Beyond it, poses are those of a camera or a sensor on its side.
_LARGEST_VALUE = 1e30  # far beyond any flight, and small enough that no arithmetic here overflows


@dataclass(frozen=True)
class _Reading:
    format: str
    reference: Reference
    problem: str | None = None  # why it cannot be flown, where its setpoints would not show that


def read_reference(source: str | Path, absolute: bool = False, frame: Airframe = CRAZYFLIE) -> Reference:
    """Read a reference, and refuse it if the quadrotor cannot fly it.

    Args:
        source: FILE, or FILE#ID for one drone's waypoints.
        absolute: Keep the coordinates of polynomials, which are otherwise moved to start at the hover point.
        frame: The robot.
    """
    return _require_flyable(_read(source, absolute, frame), frame)


def describe_reference(source: str | Path, absolute: bool = False, frame: Airframe = CRAZYFLIE) -> dict[str, object]:
    """Describe a file for `inspect`. One that can be read but not flown is described too, with the reason."""
    reading = _read(source, absolute, frame)
    reason = None
    try:
        _require_flyable(reading, frame)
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


def _require_flyable(reading: _Reading, frame: Airframe) -> Reference:
    if reading.problem:
        raise InputError(reading.problem)
    return require_feasible(reading.reference, frame)


def _read(source: str | Path, absolute: bool, frame: Airframe) -> _Reading:
    name = str(source)
    path, mark, drone = name.rpartition("#")
    if not (mark and drone.isdecimal()) or os.path.exists(name):  # noqa: PTH110  (Path.exists can raise)
        path, drone = name, ""
    table = read_table(path)
    names = pose_names(table.names or _guess_names(table))
    table = replace(table, names=tuple(_ALIASES.get(label, label) for label in names))
    is_polynomial = "x^0" in table.names
    is_waypoints = "id" in table.names and "t" in table.names
    if drone and not is_waypoints:
        raise table.error(f"has no id and t columns, so #{drone} picks nothing")
    known = _POLYNOMIAL_COLUMNS if is_polynomial else (*_WAYPOINT_COLUMNS, "yaw", *QUATERNION)
    unknown = [label for label in table.names if label and label not in known]
    if is_polynomial and any("^" in label for label in unknown):
        raise table.error(f"polynomials need the powers 0 to {POWERS - 1} of x, y, z and yaw, and no others")
    if is_polynomial:
        reading = _read_polynomials(name, table, absolute)
    elif is_waypoints:
        reading = _read_waypoints(name, table, drone)
    elif "t" in table.names:
        reading = _read_timed_points(name, table)
    else:
        reading = _read_points(name, table, frame)
    if unknown:
        logger.warning("%s: ignoring the columns %s", path, ", ".join(unknown))
    return reading


def _guess_names(table: Table) -> tuple[str, ...]:
    """The columns of a table without a header, where only one meaning fits."""
    if table.width == len(_POLYNOMIAL_COLUMNS):
        return _POLYNOMIAL_COLUMNS
    if table.width == 3:
        logger.warning("%s: has no header; reading its columns as x,y,z", table.path)
        return ("x", "y", "z")
    if table.width == len(_TUM_COLUMNS) and _is_unit(np.array([table.column(index) for index in range(4, 8)])).all():
        names = _EUROC_COLUMNS if table.column(0)[0] > max(_UNIX_TIMES) else _TUM_COLUMNS
        logger.warning("%s: has no header; reading its columns as %s", table.path, ",".join(names))
        return names
    if table.width == len(_WAYPOINT_COLUMNS):
        ids, fourth, last = (table.column(index) for index in (0, 3, 4))
        same_drone = np.diff(ids) == 0
        drones_in_turn = (ids % 1 == 0).all() and (np.diff(ids) >= 0).all() and same_drone.any()
        if drones_in_turn and (np.diff(last)[same_drone] > 0).all() and (np.diff(fourth) <= 0).any():
            return _WAYPOINT_COLUMNS
    raise table.error(
        f"cannot tell what its {table.width} columns mean; name them in a header, or as in {table.path}#x,y,z,t"
        f" (polynomials have {len(_POLYNOMIAL_COLUMNS)} columns)"
    )


def _column(table: Table, name: str, unit: str | None = None) -> np.ndarray:
    values = table.column(name, unit)
    table.require(np.abs(values) <= _LARGEST_VALUE, f"{name} is too large")
    return values


def _points(table: Table) -> np.ndarray:
    x, y, z = (_column(table, axis, "m") for axis in "xyz")
    return np.column_stack([x, y, _off_the_floor(table.path, z), _yaw(table)])


def _off_the_floor(path: Path, heights: np.ndarray) -> np.ndarray:
    """Raise a take-off and a landing to where the robot can hover. A parabola joins them smoothly to the flight."""
    raised, flying = heights.copy(), heights >= 2 * LOWEST_HOVER
    for verb, end, direction in (("begins", 0, 1), ("ends", -1, -1)):
        low = ~np.logical_or.accumulate(flying[::direction])[::direction]
        if heights[end] < MIN_HEIGHT <= heights.max() and heights[low].min() >= -FLOOR_TOLERANCE:
            raised[low] = LOWEST_HOVER + heights[low].clip(0) ** 2 / (4 * LOWEST_HOVER)
            logger.warning("%s: %s on the floor, so the flight %s %.2f m above it", path, verb, verb, raised[end])
    return raised


def _is_unit(quaternions: np.ndarray) -> np.ndarray:
    return np.abs(np.hypot.reduce(quaternions) - 1) < 0.01


def _yaw_of_quaternions(table: Table) -> np.ndarray:
    w, x, y, z = parts = np.array([_column(table, part) for part in QUATERNION])
    table.require(_is_unit(parts), "its orientation is not a unit quaternion")
    if (1 - 2 * (x * x + y * y)).min() < _LEAST_UPRIGHT:
        logger.warning("%s: its poses are not upright, as a camera's may not be; flying it at a yaw of 0", table.path)
        return np.zeros(len(w))
    return unwrap_yaw(np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)))


def _yaw(table: Table) -> np.ndarray:
    if "yaw" not in table.names:
        return np.zeros(len(table.rows)) if set(QUATERNION).isdisjoint(table.names) else _yaw_of_quaternions(table)
    yaw = _column(table, "yaw", "rad")
    if not table.unit("yaw"):
        cause = "a yaw of over two turns may be in degrees; name the column yaw[deg] or yaw[rad]"
        table.require(np.abs(yaw) <= 2 * math.tau, cause)
    return unwrap_yaw(yaw)


def _timed(table: Table) -> tuple[Table, np.ndarray, np.ndarray]:
    """The rows, their seconds since the first, and their points. A row that repeats the one before is dropped."""
    times, points, scale = _column(table, "t", "s"), _points(table), 1.0
    if not table.unit("t"):
        scale = next((size for least, size in _UNIX_TIMES.items() if times[0] > least), 1.0)
    times = scale * (times - times[0])
    steps = np.diff(times, prepend=-math.inf)
    is_new = steps > 1e-9
    moves = np.abs(points - points[is_new][is_new.cumsum() - 1]).max(axis=1)  # since the first row of that time
    table.require(is_new | ((steps >= 0) & (moves <= MAX_POINT_MISS)), "t must be later than at the point before")
    if times[-1] > MAX_DURATION and not table.unit("t"):
        cause = f"lasts {times[-1]:.0f} s, and a reference may last {MAX_DURATION:.0f} s at most"
        raise table.error(f"{cause}; if t is not in seconds, name it t[ms], t[us] or t[ns]")
    return table.take(np.flatnonzero(is_new)), times[is_new], points[is_new]


def _read_polynomials(name: str, table: Table, absolute: bool) -> _Reading:
    durations = _column(table, "duration", "s")
    table.require(durations > 0, "the duration must be above 0")
    table.require(durations <= MAX_DURATION, f"the duration may be {MAX_DURATION:.0f} s at most")
    columns = [_column(table, label, "rad" if label.startswith("yaw") else "m") for label in _POLYNOMIAL_COLUMNS[1:]]
    coefficients = np.reshape(columns, (4, POWERS, -1)).transpose(1, 2, 0)
    if not absolute:
        coefficients[0, :, :3] += HOVER_POINT - coefficients[0, 0, :3]
    pieces = Pieces(durations, coefficients)
    # A yaw that wraps between pieces is no jump.
    coefficients[0, 1:, 3] -= math.tau * np.round(pieces.jumps(0)[:, 3] / math.tau).cumsum()
    gaps = np.linalg.norm(pieces.jumps(0)[:, :3], axis=1)
    bridged = np.flatnonzero((gaps > MAX_JUMPS[0][2]) & (gaps <= MAX_BRIDGE_LENGTH))[:MAX_BRIDGES].tolist()
    problem = _first_jump(table, pieces, bridged)
    if bridged and not problem:
        listed = ", ".join(f"{gaps[joint]:.2g} m at line {table.lines[joint + 1]}" for joint in bridged)
        logger.warning("%s: the position jumps by %s; spreading each jump over %g s", name, listed, BRIDGE_TIME)
    return _Reading("polynomials", pieces.reference(name, bridged), problem)


def _first_jump(table: Table, pieces: Pieces, bridged: list[int]) -> str | None:
    jumps = [pieces.jumps(order) for order in range(len(MAX_JUMPS))]
    jumps[0][bridged, :3] = 0
    checks = [(*limit, np.linalg.norm(jump[:, :3], axis=1)) for limit, jump in zip(MAX_JUMPS, jumps, strict=True)]
    for what, unit, most, sizes in [*checks, ("yaw", "rad", MAX_YAW_JUMP, np.abs(jumps[0][:, 3]))]:
        for joint in np.flatnonzero(sizes > most)[:1]:
            cause = f"the {what} jumps by {sizes[joint]:.3g} {unit} from the piece before, and the most is {most:g}"
            return str(table.error(f"not feasible: {cause}", joint + 1))
    return None


def _read_waypoints(name: str, table: Table, drone: str) -> _Reading:
    ids = _column(table, "id")
    table.require((ids % 1 == 0) & (ids >= 0), "the id must be a whole number, 0 or more")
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
    _, times, points = _timed(table.take(rows))
    return _Reading("waypoints", through_points(times, points, np.ones(len(times), bool)).reference(name))


def _read_points(name: str, table: Table, frame: Airframe) -> _Reading:
    if "id" in table.names and 1 < len(np.unique(_column(table, "id"))) < len(table.rows):
        raise table.error("has the waypoints of several drones, and needs a column t with their arrival times")
    return _Reading("points", smooth_path(name, _points(table), frame=frame))


def _read_timed_points(name: str, table: Table) -> _Reading:
    table, times, points = _timed(table)
    kept = [0]
    for row in range(1, len(times)):
        if min(times[row] - times[kept[-1]], times[-1] - times[row]) >= MIN_POINT_INTERVAL - 1e-9:
            kept.append(row)
    knots = np.union1d(kept, len(times) - 1)
    holds = ~np.diff(points[knots], axis=0).any(axis=1) & (np.diff(times[knots]) >= MIN_HOLD)
    stops = np.append(True, holds) | np.append(holds, True)
    pieces = through_points(times[knots], points[knots], stops)
    reference = pieces.reference(name)
    misses = np.linalg.norm((pieces(times, 0) - points)[:, :3], axis=1)
    cause = f"not feasible: a smooth flight misses this point by {misses.max():.3g} m, and the most is {MAX_POINT_MISS}"
    problem = str(table.error(cause, int(misses.argmax()))) if misses.max() > MAX_POINT_MISS else None
    return _Reading("timed points", reference, problem)
