"""A robot's task in which some of the copies are changed robots, and some of those start as the bags' robot failed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from entropy_sim import state
from entropy_sim.alterations import LONGEST_DELAY, Alterations, numbers_of
from entropy_sim.kernels import kernel
from entropy_sim.opencat.body import euler_angles
from entropy_sim.randomness import uniform
from entropy_sim.task import Step, Task
from entropy_sim.vectors import axes_of, clamp, plus, quaternion, store, to_world, vector
from entropy_training.improvement.corrections import about_z, product
from entropy_training.improvement.evidence import Evidence, world_velocities
from entropy_training.improvement.fit import Fit
from entropy_training.improvement.predictor import robot_task
from entropy_training.improvement.robots import Robot

_CHANGED_SHARE = 0.75  # of the copies
_UPSET_SHARE = 0.25  # of their episodes
_SIZES = 0.6, 1.2, 1.35  # the least, likeliest and most of a change. Beyond 1 lies the margin of safety.
_DRAWS = 256
_DOUBT_SHARE = 0.35  # the chance of each doubted change
_LEAD = 1.0  # seconds before the failure, from which states are taken
_FARTHEST, _STEEPEST = 0.4, 0.7  # m and rad. An episode that starts beyond these is as good as over.
_HALF_LENGTH = 0.08  # m, by which a Bittle is raised for each radian of tilt


def around(robot: Robot, fits: Sequence[Fit], course: Any, seed: int) -> np.ndarray:
    """Rows of deviations: each fit's change, smaller and larger, and within its errors. None is beyond help."""
    random, rows = np.random.default_rng(seed), []
    # A third more of a large change would be a far harder task, and teach little.
    margins = np.array([robot.margins.get(one.name.split("_")[0], np.inf) for one in robot.parameters])
    widest = margins / (_SIZES[-1] - 1)
    for fit in fits:
        shares = random.triangular(*_SIZES, (_DRAWS, 1))
        beyond = (shares - 1).clip(min=0) * fit.change.clip(-widest, widest)
        sizes = shares.clip(max=1) * fit.change + beyond
        drawn = sizes + (fit.change != 0) * random.normal(0, np.minimum(fit.errors, abs(fit.change) / 4), sizes.shape)
        rows += [fit.change, *(row for row in drawn if not robot.beyond_help(robot.values(row), course))]
    return np.array(rows + [_doubted(robot, random) for _ in rows if robot.doubts])


def _doubted(robot: Robot, random: np.random.Generator) -> np.ndarray:
    spans = {name: span for name, span in robot.doubts.items() if random.random() < _DOUBT_SHARE}
    return np.array(
        [one.deviation(random.uniform(*spans[one.name])) if one.name in spans else 0 for one in robot.parameters]
    )


def upsets(evidence: Evidence) -> np.ndarray:
    """The states before the failure, less their reference and in its frame. Without one, only the tilt is known."""
    flight, period = evidence.flight, evidence.flight.period_s
    near = slice(max(0, evidence.failure - round(_LEAD / period)), evidence.failure + 1)
    attitudes = Rotation.from_quat(np.roll(evidence.states[:, flight.layout.attitude], -1, axis=1))
    signals = {name: values[evidence.rows] for name, values in flight.signals.items()}
    yaws = signals.get("reference_yaw", np.full(len(attitudes), np.nan))
    yaws = np.unwrap(np.where(np.isfinite(yaws), yaws, attitudes.as_euler("xyz")[:, 2]))
    to_reference = Rotation.from_rotvec(np.outer(-yaws, (0, 0, 1)))
    rows = np.zeros((len(attitudes), state.STATE_SIZE))
    rows[:, state.ATTITUDE : state.VELOCITY] = np.roll((to_reference * attitudes).as_quat(), 1, axis=1)
    tilts = np.arccos(attitudes.as_matrix()[:, 2, 2].clip(-1, 1))
    if flight.layout is not state.ODOMETRY:
        rows[:, state.POSITION + 2] = _HALF_LENGTH * tilts
    elif "reference_x" in signals:
        level = np.array([f"reference_{axis}" in signals for axis in "xyz"])  # a car's has no height
        points = np.column_stack([signals.get(f"reference_{axis}", np.zeros(len(rows))) for axis in "xyz"])
        gaps = evidence.states[:, : state.ATTITUDE] - points, world_velocities(evidence.states) - _rate(points, period)
        rows[:, : state.ATTITUDE], rows[:, state.VELOCITY : state.RATES] = (to_reference.apply(g) * level for g in gaps)
        rows[:, state.RATES :] = evidence.states[:, state.RATES :] - np.outer(_rate(yaws, period), (0, 0, 1))
    usable = np.isfinite(rows).all(axis=1) & (np.linalg.norm(rows[:, :3], axis=1) < _FARTHEST) & (tilts < _STEEPEST)
    usable &= evidence.corrections < 1
    return rows[near][usable[near]]


def _rate(values: np.ndarray, period: float) -> np.ndarray:
    """Over several steps, since a car's reference point follows its noisy position."""
    return gaussian_filter1d(np.gradient(values, period, axis=0), 3, axis=0)


class Rehearsal(Task):
    """A change and an upset strike just after an episode's first observation, so each episode also has the onset."""

    def __init__(
        self, name: str, robot: Robot, course: Any, count: int, seed: int, changes: np.ndarray, starts: np.ndarray
    ) -> None:
        """`changes` are rows of deviations and `starts` rows of `upsets`, to draw from."""
        near, constants = robot.near_course, robot.constants
        self._task = task = near(count, seed, course, constants) if near else robot_task(name, count, seed, constants)
        self.spec, self.count, self._starts = task.spec, count, starts
        self.couplings = task.couplings
        self._changed = task.world.robots[: round(_CHANGED_SHARE * count)]
        self._numbers, self._full = (
            numbers_of(self._changed),
            Alterations(robot.parameters, self._changed.dtype, changes),
        )
        self.ramp(1.0)

    def ramp(self, share: float) -> None:
        """Episodes from now on get this share of their change. At 0 they are the plain task's."""
        full, starts = self._full, self._starts if share else self._starts[:0]
        self._alterations = self._numbers, full.columns, full.scales**share, full.shifts * share, starts

    def seed(self, seed: int) -> None:
        self._task.seed(seed)

    def reset(self, which: np.ndarray | None = None) -> np.ndarray:
        which = np.ones(self.count, bool) if which is None else which
        observations = self._task.reset(which)
        _alter_all(which, self._changed, *self._alterations)
        return observations

    def step(self, actions: np.ndarray) -> Step:
        return self._task.step(actions)

    def snapshot(self) -> dict[str, np.ndarray]:
        return self._task.snapshot()

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        self._task.restore(snapshot)


@kernel
def _upset(robot: Any, start: np.ndarray) -> None:
    heading = about_z(euler_angles(quaternion(robot.attitude))[2])
    axes = axes_of(heading)
    store(robot.attitude, 0, product(heading, quaternion(start, state.ATTITUDE)))
    store(robot.position, 0, plus(vector(robot.position), to_world(axes, vector(start, state.POSITION))))
    store(robot.velocity, 0, plus(vector(robot.velocity), to_world(axes, vector(start, state.VELOCITY))))
    store(robot.rates, 0, plus(vector(robot.rates), vector(start, state.RATES)))


@kernel
def _alter_all(
    which: np.ndarray,
    robots: np.ndarray,
    numbers: np.ndarray,
    columns: np.ndarray,
    scales: np.ndarray,
    shifts: np.ndarray,
    starts: np.ndarray,
) -> None:
    for index in range(len(robots)):
        if which[index]:
            robot = robots[index]
            row = int(uniform(robot, 0.0, len(scales)))
            for place in range(len(columns)):
                numbers[index, columns[place]] = (
                    numbers[index, columns[place]] * scales[row, place] + shifts[row, place]
                )
            robot.delay = clamp(robot.delay, 0.0, LONGEST_DELAY)
            if len(starts) and uniform(robot, 0.0, 1.0) < _UPSET_SHARE:
                _upset(robot, starts[int(uniform(robot, 0.0, len(starts)))])
