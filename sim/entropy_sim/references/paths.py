"""A smooth flight along a polyline.

A point runs along the polyline itself, and the reference is a moving average of it. An average never overshoots, so
it keeps to the heights, speed and yaw rate of that point. Where it cuts a corner by too much, or asks too much of the
motors, the point is slowed and the average taken again.
"""

import math

import numpy as np

from entropy_sim.errors import InputError
from entropy_sim.references.feasibility import MAX_SPEED, MAX_YAW_RATE, require_feasible, within_motion_limits
from entropy_sim.references.reference import ACCELERATION, MAX_DURATION, YAW, Curve, Reference, sample

MAX_POINTS = 100_000
MAX_DEVIATION = 0.05
DEFAULT_SPEED = 1.0

_TOP_SPEED = 0.99 * MAX_SPEED
_TOP_YAW_RATE = 0.8 * MAX_YAW_RATE
_END_SPEED = 0.3
_ACCELERATION = 1.5
_CELL_LENGTH = 0.02  # of a stretch flown at one speed
_STEP = 0.05  # seconds between the samples that are averaged and checked
_DEGREE = 5
_WINDOW = np.hanning(19) ** 2 / (np.hanning(19) ** 2).sum()
_SLOWING = 0.8
_SLOWING_REACH = 0.1  # seconds either side of a strain
# The first margin covers peaks between samples. Slowing by the wider one keeps near misses from taking a round each.
_ACCEPT_MARGIN, _SLOW_MARGIN = 1.05, 1.15
_MAX_ROUNDS = 40


def path_reference(name: str, points: np.ndarray, speed: float = DEFAULT_SPEED) -> Reference:
    """Fly rows of x, y, z and yaw from rest to rest, within MAX_DEVIATION of the polyline and at `speed` at most."""
    return require_feasible(smooth_path(name, points, speed))


def smooth_path(name: str, points: np.ndarray, speed: float = DEFAULT_SPEED) -> Reference:
    """As `path_reference`, but also for a path that leaves the flight volume."""
    points = _checked(name, points, speed)
    speed = min(speed, _TOP_SPEED)
    # Progress is the time a point would be reached if nothing slowed the flight; pace is its rate, up to 1.
    with np.errstate(over="ignore"):
        legs = np.diff(points, axis=0)
        leg_times = np.maximum(np.linalg.norm(legs[:, :3], axis=1) / speed, np.abs(legs[:, 3]) / _TOP_YAW_RATE)
        progress = np.append(0.0, leg_times.cumsum())
    if progress[-1] > MAX_DURATION:
        raise InputError(
            f"{name}: is too long to fly at {speed:g} m/s in the {MAX_DURATION:.0f} s a reference may last"
        )
    if progress[-1] < 1e-9:
        return Reference.from_curve(name, lambda times, order: np.tile(points[0] * (order == 0), (len(times), 1)), 0)

    edges, cell = np.linspace(0, progress[-1], math.ceil(progress[-1] * speed / _CELL_LENGTH) + 1, retstep=True)
    pace = np.ones(len(edges) - 1)
    pace[[0, -1]] = min(1.0, _END_SPEED / speed)
    rest = (len(_WINDOW) + _DEGREE) // 2 * _STEP
    for _ in range(_MAX_ROUNDS):
        pace = _ramped(pace, 2 * _ACCELERATION * float(cell) / speed)
        edge_times = rest + np.append(0.0, (cell / pace).cumsum())
        times = np.arange(math.ceil((edge_times[-1] + rest) / _STEP) + 1) * _STEP
        point_times = np.interp(progress, edges, edge_times)
        progress_due = np.interp(times, edge_times, edges)
        due = np.column_stack([np.interp(progress_due, progress, values) for values in points.T])
        curve = _moving_average(due)

        setpoints = sample(curve, times)
        checked_times = np.append(times, point_times)
        misses = np.vstack([setpoints[:, :3] - due[:, :3], (curve(point_times, 0) - points)[:, :3]])
        deviation = np.linalg.norm(misses, axis=1)
        if times[-1] > MAX_DURATION or not _strained(setpoints, deviation, _ACCEPT_MARGIN).any():
            return Reference.from_curve(name, curve, times[-1])
        strains = np.sort(checked_times[_strained(setpoints, deviation, _SLOW_MARGIN)])
        before_cell = np.searchsorted(strains, edge_times[:-1] - _SLOWING_REACH)
        pace[np.searchsorted(strains, edge_times[1:] + _SLOWING_REACH) > before_cell] *= _SLOWING
    raise InputError(f"{name}: not feasible: no smooth flight stays within {MAX_DEVIATION:g} m of it")


def unwrap_yaw(yaw: np.ndarray) -> np.ndarray:
    """The same headings, each reached by the shorter turn, and the first from zero."""
    # Half a turn goes left however it was rounded, so that pi, -pi and 3 pi act alike.
    leftmost = math.pi + 1e-6
    return (leftmost - (leftmost - np.diff(yaw % math.tau, prepend=0.0)) % math.tau).cumsum()


def _checked(name: str, points: np.ndarray, speed: float) -> np.ndarray:
    points = np.array(points, dtype=float)
    if points.size == 0:
        raise InputError(f"{name}: has no points")
    if points.ndim != 2 or points.shape[1] != 4:
        raise InputError(f"{name}: needs rows of x, y, z and yaw, and has the shape {points.shape}")
    if len(points) > MAX_POINTS:
        raise InputError(f"{name}: has {len(points)} points, and a path may have {MAX_POINTS} at most")
    finite = np.isfinite(points).all(axis=1)
    if not finite.all():
        raise InputError(f"{name}: point {finite.argmin() + 1} holds a value that is not a finite number")
    if not 0 < speed < math.inf:
        raise InputError(f"{name}: the speed must be a finite number above 0, and is {speed:g}")
    points[:, 3] = unwrap_yaw(points[:, 3])
    return points


def _ramped(pace: np.ndarray, most_change: float) -> np.ndarray:
    """The fastest pace, up to this one, whose square changes by `most_change` a cell at most."""
    ramp = most_change * np.arange(len(pace))
    speeding_up = np.minimum.accumulate(pace**2 - ramp) + ramp
    slowing_down = np.minimum.accumulate((pace**2 + ramp)[::-1])[::-1] - ramp
    return np.sqrt(np.minimum(speeding_up, slowing_down))


def _moving_average(samples: np.ndarray) -> Curve:
    from scipy.interpolate import BSpline

    padding = (len(_WINDOW) + _DEGREE) // 2
    padded = np.pad(samples, ((padding, padding), (0, 0)), mode="edge")
    averages = np.column_stack([np.convolve(values, _WINDOW, mode="valid") for values in padded.T])
    knots = (np.arange(len(averages) + _DEGREE + 1) - _DEGREE - 1) * _STEP
    return BSpline.construct_fast(knots, averages, _DEGREE)


def _strained(setpoints: np.ndarray, deviation: np.ndarray, margin: float) -> np.ndarray:
    """Which checks fail with this margin. The first deviations belong to the setpoints, the rest to the points."""
    harder = setpoints.copy()
    harder[:, ACCELERATION:YAW] *= margin
    strained = deviation * margin > MAX_DEVIATION
    strained[: len(setpoints)] |= ~within_motion_limits(harder)
    return strained
