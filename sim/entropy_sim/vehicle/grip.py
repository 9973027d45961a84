"""Estimating the tyres' grip from how far the rear axle slips in bends. A racing car must know it before it slides."""

import math

import numpy as np

from entropy_sim.kernels import Record, kernel
from entropy_sim.vectors import clamp
from entropy_sim.vehicle import constants as c
from entropy_sim.vehicle.chassis import Chassis

ESTIMATE = np.dtype(
    [
        ("compliance", float),  # 1 over the coefficient of friction
        ("evidence", float),  # the sum of the squared cornering that it rests on, m^2/s^4
        *((name, float) for name in ("speed", "sideways", "turning", "slipping")),  # low-pass filtered
    ],
    align=True,
)
_FILTER = 0.1  # s
_LEAST_CORNERING = 1.0  # m/s^2. On a straight or at rest, sensor noise would pass for grip.
_FIRST_GRIP, _LEAST_GRIP, _MOST_GRIP = 0.9, 0.4, 1.2  # it never counts on more grip than training has
_FIRST_EVIDENCE, MOST_EVIDENCE = 50.0, 5000.0  # the most is that of 1.5 s in a hard bend


@kernel
def update_grip(car: Chassis, estimate: Record, forward: float, left: float, yaw_rate: float, seconds: float) -> None:
    """A step of recursive least squares, `seconds` after the last. It forgets only in bends.

    To begin again, set `evidence` to 0.
    """
    sideways = left - car.inertia[2] / (car.mass * car.front) * yaw_rate  # where the front tyres' force has no effect
    if not estimate.evidence:
        estimate.compliance, estimate.evidence = 1 / _FIRST_GRIP, _FIRST_EVIDENCE
        estimate.speed, estimate.sideways, estimate.turning, estimate.slipping = forward, sideways, 0.0, 0.0
    share = seconds / (_FILTER + seconds)
    estimate.speed += share * (forward - estimate.speed)
    estimate.sideways += share * (sideways - estimate.sideways)
    estimate.turning += share * (forward * yaw_rate - estimate.turning)
    load = c.GRAVITY + clamp((forward - estimate.speed) / _FILTER, -c.GRAVITY, c.GRAVITY) * car.height / car.front
    slip = (car.rear * yaw_rate - left) / max(forward, 1.0)
    estimate.slipping += share * (load * math.tanh(c.REAR_STIFFNESS * slip) - estimate.slipping)
    if abs(estimate.turning) < _LEAST_CORNERING:
        return
    cornering = estimate.turning + (sideways - estimate.sideways) / _FILTER
    estimate.evidence = min(estimate.evidence + cornering * cornering, MOST_EVIDENCE)
    step = cornering * (estimate.slipping - estimate.compliance * cornering) / max(estimate.evidence, cornering**2)
    estimate.compliance = clamp(estimate.compliance + step, 1 / _MOST_GRIP, 1 / _LEAST_GRIP)
