"""Open-loop predictions: from a logged state, with the logged commands, to a horizon."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from entropy_sim import state
from entropy_sim.alterations import Alterations
from entropy_sim.errors import InputError
from entropy_sim.parameters import Parameter
from entropy_sim.robot_constants import Constants
from entropy_training.identification.dataset import Dataset, rotations, world_velocities
from entropy_training.identification.predictor import Predictor, open_replay

_STRIDE = 0.1  # seconds between the starts of predictions
_MOST = 4000  # predictions. In longer logs they start farther apart.
_DIVERGED = 1e3  # m


class Paths(NamedTuple):
    """Motion over each prediction, as [step, prediction, ...]. Positions are relative to its start."""

    positions: np.ndarray
    attitudes: np.ndarray


class Forecast:
    """The predictions of one robot over some logs.

    Args:
        datasets: The logs. Only what comes before a prediction's start sets the simulated robot's state.
        values: The robot's parameters, as in a robot config.

    Attributes:
        starts: The row at which each prediction starts, counted through all the logs.
        logs: The index of its log.
        measured: What the robot did.
    """

    def __init__(self, datasets: Sequence[Dataset], values: Constants) -> None:
        self._robot = robot = datasets[0].robot
        self.steps = steps = max(1, round(robot.identification.horizon_s / robot.period))
        broken = np.cumsum(~np.concatenate([data.weights.any(axis=1) for data in datasets]))
        starts = np.flatnonzero(broken[steps:] == broken[:-steps])
        if not len(starts):
            names = ", ".join(data.name for data in datasets[:3])
            raise InputError(f"{names}: no usable stretch lasts {steps * robot.period:g} s")
        self.starts = starts[:: max(1, round(_STRIDE / robot.period), math.ceil(len(starts) / _MOST))]
        self.logs = np.searchsorted(np.cumsum([len(data.states) for data in datasets]), self.starts, "right")
        predictor = Predictor([data._replace(constants=values) for data in datasets], ())
        self._records, self._world = predictor.snapshots(self.starts), open_replay(robot, len(self.starts), values)
        rows = self.starts + np.arange(steps + 1)[:, None]
        self._states, self._commands = predictor.states[rows], predictor.commands[rows]
        if robot.state is not state.ODOMETRY:
            return
        positions = self._states[..., state.ODOMETRY.position]
        self.measured = Paths(positions - positions[0], self._states[..., state.ODOMETRY.attitude])
        attitudes = rotations(predictor.states[:, state.ODOMETRY.attitude])
        self._rates = (attitudes[:-1].inv() * attitudes[1:]).as_rotvec()[rows[:-1]] / robot.period

    def predict(self, given_attitude: bool, changes: Sequence[tuple[Parameter, float]] = ()) -> Paths:
        """Predict every step, perhaps with the logged attitude, and with deviations of some parameters."""
        robots, count = self._world.robots, len(self.starts)
        robots[:] = self._records
        deviations = np.tile([size for _, size in changes], (count, 1))
        Alterations([one for one, _ in changes], robots.dtype, deviations).apply(robots, np.arange(count))
        paths = Paths(*(part.copy() for part in self.measured))
        for step in range(self.steps):
            if given_attitude:
                robots["attitude"], robots["rates"] = self.measured.attitudes[step], self._rates[step]
            self._world.step(self._commands[step])
            paths.positions[step + 1] = robots["position"] - self._records["position"]
            paths.attitudes[step + 1] = robots["attitude"]
        return paths

    def joint_misses(self) -> tuple[np.ndarray, np.ndarray]:
        """Without odometry: the joints' errors [prediction, joint] at the horizon, and how far they moved."""
        self._world.robots[:] = self._records
        for commands in self._commands[:-1]:
            self._world.step(commands)
        positions = self._states[..., state.JOINT_TARGETS :][..., : len(self._robot.state.joints)]
        return positions[-1] - self._world.robots["angles"], positions[-1] - positions[0]

    def misses(self, paths: Paths) -> np.ndarray:
        """The measured position at the horizon less the predicted one, as [prediction, axis] in metres."""
        found = np.nan_to_num(self.measured.positions[-1] - paths.positions[-1], nan=_DIVERGED)
        return found.clip(-_DIVERGED, _DIVERGED)

    def angles(self, paths: Paths) -> np.ndarray:
        """The angle between the measured and the predicted attitude at the horizon, in radians."""
        cosines = np.abs((self.measured.attitudes[-1] * paths.attitudes[-1]).sum(axis=1))
        return 2 * np.arccos(np.nan_to_num(cosines).clip(max=1))

    def coasting(self) -> Paths:
        """The prediction that needs no model: constant velocity, and constant attitude."""
        seconds = np.arange(self.steps + 1)[:, None, None] * self._robot.period
        attitudes = np.broadcast_to(self.measured.attitudes[0], self.measured.attitudes.shape)
        return Paths(seconds * world_velocities(self._states[0]), attitudes)


def rms(errors: np.ndarray) -> float:
    """Of numbers, or of the lengths of vectors."""
    return math.sqrt(np.square(errors).sum() / len(errors))
