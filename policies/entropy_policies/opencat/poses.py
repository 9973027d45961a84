"""Moving gently to a pose, and the controlled stop that is made of it."""

import math

import numpy as np

from entropy_sim.kernels import kernel
from entropy_sim.opencat.constants import REST
from entropy_sim.opencat.state import PERIOD, TARGETS
from entropy_sim.opencat.world import next_target, whole_degrees

GENTLE_STEP = math.radians(2)
_THERE = math.radians(0.5)
_HOLDING_STEPS, _SETTLING_STEPS = round(0.5 / PERIOD), round(0.2 / PERIOD)


@kernel
def ease(last: np.ndarray, pose: tuple[float, ...], command: np.ndarray) -> bool:
    """One step along the straight way to the pose. True if `last` was there already."""
    furthest = 0.0
    for joint in range(len(pose)):
        furthest = max(furthest, abs(pose[joint] - last[joint]))
    share = GENTLE_STEP / max(furthest, GENTLE_STEP)
    for joint in range(len(pose)):
        command[joint] = whole_degrees(last[joint] + share * (pose[joint] - last[joint]))
    return furthest < _THERE


@kernel
def drop(last: np.ndarray, command: np.ndarray) -> None:
    """Every joint towards REST, as fast as a frame allows. So low, it cannot tip over, and no servo need hold it."""
    for joint in range(len(REST)):
        command[joint] = next_target(joint, last[joint], REST[joint])


class LyingDown:
    """Hold still, then sink to REST. A driver holds one, so that it can stop without the policy node."""

    def __init__(self) -> None:
        self._pose, self._holding, self._settling = np.array(REST), 0, 0

    def begin(self, sensed: np.ndarray, settled: np.ndarray) -> None:
        targets = sensed[TARGETS:]
        self._pose = np.array(targets if np.isfinite(targets).all() else settled, float)
        self._holding, self._settling = _HOLDING_STEPS, _SETTLING_STEPS
        ease(self._pose, REST, self._pose.copy())  # loads the kernel, for a driver that tries its stop beforehand

    def command(self, sensed: np.ndarray) -> np.ndarray | None:
        """The angles for this period, or None once the robot lies. It ends whatever is sensed."""
        self._holding -= 1
        if self._holding < 0:
            self._settling -= ease(self._pose, REST, self._pose)
        return self._pose.copy() if self._settling >= 0 else None
