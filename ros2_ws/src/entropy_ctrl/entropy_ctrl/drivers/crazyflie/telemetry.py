"""The Crazyflie's logs: its state and that state's age, its estimator's variances, its supervisor and battery."""

import enum
import math
from collections import deque
from collections.abc import Callable

import numpy as np
from cflib.utils.encoding import decompress_quaternion
from transforms3d.quaternions import quat2mat

from entropy_ctrl.drivers.crazyflie.radio import Radio
from entropy_sim import state
from entropy_sim.quadrotor.constants import GRAVITY

# The compressed estimate fits one packet: millimetres, the world's frame, and milliradians a second.
_STATE = {
    **{f"stateEstimateZ.{name}": "int16_t" for name in ("x", "y", "z", "vx", "vy", "vz")},
    **{f"stateEstimateZ.rate{name}": "int16_t" for name in ("Roll", "Pitch", "Yaw")},
    "stateEstimateZ.quat": "uint32_t",
}
# varP is of the velocity.
_HEALTH = {
    **{f"kalman.var{name}": "float" for name in ("X", "Y", "Z", "PX", "PY", "PZ")},
    "supervisor.info": "uint16_t",
}
_POWER = {"pm.vbat": "float", "pm.state": "int8_t"}
_CABLE_STATES = (1, 2)  # charging, charged
_SLOW_MS = 100
_STAMP_RANGE = 2**24  # ms
_CLOCK_DRIFT = 0.002  # the most that its clock is taken to run slow
_JUMP = 0.3  # m beyond what its speed explains, and an acceleration in a long gap
_EXTRAPOLATION = 0.02  # the most seconds that a position is extrapolated by


class Status(enum.IntFlag):
    """The bits of supervisor.info."""

    CAN_ARM, ARMED, ARMS_ITSELF, CAN_FLY, FLYING, TUMBLED, LOCKED, CRASHED = (1 << bit for bit in range(8))
    DECK_FAULT = 0x800


class Telemetry:
    """The latest logs. cflib's thread only queues them, and `listen` decodes them."""

    def __init__(self, radio: Radio, clock: Callable[[], float]) -> None:
        self.position, self.velocity, self.rates = np.zeros((3, 3))  # the velocity is in the world frame
        self.attitude = np.array([1.0, 0, 0, 0])
        self.jumped = False  # since the owner last cleared it
        self.status, self.on_cable = Status(0), False
        self.variances: deque[list[float]] = deque(maxlen=20)  # 2 s, of position and then velocity
        self.volts: deque[float] = deque(maxlen=10)
        self.round_trips: deque[float] = deque(maxlen=9)
        self._arrivals: deque[float] = deque(maxlen=200)
        self._clock = clock
        self._stamp, self._seconds, self._offset = -1, 0.0, math.inf
        self._health_at = self._power_at = -math.inf
        self._inbox: deque[tuple[Callable[..., None], tuple]] = deque(maxlen=500)
        radio.log(_STATE, 10, self._queued(self._take_state))
        radio.log(_HEALTH, _SLOW_MS, self._queued(self._take_health))
        radio.log(_POWER, _SLOW_MS, self._queued(self._take_power))
        radio.on_echo(self._queued(lambda now, sent: self.round_trips.append(now - sent)))

    def listen(self) -> None:
        while self._inbox:
            take, arguments = self._inbox.popleft()
            take(*arguments)

    def age(self) -> float:
        """The state's age in seconds, by the firmware's own stamp, so that a backlog counts as well as a silence."""
        return self._clock() - self._seconds - self._offset if self._arrivals else math.inf

    def health_age(self) -> float:
        return self._clock() - min(self._health_at, self._power_at)

    def rate(self) -> int:
        """States in the last second."""
        since = self._clock() - 1
        return sum(arrival > since for arrival in self._arrivals)

    def row(self) -> np.ndarray:
        """The state, with the position extrapolated to now. The clocks drift, and a repeated one reads as a jolt."""
        position = self.position + self.velocity * min(self.age(), _EXTRAPOLATION)
        return np.concatenate([position, self.attitude, self.velocity @ quat2mat(self.attitude), self.rates])

    def _queued(self, take: Callable[..., None]) -> Callable[..., None]:
        return lambda *arguments: self._inbox.append((take, (self._clock(), *arguments)))

    def _take_state(self, now: float, stamp: int, values: list[int]) -> None:
        passed_ms = (stamp - self._stamp) % _STAMP_RANGE if self._arrivals else 1
        with np.errstate(invalid="ignore"):
            x, y, z, w = decompress_quaternion(values[9])
        position, velocity, rates = np.reshape(values[:9], (3, 3)) / 1000
        if not 0 < passed_ms < _STAMP_RANGE / 2 or state.validate([*position, w, x, y, z]):
            return
        passed = passed_ms / 1000
        reach = _JUMP + passed * max(math.hypot(*velocity), math.hypot(*self.velocity)) + GRAVITY * passed**2 / 4
        self.jumped |= math.dist(position, self.position) > reach
        self.position, self.velocity, self.attitude = position, velocity, np.array([w, x, y, z])
        self.rates = rates * (1, -1, 1)  # the firmware logs its pitch rate nose up
        self._stamp, self._seconds = stamp, self._seconds + passed
        self._offset = min(self._offset + _CLOCK_DRIFT * passed, now - self._seconds)
        self._arrivals.append(now)

    def _take_health(self, now: float, _: int, values: list[float]) -> None:
        self.variances.append(values[:6])
        self.status, self._health_at = Status(int(values[6])), now

    def _take_power(self, now: float, _: int, values: list[float]) -> None:
        self.volts.append(values[0] if math.isfinite(values[0]) else 0.0)
        self.on_cable, self._power_at = values[1] in _CABLE_STATES, now
