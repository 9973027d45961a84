"""From points to a track that a car can steer."""

import logging
import math

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from entropy_sim.errors import InputError
from entropy_sim.tracks import speeds
from entropy_sim.tracks.track import COS, CURVATURE, LEFT, RIGHT, SIGHT, SIN, SPACING, SPEED, Track, rows_along, rows_of
from entropy_sim.tracks.widening import widened
from entropy_sim.vehicle.constants import WIDTH

logger = logging.getLogger(__name__)

MAX_LENGTH, MIN_LENGTH = 50_000.0, 0.5
MAX_SPEED_SCALE = 4.0
MAX_SHIFT = 0.75  # m by which smoothing may move the line: enough to round a right angle
_SLIGHT_SHIFT, _NOTABLE_SHIFT = 0.05, 0.2
SAME_POINT = 0.01
_JITTER = 0.1  # m within which a parked robot's localiser wanders
_FARTHEST = 5e5  # m from the origin, within what a state may hold
_SMOOTHINGS = np.geomspace(0.08, 0.6, 20)  # m, each on top of the last
_ROUNDING = 0.15  # m of smoothing before a line is widened, which makes its curvature finite
_MOST_CURVATURE_CHANGE = 1.5  # 1/m^2


def path_track(name: str, poses: np.ndarray, speed_scale: float = 1.0) -> Track:
    """An open track through rows of x, y and yaw. One pose is a goal, and only then does the yaw count."""
    if not len(poses):
        raise InputError(f"{name}: has no points")
    _require_near(name, poses)
    if np.ptp(poses[:, :2], axis=0).max() < MIN_LENGTH:
        return goal_track(name, tuple(poses[-1].tolist()))
    return track_through(name, poses[:, :2], closed=False, speed_scale=speed_scale)


def track_through(
    name: str,
    points: np.ndarray,
    closed: bool,
    given_speeds: np.ndarray | None = None,
    widths: np.ndarray | None = None,
    speed_scale: float = 1.0,
) -> Track:
    """A spline through the points, smoothed no more than steering needs. `widths` are to the right and left."""
    if not 0.05 <= speed_scale <= MAX_SPEED_SCALE:
        raise InputError(f"the speed scale must be from 0.05 to {MAX_SPEED_SCALE:g}, not {speed_scale}")
    kept = usable(name, points, closed)
    distances = distances_along(points[kept])
    rows, places, shifts = _steerable_rows(name, distances, points[kept], closed)
    if given_speeds is None:
        rows[:, SPEED] = speeds.cornering_speeds(rows[:, CURVATURE], speeds.CRUISE_SPEED, speeds.CRUISE_CORNERING)
    else:
        rows[:, SPEED] = np.interp(places, distances, given_speeds[kept])
    rows[:, SPEED] = np.maximum(speed_scale * rows[:, SPEED], speeds.SLOWEST)
    if widths is not None:
        right, left = (np.interp(places, distances, side) for side in widths[kept].T)
        rows[:, RIGHT], rows[:, LEFT] = right + shifts, left - shifts
        room = np.where(shifts > 0, rows[:, LEFT], rows[:, RIGHT])
        for x, y in rows[(np.abs(shifts) > _SLIGHT_SHIFT) & (room < WIDTH / 2), :COS][:1]:
            raise InputError(f"{name}: not feasible: near ({x:.2f}, {y:.2f}) the car cannot turn between its edges")
    if not closed:
        left_to_go = SPACING * np.arange(len(rows))[::-1]
        rows[:, SPEED] = np.minimum(rows[:, SPEED], np.sqrt(2 * speeds.STOPPING * left_to_go))
        run_out = rows_along(Track(name, rows, closed).pose(-1), np.zeros(SIGHT + 1), 0.0)
        rows = np.concatenate([rows, run_out[1:]])
    speeds.limit_speeds(rows, closed)
    return Track(name, rows, closed)


def usable(name: str, points: np.ndarray, closed: bool) -> list[int]:
    """Indices of the distinct points. Raises InputError if the line is too far away, too short or too long."""
    _require_near(name, points)
    kept = distinct(points, closed)
    if not MIN_LENGTH <= (length := distances_along(points[kept])[-1]) <= MAX_LENGTH:
        limits = f"from {MIN_LENGTH:g} m to {MAX_LENGTH / 1000:g} km"
        raise InputError(f"{name}: is {length:.3g} m long, and a track may be {limits}")
    return kept


def _require_near(name: str, values: np.ndarray) -> None:
    if not (np.abs(values) < _FARTHEST).all():
        raise InputError(f"{name}: has a point that is not finite, or is over {_FARTHEST / 1000:g} km from the origin")


def without_jitter(points: np.ndarray) -> list[int]:
    """Indices of the points, with one in place of each run that wanders about a spot, as in a parked robot's log."""
    listed, kept, start, travelled = points.tolist(), list[int](), 0, 0.0
    for end in range(1, len(listed) + 1):
        if end < len(listed) and math.dist(listed[end], listed[start]) <= _JITTER:
            travelled += math.dist(listed[end], listed[end - 1])
            continue
        if travelled > 1.5 * math.dist(listed[start], listed[end - 1]) + SAME_POINT:
            run = points[start:end]
            kept.append(start + int(np.abs(run - np.sort(run, axis=0)[len(run) // 2]).sum(axis=1).argmin()))
        else:
            kept.extend(range(start, end))
        start, travelled = end, 0.0
    return kept


def distinct(points: np.ndarray, closed: bool) -> list[int]:
    """Indices of the points without repeats or jitter, and back to the first if the line is closed."""
    listed, steady = points.tolist(), without_jitter(points)
    kept = steady[:1]
    for index in steady:
        if math.dist(listed[index], listed[kept[-1]]) > SAME_POINT:
            kept.append(index)
    if closed and math.dist(listed[kept[-1]], listed[kept[0]]) <= SAME_POINT:
        kept.pop()
    return [*kept, steady[0]] if closed else kept


def distances_along(points: np.ndarray) -> np.ndarray:
    return np.append(0, np.hypot(*np.diff(points, axis=0).T).cumsum())


def even_rows(points: np.ndarray, closed: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows along a spline through the points, ends included. Also the distance to each row, and to each point."""
    lengths = distances_along(points) + 1e-9 * np.arange(len(points))  # rising, even where the line doubles back
    even = np.linspace(0, lengths[-1], max(3, round(lengths[-1] / SPACING)) + 1)
    spline = _spline(lengths, points, closed)
    yaws = np.unwrap(np.arctan2(*spline(even, 1).T[::-1]))
    return rows_of(spline(even), yaws, np.gradient(yaws, even[1]), 0), even, lengths


def _steerable_rows(
    name: str, distances: np.ndarray, points: np.ndarray, closed: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut the line's bends until the car can steer it or, failing that, take them wide.

    Returns its rows, where each lies among `distances`, and by how much each was taken wide, to the left.
    """
    places, spline = (
        np.linspace(0, distances[-1], round(2 * distances[-1] / SPACING) + 1),
        _spline(distances, points, closed),
    )
    smooth = line = spline(places)
    for smoothing in _SMOOTHINGS:
        if (shifts := np.hypot(*(smooth - line).T)).max() > MAX_SHIFT:
            break
        rows, even, lengths = even_rows(smooth, closed)
        if (excess := _excess(rows, even)).max() <= 1:
            _warn_of_shift(name, "cutting", line, shifts)
            count = len(even) - closed
            return rows[:count], np.interp(even, lengths, places)[:count], np.zeros(count)
        worst = line[np.searchsorted(lengths, even[excess.argmax()])]
        too_sharp = np.zeros(len(line))
        too_sharp[np.searchsorted(lengths, even[excess > 1])] = 1
        smooth = _smoothed_near(too_sharp, smooth, smoothing / places[1], closed)

    rounded = _spline(places, _smoothed(line, _ROUNDING / places[1], closed), closed)
    if wide := widened(rounded, closed, speeds.MOST_CURVATURE, _MOST_CURVATURE_CHANGE):
        rows, even, lengths = even_rows(_smoothed(wide[0], 1.0, closed), closed)
        line = spline(places := np.interp(even, lengths, wide[1]))
        x, y = (rows[:, :COS] - line).T
        if _excess(rows, even).max() <= 1 and (shifts := np.hypot(x, y)).max() <= MAX_SHIFT:
            _warn_of_shift(name, "widening", line, shifts)
            count = len(even) - closed
            return rows[:count], places[:count], (rows[:, COS] * y - rows[:, SIN] * x)[:count]
    radius = 1 / speeds.MOST_CURVATURE
    raise InputError(
        f"{name}: not feasible: near ({worst[0]:.2f}, {worst[1]:.2f}) it turns inside the car's {radius:.1f} m radius"
    )


def _excess(rows: np.ndarray, even: np.ndarray) -> np.ndarray:
    """Each row's curvature or its change, as a share of the most that the car can steer."""
    changes = np.gradient(rows[:, CURVATURE], even[1])
    return np.maximum(np.abs(rows[:, CURVATURE]) / speeds.MOST_CURVATURE, np.abs(changes) / _MOST_CURVATURE_CHANGE)


def _warn_of_shift(name: str, action: str, line: np.ndarray, shifts: np.ndarray) -> None:
    if shifts.max() > _NOTABLE_SHIFT:
        x, y = line[shifts.argmax()]
        logger.warning("%s: %s the bend near (%.2f, %.2f) by %.2f m, to steer it", name, action, x, y, shifts.max())


def _spline(distances: np.ndarray, points: np.ndarray, closed: bool) -> CubicSpline:
    return CubicSpline(distances, points, bc_type="periodic" if closed else "natural")


def _smoothed_near(marks: np.ndarray, line: np.ndarray, sigma: float, closed: bool) -> np.ndarray:
    """Smooth the line near the marked points, and leave the rest as it is."""
    mode = "wrap" if closed else "nearest"
    weights = gaussian_filter1d(maximum_filter1d(marks, math.ceil(12 * sigma), mode=mode), 2 * sigma, mode=mode)
    weights[-1] = weights[0] if closed else weights[-1]
    return line + weights[:, None] * (_smoothed(line, sigma, closed) - line)


def _smoothed(line: np.ndarray, sigma: float, closed: bool) -> np.ndarray:
    if closed:
        smooth = gaussian_filter1d(line[:-1], sigma, axis=0, mode="wrap")
        return np.vstack([smooth, smooth[0]])
    # Mirrored through its ends, which then stay where they are.
    margin = math.ceil(4 * sigma) + 1
    padded = np.pad(line, ((margin, margin), (0, 0)), "reflect", reflect_type="odd")
    return gaussian_filter1d(padded, sigma, axis=0)[margin:-margin]


def goal_track(name: str, pose: tuple[float, float, float]) -> Track:
    """A track of no length: a place to stand."""
    return Track(name, rows_along(pose, np.zeros(SIGHT + 1), 0.0), closed=False)
