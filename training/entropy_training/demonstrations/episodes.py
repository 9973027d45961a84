"""A demonstration, and the steps left to its goal from each of its states."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from entropy_sim.task import TaskSpec

CLASSICAL = "classical"  # as a demonstrator, in place of a policy


class Outcome(Enum):
    GOOD = auto()  # to be imitated
    FAILED = auto()  # its last state is a failure
    UNKNOWN = auto()  # it only shows the dynamics


class Episode(NamedTuple):
    """Action i answers observation i. It is NaN where the record has a gap before the next observation."""

    observations: np.ndarray
    actions: np.ndarray
    outcome: Outcome


class Tube(NamedTuple):
    """The goal of a tracking task: each error within its radius, for `dwell` steps in a row."""

    radii: dict[str, float]  # by the name of an observation, or of a vector's three without their axis
    dwell: int

    def holds(self, spec: TaskSpec, observations: np.ndarray) -> np.ndarray:
        """Whether each observation is within every radius."""
        inside = np.ones(len(observations), bool)
        for columns, radius in self.parts(spec):
            inside &= np.linalg.norm(observations[:, columns], axis=1) < radius
        return inside

    def parts(self, spec: TaskSpec) -> Iterator[tuple[list[bool], float]]:
        """Each radius, after a mask of the observations that it bounds."""
        for name, radius in self.radii.items():
            names = (name, *(f"{name}_{axis}" for axis in "xyz"))
            yield [channel.name in names for channel in spec.observations], radius


TUBES = {
    "vehicle": Tube({"lateral_error": 0.08, "lateral_error_rate": 0.4}, dwell=5),
    "quadrotor": Tube({"position_error": 0.05, "velocity_error": 0.3}, dwell=10),
    "opencat": Tube({"roll": 0.1, "pitch": 0.1}, dwell=10),
}
TUBES["quadrotor-rates"] = TUBES["quadrotor"]


def steps_left(spec: TaskSpec, episode: Episode, failure_steps: int) -> np.ndarray:
    """For each state: 0 at the goal, infinite in the last steps of a failure, and NaN where the record does not tell.

    Without a tube, the goal is the last state of a good episode.
    """
    rows = np.arange(len(episode.observations), dtype=float)
    left, inside = np.full(len(rows), np.nan), np.zeros(len(rows), bool)
    if tube := TUBES.get(spec.name):
        inside = tube.holds(spec, episode.observations)
    if episode.outcome is Outcome.FAILED:
        left[-failure_steps:] = np.inf
        left[inside] = 0  # without these, a few good episodes are told from the failures by their speed or their bends
    elif episode.outcome is Outcome.GOOD and not tube:
        left = rows[::-1]
    elif episode.outcome is Outcome.GOOD and tube and len(rows) >= tube.dwell:
        settled = np.asarray(sliding_window_view(inside, tube.dwell).all(axis=1))
        arrivals = np.where(settled, rows[: len(settled)], np.nan)
        left[: len(settled)] = np.fmin.accumulate(arrivals[::-1])[::-1] - rows[: len(settled)]
    return left
