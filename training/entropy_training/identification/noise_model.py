"""A model of the prediction errors themselves, which weights them as the logs deserve.

A real robot's errors are neither white nor of the simulator's size: torques are poorly known, and disturbances last.
So each axis of each part of the state gets an autoregressive model, and least squares is given its innovations.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_toeplitz
from scipy.signal import lfilter

from entropy_training.identification.least_squares import softened

_ORDER = 4  # blocks
_FLOOR = 0.05  # of the simulated sensors' noise: white noise that every log is taken to have, however smooth it is


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """A filter [channel, lag] that leaves white noise of unit variance."""

    filters: np.ndarray

    @classmethod
    def of(cls, residuals: np.ndarray, floor: float = _FLOOR) -> "NoiseModel":
        """Fit it to residuals [block, part, axis], by the Yule-Walker equations."""
        filters = []
        centred = residuals - np.median(residuals, axis=0)  # a bias is for the parameters to explain
        for channel in centred.reshape(len(residuals), -1).T:
            size = np.hypot(np.quantile(np.abs(channel), 0.9) / 1.645, floor)
            robust = size * softened(channel[None] / size)[0]
            lagged = np.correlate(np.pad(robust, (0, _ORDER)), robust) / len(robust)
            lagged[0] += floor**2
            weights = solve_toeplitz(lagged[:-1], lagged[1:])
            filters.append(np.append(1, -weights) / np.sqrt(lagged[0] - weights @ lagged[1:]))
        return cls(np.array(filters))

    @property
    def sigmas(self) -> np.ndarray:
        """The size of each channel's innovations, in the simulated sensors' noise."""
        return 1 / self.filters[:, 0]

    def __call__(self, residuals: np.ndarray) -> np.ndarray:
        """Whiten residuals [candidate, block, part, axis] in place."""
        for channel, weights in enumerate(self.filters):
            values = residuals[:, :, channel // 3, channel % 3]
            values[:] = lfilter(weights, 1, values)
        return residuals
