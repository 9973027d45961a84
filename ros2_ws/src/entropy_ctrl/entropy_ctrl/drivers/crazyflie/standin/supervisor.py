"""The firmware's supervisor: when the motors may run. Times are its milliseconds."""

from entropy_ctrl.drivers.crazyflie.standin.stabilizer import Setpoint

_LEVEL_OUT, _SHUT_DOWN = 500, 2000  # since the last setpoint
_STILL_FLYING = 2000  # since the last thrust
_DISARM_AFTER = {"ready": 30000, "landed": 3000}
_CAN_FLY = ("ready", "flying", "level out", "landed")


class Supervisor:
    def __init__(self) -> None:
        self.arms_itself = True  # as a brushed Crazyflie's stock build does
        self.state, self.armed, self.tumbled = "unchecked", False, False
        self._entered = 0
        self._thrust_at = -_STILL_FLYING

    def arm(self, wanted: bool) -> bool:
        allowed = not wanted or self.armed or self.state == "checked"
        self.armed = wanted and allowed
        return allowed

    def recover(self) -> bool:
        if self.state == "crashed" and not self.tumbled:
            self.state = "unchecked"
        return self.state != "crashed"

    def allow(self, setpoint: Setpoint, now: int) -> Setpoint:
        if self.state not in _CAN_FLY:
            return Setpoint()
        if setpoint.thrust:
            self._thrust_at = now
        return Setpoint(thrust=setpoint.thrust) if self.state == "level out" else setpoint

    def update(self, now: int, setpoint_age: int) -> None:
        if (state := self._next(now, setpoint_age)) != self.state:
            self.state, self._entered = state, now
            if state not in _CAN_FLY:
                self.armed = state == "checked" and self.arms_itself

    def info(self) -> int:
        state = self.state
        bits = [state == "checked", self.armed, self.arms_itself, state in _CAN_FLY, state in ("flying", "level out")]
        bits += [self.tumbled, state == "locked", state == "crashed"]
        return sum(bit << place for place, bit in enumerate(bits))

    def _next(self, now: int, setpoint_age: int) -> str:
        state, flying = self.state, now - self._thrust_at < _STILL_FLYING
        if state in ("locked", "crashed"):
            return state
        if state in ("flying", "level out"):
            if setpoint_age > _SHUT_DOWN or (self.tumbled and state == "level out"):
                return "locked"
            if self.tumbled:
                return "crashed"
            if setpoint_age > _LEVEL_OUT:
                return "level out"
            return "unchecked" if not self.armed else "flying" if flying else "landed"
        if self.tumbled:
            return "unchecked"
        if state in ("unchecked", "checked"):
            return "ready" if self.armed else "checked"
        if not self.armed or now - self._entered > _DISARM_AFTER[state]:
            return "unchecked"
        return "flying" if flying else state
