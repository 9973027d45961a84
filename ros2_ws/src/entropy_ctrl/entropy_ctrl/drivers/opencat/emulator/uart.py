"""The line between host and board: its baud rate, its delay, and the board's small buffer."""

import math
from collections import deque
from itertools import islice

BAUD = 115200
_BYTE = 10 / BAUD  # seconds, with its start and stop bits
_RECEIVE_BUFFER, _TRANSMIT_BUFFER, _LONGEST_BURST = 256, 128, 120  # bytes


class Uart:
    def __init__(self, latency: float) -> None:
        self.latency = latency  # seconds there and back, in USB or a radio
        self._inbound: deque[tuple[float, int]] = deque()
        self._buffer: deque[int] = deque()
        self._outbound: deque[tuple[float, bytes]] = deque()
        self._inbound_free = self._outbound_free = -math.inf

    def host_writes(self, data: bytes, now: float) -> None:
        for byte in data:
            self._inbound_free = max(self._inbound_free, now + self.latency / 2) + _BYTE
            self._inbound.append((self._inbound_free, byte))

    def host_reads(self, now: float) -> bytes:
        data = b""
        while self.next_output <= now:
            data += self._outbound.popleft()[1]
        return data

    @property
    def next_input(self) -> float:
        return self._inbound[0][0] if self._inbound else math.inf

    @property
    def next_output(self) -> float:
        return self._outbound[0][0] if self._outbound else math.inf

    def board_reads(self, now: float, count: int | None = None) -> bytes:
        """What has arrived, less what found the buffer full."""
        while self.next_input <= now + 1e-9:
            byte = self._inbound.popleft()[1]
            if len(self._buffer) < _RECEIVE_BUFFER:
                self._buffer.append(byte)
        return bytes(self._buffer.popleft() for _ in range(min(len(self._buffer), count or _RECEIVE_BUFFER)))

    def burst_end(self, now: float) -> float:
        """When the bytes that are arriving back to back at `now` have all come."""
        for arrival, _ in islice(self._inbound, _LONGEST_BURST):
            if arrival > now + 2 * _BYTE:
                break
            now = max(now, arrival)
        return now

    def board_writes(self, data: bytes, now: float) -> float:
        """Returns the time at which the write ends: it blocks while the transmit buffer is full."""
        self._outbound_free = max(self._outbound_free, now) + len(data) * _BYTE
        self._outbound.append((self._outbound_free + self.latency / 2, data))
        return max(now, self._outbound_free - _TRANSMIT_BUFFER * _BYTE)
