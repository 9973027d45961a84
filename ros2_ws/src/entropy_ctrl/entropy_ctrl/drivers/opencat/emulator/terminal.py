"""A firmware in real time, behind a pseudo-terminal."""

import os
import select
import termios
import time
import tty
from contextlib import suppress

from entropy_ctrl.drivers.opencat.emulator.biboard import BiBoard

_TICK = 0.004


class Terminal:
    """As over USB, opening the port resets the board, and what it says to a closed port is lost."""

    def __init__(self, firmware: BiBoard) -> None:
        self._firmware = firmware
        self._master, slave = os.openpty()
        tty.setraw(slave)
        self.port = os.ttyname(slave)
        os.close(slave)
        os.set_blocking(self._master, False)
        self._poll = select.poll()
        self._poll.register(self._master, select.POLLIN)
        self._open = False

    def serve(self) -> None:
        """Wait for the next event, or for a few milliseconds. The firmware's clock is `time.monotonic`."""
        firmware, uart = self._firmware, self._firmware.uart
        # Nothing that the firmware does reaches the host sooner than half the latency.
        wait = min(uart.next_output, firmware.now + uart.latency / 2) - time.monotonic()
        select.select([self._master] * self._open, [], [], min(max(wait, 0.0), _TICK) if self._open else _TICK)
        now, was_open = time.monotonic(), self._open
        self._open = not any(events & select.POLLHUP for _, events in self._poll.poll(0))
        if self._open and not was_open:
            firmware.restart()
        self._pass_on(now)
        with suppress(OSError):  # there is nothing to read, or nobody at the other end
            uart.host_writes(self._at_our_baud(os.read(self._master, 4096)), now)
        firmware.run_until(now)
        self._pass_on(time.monotonic())

    def _pass_on(self, now: float) -> None:
        if (said := self._firmware.uart.host_reads(now)) and self._open:
            with suppress(OSError):  # the host has left too much unread
                os.write(self._master, self._at_our_baud(said))

    def _at_our_baud(self, data: bytes) -> bytes:
        matched = termios.tcgetattr(self._master)[tty.OSPEED] == termios.B115200
        return data if matched else bytes(byte | 0x80 for byte in data)
