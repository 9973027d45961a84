"""One command in flight. The firmware has no queue: commands that pile up fuse into one."""

from collections.abc import Callable, Generator
from typing import TypeVar

from entropy_ctrl.drivers.opencat.protocol import TOGGLE_BALANCE, Command, allowed
from entropy_ctrl.drivers.opencat.replies import Parser
from entropy_ctrl.drivers.opencat.status import Status

Result = TypeVar("Result")
# Talking to a board without blocking. It yields what to write, if anything, and is resumed after each `hear`.
Talk = Generator[bytes, None, Result]

PATIENCE = 0.5  # seconds for an ack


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
            self.status.unfelt_moves = 0

    def ask(self, command: Command, patience: float = PATIENCE) -> Talk[list[str]]:
        """The lines up to and with its ack, or none if that did not come."""
        lines: list[str] = []
        self._lines = lines
        self._sent_at, self._deadline = self.now, self.now + patience
        try:
            yield allowed(command.data)
            yield from self.until(lambda: self.now > self._deadline or any(ack in lines for ack in command.acks))
        finally:
            self._lines = None
        ends = [lines.index(ack) + 1 for ack in command.acks if ack in lines]
        self.unanswered = not ends
        return lines[: min(ends, default=0)]

    def hurry(self, patience: float) -> None:
        """Have less patience with the command in flight."""
        self._deadline = min(self._deadline, self._sent_at + patience)

    def until(self, condition: Callable[[], object]) -> Talk[None]:
        while not condition():
            yield b""

    def wait(self, seconds: float, unless: Callable[[], object] = lambda: False) -> Talk[None]:
        end = self.now + seconds
        yield from self.until(lambda: self.now >= end or unless())

    def stop_reflexes(self, patience: float = PATIENCE) -> Talk[None]:
        """Only a toggle can be sent safely, so from an unknown state this may take two."""
        for _ in range(2):
            if self.status.balance is not False:
                reply = yield from self.ask(TOGGLE_BALANCE, patience)
                self.status.balance = reply[-1] == "G" if reply else None
