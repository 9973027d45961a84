"""A quadrotor's episodes: take off, approach a reference and fly it."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from entropy_policies.control import ControlStep
from entropy_policies.episodes import Episodes
from entropy_sim.errors import InputError
from entropy_sim.faults import Fault
from entropy_sim.kernels import kernel
from entropy_sim.quadrotor.airframe import Airframe, airframe
from entropy_sim.quadrotor.task import SCORING, reward
from entropy_sim.references.course import from_the_floor
from entropy_sim.references.curves import random_laps
from entropy_sim.references.reference import POSITION, SETPOINT_SIZE, Reference
from entropy_sim.vectors import minus, norm, vector

_CLEARANCES = (0.5, 1.5)  # m under a random lap's lowest point
_FURTHER = 50  # rows
_MOST_LAPS = 48  # making one takes as long as flying it


class TrajectoryEpisodes(Episodes):
    """One pass, scored after the approach. A crashed robot goes on adding to its error."""

    def __init__(self, control: ControlStep, reference: Reference, faults: Sequence[Fault] = ()) -> None:
        self._frame = airframe(control.constants)
        self._course = from_the_floor(reference, self._frame)
        self._setpoints = np.zeros((len(control.commands), SETPOINT_SIZE))
        super().__init__(control, self._course.steps_with(faults), faults)

    def reference(self, step: int) -> np.ndarray:
        self._setpoints[:] = self._course.at(step)
        return self._setpoints

    def before_motion(self, step: int) -> None:
        _measure(self._frame, self.now, self.world.robots, self._setpoints, step >= self._course.approach_steps)


class RandomTrajectories(Episodes):
    """Each robot flies a random lap."""

    def __init__(self, control: ControlStep, random: np.random.Generator, steps: int) -> None:
        super().__init__(control, steps)
        count, frame = min(len(self.now), _MOST_LAPS), airframe(control.constants)
        laps = random_laps.__wrapped__(count, int(random.integers(2**62)), frame)  # not to be cached
        heights = laps[:, :, POSITION + 2]
        heights += random.uniform(*_CLEARANCES, (count, 1)) - heights.min(axis=1, keepdims=True)
        approaches = [_approach(lap, frame) for lap in laps]
        self._rows = np.concatenate([laps.reshape(-1, SETPOINT_SIZE), *approaches])
        lap, lengths = laps.shape[1], np.array([len(approach) for approach in approaches])
        since = np.arange(steps)[:, None] - lengths
        self._order = np.where(since < 0, count * lap + lengths.cumsum() + since, np.arange(count) * lap + since % lap)
        self._order = self._order[:, np.arange(len(self.now)) % count]

    def reference(self, step: int) -> np.ndarray:
        return self._rows.take(self._order[step], axis=0)


def _approach(lap: np.ndarray, frame: Airframe) -> np.ndarray:
    """The setpoints from the floor to a lap. If they would leave the flight volume, the lap starts further on."""
    for _ in range(len(lap) // _FURTHER):
        with suppress(InputError):
            return from_the_floor(Reference("a random lap", lap), frame).approach
        lap[:] = np.roll(lap, -_FURTHER, axis=0)
    return from_the_floor(Reference("a random lap", lap), frame).approach


@kernel
def _measure(frame: Airframe, steps: np.ndarray, robots: np.ndarray, setpoints: np.ndarray, scored: bool) -> None:
    for index in range(len(robots)):
        now, robot = steps[index], robots[index]
        now.reward = 0.0 if robot.crashed else reward(frame, SCORING.rewards, robot, setpoints[index])
        now.error = norm(minus(vector(setpoints[index], POSITION), vector(robot.position)))
        now.speed, now.scored = norm(vector(robot.velocity)), scored
