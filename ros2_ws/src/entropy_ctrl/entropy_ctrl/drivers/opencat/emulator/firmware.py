"""What the two firmwares share: the main loop, the reader and most tokens."""

import math
import random
import re
from abc import abstractmethod
from collections import deque
from collections.abc import Generator
from typing import ClassVar, NamedTuple

from entropy_ctrl.drivers.opencat.emulator.machine import Body, Delays, Machine, Setup

# The gaits and tricks are left out, and the postures are approximate. `rc`, the self-righting, is only a flail here.
_POSTURES = {
    "rest": [-30, -80, -45, 0, -3, -3, 3, 3] + [75] * 4 + [-55] * 4,
    "up": [0] * 8 + [30] * 8,
    "rc": [0] * 8 + [-60, 70, 120, -40] + [90] * 4,
    "calib": [0] * 16,
    "str": [0] * 8 + [-75, -75, 30, 30, 60, 60, 0, 0],
    "buttUp": [0] * 8 + [90, 90, 45, 45, -60, -60, 5, 5],
}


class Task(NamedTuple):
    """A command that the firmware gives itself."""

    token: str
    payload: bytes = b""
    hold: float = 0.0  # seconds from its start during which the serial port is not read


class Firmware(Machine):
    MODEL: ClassVar[str]
    VERSION: ClassVar[str]
    GAP: ClassVar[float]  # the silence that ends a command
    READS_BURSTS: ClassVar[bool] = False  # whether its UART hands bytes over only once the line is idle
    COMMAND_BUFFER: ClassVar[int]
    SPEEDS: ClassVar[dict[str, int]]  # degrees a pass, by token
    STORING: ClassVar[str]  # tokens that change its calibration or its flash
    TABLE_MARK: ClassVar[str]
    POSTURE_SHIFT: ClassVar[int]  # the largest random offset of a built-in posture

    def __init__(self, body: Body, setup: Setup, now: float = 0.0, seed: int = 0) -> None:
        self.commands: deque[tuple[str, bytes]] = deque(maxlen=10_000)  # as its reader took them
        self.stored: list[str] = []  # the tokens that have changed its settings
        self.tasks: deque[Task] = deque()
        self._random = random.Random(seed)
        self._buffer = bytearray(self.COMMAND_BUFFER + 2)  # never cleared
        super().__init__(body, setup, now)

    def restart(self) -> None:
        self.balance, self.streaming, self.paused = True, False, False
        self.framed = False  # whether the host has moved a joint yet
        self._looping, self._last_token, self._posture = False, "", _POSTURES["rest"]
        self.tasks.clear()
        self._held_until = -math.inf
        super().restart()

    @property
    def identity(self) -> tuple[str, str]:
        return self.setup.model or self.MODEL, self.setup.version or self.VERSION

    def main(self) -> Delays:
        yield from self.boot()
        while True:
            yield from self.watch()
            if self.now < self._held_until:
                pass
            elif self.tasks:
                task = self.tasks.popleft()
                self._held_until = self.now + task.hold
                yield from self._react(task.token, task.payload)
            else:
                command = yield from self._read_serial()
                yield from self.read_modules()
                if command:
                    yield from self._react(*command)
            if self._looping:
                self.write_servos(self._posture)
            yield 0.001

    @abstractmethod
    def boot(self) -> Delays: ...

    @abstractmethod
    def watch(self) -> Delays:
        """Look at the battery and the IMU."""

    @abstractmethod
    def own_token(self, token: str, payload: bytes) -> str:
        """Act on a token that the boards do not share, and give its ack."""

    def read_modules(self) -> Delays:
        yield from ()

    def trimmed(self, text: bytes) -> bytes:
        return text

    def beep(self, seconds: float) -> Delays:
        yield seconds

    def announce(self, skill: str) -> None:
        pass

    def load_skill(self, name: str) -> Delays:
        if name not in _POSTURES:
            self.print(f"?{name}")
            return
        self.announce(name)
        shift = 0 if name == "calib" else self._random.randint(-self.POSTURE_SHIFT, self.POSTURE_SHIFT)
        self._posture = [angle + shift for angle in _POSTURES[name]]
        yield from self.transform(self._posture, self.SPEEDS["k"])

    def _read_serial(self) -> Generator[float, None, tuple[str, bytes] | None]:
        uart = self.uart
        if not (token := uart.board_reads(self.now, 1).decode("latin-1")):
            return None
        yield 0.001 + (uart.burst_end(self.now) - self.now if self.READS_BURSTS else 0.0)
        binary = "A" <= token <= "Z"
        terminator, gap = b"~" if binary else b"\n", 0.2 if token in "KbB" else self.GAP
        payload, heard_at = b"", self.now
        while True:
            if arrived := uart.board_reads(self.now):
                payload, heard_at = payload + arrived, self.now
            if len(payload) > self.COMMAND_BUFFER:
                self.print("OVF", token)
                yield 0.5
                uart.board_reads(self.now)
                return "k", b"up"
            if payload.endswith(terminator) or self.now - heard_at >= gap:
                break
            yield min(uart.next_input - self.now, 0.001)
        payload = payload.removesuffix(terminator) if binary else self.trimmed(payload.removesuffix(terminator))
        self._buffer[: len(payload) + 1] = payload + (b"~" if binary else b"\0")
        self.commands.append((token, payload))
        return token, payload

    def _react(self, token: str, payload: bytes) -> Delays:
        if token not in "LIbBX":
            yield from self.beep(0.005)
        if self._last_token in ("c", "d") and token != "c":
            self.balance = True
            self.print("G")
        if self.paused and token != "p":
            self.paused = False
            self.print("p")
        if token in self.STORING and (payload or token != "c"):
            self.stored.append(token)
        ack = yield from self._obey(token, payload)
        self.print(ack)
        self._looping = ack == "k" or (self._looping and ack in "iImMjpPgGvV")
        self._last_token = "k" if self._looping else ack

    def _obey(self, token: str, payload: bytes) -> Generator[float, None, str]:
        signed = memoryview(self._buffer).cast("b")  # lengths go unchecked, so a short frame reads on
        if token == "?":
            self.print(*self.identity * (not payload))
        elif token == "j":
            self.print(self.TABLE_MARK, end="")
            self._print_table(self.angles)
        elif token == "p":
            self.paused = not self.paused
            if not self.paused:
                return "k"
            self.shut_servos()
            return "P"
        elif token == "d":
            self.balance = False
            self.print("g")
            yield from self.load_skill("rest")
            self.shut_servos()
        elif token == "k":
            yield from self.load_skill(payload.decode("latin-1"))
        elif token == "c":
            self.balance = False
            yield from self.load_skill("calib")
            self._print_table([0] * 16)
        elif token == "L":
            self.framed = True
            yield from self.transform(signed[:16].tolist(), self.SPEEDS["L"])
        elif token in "IM":
            if len(payload) >= 2:
                yield from self._move(token, signed[: len(payload) + 1].tolist())
        elif token in "im":
            if payload:
                words = re.split(rb"[ ,\t]+", payload.partition(b"\0")[0].strip(b" ,"))
                yield from self._move(token, [*map(_atoi, words), 0])
        else:
            return self.own_token(token, payload)
        return token

    def _move(self, token: str, numbers: list[int]) -> Delays:
        self.framed, target = True, list(self.angles)
        for joint, angle in zip(numbers[::2], numbers[1::2], strict=False):
            if 0 <= joint < 16:
                target[joint] = angle
            if token in "mM":
                yield from self.transform(target, self.SPEEDS[token])
        yield from self.transform(target, self.SPEEDS["i"])
        self._posture = target

    def _print_table(self, values: list[int]) -> None:
        self.print("".join(f"{joint}\t" for joint in range(16)), "".join(f"{value},\t" for value in values))


def _atoi(word: bytes) -> int:
    match = re.match(rb"\s*[-+]?\d{1,9}", word)
    return int(match[0]) if match else 0
