"""The batched world's contact solver: projected Gauss-Seidel on the impulses of servos and floor.

The last axis of every array is the robot, one to a SIMD lane.

A robot has 14 speeds: its joints', then its torso's velocity and rates. A row constrains one leg's two and the torso's
six. With the mass matrix factored as L L', and speeds taken as L' v, a row's weights also say how its impulse acts.
Rows are relaxed in PyBullet's order, and as often. That is short of convergence, so legs give a little, as there.
"""

import math

import numpy as np

from entropy_sim.kernels import Record, kernel
from entropy_sim.opencat.body import JOINT_COUNT

LANES = 32
POINTS = 18  # that may touch the floor. Point i moves with leg i % 4, if with any.
TORSO, SPEEDS = JOINT_COUNT, JOINT_COUNT + 6
# The rows: each servo's, and then each point's along the world's z, x and y.
_FORWARDS, _SIDEWAYS, _ROWS = (JOINT_COUNT + kinds * POINTS for kinds in (1, 2, 3))
_LEG_OF_ROW = np.column_stack([range(_ROWS), [0, 0, 1, 1, 2, 2, 3, 3, *[point % 4 for point in range(POINTS)] * 3]])
_ORDER = _LEG_OF_ROW[[[*range(JOINT_COUNT)[::way], *range(JOINT_COUNT, _SIDEWAYS)] for way in (-1, 1)]]
SYSTEM = np.dtype(
    [
        ("matrix", np.float32, (SPEEDS, SPEEDS, LANES)),  # its lower half; then L, with the diagonal inverted
        ("change", np.float32, (SPEEDS, LANES)),  # the free impulses; then the change of each speed
        ("weights", np.float32, (_ROWS, 8, LANES)),
        # The change that each row's speed should have, and the bounds of its impulse. For friction, `high` is a share.
        *((name, np.float32, (_ROWS, LANES)) for name in ("goal", "low", "high", "softness", "mass", "impulse")),
        ("anisotropy", np.float32, LANES),  # 0 for Coulomb's friction, and 1 for the most anisotropic
        ("used", np.uint8, 64),  # by row, in any of the robots
    ],
    align=True,
)
_SWEEPS = 50
_ZERO, _ONE, _TINY = np.float32(0), np.float32(1), np.float32(1e-20)


@kernel
def row_of(point: int, axis: int) -> int:
    return JOINT_COUNT + (axis + 1) % 3 * POINTS + point


@kernel
def _speed(leg: int, place: int) -> int:
    """Which speed a row's weight belongs to."""
    return 2 * leg + place if place < 2 else TORSO + place - 2


@kernel
def _subtract_product(values: np.ndarray, left: np.ndarray, right: np.ndarray, lanes: int) -> None:
    for lane in range(lanes):
        values[lane] -= left[lane] * right[lane]


@kernel
def _scale(values: np.ndarray, factors: np.ndarray, lanes: int) -> None:
    for lane in range(lanes):
        values[lane] *= factors[lane]


@kernel
def _next(speed: int) -> int:
    """The next speed that the matrix couples with this one. Legs meet only through the torso."""
    return TORSO if speed < TORSO and speed % 2 else speed + 1


@kernel
def _factor(matrix: np.ndarray, change: np.ndarray, lanes: int) -> None:
    """Factor the matrix by Cholesky's method, with the forward substitution of `change`."""
    for pivot in range(SPEEDS):
        for lane in range(lanes):
            matrix[pivot, pivot, lane] = _ONE / math.sqrt(matrix[pivot, pivot, lane])
        _scale(change[pivot], matrix[pivot, pivot], lanes)
        row = _next(pivot)
        while row < SPEEDS:
            _scale(matrix[row, pivot], matrix[pivot, pivot], lanes)
            _subtract_product(change[row], matrix[row, pivot], change[pivot], lanes)
            column = _next(pivot)
            while column <= row:
                _subtract_product(matrix[row, column], matrix[row, pivot], matrix[column, pivot], lanes)
                column = _next(column)
            row = _next(row)


@kernel
def _prepare(system: Record, row: int, leg: int, lanes: int) -> None:
    weights = system.weights[row]
    for place in range(8):
        pivot = _speed(leg, place)
        _scale(weights[place], system.matrix[pivot, pivot], lanes)
        for later in range(place + 1, 8):
            _subtract_product(weights[later], system.matrix[_speed(leg, later), pivot], weights[place], lanes)
    for lane in range(lanes):
        mobility = system.softness[row, lane] + _TINY
        for place in range(8):
            mobility += weights[place, lane] * weights[place, lane]
        system.mass[row, lane], system.impulse[row, lane] = _ONE / mobility, _ZERO


@kernel
def _wanted(system: Record, row: int, leg: int, lane: int) -> float:
    """The impulse that would meet the row's goal."""
    miss = system.goal[row, lane] - system.softness[row, lane] * system.impulse[row, lane]
    for place in range(8):
        miss -= system.weights[row, place, lane] * system.change[_speed(leg, place), lane]
    return system.impulse[row, lane] + system.mass[row, lane] * miss


@kernel
def _set_impulse(system: Record, row: int, leg: int, lane: int, impulse: float) -> None:
    more, system.impulse[row, lane] = impulse - system.impulse[row, lane], impulse
    for place in range(8):
        system.change[_speed(leg, place), lane] += system.weights[row, place, lane] * more


@kernel
def _relax(system: Record, row: int, leg: int) -> None:
    for lane in range(LANES):
        impulse = min(max(_wanted(system, row, leg, lane), system.low[row, lane]), system.high[row, lane])
        _set_impulse(system, row, leg, lane, impulse)


@kernel
def _relax_friction(system: Record, row: int, leg: int) -> None:
    for lane in range(LANES):
        x, y = _wanted(system, row, leg, lane), _wanted(system, row + POINTS, leg, lane)
        share = min(
            _ONE, system.high[row, lane] * system.impulse[row - POINTS, lane] / math.sqrt(x * x + y * y + _TINY)
        )
        _set_impulse(system, row, leg, lane, share * x)
        _set_impulse(system, row + POINTS, leg, lane, share * y)


@kernel
def _blend_friction(system: Record, row: int) -> None:
    """Blend Coulomb's friction, whose two rows have the same effective mass, with a law that keeps each row's own."""
    for lane in range(LANES):
        least = min(system.mass[row, lane], system.mass[row + POINTS, lane])
        for each in (row, row + POINTS):
            system.mass[each, lane] = least + system.anisotropy[lane] * (system.mass[each, lane] - least)


@kernel
def _begin_all(systems: np.ndarray, rows: np.ndarray, lanes: int) -> None:
    for system in systems:
        _factor(system.matrix, system.change, lanes)
        for row, leg in rows:
            if system.used[row]:
                _prepare(system, row, leg, lanes)
                if row >= _SIDEWAYS:
                    _blend_friction(system, row - POINTS)


@kernel
def _sweep_all(systems: np.ndarray, order: np.ndarray, sweeps: int) -> None:
    for system in systems:
        for sweep in range(sweeps):
            for turn in range(len(order[0])):
                row, leg = order[sweep & 1, turn, 0] & 63, order[sweep & 1, turn, 1] & 3  # so known not to be negative
                if system.used[row] and row < _FORWARDS:
                    _relax(system, row, leg)
                elif system.used[row]:
                    _relax_friction(system, row, leg)


@kernel
def _end_all(systems: np.ndarray, speeds: int, lanes: int) -> None:
    for system in systems:
        for pivot in range(speeds - 1, -1, -1):
            row = _next(pivot)
            while row < speeds:
                _subtract_product(system.change[pivot], system.matrix[row, pivot], system.change[row], lanes)
                row = _next(row)
            _scale(system.change[pivot], system.matrix[pivot, pivot], lanes)
        for row in range(len(system.used)):
            if system.used[row]:
                system.used[row] = False
                for lane in range(LANES):
                    system.goal[row, lane] = system.high[row, lane] = _ZERO
                    for place in range(8):
                        system.weights[row, place, lane] = _ZERO


def solve(systems: np.ndarray) -> None:
    """Find each `change`, and clear the rows. As one kernel, or with constant sizes, this compiles for minutes."""
    _begin_all(systems, _LEG_OF_ROW, LANES)
    _sweep_all(systems, _ORDER, _SWEEPS)
    _end_all(systems, SPEEDS, LANES)


def empty_systems(robots: int) -> np.ndarray:
    """Allocate systems for this many robots, aligned to a cache line, which SIMD needs for its full speed."""
    size = math.ceil(robots / LANES) * SYSTEM.itemsize
    room = np.zeros(size + 64, np.uint8)
    return room[-room.ctypes.data % 64 :][:size].view(SYSTEM)
