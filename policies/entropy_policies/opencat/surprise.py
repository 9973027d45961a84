"""The OpenCat's `surprise` signal: the prediction error of each new IMU record, which comes with one state in five.

How well a record can be predicted depends on the step: a skidding turn rocks the robot at random, and a stand does not.
So its dynamics head gives an interval for roll and pitch, a standard deviation to either side of their means.
"""

import math

import numpy as np

from entropy_policies.metadata import Heads
from entropy_sim.kernels import Record, kernel
from entropy_sim.opencat.interface import SPEC, side
from entropy_sim.opencat.state import IMU_AGE

ROLL = [channel.name for channel in SPEC.observations].index("roll")
PITCH = ROLL + 1
COLUMNS = (ROLL, PITCH) * 2  # of the prediction: the lower ends, and then the upper
MEMORY = np.dtype(
    [("foreseen", bool), ("ends", float, 4), *((name, float) for name in ("side", "age", "energy", "noise"))],
    align=True,
)
VERSION = 2  # of heads that were fitted to the firmware's attitude filter. Version 1 knew an ideal IMU.
_FILTER_ERROR = math.radians(2)  # in a trot
_NOISE_SMOOTHING = 0.1
_MEAN_SIZE = math.sqrt(2 / math.pi)  # of a standard normal number


def gives_intervals(heads: Heads | None) -> bool:
    """Whether the dynamics head predicts intervals, and not points as other robots' do."""
    return heads is not None and tuple(scale.column for scale in heads.scales) == COLUMNS


def unmodelled_spread(heads: Heads) -> float:
    """The error of a record that the head's intervals leave out, in radians."""
    return _FILTER_ERROR if heads.version < VERSION else 0.0


@kernel
def _error(value: float, low: float, high: float, unmodelled: float) -> float:
    return (value - (low + high) / 2) / math.hypot((high - low) / 2, unmodelled)


@kernel
def judge(
    memory: Record, gait: Record, sensed: np.ndarray, observation: np.ndarray, smoothing: float, unmodelled: float
) -> None:
    """`energy` is the smoothed square of each new record's error, in standard deviations."""
    if memory.foreseen and sensed[IMU_AGE] < memory.age:
        roll = _error(memory.side * side(gait) * observation[ROLL], memory.ends[0], memory.ends[2], unmodelled)
        pitch = _error(observation[PITCH], memory.ends[1], memory.ends[3], unmodelled)
        memory.energy += smoothing * ((roll * roll + pitch * pitch) / 2 - memory.energy)
        memory.noise += _NOISE_SMOOTHING * ((abs(roll) + abs(pitch)) / (2 * _MEAN_SIZE) - memory.noise)


@kernel
def expect(memory: Record, gait: Record, sensed: np.ndarray, prediction: np.ndarray) -> None:
    memory.foreseen, memory.side, memory.age = True, side(gait), sensed[IMU_AGE]
    for end in range(len(COLUMNS)):
        memory.ends[end] = prediction[end]
