"""Quadrotors take off, approach a random lap and fly it."""

from contextlib import suppress

import numpy as np

from entropy_policies.heads import SURPRISE
from entropy_policies.policy import Policy
from entropy_policies.quadrotor.control import LIMITS, Control
from entropy_policies.quadrotor.rates_control import RatesControl
from entropy_sim.errors import InputError
from entropy_sim.references.course import from_the_floor
from entropy_sim.references.curves import random_laps
from entropy_sim.references.reference import POSITION, SETPOINT_SIZE, Reference
from entropy_training.calibration.trials import Trial

_CLEARANCES = (0.5, 1.5)  # m under a lap's lowest point
_FURTHER = 50  # rows


class Flights(Trial):
    kind = Control
    spec, worlds, fixed = kind.spec, kind.worlds, LIMITS
    seconds = 30.0
    watched = (SURPRISE, "tracking_error_m", "rate_error_radps")
    predicted = tuple(f"{name}_error_{axis}" for name in ("velocity", "rate") for axis in "xyz")
    smoothing_s, settling_s = 0.1, 1.5  # the floor's push would be a surprise
    lessons, onset = ("motor=0.6", "latency=0.05", "push=2.5"), 5.0

    def _control(self, policy: Policy, count: int, monitored: bool) -> Control:
        return self.kind(policy, count, monitored)

    def _begin(self, count: int) -> None:
        laps = random_laps.__wrapped__(count, self._draw_seed())  # not to be cached
        heights = laps[:, :, POSITION + 2]
        heights += self._random.uniform(*_CLEARANCES, (count, 1)) - heights.min(axis=1, keepdims=True)
        approaches = [_approach(lap) for lap in laps]
        self._rows = np.concatenate([laps.reshape(-1, SETPOINT_SIZE), *approaches])
        lap, lengths = laps.shape[1], np.array([len(approach) for approach in approaches])
        since = np.arange(self.steps)[:, None] - lengths
        self._order = np.where(since < 0, count * lap + lengths.cumsum() + since, np.arange(count) * lap + since % lap)

    def command(self, step: int, states: np.ndarray) -> np.ndarray:
        return self.control.step(states, self._rows.take(self._order[step], axis=0))


class RatesFlights(Flights):
    kind = RatesControl
    spec, worlds = kind.spec, kind.worlds


def _approach(lap: np.ndarray) -> np.ndarray:
    """Where the run-up would leave the flight volume, the lap is changed to start further on."""
    for _ in range(len(lap) // _FURTHER):
        with suppress(InputError):
            return from_the_floor(Reference("a random lap", lap)).approach
        lap[:] = np.roll(lap, -_FURTHER, axis=0)
    return from_the_floor(Reference("a random lap", lap)).approach
