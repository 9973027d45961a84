"""Sending one command at a time. The firmware has no queue, and reads commands that pile up as one."""

from collections.abc import Callable, Generator
from typing import TypeVar

from entropy_ctrl.drivers.opencat.protocol import TOGGLE_BALANCE, Command, allowed
from entropy_ctrl.drivers.opencat.replies import Parser
from entropy_ctrl.drivers.opencat.status import Status

Result = TypeVar("Result")
# Talking to a board without blocking. It yields what to write, if anything, and is resumed after each `hear`.
Dialogue = Generator[bytes, None, Result]

ACK_TIMEOUT = 0.5  # seconds for an ack


class Exchange:
    def __init__(self, status: Status, now: float) -> None:
        self.status, self.now = status, now
        self.unanswered = False  # whether the last command went without its ack
        self._parser = Parser()
        self._lines: list[str] | None = None
        self._sent_at = self._deadline = now

    def hear(self, data: bytes, now: float) -> None:
        self.now, before = now, self._parser.record
        for reply in self._parser.feed(data):
            self.status.hear(reply, now)
            if self._lines is not None and isinstance(reply, str):
                self._lines.append(reply)
        if self._parser.record != before:
            self.status.moves_unsensed = 0

    def ask(self, command: Command, timeout: float = ACK_TIMEOUT) -> Dialogue[list[str]]:
        """Send a command. Return the reply's lines, with the ack last, or none after a timeout."""
        lines: list[str] = []
        self._lines = lines
        self._sent_at, self._deadline = self.now, self.now + timeout
        try:
            yield allowed(command.data)
            yield from self.until(lambda: self.now > self._deadline or any(ack in lines for ack in command.acks))
        finally:
            self._lines = None
        ends = [lines.index(ack) + 1 for ack in command.acks if ack in lines]
        self.unanswered = not ends
        return lines[: min(ends, default=0)]

    def shorten_timeout(self, timeout: float) -> None:
        """Wait at most this long, from when it was sent, for the present command's ack."""
        self._deadline = min(self._deadline, self._sent_at + timeout)

    def until(self, condition: Callable[[], object]) -> Dialogue[None]:
        while not condition():
            yield b""

    def wait(self, seconds: float, unless: Callable[[], object] = lambda: False) -> Dialogue[None]:
        end = self.now + seconds
        yield from self.until(lambda: self.now >= end or unless())

    def stop_reflexes(self, timeout: float = ACK_TIMEOUT) -> Dialogue[None]:
        """Only a toggle can be sent safely, so from an unknown state this may take two."""
        for _ in range(2):
            if self.status.balance is not False:
                reply = yield from self.ask(TOGGLE_BALANCE, timeout)
                self.status.balance = reply[-1] == "G" if reply else None
