"""The Link to an OpenCat: it runs a Session over a serial port."""

import atexit
import logging
import math
import select
import sys
import termios
import threading
import time
from collections.abc import Iterator

import numpy as np
import serial

from entropy_ctrl.drivers.link import Finding, Link, require_passed
from entropy_ctrl.drivers.opencat import checks
from entropy_ctrl.drivers.opencat.protocol import BAUD
from entropy_ctrl.drivers.opencat.session import Session
from entropy_ctrl.parameters import DriverParameters
from entropy_ctrl.robots import Robot
from entropy_sim.errors import InputError
from entropy_sim.interrupts import deferred_stop
from entropy_sim.opencat.state import PERIOD

logger = logging.getLogger(__name__)

_TICK = PERIOD / 2  # how often timeouts are looked at while nothing arrives
_LISTENING_TIME = 1.0  # of `findings`
_TURNING_TIME = 10.0  # that `findings` gives a person to turn the robot


class SerialLink(Link):
    """A thread answers each ack at once, since a frame has only a millisecond or two to spare."""

    def __init__(self, robot: Robot, parameters: DriverParameters) -> None:
        self._port = _open(parameters.port)
        signs = parameters.roll_sign, parameters.pitch_sign, parameters.yaw_sign
        self._session = session = Session(time.monotonic(), signs)
        self._hardware = parameters.hardware
        self._lock = threading.Lock()
        try:
            while not (session.info or session.over):
                self._listen()
            if not session.info:
                raise InputError(f"{parameters.port}: {session.failure}")
        except BaseException:
            self._port.close()
            raise
        for finding in (checks.link_finding(session.info), checks.voice_finding(session.info)):
            if not finding.passed:
                logger.warning("%s; %s", finding.detail, finding.fix)
        self._publish()
        self._thread = threading.Thread(target=self._serve, name="opencat", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def step(self, command: np.ndarray | None) -> None:
        with self._lock:
            self._session.command(command)
            self._pump()
            self._publish()

    def refusal(self) -> str | None:
        with self._lock:
            return self._session.refusal()

    def trouble(self) -> str | None:
        with self._lock:
            return self._session.trouble()

    def crash(self) -> str | None:
        return "it has fallen" if self._session.fell else None

    def reset(self) -> None:
        with self._lock:
            self._session.reset()

    def findings(self) -> Iterator[Finding]:
        session = self._session
        before = session.status.records
        time.sleep(_LISTENING_TIME)
        if session.info and not session.failure:
            rate = (session.status.records - before) / _LISTENING_TIME
            yield from checks.board_findings(session.info, session.status, rate)
            attended = self._hardware and sys.stdin.isatty() and not session.status.drift_refusal()
            yield checks.yaw_sign_finding(self._ask_for_a_turn() if attended else 0.0)
        else:
            yield Finding("board", False, str(self.trouble()), "check the cable and the battery")

    def close(self) -> None:
        atexit.unregister(self.close)
        with deferred_stop():
            with self._lock:
                self._session.close()
            self._thread.join()
            self._port.close()
        if self._session.may_be_powered:
            logger.error("the board has not confirmed that its servos are off; switch the battery off")

    def _ask_for_a_turn(self) -> float:
        """The change in yaw, in radians, once it is clear or the time is up."""
        # Briskly, since the firmware takes a slow turn for drift and discards it.
        print(f"Turn the robot briskly by a quarter turn to its left, within {_TURNING_TIME:.0f} s.", file=sys.stderr)
        status, end = self._session.status, time.monotonic() + _TURNING_TIME
        start, turn = status.angles.yaw, 0.0
        while abs(turn) < checks.CLEAR_TURN and time.monotonic() < end:
            time.sleep(PERIOD)
            turn = math.remainder(status.angles.yaw - start, math.tau)
        return turn

    def _serve(self) -> None:
        try:
            while not self._session.over:
                self._listen()
        finally:
            with self._lock:
                self._session.fail("the link is closed")

    def _listen(self) -> None:
        select.select([self._port], [], [], _TICK)
        with self._lock:
            self._pump()

    def _pump(self) -> None:
        try:
            arrived = b"" if self._session.over else self._port.read(4096)
            data = self._session.advance(arrived, time.monotonic())
            # pyserial would spin on a port that takes nothing.
            if data and not (select.select([], [self._port], [], 0)[1] and self._port.write(data) == len(data)):
                self._session.fail("the serial port takes no more data")
        except OSError as error:
            self._session.fail(f"the serial link is lost ({error})")

    def _publish(self) -> None:
        self.state, self.volts, self.missed = self._session.sensed(), self._session.status.volts, self._session.missed


def _open(port: str) -> serial.Serial:
    require_passed(checks.port_findings(port))
    try:
        # DTR and RTS stay asserted, as the kernel leaves them. One alone would reset a BiBoard or press its BOOT key.
        return serial.Serial(port, BAUD, timeout=0, write_timeout=0, exclusive=True)
    except (OSError, termios.error) as error:
        raise InputError(f"{port} is busy, or is not a serial port ({error})") from None
