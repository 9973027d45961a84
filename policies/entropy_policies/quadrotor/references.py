"""The quadrotor's references: a setpoint for each period, reached by a smooth approach."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from entropy_policies.fence import BRAKING_TIME, Fence
from entropy_policies.quadrotor.control import Control
from entropy_policies.references import MATCHED_STEPS, References, Tracker, best_match
from entropy_sim import state
from entropy_sim.errors import InputError
from entropy_sim.faults import Fault
from entropy_sim.quadrotor.airframe import Airframe, airframe
from entropy_sim.quadrotor.constants import HOVER_POINT, PERIOD, REST_HEIGHT
from entropy_sim.references import course
from entropy_sim.references.course import Course, from_the_floor, resting_setpoint
from entropy_sim.references.curves import hover
from entropy_sim.references.feasibility import MIN_HEIGHT, PLANNED
from entropy_sim.references.files import describe_reference
from entropy_sim.references.paths import path_reference
from entropy_sim.references.reference import POSITION, SETPOINT_SIZE, VELOCITY, YAW, Reference

GEOFENCE = 1.5  # m


@dataclass(frozen=True)
class Trajectories(References[Reference]):
    default, still, knows_progress = course.DEFAULT_REFERENCE, "here", True
    kind = Reference

    absolute: bool = False  # do not shift a polynomial file to the hover point

    @cached_property
    def frame(self) -> Airframe:
        return airframe(self.constants)

    def load(self, name: str) -> Reference:
        return course.load_reference(name, self.absolute, self.frame)

    def plan(self, topic: str, poses: np.ndarray, target: np.ndarray) -> Reference:
        poses[poses[:, 2] <= 0, 2] = target[POSITION + 2]  # RViz draws its goals on the floor
        poses[np.isnan(poses[:, 3]), 3] = target[YAW]
        return path_reference(topic, poses, frame=self.frame)

    def duration(self, reference: Reference, faults: Sequence[Fault]) -> float:
        return from_the_floor(reference, self.frame).steps_with(faults) * PERIOD

    def describe(self, name: str) -> Mapping[str, object] | None:
        from entropy_sim.tracks.files import DEFAULT_TRACK, is_ambiguous, is_track  # only `inspect` needs them

        if name in course.BUILT_IN:
            return course.describe_built_in(name, self.frame)
        if name == DEFAULT_TRACK or (is_track(Path(name)) and not is_ambiguous(Path(name))):
            return None
        return describe_reference(name, self.absolute, self.frame)

    def points(self, reference: Reference) -> np.ndarray:
        return reference.setpoints[:, POSITION : POSITION + 3]

    def swept_points(self, reference: Reference) -> np.ndarray:
        return _swept_box(reference)

    def braking_time(self, speed: float) -> float:
        return float(_braking_time(speed))

    def fence(self, reference: Reference, sensed: np.ndarray, geofence: float, ceiling: float) -> Fence:
        return Fence.around(sensed, geofence or GEOFENCE, ceiling)

    def out_of_bounds(self, reference: Reference, sensed: np.ndarray, geofence: float, ceiling: float) -> str | None:
        bound = self.fence(reference, sensed, geofence, ceiling).breach(_swept_box(reference))
        if bound and reference.name != self.still:
            return f"{reference.name} goes beyond {bound}; move the robot, or set a larger geofence or ceiling"
        return None


def _braking_time(speeds: float | np.ndarray) -> np.ndarray:
    """The braking distance over the speed. It grows with the speed, from where the usual time no longer suffices."""
    return BRAKING_TIME * np.maximum(1.0, speeds / PLANNED.speed)


@lru_cache(1)
def _swept_box(reference: Reference) -> np.ndarray:
    """Two corners round the reference's points, and those that the driver looks ahead to."""
    positions, velocities = (reference.setpoints[:, first : first + 3] for first in (POSITION, VELOCITY))
    points = np.vstack([positions, positions + _braking_time(np.linalg.norm(velocities, axis=1))[:, None] * velocities])
    return np.array([points.min(axis=0), points.max(axis=0)])


class TrajectoryTracker(Tracker[Reference]):
    parts, at_rest = ("x", "y", "z", "yaw"), (0, 0, REST_HEIGHT, 1, *[0] * 9)
    course: Course

    def __init__(self, control: Control, reference: Reference) -> None:
        super().__init__(reference)
        self._control, self._setpoints, self.row = control, np.zeros((1, SETPOINT_SIZE)), 0

    def advance(self, states: np.ndarray, periods: int) -> np.ndarray:
        if self.begun:
            self.row += periods
        else:
            self.course, self.row, self.begun = self._begin(states), 0, True
        self._setpoints[0], self.scored = self.course.at(self.row), self.course.is_scored(self.row)
        self.finished = self.row >= self.course.steps
        return self._setpoints

    def signals(self) -> list[float]:
        setpoint = self._setpoints[0].tolist()
        return [*setpoint[POSITION : POSITION + 3], math.remainder(setpoint[YAW], math.tau)]

    def target(self) -> np.ndarray:
        """The setpoint of the reference being flown or approached."""
        if not self.begun:
            return resting_setpoint(np.array(HOVER_POINT), 0)
        return self.course.reference.at(max(0, self.row - self.course.approach_steps))

    def join(self, reference: Reference) -> None:
        self.course, self.row = Course(self.course.at(self.row), reference, self._control.frame), 0

    def approach_time(self) -> float:
        return self.course.approach_steps * PERIOD

    def seek(self, recorded: np.ndarray, times: np.ndarray) -> None:
        self.course = from_the_floor(self.first, self._control.frame)
        line = np.array([self.course.at(step) for step in range(self.course.steps + 2 * MATCHED_STEPS)])
        self.row = best_match(line[:, POSITION : POSITION + 3], recorded[:, :3], times / PERIOD)

    def _begin(self, states: np.ndarray) -> Course:
        position, yaw = states[0, state.POSITION : state.POSITION + 3], state.yaw(states[0])
        self._control.reset(self._control.frame.hover_speed if position[2] > MIN_HEIGHT else 0.0)
        self._control.landings.note_floor(states)
        start = resting_setpoint(position, yaw)
        try:
            return Course(start, self.take_next() or self.first, self._control.frame)
        except InputError as error:
            self.refusal = str(error)
            return Course(start, hover(tuple(position), yaw), self._control.frame)
