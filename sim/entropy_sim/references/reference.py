"""A reference: one setpoint for each control period. Kernels compile its column numbers in."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from typing_extensions import Self

from entropy_sim.errors import InputError
from entropy_sim.quadrotor.constants import PERIOD

# First column of each part of a setpoint. Vectors are in the world frame.
POSITION, VELOCITY, ACCELERATION, JERK, SNAP = 0, 3, 6, 9, 12
YAW, YAW_RATE, YAW_COS, YAW_SIN = 15, 16, 17, 18
SETPOINT_SIZE = 19

MAX_DURATION = 2 * 3600.0

# curve(times, order) gives that derivative of x, y, z and yaw, shaped [..., 4], as scipy's splines do.
Curve = Callable[[np.ndarray, int], np.ndarray]


def sample(curve: Curve, times: np.ndarray) -> np.ndarray:
    """The setpoints of a curve at these times."""
    derivatives = [curve(times, order) for order in range(5)]
    yaw, yaw_rate = derivatives[0][..., 3:], derivatives[1][..., 3:]
    return np.concatenate([part[..., :3] for part in derivatives] + [yaw, yaw_rate, np.cos(yaw), np.sin(yaw)], axis=-1)


@dataclass(frozen=True, eq=False)
class Reference:
    """Setpoints a period apart. After the last, it goes on from row `loop_from` or, without one, holds still."""

    name: str
    setpoints: np.ndarray
    loop_from: int | None = None

    @classmethod
    def from_curve(cls, name: str, curve: Curve, duration: float, loop_from: int | None = None) -> Self:
        if not 0 <= duration <= MAX_DURATION:
            raise InputError(f"{name}: lasts {duration:.0f} s, and a reference may last {MAX_DURATION:.0f} s at most")
        times = np.minimum(np.arange(np.ceil(duration / PERIOD - 1e-9) + 1) * PERIOD, duration)
        return cls(name, sample(curve, times), loop_from)

    @property
    def duration(self) -> float:
        return (len(self.setpoints) - 1) * PERIOD

    @property
    def length(self) -> float:
        """Metres flown in one pass."""
        return float(np.linalg.norm(np.diff(self.setpoints[:, POSITION : POSITION + 3], axis=0), axis=1).sum())

    def at(self, row: int) -> np.ndarray:
        last = len(self.setpoints) - 1
        if row > last and self.loop_from is not None:
            row = self.loop_from + (row - last) % (last - self.loop_from)
        return self.setpoints[min(row, last)]
