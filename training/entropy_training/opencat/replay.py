"""Simulated OpenCats that are given a bag's commands, and are corrected by its IMU records."""

from collections.abc import Iterator

import numpy as np

from entropy_sim.alterations import Alterations, numbers_of
from entropy_sim.kernels import kernel
from entropy_sim.opencat import parameters
from entropy_sim.opencat.body import euler_angles, turn
from entropy_sim.opencat.imu import read_imu, settle
from entropy_sim.opencat.state import ATTITUDE, IMU_AGE, TARGETS
from entropy_sim.rotations import quaternion, wrapped
from entropy_sim.vectors import minus, norm, store
from entropy_training.identification.dataset import Dataset

PARAMETERS = parameters.PARAMETERS.identifiable
# The fields of the record in which healthy robots differ. Their values in one robot are a member of an ensemble.
_FIELDS = ("torques", "trims", "friction", "mass", "head_mass", "top_speed", "lag", "delay", "anisotropy", "imu_bias")
# The right robot's residuals in roll, pitch and the turn between records: from contacts and the attitude filter.
_SIGMAS = np.radians([0.6, 0.55, 0.85])
# They grow by the tilt and its square times these, since a robot on two paws magnifies every difference.
_ROCKING, _TOPPLING = 0.06, 0.25
_STILL = np.radians(3)  # the most that a robot at rest turns between the records that are compared
_DIVERGED = 0.35  # rad of tilt between a simulated robot and the real one
_DROP_HEIGHT = 0.085  # m


class Replay:
    """A batch of robots on one dataset. `prior` holds the members that were drawn, as for any healthy robots."""

    def __init__(self, data: Dataset, count: int, seed: int) -> None:
        self._data, self._world = data, data.robot.open_world("batched", count, seed, (), data.constants)
        self._world.reset()
        self.robots, self._numbers = self._world.robots, numbers_of(self._world.robots)
        marked: np.ndarray = np.zeros(1, self.robots.dtype)
        marked[list(_FIELDS)] = 1
        self._columns, self._drawn = np.flatnonzero(numbers_of(marked)), self.robots.copy()
        self.sigmas = _SIGMAS  # rad, of the residuals that were yielded last
        self.prior = self._numbers[:, self._columns]

    def set_parameters(self, members: np.ndarray, changes: np.ndarray) -> None:
        """Give each robot a member's parameters, and then a row of deviations."""
        self._numbers[:, self._columns] = members
        Alterations(PARAMETERS, self.robots.dtype, changes).apply(self.robots, np.arange(len(members)))
        self.robots["inertia"] = self._drawn["inertia"] * (self.robots["mass"] / self._drawn["mass"])[:, None]

    def deviations(self, members: np.ndarray) -> np.ndarray:
        """Return [member, parameter], relative to the mean of the prior."""
        units = Alterations(PARAMETERS, self.robots.dtype, np.eye(len(PARAMETERS)))
        effects = np.log(units.scales) + units.shifts
        places = np.searchsorted(self._columns, units.columns[effects.argmax(axis=1)])
        values, nominal = members[:, places], self.prior.mean(axis=0)[places]
        factors = np.array([one.is_factor for one in PARAMETERS])
        return np.where(factors, np.log(np.abs(values / nominal)), (values - nominal) / effects.max(axis=1))

    def run(self, end: int | None = None) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each row with a new IMU record, and its residuals [robot, axis] in sigmas."""
        data, world, robots = self._data, self._world, self.robots
        robots["commands"], world.states[:] = data.commands[0], data.states[0]
        residuals, commands = np.zeros((len(robots), 3)), np.zeros((len(robots), data.commands.shape[1]))
        last: np.ndarray | None = None
        for row, sensed in enumerate(data.states[:end]):
            _correct(robots, sensed, data.gains[row], residuals)
            if data.weights[row].any() and not _repeats(sensed, last):
                last = sensed
                found = residuals + robots["rates"] * sensed[IMU_AGE]
                tilt = 2 * np.hypot(sensed[1], sensed[2])
                self.sigmas = np.hypot(_SIGMAS, tilt * (_ROCKING + _TOPPLING * tilt))
                yield row, np.nan_to_num(data.weights[row] * found / self.sigmas, nan=1e3)
            commands[:] = data.commands[row]
            world.step(commands)


def _repeats(sensed: np.ndarray, last: np.ndarray | None) -> bool:
    """Whether the robot lies still. It then gives the same residual at every record, which would outweigh the walk."""
    if last is None or not np.array_equal(sensed[TARGETS:], last[TARGETS:]):
        return False
    return bool(abs(sensed[:IMU_AGE] @ last[:IMU_AGE]) > np.cos(_STILL / 2))


@kernel
def _correct(robots: np.ndarray, sensed: np.ndarray, gain: float, residuals: np.ndarray) -> None:
    """Correct each heading in full, but not the tilt, which the legs set. A robot that has diverged is stood anew."""
    attitude = quaternion(sensed, ATTITUDE)
    for index in range(len(robots) if gain else 0):
        robot = robots[index]
        roll, pitch, yaw = minus(euler_angles(attitude), read_imu(robot))
        store(residuals[index], 0, (roll, pitch, wrapped(yaw)))
        turn(robot, yaw)
        if gain == 1 or norm((roll, pitch, 0.0)) > _DIVERGED:
            store(robot.attitude, 0, attitude)
            robot.position[2] = _DROP_HEIGHT
            robot.velocity[:] = robot.rates[:] = 0.0
            for joint in range(len(robot.angles)):
                robot.angles[joint] = sensed[TARGETS + joint]
            settle(robot)
            robot.ignored_yaw = robot.imu_bias[2]
        robot.crashed = False
