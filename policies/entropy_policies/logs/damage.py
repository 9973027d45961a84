"""Finding the rows of a log that say nothing true about the robot: frozen, extrapolated, or on the ground."""

import numpy as np
from scipy.ndimage import binary_dilation, binary_opening, binary_propagation

from entropy_policies.bags.flight import runs
from entropy_policies.bags.layout import Damage

SHORTEST_S = 0.25  # of a frozen or extrapolated stretch. Sensors and radios pause for less.
CLEARANCE_M = 0.08  # above its height at rest, the floor may still push a robot, or its downwash
_STRAIGHTNESS = 1000  # how far a column moves, over how far its channel bends from a straight line
_CREEP, _STILL = 0.001, 0.05  # m/s
_HOP_S, _HOP_M = 2.0, 0.2  # a robot that leaves the floor for less, and by less, is bouncing along it
_HARDEST_STOP = 10.0  # m/s^2
_CATCH_UP_M = 0.03  # more than any rounding
_FREE_FALL = -3.0  # m/s^2, or faster
_WILD, _FEW = 1.5, 0.1  # times a command's plausible peak; the share of such samples that is no wrong unit

NONE = np.array("", f"U{max(map(len, Damage))}")


def marked(holds: np.ndarray, damage: Damage) -> np.ndarray:
    # Most marks are empty, and would take more memory than the log.
    return np.where(holds, damage.value, NONE) if holds.any() else np.broadcast_to(NONE, holds.shape)


def first_of(*marks: np.ndarray) -> np.ndarray:
    """For each row, the first of these marks that is not empty."""
    found = np.zeros(marks[0].shape, NONE.dtype)
    for each in reversed(marks):
        np.copyto(found, each, where=each != "")
    return found


def stale_signal(time: np.ndarray, values: np.ndarray, period: float) -> np.ndarray:
    """Mark where a sensor or a set of motors, whose three or more values never rest, stops or goes on in a line."""
    frozen = np.zeros(len(time), bool)
    sizes = np.linalg.norm(np.diff(values, axis=0), axis=1)
    usual = np.median(sizes[sizes > 0]) if (sizes > 0).any() else 0.0
    for start, end in _constant_runs(values, period):
        # Motors that are off or saturated are all alike, and a simulation that settles does so gradually.
        if len(set(values[start]) - {0.0}) >= 3 and start and sizes[start - 1] > 0.1 * usual:
            frozen[start + 1 : end] = True
    return first_of(marked(frozen, Damage.FROZEN), marked(_straight(time, values, period, 0), Damage.EXTRAPOLATED))


def stale_pose(
    time: np.ndarray, position: np.ndarray, attitude: np.ndarray, speed: np.ndarray | None, period: float
) -> np.ndarray:
    """Mark where a pose stops though the robot moves, or turns and moves along straight lines, as no robot can."""
    frozen = np.zeros(len(time), bool)
    leaps = np.linalg.norm(np.diff(position, axis=0), axis=1) / period > _STILL + _HARDEST_STOP * period
    for start, end in _constant_runs(position, period):
        if speed is None:
            moving = start > 0 and leaps[min(end - 1, len(leaps) - 1) if end < len(time) else start - 1]
        else:
            own = speed[start + 1 : end]
            moving = np.median(own) > (_STILL if np.ptp(own) else _CREEP) or np.isnan(own).all()
        frozen[start + 1 : end] = moving
    steps = np.linalg.norm(np.diff(position, axis=0), axis=1)
    for start, end in zip(*runs(steps[:-1] == 0), strict=True):  # a brief dropout shows by how it catches up
        if 3 <= end - start < _rows(SHORTEST_S, period) and steps[end] > _CATCH_UP_M:
            frozen[start + 1 : end + 1] = True
    straight = _straight(time, np.column_stack([position, attitude]), period, position.shape[1])
    return first_of(marked(frozen, Damage.FROZEN), marked(straight, Damage.EXTRAPOLATED))


def on_the_ground(height: np.ndarray, speed: np.ndarray, lift: np.ndarray, period: float) -> np.ndarray:
    """Whether a robot that flies is at rest, or close to the lowest floor that it rests on.

    A log's origin may be anywhere, so the floor is where the robot is still with far less than its usual thrust.
    """
    known = np.isfinite(lift)
    idle = lift <= 0.5 * np.percentile(lift[known], 95) if known.any() else np.abs(height) < CLEARANCE_M
    resting = binary_opening(idle & (speed < 3 * _STILL), np.ones(_rows(SHORTEST_S / 2, period)))
    if not (resting := resting & np.isfinite(height)).any():
        return resting
    floor = min(np.median(height[start:end]) for start, end in zip(*runs(resting), strict=True))
    resting = binary_propagation(resting, mask=idle)  # it may be carried away
    if np.nanpercentile(height, 5) < floor - CLEARANCE_M:  # it took off from a table
        return binary_dilation(resting, np.ones(_rows(4 * SHORTEST_S, period)))
    ground = resting | (height < floor + CLEARANCE_M)
    for start, end in zip(*runs(~ground), strict=True):
        if end < len(ground) and (end - start) * period < _HOP_S and height[start:end].max() < floor + _HOP_M:
            ground[start:end] = True
    return ground


def without_thrust(climb: np.ndarray, lift: np.ndarray, period: float) -> np.ndarray:
    """Whether a robot stays up with its motors logged as off, since it is carried, or its logger fills in zeros."""
    held = np.zeros(len(lift), bool)
    for start, end in zip(*runs(lift == 0), strict=True):
        if end - start >= _rows(SHORTEST_S, period):
            held[start:end] = np.median(np.diff(climb[start:end])) / period > _FREE_FALL
    return held


def wild(values: np.ndarray, peak: float) -> np.ndarray:
    """Mark the odd sample of a command that is far beyond its range."""
    beyond = (np.abs(values) > _WILD * peak).any(axis=1)
    return marked(beyond & (beyond.sum() < _FEW * values.any(axis=1).sum()), Damage.JUMP)


def _rows(seconds: float, period: float) -> int:
    return max(3, round(seconds / period))


def _constant_runs(values: np.ndarray, period: float) -> list[tuple[int, int]]:
    """The first row of each long run of equal rows, and the row after its last."""
    starts, ends = runs((np.diff(values, axis=0) == 0).all(axis=1))
    long = ends - starts >= _rows(SHORTEST_S, period)
    return list(zip(starts[long].tolist(), (ends[long] + 1).tolist(), strict=True))


def _straight(time: np.ndarray, values: np.ndarray, period: float, turning: int) -> np.ndarray:
    """Whether three or more columns, one of them from `turning` on, move along straight lines and none bends."""
    reach = _rows(SHORTEST_S / 3, period)
    if len(time) <= 3 * reach or values.shape[1] < 3:
        return np.zeros(len(time), bool)
    before, middle, after = slice(-2 * reach), slice(reach, -reach), slice(2 * reach, None)
    with np.errstate(all="ignore"):
        change = values[after] - values[before]
        share = (time[middle] - time[before]) / (time[after] - time[before])
        bend = np.linalg.norm(values[middle] - values[before] - share[:, None] * change, axis=1)
        moving = np.abs(change) > _STRAIGHTNESS * bend[:, None] + 1e-6
    centres = binary_opening((moving.sum(axis=1) >= 3) & moving[:, turning:].any(axis=1), np.ones(reach))
    return binary_dilation(np.pad(centres, reach), np.ones(2 * reach + 1))
