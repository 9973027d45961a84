"""The connection through cflib: what is asked of the firmware, and every packet that is sent to it."""

import logging
import math
import queue
import re
import struct
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial

import cflib.crtp
from cflib.crazyflie import Crazyflie
from cflib.crazyflie.log import LogConfig
from cflib.crtp.crtpstack import CRTPPacket, CRTPPort
from cflib.crtp.radiodriver import set_retries_before_disconnect

from entropy_ctrl.node_lock import acquire_lock
from entropy_sim.errors import InputError
from entropy_sim.quadrotor.firmware import MAX_THRUST, MIN_THRUST

# Release 2025.09 brought the manual setpoint, and made the thrust command linear in force.
_OLDEST_PROTOCOL = 10
# Release 2025.12.1 raised a rotor's full thrust from 0.1125 N to 0.12 N.
_FULL_THRUST_SINCE, _EARLIER_THRUST = (2025, 12, 1), 0.1125 / 0.12
# None of these is stored: switching off undoes them.
_SETTINGS = {
    "stabilizer.controller": 1,  # PID
    "stabilizer.estimator": 2,  # Kalman
    "locSrv.extQuatStdDev": 0.06,  # as in Bitcraze's examples. The default trusts a tracker so far that it can flip.
    "kalman.resetEstimation": 1,
}
# By default cflib gives up after 100 unacknowledged packets, a small part of the 2 s that the firmware waits.
# It still does once a packet has waited 2 s to be sent.
_RETRIES = 10**6
_VERSION_CHANNEL, _RELEASE = 1, b"\1"
_FIRST_ANSWER, _DOWNLOAD = 3.0, 60.0  # seconds. It lists some thousand variables, one packet at a time.
_ECHO = struct.Struct("<Bd")  # as cflib's own, which begins with 0
_FIX = (
    "switch it on, close other clients, and check the URI, such as radio://0/80/2M/E7E7E7E7E7, and the Crazyradio's"
    " udev permissions"
)


def _thrust_scale(release: str) -> float:
    """This release's full thrust over today's. An unnamed build counts as recent; the take-off checks that."""
    numbers = re.match(r"(\d{4})\.(\d+)\.?(\d*)", release)
    old = numbers and tuple(int(part or 0) for part in numbers.groups()) < _FULL_THRUST_SINCE
    return _EARLIER_THRUST if old else 1.0


def _renew(block: LogConfig) -> None:
    block.delete()  # in case it is still there
    block.create()  # cflib starts it on the firmware's answer


class Radio:
    """A connection that never blocks. cflib can, for 2 s, so a thread sends the newest packet of each kind."""

    def __init__(self, uri: str) -> None:
        self.uri = uri
        self.lost: str | None = None  # why, once it is
        self._outbox: dict[str, Callable[[], None]] = {}
        self._blocks: list[LogConfig] = []
        self._sending = self._closed = False
        self._change = threading.Condition()
        logging.getLogger("cflib").setLevel(logging.CRITICAL)  # it logs tracebacks for what is reported here
        if not cflib.crtp.CLASSES:
            cflib.crtp.init_drivers()
        self.crazyflie = Crazyflie()
        with ExitStack() as exits:
            try:
                exits.enter_context(acquire_lock(f"crazyflie {uri}"))
            except InputError:
                raise InputError(f"{uri}: busy: another driver on this machine has it open") from None
            exits.callback(self.crazyflie.close_link)
            self._connect()
            self.release = self._ask_release()
            self._exits = exits.pop_all()
        self.thrust_scale = _thrust_scale(self.release)  # what a thrust count gives, over what it does today
        threading.Thread(target=self._send_all, daemon=True).start()

    def parameter(self, name: str) -> float:
        """A firmware parameter's value on connecting, or NaN if there is none of that name."""
        return self._parameters.get(name, math.nan)

    def log(self, variables: Mapping[str, str], period_ms: int, hear: Callable[[int, list[float]], None]) -> None:
        """Log at most 26 bytes of variables. `hear` gets their stamp (ms) and values, on cflib's thread."""
        block = LogConfig("entropy_ctrl", period_ms)
        for name, kind in variables.items():
            block.add_variable(name, kind)
        block.data_received_cb.add_callback(lambda stamp, values, _: hear(stamp, list(values.values())))
        try:
            self.crazyflie.log.add_config(block)
        except KeyError as error:
            raise InputError(f"{self.uri}: {error.args[0]}; flash the stock firmware") from None
        block.start()
        self._blocks.append(block)

    def renew_logs(self) -> None:
        """Create the log blocks again. The firmware deletes them when it has received nothing for a second."""
        for block in self._blocks:
            self._post(f"log {block.id}", _renew, block)

    def on_echo(self, hear: Callable[[float], None]) -> None:
        self.crazyflie.add_header_callback(lambda packet: hear(_ECHO.unpack(packet.data)[1]), CRTPPort.LINKCTRL, 0)

    def echo(self, value: float) -> None:
        self._post("echo", self.crazyflie.send_packet, CRTPPacket(CRTPPort.LINKCTRL << 4, _ECHO.pack(1, value)))

    def fly(self, thrust: float, roll: float, pitch: float, yaw_rate: float, by_rate: bool) -> bool:
        """Send a setpoint, in SI units and REP 103 signs. True if it displaced one that was not yet sent.

        Unlike the legacy setpoint, the manual one names its mode, so it needs no parameter, and has no thrust lock.
        """
        percent = min(max(100 * (thrust / self.thrust_scale - MIN_THRUST) / (MAX_THRUST - MIN_THRUST), 0.0), 100.0)
        turning = map(math.degrees, (roll, pitch, yaw_rate))
        return self._post("setpoint", self.crazyflie.commander.send_setpoint_manual, *turning, percent, by_rate)

    def stop(self) -> None:
        """Motors off. The firmware's own emergency stop would lock it until it is switched off."""
        self._post("setpoint", self.crazyflie.commander.send_stop_setpoint)

    def arm(self, wanted: bool) -> None:
        self._post("arming", self.crazyflie.supervisor.send_arming_request, wanted)

    def recover(self) -> None:
        self._post("recovery", self.crazyflie.supervisor.send_crash_recovery_request)
        self._post("estimator", self.crazyflie.param.set_value, "kalman.resetEstimation", 1)

    def pose(self, position: Sequence[float], attitude: Sequence[float]) -> None:
        self._post("pose", self.crazyflie.extpos.send_extpose, *position, *attitude[1:], attitude[0])

    def position(self, position: Sequence[float]) -> None:
        self._post("pose", self.crazyflie.extpos.send_extpos, *position)

    def flush(self, seconds: float) -> None:
        with self._change:
            self._change.wait_for(lambda: not (self._outbox or self._sending), seconds)

    def close(self) -> None:
        with self._change:
            self._closed = True
            self._change.notify_all()
        self._exits.close()

    def _connect(self) -> None:
        crazyflie, answered, ready = self.crazyflie, threading.Event(), threading.Event()
        crazyflie.link_established.add_callback(lambda _: answered.set())
        crazyflie.fully_connected.add_callback(lambda _: ready.set())
        for failure in (crazyflie.connection_failed, crazyflie.connection_lost):
            failure.add_callback(lambda _, why: self._lose(why))
        crazyflie.open_link(self.uri)
        began = time.monotonic()
        while not ready.wait(0.01):
            if self.lost or time.monotonic() - began > (_DOWNLOAD if answered.is_set() else _FIRST_ANSWER):
                raise InputError(f"{self.uri}: no Crazyflie answers ({self.lost or 'timed out'}); {_FIX}")
        set_retries_before_disconnect(_RETRIES)  # only now, so that a robot that is off is soon reported
        # cflib's own pings would queue with the setpoints, and their thread can deadlock when the link fails.
        crazyflie.link_statistics.stop()
        if (protocol := crazyflie.platform.get_protocol_version()) < _OLDEST_PROTOCOL:
            raise InputError(f"{self.uri}: its firmware is too old (protocol {protocol}); flash 2025.09 or later")
        groups = crazyflie.param.values.items()
        self._parameters = {f"{group}.{name}": float(it) for group, values in groups for name, it in values.items()}
        if missing := _SETTINGS.keys() - self._parameters.keys():
            raise InputError(f"{self.uri}: its firmware lacks the parameter {min(missing)}; flash the stock firmware")
        for name, value in _SETTINGS.items():
            crazyflie.param.set_value(name, value)

    def _ask_release(self) -> str:
        """Such as `2026.08`, or `2026.08 +3` for a build three commits later."""
        answers: queue.SimpleQueue[CRTPPacket] = queue.SimpleQueue()
        self.crazyflie.add_header_callback(answers.put, CRTPPort.PLATFORM, _VERSION_CHANNEL)
        self.crazyflie.send_packet(CRTPPacket(CRTPPort.PLATFORM << 4 | _VERSION_CHANNEL, _RELEASE))
        with suppress(queue.Empty):
            return answers.get(timeout=_FIRST_ANSWER).data[1:].decode(errors="replace").strip("\0")
        raise InputError(f"{self.uri}: it connects, but does not give its firmware's version; switch it off and on")

    def _lose(self, why: str) -> None:
        self.lost = self.lost or " ".join(why.split("\n\n")[0].split())  # without the traceback

    def _post(self, kind: str, send: Callable[..., None], *arguments: object) -> bool:
        with self._change:
            displaced = kind in self._outbox
            self._outbox[kind] = partial(send, *arguments)
            self._change.notify_all()
        return displaced

    def _send_all(self) -> None:
        while True:
            with self._change:
                self._sending = False
                self._change.notify_all()
                self._change.wait_for(lambda: self._outbox or self._closed)
                if self._closed:
                    return
                send, self._sending = self._outbox.pop(next(iter(self._outbox))), True
            try:
                if not self.lost:
                    send()
            except Exception as error:  # cflib raises all kinds once its link has gone from under it
                self._lose(repr(error))
