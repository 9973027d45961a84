"""Piecewise polynomials of degree seven in x, y, z and yaw, as a Crazyflie flies them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.polynomial.polynomial import Polynomial, polyder

from entropy_sim.quadrotor.constants import PERIOD
from entropy_sim.references.reference import Reference

POWERS = 8
BRIDGE_TIME = 3.0

# From 0 to 1, with no velocity, acceleration or jerk at either end.
_SMOOTH_STEP = Polynomial([0, 0, 0, 0, 35, -84, 70, -20])


@dataclass(frozen=True)
class Pieces:
    """Polynomials flown in turn. Coefficients are [power, piece, axis], in the time since the piece began."""

    durations: np.ndarray
    coefficients: np.ndarray

    def evaluate(self, pieces: np.ndarray, elapsed: np.ndarray, order: int) -> np.ndarray:
        values = np.zeros((*elapsed.shape, 4))
        for coefficient in polyder(self.coefficients, order)[::-1]:
            values = values * elapsed[..., None] + coefficient[pieces]
        return values

    def __call__(self, times: np.ndarray, order: int) -> np.ndarray:
        starts = np.append(0.0, self.durations[:-1].cumsum())
        pieces = np.searchsorted(starts, times, side="right") - 1
        return self.evaluate(pieces, times - starts[pieces], order)

    def jumps(self, order: int) -> np.ndarray:
        """The step in this derivative at each joint."""
        before = np.arange(len(self.durations) - 1)
        ends = self.evaluate(before, self.durations[:-1], order)
        return self.evaluate(before + 1, np.zeros(len(before)), order) - ends

    def reference(self, name: str, bridged_joints: Sequence[int] = ()) -> Reference:
        """The flight, with the step in position at each of these joints spread over BRIDGE_TIME."""
        ends = self.durations.cumsum()
        steps = self.jumps(0) * (1, 1, 1, 0)
        span = min(BRIDGE_TIME, ends[-1])

        def curve(times: np.ndarray, order: int) -> np.ndarray:
            values = self(times, order)
            for joint in bridged_joints:
                start = np.clip(ends[joint] - span / 2, 0, ends[-1] - span)
                near = (start <= times) & (times <= start + span)
                share = _SMOOTH_STEP.deriv(order)((times[near] - start) / span) / span**order
                if order == 0:
                    share -= times[near] >= ends[joint]
                values[near] += share[:, None] * steps[joint]
            return values

        return Reference.from_curve(name, curve, ends[-1])


def through_points(times: np.ndarray, points: np.ndarray, stops: np.ndarray) -> Pieces:
    """Reach each point at its time: at rest where it `stops`, as both ends must, and on a quintic spline between."""
    if len(points) == 1:
        return through_points(np.array([0.0, PERIOD]), points.repeat(2, axis=0), stops.repeat(2))
    # Position to jerk, where each piece starts and ends. A spline's jerk at a stop must not carry into a hold.
    states = np.zeros((2, 4, len(points) - 1, 4))
    states[:, 0] = points[:-1], points[1:]
    for first, last in pairwise(np.flatnonzero(stops)):
        if last > first + 1:
            from scipy.interpolate import make_interp_spline

            run, rest = slice(first, last + 1), [(order, np.zeros(4)) for order in (1, 2)]
            spline = make_interp_spline(times[run], points[run], k=5, bc_type=(rest, rest))
            rates = np.array([spline(times[run], order) for order in (1, 2, 3)])
            states[:, 1:, first:last] = rates[:, :-1], rates[:, 1:]
    durations = np.diff(times)
    scales = (durations ** np.arange(POWERS)[:, None])[..., None]
    # Each row gives one derivative, at one end, of a polynomial that lasts a unit of time.
    conditions = [
        [math.perm(power, order) * end ** max(power - order, 0) for power in range(POWERS)]
        for end in (0, 1)
        for order in range(4)
    ]
    ends = np.concatenate(states * scales[:4])
    return Pieces(durations, np.linalg.solve(conditions, ends.reshape(POWERS, -1)).reshape(ends.shape) / scales)
