"""The firmware's controller in its own units and signs: degrees, a pitch that rises nose up, and 16-bit thrust."""

import math
from typing import NamedTuple

from transforms3d.euler import quat2euler

from entropy_sim.quadrotor.batched_world import BatchedWorld
from entropy_sim.quadrotor.constants import SUBSTEPS
from entropy_sim.quadrotor.forces import SUBSTEP, speed_for

# kp, ki, kd and the integral's limit, by the name of their parameters.
GAINS = {
    "pid_attitude.roll": (6.0, 3.0, 0.0, 20.0),
    "pid_attitude.pitch": (6.0, 3.0, 0.0, 20.0),
    "pid_attitude.yaw": (6.0, 1.0, 0.35, 360.0),
    "pid_rate.roll": (250.0, 500.0, 2.5, 33.3),
    "pid_rate.pitch": (250.0, 500.0, 2.5, 33.3),
    "pid_rate.yaw": (120.0, 16.7, 0.0, 166.7),
}
_FULL_COUNT = 65535


class Setpoint(NamedTuple):
    roll: float = 0.0
    pitch: float = 0.0
    yaw_rate: float = 0.0
    thrust: int = 0
    by_rate: bool = False


class _Pid:
    def __init__(self, name: str, measured: float) -> None:
        self._gains, self._last, self._integral = GAINS[name], measured, 0.0
        self._wraps = name == "pid_attitude.yaw"

    def __call__(self, desired: float, measured: float) -> float:
        kp, ki, kd, limit = self._gains
        error, change, self._last = desired - measured, measured - self._last, measured
        if self._wraps:
            error, change = math.remainder(error, 360), math.remainder(change, 360)
        self._integral = min(max(self._integral + error * SUBSTEP, -limit), limit)
        return min(max(kp * error + ki * self._integral - kd * change / SUBSTEP, -32767), 32767)


class Stabilizer(BatchedWorld):
    """The per-motor world, whose rotors follow `setpoint` and not the commands given to `step`."""

    def __init__(self, seed: int) -> None:
        super().__init__(1, seed)
        self.setpoint = Setpoint()
        self.least_thrust, self.full_thrust = 0.0128, 0.12  # N a rotor, as the firmware is built
        self.thrust_scale = 1.0  # for propellers that are not the ones the firmware expects
        self._mode: bool | None = None
        self._rates = [0.0, 0.0, 0.0]
        self.reset()

    def _move(self) -> None:
        for _ in range(SUBSTEPS):
            thrusts = (count / _FULL_COUNT * self.full_thrust for count in self._motors())
            speeds = [speed_for(self.thrust_scale * it) if it >= self.least_thrust else 0.0 for it in thrusts]
            self.robots["targets"][0] = 0.0 if self.robots["crashed"][0] else speeds
            self._integrate(1)

    def _motors(self) -> list[float]:
        """M1 to M4."""
        wanted, rates = self.setpoint, self.robots["rates"][0].tolist()
        # The gyro's 80 Hz filter delays it by about half a substep.
        gyro = [math.degrees(now + before) / 2 for now, before in zip(rates, self._rates, strict=True)]
        self._rates = rates
        if not wanted.thrust:
            self._mode = None
            return [0.0] * 4
        roll, pitch, yaw = map(math.degrees, quat2euler(self.robots["attitude"][0]))
        if self._mode != wanted.by_rate:
            self._mode, self._yaw = wanted.by_rate, yaw
            self._pids = [_Pid(*pair) for pair in zip(GAINS, (roll, -pitch, yaw, 0, 0, 0), strict=True)]
        by_roll, by_pitch, by_yaw, by_roll_rate, by_pitch_rate, by_yaw_rate = self._pids
        self._yaw += wanted.yaw_rate * SUBSTEP
        r = by_roll_rate(wanted.roll if wanted.by_rate else by_roll(wanted.roll, roll), gyro[0]) / 2
        p = by_pitch_rate(wanted.pitch if wanted.by_rate else by_pitch(wanted.pitch, -pitch), -gyro[1]) / 2
        y = -by_yaw_rate(by_yaw(self._yaw, yaw), gyro[2])
        motors = [wanted.thrust + part for part in (-r + p + y, -r - p - y, r - p + y, r + p - y)]
        return [motor - max(0, max(motors) - _FULL_COUNT) for motor in motors]
