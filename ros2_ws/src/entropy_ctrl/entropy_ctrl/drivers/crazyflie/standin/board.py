"""The board: CRTP packets in and out, and what its sensors say. Its Kalman filter is a sketch: only variances move."""

import struct
from contextlib import suppress

import numpy as np
from cflib.utils.encoding import compress_quaternion
from transforms3d.quaternions import quat2mat

from entropy_ctrl.drivers.crazyflie.standin import tables
from entropy_ctrl.drivers.crazyflie.standin.stabilizer import GAINS, Setpoint, Stabilizer
from entropy_ctrl.drivers.crazyflie.standin.supervisor import Supervisor
from entropy_sim.quadrotor.forces import thrust_at

_PARAMETERS, _LEGACY_SETPOINT, _MEMORY, _LOG, _LOCALISATION, _SETPOINT, _SUPERVISOR = 2, 3, 4, 5, 6, 7, 9
_PLATFORM, _LINK = 13, 15
_STOP, _MANUAL, _EXTERNAL_POSE = 0, 11, 8
_ESTIMATE = [f"stateEstimateZ.{name}" for name in ("x", "y", "z", "vx", "vy", "vz", "rateRoll", "ratePitch", "rateYaw")]
_VARIANCES = [f"kalman.var{name}" for name in ("X", "Y", "Z", "PX", "PY", "PZ")]
_LOGGED = {
    **dict.fromkeys(_ESTIMATE, "h"),
    **dict.fromkeys(_VARIANCES, "f"),
    **{"stateEstimateZ.quat": "I", "supervisor.info": "H", "pm.vbat": "f", "pm.state": "b"},
}
_UNKNOWN = (100.0, 100.0, 1.0, 1e-4, 1e-4, 1e-4)
_TICK, _SUPERVISOR_TICK, _RADIO_TIMEOUT, _POSE_TIMEOUT = 10, 40, 1000, 100  # ms
_RIGHTED_AFTER = 2000  # somebody stands a crashed one up again
_DRAIN = 1.2e-5  # volts a tick of flight
_OLD_RELEASES = ("2025.09", "2025.09.1", "2025.12")
_FLOW_FOCUS = 0.08  # m. Any lower, a Flow deck reports no motion, and the filter gets no measurement.


class Board:
    """A brushed Crazyflie 2 with a Lighthouse deck. `tick` is 10 ms of its time."""

    def __init__(self, seed: int = 0) -> None:
        self.body, self.supervisor, self.log = Stabilizer(seed), Supervisor(), tables.Log(_LOGGED)
        self.now, self.protocol, self.volts, self.charging = 0, 12, 4.1, False
        self.release = "2026.08"
        self.sag = 0.65 / 0.41  # volts for each newton, as measured on a laden Crazyflie 2.1
        self.outbox: list[bytes] = []
        self.parameters: dict[str, float] = {
            **{"stabilizer.controller": 1, "stabilizer.estimator": 1, "kalman.resetEstimation": 0},
            **{"deck.bcLighthouse4": 1, "deck.bcFlow2": 0, "deck.bcLoco": 0, "locSrv.extQuatStdDev": 0.0045},
            **{f"{loop}_k{term}": gains[place] for loop, gains in GAINS.items() for place, term in enumerate("pid")},
        }
        self.deck_sees = True
        self.estimate_error = np.zeros(3)
        self.marker_height = 0.0  # of what its positioning tracks, above the centre of mass
        self.pose: tuple[float, ...] = ()  # the last external pose or position
        self._variances, self._setpoint = np.array(_UNKNOWN), Setpoint()
        self._heard_at = self._setpoint_at = self._upright_at = 0
        self._pose_at = -_POSE_TIMEOUT
        self.tick()  # loads the kernels

    def flash(self, release: str) -> None:
        """Before a client connects."""
        self.release = release
        if release in _OLD_RELEASES:
            self.protocol, self.body.least_thrust, self.body.full_thrust = 10, 0.02, 0.1125

    def receive(self, packet: bytes) -> None:
        self._heard_at = self.now
        with suppress(LookupError, struct.error):  # a malformed packet
            if (answer := self._answer(packet[0] >> 4, packet[0] & 3, packet[1:])) is not None:
                self.outbox.append(packet[:1] + answer)

    def tick(self) -> None:
        self.now += _TICK
        body, crashed = self.body, self.body.robots["crashed"]
        if not crashed[0]:
            self._upright_at = self.now
        crashed &= self.now - self._upright_at < _RIGHTED_AFTER
        if self.now % _SUPERVISOR_TICK == 0:
            self.supervisor.tumbled = bool(crashed[0])
            self.supervisor.update(self.now, self.now - self._setpoint_at)
        body.setpoint = self.supervisor.allow(self._setpoint, self.now)
        body.step(np.zeros((1, 4)))
        self.volts -= _DRAIN * bool(body.setpoint.thrust)
        self._estimate()
        if self.now - self._heard_at > _RADIO_TIMEOUT:
            self.log.blocks.clear()
            self.outbox.clear()
        if self.log.blocks:
            self.outbox += (bytes([_LOG << 4 | 2]) + block for block in self.log.due(self.now, self._values()))

    def _answer(self, port: int, channel: int, data: bytes) -> bytes | None:
        if port == _LINK:
            return {0: data, 1: b"Bitcraze Crazyflie".ljust(30, b"\0")}.get(channel)
        if (port, channel, data[:1]) == (_PLATFORM, 1, b"\0"):
            return struct.pack("<Bi", 0, self.protocol)
        if (port, channel, data[:1]) == (_PLATFORM, 1, b"\1"):
            return b"\1" + self.release.encode()
        if (port, channel, data[:1]) == (_MEMORY, 0, b"\1"):
            return b"\1\0"
        if port == _LOG:
            return self.log.control(data) if channel else tables.contents(data, self.log.forms, tables.LOG_TYPES)
        if port == _PARAMETERS:
            return self._parameter(channel, data)
        if (port, channel, data[0]) == (_SUPERVISOR, 1, 1):
            return bytes([0x81, self.supervisor.arm(bool(data[1])), self.supervisor.armed])
        if (port, channel, data[0]) == (_SUPERVISOR, 1, 2):
            return bytes([0x82, *[self.supervisor.recover()] * 2])
        if (port, channel, data[0]) == (_LOCALISATION, 1, _EXTERNAL_POSE):
            self.pose, self._pose_at = struct.unpack("<7f", data[1:]), self.now
        elif (port, channel) == (_LOCALISATION, 0):
            self.pose, self._pose_at = struct.unpack("<3f", data), self.now
        elif (port, channel, data[0]) == (_SETPOINT, 0, _MANUAL):
            self._setpoint, self._setpoint_at = Setpoint(*struct.unpack("<fffH?", data[1:])), self.now
        elif (port, channel, data[0]) == (_SETPOINT, 0, _STOP) or port == _LEGACY_SETPOINT:
            # Of legacy setpoints, only the zero that cflib sends on closing is modelled.
            self._setpoint, self._setpoint_at = Setpoint(), self.now
        return None

    def _parameter(self, channel: int, data: bytes) -> bytes | None:
        forms = {name: "f" if name.startswith(("pid", "locSrv")) else "B" for name in self.parameters}
        if channel in (0, 3):
            return None if channel else tables.contents(data, forms, tables.PARAMETER_TYPES)
        name = list(forms)[int.from_bytes(data[:2], "little")]
        if channel == 1:
            return data[:2] + struct.pack("<B" + forms[name], 0, self.parameters[name])
        (self.parameters[name],) = struct.unpack("<" + forms[name], data[2:])
        return data

    def _estimate(self) -> None:
        parameters, variances = self.parameters, self._variances
        if parameters["kalman.resetEstimation"]:
            variances[:], self.estimate_error[:], parameters["kalman.resetEstimation"] = _UNKNOWN, 0.0, 0
        if parameters["stabilizer.estimator"] != 2:
            return
        located = self.deck_sees and (parameters["deck.bcLighthouse4"] or parameters["deck.bcLoco"])
        if located or self.now - self._pose_at < _POSE_TIMEOUT:
            variances += 0.3 * (1e-4 - variances)
        elif self.deck_sees and parameters["deck.bcFlow2"]:
            seen = [2, 3, 4, 5] if self.body.states[0, 2] > _FLOW_FOCUS else [2, 5]
            variances[3:5] += 1e-3
            variances[seen] += 0.3 * (1e-4 - variances[seen])
        else:
            variances[:] = np.minimum(variances + 1e-4, 100.0)

    def _values(self) -> dict[str, float]:
        position, attitude, velocity, rates = np.split(self.body.states[0], [3, 7, 10])
        position = position + self.estimate_error + (0, 0, self.marker_height)
        thousandths = np.concatenate([position, quat2mat(attitude) @ velocity, rates * (1, -1, 1)])
        thrust = sum(map(thrust_at, self.body.robots["rotors"][0])) / self.body.thrust_scale
        return {
            **dict(zip(_ESTIMATE, (1000 * thousandths).astype(np.int64).astype(np.int16).tolist(), strict=True)),
            **dict(zip(_VARIANCES, self._variances.tolist(), strict=True)),
            "stateEstimateZ.quat": compress_quaternion([*attitude[1:], attitude[0]]),
            "supervisor.info": self.supervisor.info(),
            "pm.vbat": self.volts - self.sag * thrust,
            "pm.state": int(self.charging),
        }
