"""The protocol's state machine, from opening a board to closing it. The caller gives the bytes and the time."""

import math
from collections import deque

import numpy as np
from transforms3d.euler import euler2quat

from entropy_ctrl.drivers.opencat import protocol
from entropy_ctrl.drivers.opencat.exchange import ACK_TIMEOUT, Dialogue, Exchange
from entropy_ctrl.drivers.opencat.handshake import BoardInfo, await_boot, handshake, stop_imu
from entropy_ctrl.drivers.opencat.protocol import IDENTIFY, PAUSE, READ_TARGETS, READ_VOLTS, STEP, VOICE_ON
from entropy_ctrl.drivers.opencat.status import Boot, Status
from entropy_sim.errors import InputError
from entropy_sim.opencat import state
from entropy_sim.opencat.constants import FALLEN_TILT, HIGHEST, LOWEST, REST
from entropy_sim.opencat.state import IMU_PERIOD, PERIOD

STALE_IMU = 3 * IMU_PERIOD
FROZEN_IMU = round(1 / PERIOD)  # frames that move a leg. A robot that keeps still may well repeat a record.
# A voice command keeps the board from reading its port for 2.5 s, and a posture may follow.
LONGEST_STALL = 5.0
_RETRY_PERIOD = 0.1  # of IDENTIFY during a stall, which keeps well within the board's buffer
_SETTLING = 0.5  # seconds after the last command until it counts as at rest
_BATTERY_PERIODS = {True: 5.0, False: 1.0}  # by whether it is at rest
_PACE_WINDOW = round(2 / PERIOD)  # commands, of which a third may be dropped
_LYING_STEP = 3  # degrees a period
_LOWEST, _HIGHEST = np.ceil(np.degrees(LOWEST) - 1e-6), np.floor(np.degrees(HIGHEST) + 1e-6)
_REST = np.rint(np.degrees(REST))


class Session:
    """One connection to a board. Angles are radians outside, and whole degrees inside, as in the firmware."""

    def __init__(self, now: float, signs: tuple[int, int, int] = (1, 1, 1)) -> None:
        self.status = Status(signs)
        self.info: BoardInfo | None = None  # None while the board starts
        self.failure: str | None = None  # after which nothing more is sent
        self.over = False
        self.missed = 0
        self.fell = False
        self._exchange = Exchange(self.status, now)
        self._sent = _REST
        self._wanted: np.ndarray | None = None  # the one command that waits; a newer one replaces it
        self._limp: bool | None = None  # None until the first command, before which the robot is left as it is
        self._powered = True  # or possibly so
        self._confirming = False  # while a pause has yet to be confirmed
        self._driven_at = -math.inf
        self._in_sync = False  # whether the board runs no skill, and its targets are those that we sent
        self._framed = False  # whether we have moved it since it was last paused or moved by others
        self._started = self._closing = self._locked_out = False
        self._fault: str | None = None  # lasts until the robot is told to go limp
        self._dropped: deque[bool] = deque(maxlen=_PACE_WINDOW)
        self._dialogue = self._run()

    def advance(self, data: bytes, now: float) -> bytes:
        """Take the bytes that have arrived by `now`, in seconds, and return those to write."""
        status = self.status
        if self._limp is False:
            self._driven_at = now
        status.at_rest = now - self._driven_at > _SETTLING
        self._exchange.hear(data, now)
        self.fell |= status.tipped and self._limp is False
        if self.over:
            return b""
        if self._started and status.boot in (Boot.STARTING, Boot.READY):
            self.expect_boot()
        if status.disturbance:
            if self.info:
                self._fault, self._powered, self._framed = status.disturbance, True, False
            status.disturbance, self._in_sync = None, False
        try:
            return next(self._dialogue)
        except StopIteration:
            self.over = True
        except InputError as error:
            self.fail(str(error))
        return b""

    def command(self, angles: np.ndarray | None) -> None:
        if angles is None:
            if not self._limp and self.info:
                # If an ack is overdue, stop waiting for it, so that the pause is sent at once.
                self._exchange.shorten_timeout(2 * PERIOD)
            self._wanted, self._limp, self._fault, self._locked_out = None, True, None, False
            self._dropped.clear()
        elif self._locked_out or self.over or not self.info or not np.isfinite(angles).all():
            self.missed += 1
            self._locked_out |= not self.info
            self._fault = self._fault or "a command could not be sent"
        else:
            self._dropped.append(self._wanted is not None)
            self.missed += self._wanted is not None
            self.status.tipped &= self._limp is False  # being carried about beforehand is no fall
            self._wanted, self._limp = np.clip(np.rint(np.degrees(angles)), _LOWEST, _HIGHEST), False

    def sensed(self) -> np.ndarray:
        row, status = np.empty(state.STATE_SIZE), self.status
        row[state.ATTITUDE : state.ATTITUDE + 4] = euler2quat(*status.angles)
        row[state.IMU_AGE] = min(self._exchange.now - status.sensed_at, 3600.0)
        row[state.TARGETS : state.TARGETS + len(_REST)] = np.radians(self._next_frame())
        return row

    def trouble(self) -> str | None:
        if self.failure or not self.info:
            return self.failure or "the board is restarting"
        if trouble := self.status.battery_trouble() or self._fault:
            return trouble
        if self._exchange.unanswered:
            return "the board does not answer"
        if self._exchange.now - self.status.recorded_at > STALE_IMU:
            return "the IMU has stopped reporting"
        if self.status.moves_unsensed >= FROZEN_IMU:
            return "the IMU is frozen: its values stay the same while the legs move"
        return "the link has become too slow" if sum(self._dropped) > _PACE_WINDOW / 3 else None

    def refusal(self) -> str | None:
        status = self.status
        if refusal := self.trouble() or status.battery_refusal():
            return refusal
        if status.angles.tilt > FALLEN_TILT or status.steep_since is not None:
            return "it is not upright"
        if refusal := status.drift_refusal():
            return f"{refusal}; keep it still, or calibrate its IMU in Petoi's app"
        return None

    @property
    def may_be_powered(self) -> bool:
        """Whether it was to go limp, and the board has not confirmed that."""
        return self._limp is not None and (self._powered or self._confirming)

    def reset(self) -> None:
        self.fell = self.status.tipped = False

    def expect_boot(self) -> None:
        """Send nothing until the board has restarted. Commands are then refused until it has been told to go limp."""
        if self.status.boot is not Boot.READY:
            self.status.boot = Boot.STARTING
        self.info = self._wanted = None
        self._started = self._framed = False
        self._fault, self._locked_out = "the board has restarted", self._limp is False
        self._dialogue.close()
        self._dialogue = self._run()
        self.over |= self._closing

    def close(self) -> None:
        """Begin to leave the robot at rest. `over` says when it is."""
        self._closing = True
        self.over |= not self.info

    def fail(self, why: str) -> None:
        self.failure, self.over, self._wanted = self.failure or why, True, None

    def _next_frame(self) -> np.ndarray:
        if self._wanted is None or not self.info:
            return self._sent
        return np.clip(self._wanted, self._sent - STEP, self._sent + STEP)

    def _run(self) -> Dialogue[None]:
        exchange, status = self._exchange, self.status
        yield from await_boot(exchange)
        self._started = True
        info = yield from handshake(exchange)
        yield from self._synchronize()
        yield from exchange.ask(READ_VOLTS)
        volts_at = exchange.now
        self.info = info
        while not self._closing:
            if self._limp and self._powered:
                yield from self._go_limp()
            elif not self._in_sync:
                yield from self._synchronize()
            elif status.balance is not False:
                yield from exchange.stop_reflexes()
            elif status.volts is not None and exchange.now - volts_at > _BATTERY_PERIODS[status.at_rest]:
                volts_at = exchange.now
                yield from exchange.ask(READ_VOLTS)
            elif self._wanted is not None:
                yield from self._send_frame()
            else:
                yield b""
        yield from self._leave(info)

    def _send_frame(self) -> Dialogue[None]:
        frame = self._next_frame()
        self.status.moves_unsensed += bool((frame != self._sent).any())
        self._sent, self._wanted = frame, None
        self._powered = self._framed = True
        if not (yield from self._exchange.ask(protocol.frame(self._sent.astype(int).tolist()))):
            self._in_sync, self._fault = False, self._fault or "the board does not answer"

    def _go_limp(self) -> Dialogue[None]:
        """A running skill powers the servos again after a pause, and so does a second pause. IDENTIFY ends both.

        So the pause counts only if it follows an answered frame or IDENTIFY. Otherwise it is sent all the same, for a
        board whose replies are lost, and `_powered` stays set.
        """
        exchange, framed = self._exchange, self._framed
        self._framed, self._powered, self._confirming = False, False, True
        give_up_at = exchange.now + LONGEST_STALL
        while not framed and not (yield from exchange.ask(IDENTIFY, _RETRY_PERIOD)) and exchange.now < give_up_at:
            self._powered = False  # what moved it during the stall ends with the IDENTIFY that is answered
        answered = not exchange.unanswered
        reply = yield from exchange.ask(PAUSE, ACK_TIMEOUT if answered else _RETRY_PERIOD)
        self._powered |= not answered or reply[-1:] != ["P"]
        self._confirming = False

    def _synchronize(self) -> Dialogue[None]:
        if (yield from self._exchange.ask(IDENTIFY)):
            targets = protocol.stored_targets((yield from self._exchange.ask(READ_TARGETS)))
            if targets:
                self._sent, self._in_sync = np.array(targets, float), True

    def _leave(self, info: BoardInfo) -> Dialogue[None]:
        exchange = self._exchange
        if self._limp is False and self._framed:
            while self._in_sync and not self.fell and (self._sent != _REST).any():
                began, self._wanted = exchange.now, np.clip(_REST, self._sent - _LYING_STEP, self._sent + _LYING_STEP)
                yield from self._send_frame()
                yield from exchange.wait(began + PERIOD - exchange.now)
        give_up_at = exchange.now + LONGEST_STALL
        while self.may_be_powered and exchange.now < give_up_at:
            yield from self._go_limp()
        yield from stop_imu(exchange)
        if info.voice_off:
            yield from exchange.ask(VOICE_ON)
