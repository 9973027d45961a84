"""One quadrotor's control step in time: a stamped state in; a command, signals and a mode out."""

import math

import numpy as np

from entropy_policies.pilot import PacedPilot
from entropy_policies.policy import Policy
from entropy_policies.quadrotor.control import Control
from entropy_sim import state
from entropy_sim.errors import InputError
from entropy_sim.quadrotor.constants import HOVER_POINT, REST_HEIGHT
from entropy_sim.references.course import Course, resting_setpoint
from entropy_sim.references.curves import hover
from entropy_sim.references.feasibility import MIN_HEIGHT
from entropy_sim.references.reference import POSITION, SETPOINT_SIZE, YAW, Reference
from entropy_sim.robot_constants import STOCK, Constants


class Pilot(PacedPilot[Control]):
    def __init__(
        self,
        policy: Policy | None,
        reference: Reference,
        monitored: bool = True,
        kind: type[Control] = Control,
        constants: Constants = STOCK,
    ) -> None:
        super().__init__(kind(policy, 1, monitored, constants=constants), ("x", "y", "z", "yaw"))
        self._default_reference = reference
        self._next_reference: Reference | None = None
        self._setpoints = np.zeros((1, SETPOINT_SIZE))
        self._warm_up(policy.name if policy else "the geometric controller", [0, 0, REST_HEIGHT, 1, *[0] * 9])

    def reset(self) -> None:
        super().reset()
        self._course: Course | None = None
        self._row = 0

    def follow(self, reference: Reference) -> None:
        """Leave the present reference smoothly for this one, or fly it first if no episode has begun."""
        if self._course is None:
            self._next_reference = reference
        else:
            self._course, self._row = Course(self._course.at(self._row), reference), 0

    def target(self) -> np.ndarray:
        """The setpoint of the reference being flown or approached."""
        if self._course is None:
            return resting_setpoint(np.array(HOVER_POINT), 0)
        return self._course.reference.at(max(0, self._row - self._course.approach_steps))

    def _advance(self, periods: int) -> None:
        if self._course is None:
            self._course = self._begin(self._states[0])
        else:
            self._row += periods
        self._setpoints[0], self.scored = self._course.at(self._row), self._course.is_scored(self._row)
        self.finished = self._row >= self._course.steps
        self.control.step(self._states, self._setpoints, self.pacer.interval, self._invalid_states)

    def _reference_signals(self) -> list[float]:
        setpoint = self._setpoints[0].tolist()
        return [*setpoint[POSITION : POSITION + 3], math.remainder(setpoint[YAW], math.tau)]

    def _begin(self, sensed: np.ndarray) -> Course:
        position, yaw = sensed[state.POSITION : state.POSITION + 3], state.yaw(sensed)
        self.control.reset(self.control.frame.hover_speed if position[2] > MIN_HEIGHT else 0.0)
        self.control.landings.note_floor(sensed[None])
        reference, self._next_reference = self._next_reference or self._default_reference, None
        start = resting_setpoint(position, yaw)
        try:
            return Course(start, reference)
        except InputError as error:
            self.refusal = str(error)
            return Course(start, hover(tuple(position), yaw))
