"""One Bittle in PyBullet, with servos and an IMU but no firmware."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from entropy_sim.fault_schedule import FaultSchedule
from entropy_sim.faults import Fault
from entropy_sim.opencat import constants as c
from entropy_sim.opencat.body import tilt
from entropy_sim.opencat.bullet_world import SUBSTEP, BulletWorld
from entropy_sim.opencat.imu import read_imu
from entropy_sim.opencat.parameters import PARAMETERS
from entropy_sim.opencat.state import PERIOD
from entropy_sim.opencat.world import engage
from entropy_sim.worlds.injection import Changes, fault_changes


class BulletBody:
    """A body that a firmware emulator drives at its own pace. It starts limp, in REST."""

    def __init__(self, seed: int, faults: Sequence[Fault] = (), gui: bool = False) -> None:
        self._world = BulletWorld(1, seed, faults, gui)  # never stepped, since that would add its firmware
        self._robot = self._world.robots[0]
        self._first_faults = faults
        self.reset()

    def reset(self) -> None:
        """Draw another robot. It has the first faults, which wait for `start_faults` again."""
        self._schedule = FaultSchedule(self._first_faults, SUBSTEP)
        self._faults = Changes(self._world.robots, fault_changes(PARAMETERS, self._first_faults, SUBSTEP))
        self._world.reset()
        self._time = self._owed = self._latency = 0.0
        self._own_delay = float(self._robot["delay"])
        self._targets = np.array([c.REST])
        self._writes: deque[tuple[float, np.ndarray | None]] = deque()  # by the time at which they are due
        self._fault_step: int | None = None  # substeps since `start_faults`
        self.fallen = False
        self.advance(SUBSTEP)
        self.imu()  # these three load their kernels
        self._faults.load_kernel()
        engage(self._robot, self._targets[0])

    def start_faults(self) -> None:
        """Start the faults' clock. Only the first call after a reset counts."""
        self._fault_step = self._fault_step or 0

    def set_faults(self, faults: Sequence[Fault]) -> None:
        """See `FaultSchedule.changed`."""
        self._schedule = self._schedule.changed(faults, self._fault_step or 0)
        self._faults = self._faults.continued(fault_changes(PARAMETERS, self._schedule.faults, SUBSTEP))

    def write(self, angles: Sequence[float] | np.ndarray | None) -> None:
        """Set the servos' targets in rad, in the order of JOINTS. None makes them limp."""
        self._writes.append((self._time + self._latency, None if angles is None else np.array(angles, float)))

    def advance(self, seconds: float) -> None:
        """Simulate this many seconds. What is left of a substep is carried over to the next call."""
        substeps = math.floor((self._owed + seconds) / SUBSTEP + 1e-6)
        self._owed += seconds - substeps * SUBSTEP
        if substeps < 1:
            return
        for _ in range(substeps):
            self._apply_what_is_due()
            self._world.simulate(1)
            self._time += SUBSTEP
        self._world.read_joints()
        self.fallen |= tilt(tuple(self._robot["attitude"])) > c.FALLEN_TILT

    def imu(self) -> tuple[float, float, float, tuple[float, float, float]]:
        """The filter's roll, pitch and yaw, and the last acceleration in the body frame: at rest, +g along z."""
        x, y, z = self._robot["felt"].tolist()
        return *read_imu(self._robot), (x, y, z)

    def truth(self) -> np.ndarray:
        return self._world.truth(0)

    def close(self) -> None:
        self._world.close()

    def _apply_what_is_due(self) -> None:
        robot = self._robot
        if self._fault_step is not None:
            if self._fault_step in self._faults.steps:
                self._world.read_joints()
                self._faults.apply_at(self._fault_step)
                self._latency = round((robot["delay"] - self._own_delay) * PERIOD, 9)
            self._fault_step += 1
        changed = robot["edited"]
        while self._writes and self._writes[0][0] <= self._time:
            angles, changed = self._writes.popleft()[1], True
            robot["limp"] = angles is None
            if angles is not None:
                self._targets[0] = angles
                engage(robot, self._targets[0])
        if changed:
            self._world.drive(self._targets)
