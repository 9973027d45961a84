"""One Bittle in PyBullet, with servos and an IMU but no firmware."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from entropy_sim.faults import Fault
from entropy_sim.opencat import constants as c
from entropy_sim.opencat.body import tilt
from entropy_sim.opencat.bullet_world import SUBSTEP, BulletWorld
from entropy_sim.opencat.imu import read_imu
from entropy_sim.opencat.parameters import PARAMETERS
from entropy_sim.worlds.injection import fault_changes


class BulletBody:
    """A body that a firmware emulator drives at its own pace. It starts limp, in REST."""

    def __init__(self, seed: int, faults: Sequence[Fault] = (), gui: bool = False) -> None:
        self._world = BulletWorld(1, seed, faults, gui)  # never stepped, since that would add its firmware
        self._robot = self._world.robots[0]
        self._faults = sorted(faults, key=lambda fault: fault.start)
        self.reset()

    def reset(self) -> None:
        """Draw another robot. Its faults wait for `start_faults` again."""
        self._world.reset()
        self._time = self._owed = self._latency = 0.0
        self._targets = np.array([c.REST])
        self._writes: deque[tuple[float, np.ndarray | None]] = deque()  # by the time at which they are due
        self._due_faults: deque[Fault] = deque()
        self._faults_started = self.fallen = False
        self.advance(SUBSTEP)
        self.imu()  # loads its kernel

    def start_faults(self) -> None:
        """Start the faults' clock. Only the first call after a reset counts."""
        if not self._faults_started:
            self._due_faults.extend(fault._replace(start=self._time + fault.start) for fault in self._faults)
        self._faults_started = True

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
        while self._due_faults and self._due_faults[0].start <= self._time:
            fault = self._due_faults.popleft()
            self._world.read_joints()
            fault_changes(PARAMETERS, [fault], SUBSTEP)[0].apply(self._world.robots, np.array([True]))
            self._latency = fault.size if fault.name == "latency" else self._latency
        changed = robot["edited"]
        while self._writes and self._writes[0][0] <= self._time:
            angles, changed = self._writes.popleft()[1], True
            robot["limp"] = angles is None
            if angles is not None:
                self._targets[0] = angles
        if changed:
            self._world.drive(self._targets)
