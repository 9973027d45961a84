"""The NyBoard V1, an ATmega328P. Its timings are worked out from its I2C traffic at 100 kHz."""

import math
from collections.abc import Generator
from typing import ClassVar

from entropy_ctrl.drivers.opencat.emulator.firmware import Firmware, Task
from entropy_ctrl.drivers.opencat.emulator.machine import Delays

_PACKET_PERIOD, _PACKET_TIME = 0.01, 0.0028  # how often the IMU queues a packet, and how long one takes to read
_COUNT_TIME = 0.0005  # to read the queue's length
_LONGEST_QUEUE = 7  # packets, beyond which it empties the queue and waits for the next
_DRAIN_LIMIT = 0.011  # if discarding the older packets takes longer, it gives no record


class NyBoard(Firmware):
    MODEL, VERSION = "Bittle", "N_250224"
    RECEIVE_BUFFER, COMMAND_BUFFER, GAP, PASS_TIME = 64, 467, 0.005, 0.013
    SPEEDS: ClassVar = {"L": 2, "i": 4, "M": 2, "m": 2, "k": 2}
    STORING = "KTabcs"
    TABLE_MARK, POSTURE_SHIFT = "=", 5

    def boot(self) -> Delays:
        setup = self.setup
        self._checked_at = -math.inf
        yield 0.1 + 1.4 * setup.boot_scale
        self.uart.board_reads(self.now)  # the bootloader's
        self.print("k", "\n* Start *", *self.identity)
        yield 1.5 * setup.boot_scale
        self.print(*["IMU"] * bool(setup.imu), "Servo:25.00", "Skill")
        _, pitch, roll, _ = self.read_imu()
        if setup.imu:
            self.tasks.append(Task("c" if max(abs(pitch), abs(roll)) > 30 else "d"))
        self.write_servos(self.angles)
        yield 1.0 * setup.boot_scale
        self.print("Ready!")
        self._packet = math.floor(self.now / _PACKET_PERIOD)

    def watch(self) -> Delays:
        if self.now - self._checked_at >= 10:
            self._checked_at = self.now
            if self.setup.volts is not None and self.setup.volts < 6.6:
                self.print(f"Low power:{int(self.setup.volts)}V")
                yield 0.0 if self.setup.muted else 1.25
        if self.balance and self.setup.imu and (yield from self._read_newest_packet()):
            _, pitch, roll, _ = self.read_imu()
            self.print(*[f"{pitch:.5f}\t{roll:.5f}"] * self.streaming)
            if abs(roll) > 90 and not self.tasks:
                yield 0.375
                self.tasks.append(Task("k", b"rc"))

    def _queued(self) -> int:
        return math.floor(self.now / _PACKET_PERIOD) - self._packet

    def _read_newest_packet(self) -> Generator[float, None, bool]:
        began = self.now
        if self._queued() > _LONGEST_QUEUE:
            self._packet += self._queued()
            while not self._queued():
                yield _COUNT_TIME
        while (older := self._queued() - 1) > 0:
            self._packet += older
            yield older * _PACKET_TIME + 2 * _COUNT_TIME
        if not self._queued() or self.now - began > _DRAIN_LIMIT:
            return False
        self._packet += 1
        yield _PACKET_TIME
        return True

    def own_token(self, token: str, payload: bytes) -> str:
        """A token that it does not know is acked like any other."""
        if token == "G":
            self.balance = not self.balance
            return "G" if self.balance and self.setup.imu else "g"
        if token == "V" and self.setup.imu:
            self.streaming = not self.streaming
            return "V" if self.streaming else "v"
        return token
