"""Simulated OpenCats that are given a bag's commands. A build is a row of the record's fields that robots differ in."""

from collections.abc import Iterator

import numpy as np

from entropy_sim.alterations import Alterations, numbers_of
from entropy_sim.opencat.state import IMU_AGE, TARGETS
from entropy_sim.opencat.task import make_world
from entropy_training.improvement.corrections import correct_bittles
from entropy_training.improvement.evidence import Evidence
from entropy_training.improvement.opencat.robot import PARAMETERS

_FIELDS = ("torques", "trims", "friction", "mass", "head_mass", "top_speed", "lag", "delay", "anisotropy", "imu_bias")
# By which the right robot misses roll, pitch and the turn between records: what contacts and the attitude filter add.
SPREADS = np.radians([0.6, 0.55, 0.85])
# And by the tilt and its square times these, since a robot on two paws magnifies every difference.
_ROCKING, _TOPPLING = 0.06, 0.25
_STILL = np.radians(3)  # the most that a robot at rest turns between the records that are compared


class Replay:
    def __init__(self, evidence: Evidence, count: int, seed: int) -> None:
        """Its robots are drawn as sound ones are."""
        self._evidence, self._world = evidence, make_world("batched", count, seed)
        self._world.reset()
        self.robots, self._numbers = self._world.robots, numbers_of(self._world.robots)
        marked = np.zeros(1, self.robots.dtype)
        marked[list(_FIELDS)] = 1
        self._columns, self._drawn = np.flatnonzero(numbers_of(marked)), self.robots.copy()
        self.drawn_builds = self._numbers[:, self._columns]

    def equip(self, builds: np.ndarray, changes: np.ndarray) -> None:
        """`changes` has a row of deviations for each robot."""
        self._numbers[:, self._columns] = builds
        Alterations(PARAMETERS, self.robots.dtype, changes).apply(self.robots, np.arange(len(builds)))
        self.robots["inertia"] = self._drawn["inertia"] * (self.robots["mass"] / self._drawn["mass"])[:, None]

    def deviations(self, builds: np.ndarray) -> np.ndarray:
        """[build, parameter], against the mean of the drawn robots."""
        units = Alterations(PARAMETERS, self.robots.dtype, np.eye(len(PARAMETERS)))
        effects = np.log(units.scales) + units.shifts
        places = np.searchsorted(self._columns, units.columns[effects.argmax(axis=1)])
        values, nominal = builds[:, places], self.drawn_builds.mean(axis=0)[places]
        factors = np.array([one.is_factor for one in PARAMETERS])
        return np.where(factors, np.log(np.abs(values / nominal)), (values - nominal) / effects.max(axis=1))

    def run(self, end: int | None = None) -> Iterator[tuple[int, np.ndarray]]:
        """Yields each row with a new record, and its misses [robot, axis] in spreads. `equip` the robots first."""
        evidence, world, robots = self._evidence, self._world, self.robots
        robots["commands"], world.states[:] = evidence.commands[0], evidence.states[0]
        misses, commands = np.zeros((len(robots), 1, 3)), np.zeros((len(robots), evidence.commands.shape[1]))
        last: np.ndarray | None = None
        for row, sensed in enumerate(evidence.states[:end]):
            correct_bittles(robots, sensed, evidence.corrections[row], misses)
            if evidence.weights[row].any() and not _repeats(sensed, last):
                last = sensed
                found = misses[:, 0] + robots["rates"] * sensed[IMU_AGE]
                tilt = 2 * np.hypot(sensed[1], sensed[2])
                spreads = np.hypot(SPREADS, tilt * (_ROCKING + _TOPPLING * tilt))
                yield row, np.nan_to_num(evidence.weights[row] * found / spreads, nan=1e3)
            commands[:] = evidence.commands[row]
            world.step(commands)


def _repeats(sensed: np.ndarray, last: np.ndarray | None) -> bool:
    """A robot that lies still gives the same miss at every record. Counted each time, it would outvote the walk."""
    if last is None or not np.array_equal(sensed[TARGETS:], last[TARGETS:]):
        return False
    return bool(abs(sensed[:IMU_AGE] @ last[:IMU_AGE]) > np.cos(_STILL / 2))
