"""A smooth flight along a polyline.

A point runs along the polyline itself, and the reference is a moving average of it. An average never overshoots, so
it keeps to the heights, speed and yaw rate of that point. Where it cuts a corner by too much, or asks too much of the
motors, the point is slowed and the average taken again.
"""

import math
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from entropy_sim.errors import InputError
from entropy_sim.quadrotor.airframe import CRAZYFLIE, Airframe
from entropy_sim.quadrotor.constants import PERIOD, VOLUME_HALF_WIDTH, VOLUME_HEIGHT
from entropy_sim.references import feasibility
from entropy_sim.references.reference import ACCELERATION, MAX_DURATION, YAW, Reference, sample

MAX_POINTS = 100_000
MAX_DEVIATION = 0.05
DEFAULT_SPEED = 1.0

_TOP_YAW_RATE = 0.8 * feasibility.PLANNED.yaw_rate
_END_SPEED = 0.3
_ACCELERATION = 1.5
_CELL_LENGTH = 0.02  # of a stretch flown at one speed
_PERIODS_PER_STEP = 5
_STEP = _PERIODS_PER_STEP * PERIOD  # seconds between the samples that are averaged and checked
_DEGREE = 5
_WINDOW = np.hanning(19) ** 2 / (np.hanning(19) ** 2).sum()
_SLOWING = 0.8
_SLOWING_REACH = 0.1  # seconds either side of a violated limit
# The first margin covers peaks between samples. Slowing by the wider one keeps near misses from taking a round each.
_ACCEPT_MARGIN, _SLOW_MARGIN = 1.05, 1.15
_MAX_ROUNDS = 40


def path_reference(
    name: str, points: np.ndarray, speed: float = DEFAULT_SPEED, frame: Airframe = CRAZYFLIE
) -> Reference:
    """A smooth reference from rest to rest, within MAX_DEVIATION of a polyline. An infeasible one is refused.

    Args:
        name: What messages call it.
        points: Rows of x, y, z (m) and yaw (rad).
        speed: The highest speed, m/s.
        frame: The robot.
    """
    points = _checked(name, points, speed)
    _require_inside(name, points)  # first, as smoothing the way to a distant point would hold up the caller
    return feasibility.require_feasible(_smoothed(name, points, speed, frame), frame)


def smooth_path(name: str, points: np.ndarray, speed: float = DEFAULT_SPEED, frame: Airframe = CRAZYFLIE) -> Reference:
    """As `path_reference`, but also for a path that leaves the flight volume."""
    return _smoothed(name, _checked(name, points, speed), speed, frame)


def _smoothed(name: str, points: np.ndarray, speed: float, frame: Airframe) -> Reference:
    speed = min(speed, 0.99 * feasibility.planning_limits(frame).speed)
    # Progress is the time a point would be reached if nothing slowed the flight; pace is its rate, up to 1.
    with np.errstate(over="ignore"):
        legs = np.diff(points, axis=0)
        leg_times = np.maximum(np.linalg.norm(legs[:, :3], axis=1) / speed, np.abs(legs[:, 3]) / _TOP_YAW_RATE)
        progress = np.append(0.0, leg_times.cumsum())
    _require_short(name, progress[-1])
    if progress[-1] < 1e-9:
        return Reference.from_curve(name, lambda times, order: np.tile(points[0] * (order == 0), (len(times), 1)), 0)

    edges, cell = np.linspace(0, progress[-1], math.ceil(progress[-1] * speed / _CELL_LENGTH) + 1, retstep=True)
    pace = np.ones(len(edges) - 1)
    pace[[0, -1]] = min(1.0, _END_SPEED / speed)
    rest = (len(_WINDOW) + _DEGREE) // 2 * _STEP
    for _ in range(_MAX_ROUNDS):
        pace = _ramped(pace, 2 * _ACCELERATION * float(cell) / speed)
        edge_times = rest + np.append(0.0, (cell / pace).cumsum())
        _require_short(name, edge_times[-1] + rest + _STEP)
        times = np.arange(math.ceil((edge_times[-1] + rest) / _STEP) + 1) * _STEP
        point_times = np.interp(progress, edges, edge_times)
        progress_due = np.interp(times, edge_times, edges)
        due = np.column_stack([np.interp(progress_due, progress, values) for values in points.T])
        averages = _moving_average(due)

        setpoints = _spline_setpoints(averages, 1)
        passed = np.column_stack([np.interp(point_times, times, values) for values in setpoints.T[:3]])
        checked_times = np.append(times, point_times)
        misses = np.vstack([setpoints[:, :3] - due[:, :3], passed - points[:, :3]])
        deviation = np.linalg.norm(misses, axis=1)
        if not _violations(setpoints, deviation, _ACCEPT_MARGIN, frame).any():
            return Reference(name, _spline_setpoints(averages, _PERIODS_PER_STEP))
        violation_times = np.sort(checked_times[_violations(setpoints, deviation, _SLOW_MARGIN, frame)])
        before_cell = np.searchsorted(violation_times, edge_times[:-1] - _SLOWING_REACH)
        pace[np.searchsorted(violation_times, edge_times[1:] + _SLOWING_REACH) > before_cell] *= _SLOWING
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


def _require_inside(name: str, points: np.ndarray) -> None:
    reach, top = VOLUME_HALF_WIDTH - feasibility.EDGE_MARGIN, VOLUME_HEIGHT - feasibility.EDGE_MARGIN
    low, high = (-reach, -reach, feasibility.MIN_HEIGHT), (reach, reach, top)
    for row, axis in np.argwhere((points[:, :3] < low) | (points[:, :3] > high))[:1]:
        raise InputError(
            f"{name}: not feasible: point {row + 1} has {'xyz'[axis]} = {points[row, axis]:g} m,"
            f" and the flight volume allows {low[axis]:g} to {high[axis]:g}"
        )


def _require_short(name: str, duration: float) -> None:
    if duration > MAX_DURATION:
        raise InputError(f"{name}: is too long to fly in the {MAX_DURATION:.0f} s a reference may last")


def _ramped(pace: np.ndarray, most_change: float) -> np.ndarray:
    """The fastest pace, up to this one, whose square changes by `most_change` a cell at most."""
    ramp = most_change * np.arange(len(pace))
    speeding_up = np.minimum.accumulate(pace**2 - ramp) + ramp
    slowing_down = np.minimum.accumulate((pace**2 + ramp)[::-1])[::-1] - ramp
    return np.sqrt(np.minimum(speeding_up, slowing_down))


def _moving_average(samples: np.ndarray) -> np.ndarray:
    """Spline coefficients: one centred on each sample, with two more before the first and three after the last."""
    before = len(_WINDOW) // 2 + _DEGREE // 2
    padded = samples[np.arange(-before, len(samples) + before + 1).clip(0, len(samples) - 1)]
    return np.column_stack([np.convolve(values, _WINDOW, mode="valid") for values in padded.T])


def _spline_setpoints(coefficients: np.ndarray, per_step: int) -> np.ndarray:
    """Evenly spaced setpoints of a uniform B-spline. Importing scipy for it would stall a node for half a second."""
    windows = sliding_window_view(coefficients, _DEGREE + 1, axis=0).transpose(0, 2, 1)
    rows = np.arange((len(windows) - 1) * per_step + 1)
    return sample(lambda _, order: (_spline_weights(per_step, order) @ windows).reshape(-1, 4)[: len(rows)], rows)


@cache
def _spline_weights(per_step: int, order: int) -> np.ndarray:
    """What each of the nearest coefficients adds to this derivative, at evenly spaced times within a step."""
    knots = np.arange(_DEGREE + 2)
    since_start = np.arange(per_step)[:, None] / per_step + np.arange(_DEGREE, -1, -1)
    powers = np.maximum(since_start[..., None] - knots, 0) ** (_DEGREE - order)
    signs = [(-1) ** knot * math.comb(_DEGREE + 1, knot) for knot in knots]
    return powers @ signs / (math.factorial(_DEGREE - order) * _STEP**order)


def _violations(setpoints: np.ndarray, deviation: np.ndarray, margin: float, frame: Airframe) -> np.ndarray:
    """Which checks fail with this margin. The first deviations belong to the setpoints, the rest to the points."""
    harder = setpoints.copy()
    harder[:, ACCELERATION:YAW] *= margin
    violated = deviation * margin > MAX_DEVIATION
    violated[: len(setpoints)] |= ~feasibility.within_motion_limits(harder, frame)
    return violated
