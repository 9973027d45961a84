"""One quadrotor's control step in time: a stamped state in; a command, signals and a mode out."""

import math
import statistics
import time
from collections.abc import Sequence

import numpy as np

from entropy_policies.bags.layout import Source
from entropy_policies.pacer import Pacer
from entropy_policies.policy import Policy
from entropy_policies.quadrotor.control import Control
from entropy_sim.errors import InputError
from entropy_sim.quadrotor import state
from entropy_sim.quadrotor.constants import HOVER_POINT, PERIOD, REST_HEIGHT
from entropy_sim.quadrotor.forces import HOVER_SPEED
from entropy_sim.references.course import Course, resting_setpoint
from entropy_sim.references.curves import hover
from entropy_sim.references.feasibility import MIN_HEIGHT
from entropy_sim.references.reference import POSITION, SETPOINT_SIZE, YAW, Reference

_WARM_UP_STEPS = 9


class Pilot:
    """`command`, `source` and `signals()` describe the last state that `step` accepted."""

    def __init__(self, policy: Policy, reference: Reference, monitored: bool = True) -> None:
        self.control = Control(policy, 1, monitored)
        self.signal_names = (
            "mode",
            *self.control.monitor.names,
            *(f"reference_{part}" for part in "xyz"),
            "reference_yaw",
        )
        self.command = self.control.commands[0]
        self.pacer = Pacer(PERIOD)
        self.problem: str | None = None  # with the last state, if it was refused
        self.refusal: str | None = None  # of a reference that could not be reached from where the robot was
        self.scored = False
        self._default_reference = reference
        self._next_reference: Reference | None = None
        self._states, self._setpoints = np.zeros((1, state.STATE_SIZE)), np.zeros((1, SETPOINT_SIZE))
        self.reset()
        self._warm_up(policy.name)

    @property
    def source(self) -> Source:
        return Source.FALLBACK if self.control.monitor.fallback[0] else Source.POLICY

    def reset(self) -> None:
        """Forget the episode. The next state begins another."""
        self._course: Course | None = None
        self._row = self._invalid_states = 0
        self.pacer.reset()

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

    def step(self, sensed: Sequence[float], stamp_ns: int) -> bool:
        """Whether this state gets a command. One that is invalid, repeated or not yet due gets none."""
        self.problem = state.flaw(sensed)
        if self.problem:
            self._invalid_states += 1
            return False
        if self.pacer.jumped_back(stamp_ns):
            self.reset()
        periods = self.pacer.periods_passed(stamp_ns)
        if not periods:
            return False
        self._states[0] = sensed
        if self._course is None:
            self._course = self._begin(self._states[0])
        else:
            self._row += periods
        self._setpoints[0], self.scored = self._course.at(self._row), self._course.is_scored(self._row)
        self.control.step(self._states, self._setpoints, self.pacer.interval, self._invalid_states)
        self._invalid_states = 0
        return True

    def signals(self) -> list[float]:
        """In the order of `signal_names`."""
        monitor, setpoint = self.control.monitor, self._setpoints[0].tolist()
        reference = [*setpoint[POSITION : POSITION + 3], math.remainder(setpoint[YAW], math.tau)]
        return [float(monitor.fallback[0]), *monitor.signals[0].tolist(), *reference]

    def _begin(self, sensed: np.ndarray) -> Course:
        position, yaw = sensed[state.POSITION : state.POSITION + 3], state.yaw(sensed)
        self.control.reset(HOVER_SPEED if position[2] > MIN_HEIGHT else 0.0)
        reference, self._next_reference = self._next_reference or self._default_reference, None
        start = resting_setpoint(position, yaw)
        try:
            return Course(start, reference)
        except InputError as error:
            self.refusal = str(error)
            return Course(start, hover(tuple(position), yaw))

    def _warm_up(self, name: str) -> None:
        """Pay for every first call now, and refuse an actor that could not keep up."""
        durations = []
        for step in range(_WARM_UP_STEPS):
            began = time.perf_counter()
            self.step([0, 0, REST_HEIGHT, 1, *[0] * 9], round(step * PERIOD * 1e9))
            durations.append(time.perf_counter() - began)
        if self.refusal:
            raise InputError(self.refusal)
        if (typical := statistics.median(durations)) > PERIOD:
            raise InputError(f"{name}: too slow: a step takes {1e3 * typical:.1f} ms of a {1e3 * PERIOD:.0f} ms period")
        self.reset()
