"""What the monitor reads of an OpenCat: each new IMU record, and the pace that is asked for."""

import numpy as np

from entropy_policies.senses import Senses
from entropy_sim.opencat.constants import JOINTS, REST, STAND
from entropy_sim.opencat.state import TARGETS
from entropy_sim.state import imu_and_joints

_TERMS = ("speed", "yaw_rate_size", "pitch", "imu_age")
_STAND = np.array(STAND)
_LYING = np.subtract(REST, STAND) / np.square(np.subtract(REST, STAND)).sum()  # 0 at the stand, and 1 at rest


class CatSenses(Senses):
    def _describe(self) -> None:
        self.layout = imu_and_joints(JOINTS)
        super()._describe()
        self._columns = [self.control.term_names.index(name) for name in (*_TERMS, "heading_error")]
        self.cues = (*_TERMS, "heading_error", "roll", "roll_size")

    def read_motion(self, before: np.ndarray, states: np.ndarray, commands: np.ndarray, elapsed: float) -> None:
        super().read_motion(before, states, commands, elapsed)
        self.active[:] = (states[:, TARGETS:] - _STAND) @ _LYING < 0.5

    def read_cues(self, states: np.ndarray, reference: object) -> None:
        cued = self.cued
        self.judged[:], cued[:, :5] = self.active, self.control.terms[:, self._columns]
        cued[:, 4], cued[:, 5] = np.abs(cued[:, 4]), -self._gravity(states)[:, 1]
        cued[:, 6] = np.abs(cued[:, 5])
