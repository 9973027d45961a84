"""One robot's control step in time: a stamped state in; a command, signals and a mode out."""

import math
import statistics
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, TypeVar

import numpy as np

from entropy_policies.bags.layout import STOPPING_MODE, Source
from entropy_policies.control import MonitoredControl
from entropy_policies.pacer import Pacer
from entropy_sim import state
from entropy_sim.errors import InputError

_WARM_UP_STEPS = 9

ControlType = TypeVar("ControlType", bound=MonitoredControl)


class PacedPilot(ABC, Generic[ControlType]):
    """`command`, `source` and `signals()` describe the last state that `step` accepted."""

    flaw = staticmethod(state.flaw)  # why a state cannot be used

    def __init__(self, control: ControlType, reference_parts: Sequence[str]) -> None:
        self.control = control
        self.signal_names = ("mode", *control.monitor.names, *(f"reference_{part}" for part in reference_parts))
        self.command = control.commands[0]
        self.pacer = Pacer(control.period)
        self.problem: str | None = None  # with the last state, if it was refused
        self.refusal: str | None = None  # of a reference that could not be reached from where the robot was
        self.scored = False
        self.top_speed = math.inf  # m/s: the most that a car's base is sent
        self._states = np.zeros((1, state.STATE_SIZE))
        self.reset()

    @property
    def source(self) -> Source:
        return Source.FALLBACK if self.control.monitor.fallback[0] else Source.POLICY

    def reset(self) -> None:
        """Forget the episode. The next state begins another."""
        self._invalid_states = 0
        self.finished = False  # whether one pass of the reference is over
        self.pacer.reset()

    def restart(self) -> None:
        """As `reset`, for a robot that is back at its start."""
        self.reset()

    def step(self, sensed: Sequence[float], stamp_ns: int) -> bool:
        """Whether this state gets a command. One that is invalid, repeated or not yet due gets none."""
        self.problem = self.flaw(sensed)
        if self.problem:
            self._invalid_states += 1
            return False
        if self.pacer.jumped_back(stamp_ns):
            self.reset()
        periods = self.pacer.periods_passed(stamp_ns)
        if not periods:
            return False
        self._states[0] = sensed
        if periods > 1:
            self.control.drop_chunk()
        self._advance(periods)
        self._invalid_states = 0
        return True

    def signals(self) -> list[float]:
        """In the order of `signal_names`."""
        monitor = self.control.monitor
        mode = STOPPING_MODE if monitor.stopping[0] else float(monitor.fallback[0])
        return [mode, *monitor.signals[0].tolist(), *self._reference_signals()]

    @abstractmethod
    def _advance(self, periods: int) -> None:
        """Step the control on `_states`, this many periods after its last step."""

    @abstractmethod
    def _reference_signals(self) -> list[float]: ...

    def _warm_up(self, name: str, at_rest: Sequence[float]) -> None:
        """Pay for every first call now, and refuse an actor that could not keep up."""
        durations, period = [], self.control.period
        for step in range(_WARM_UP_STEPS):
            self.control.drop_chunk()  # the slowest step is one that plans
            began = time.perf_counter()
            self.step(at_rest, round(step * period * 1e9))
            durations.append(time.perf_counter() - began)
        if self.refusal:
            raise InputError(self.refusal)
        if (typical := statistics.median(durations)) > period:
            raise InputError(f"{name}: too slow: a step takes {1e3 * typical:.1f} ms of a {1e3 * period:.0f} ms period")
        self.reset()
