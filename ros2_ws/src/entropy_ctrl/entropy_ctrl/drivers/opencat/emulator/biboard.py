"""The firmware of a BiBoard, an ESP32: its start, its main loop, its serial reader and its tokens."""

import math
import random
import re
from collections import deque
from collections.abc import Generator
from typing import NamedTuple

from entropy_ctrl.drivers.opencat.emulator.machine import Body, Delays, Machine, Setup

_COMMAND_BUFFER = 2507  # bytes
_GAP = 0.010  # s of silence that end a command
_SPEEDS = {"L": 2, "i": 2, "M": 2, "m": 1, "k": 1}  # degrees a pass, by token
STORING = "!BKTabcnsw"  # tokens that change its calibration or its flash
_POSTURE_SHIFT = 3  # degrees: the largest random offset of a built-in posture
_ACKED_ONLY = "CFJQRWfhloqrtuz,.:;"  # real tokens, whose effects are left out
_MODULES = "SATLDIBUGCQ"
_VOICE_HOLD = 2.5  # s
_SAG = 0.3, 0.45  # volts, while the legs move, as measured on a walking Bittle X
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


_TOUCH_TASKS = {
    "Front Left": [Task("i", b"1,-30,0,120", 1.0), Task("m", b"0,0,1,0")],
    "Center": [Task("k", b"str", 1.0), Task("k", b"up")],
    "Back": [Task("k", b"buttUp")],
}


class BiBoard(Machine):
    def __init__(self, body: Body, setup: Setup, now: float = 0.0, seed: int = 0) -> None:
        self.commands: deque[tuple[str, bytes]] = deque(maxlen=10_000)  # as its reader took them
        self.stored: list[str] = []  # the tokens that have changed its settings
        self.tasks: deque[Task] = deque()
        self._random = random.Random(seed)
        self._buffer = bytearray(_COMMAND_BUFFER + 2)  # never cleared
        super().__init__(body, setup, now)

    def restart(self) -> None:
        self.balance, self.streaming, self.paused = True, False, False
        self.framed = False  # whether the host has moved a joint yet
        self._looping, self._last_token, self._posture = False, "", _POSTURES["rest"]
        self.tasks.clear()
        self._held_until = -math.inf
        self.obeys_voice, self._spoken, self._touched = True, "", ""
        super().restart()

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

    def say(self, command: str) -> None:
        """The voice module has recognised a phrase, which stands for a command such as `kup`."""
        self._spoken = command

    def touch(self, place: str) -> None:
        self._touched = place

    def boot(self) -> Delays:
        setup = self.setup
        self._printed_at = self._checked_at = self._warned_at = -math.inf
        self._last_volts = 0.0
        yield 0.1
        self.print("ets Jul 29 2019 12:21:46", "", "rst:0x1 (POWERON_RESET),boot:0x13 (SPI_FAST_FLASH_BOOT)")
        self.print("configsip: 0, SPIWP:0xee", "mode:DIO, clock div:1", "entry 0x400805e4")
        yield 0.6 * setup.boot_scale
        self.uart.board_reads(self.now)
        self.print("k", "Flush the serial buffer...", "\n* Start *", setup.model, f"Software version: {setup.version}")
        if setup.new:
            self.print("- Reset the joints' calibration offsets? (Y/n): ")
            while not self.uart.board_reads(self.now):
                yield 0.01
            self.stored.append("the first boot's answer")
        self.print("Scanning I2C network...", "Buzzer volume: 5/10")
        yield 6.0 * setup.boot_scale
        self.print("TaskQ")
        yield from self.load_skill("rest")
        yield 1.0 * setup.boot_scale
        self._print_imu()
        _, pitch, roll, _ = self.read_imu()
        self.tasks.append(Task("c" if abs(roll) > 85 or not -50 < pitch < 75 else "d"))
        self.print("Ready!")
        yield 1.9 * setup.boot_scale
        self.print("\xff\xfeAc", "Voice ready, language: \tEnglish", "Turn on the audio response")

    def watch(self) -> Delays:
        """Check the battery and the IMU."""
        if self.now - self._checked_at >= 1 and not self.tasks:
            self._checked_at = self.now
            yield from self._check_battery()
        self.between_passes()
        if self.balance and not self.tasks and abs(self.read_imu()[2]) > 85:
            self.print("EXCEPTION: Fall over")
            self.tasks.append(Task("k", b"rc"))

    def read_modules(self) -> Delays:
        spoken, touched, self._spoken, self._touched = self._spoken, self._touched, "", ""
        if spoken and "A" in self.setup.modules:
            self.print(f"XA\x15{spoken}")
            if self.obeys_voice:
                self.tasks.append(Task(spoken[0], spoken[1:].encode(), _VOICE_HOLD))
                self.tasks.extend([Task("k", b"up")] * spoken[-1].isupper())  # a gait is ended
        if touched and "B" in self.setup.modules:
            self.print(f"Touched:\t{touched}")
            yield from self.beep(0.1)
            self.tasks.extend(_TOUCH_TASKS[touched])

    def between_passes(self) -> None:
        if self.streaming:
            self._print_imu()

    def _obey_setting(self, token: str, payload: bytes) -> str:
        """Act on a token that moves nothing, and return its ack."""
        if token == "g":
            return self._gyro(payload)
        if token == "X":
            self._extension(payload.decode("latin-1"))
        elif token == "P" and (volts := self._read_volts()) is not None:
            self.print(f"Voltage: {volts:.2f} V")
        elif token in "bB" and not payload:
            self.setup.muted = not self.setup.muted
            self.print("Muted" if self.setup.muted else "Unmute")
        elif token not in _ACKED_ONLY + STORING:
            self.print("Undefined token!", payload.partition(b"\0")[0].decode("latin-1"))
        return token

    def beep(self, seconds: float) -> Delays:
        if not self.setup.muted:
            yield seconds

    def load_skill(self, name: str) -> Delays:
        if name not in _POSTURES:
            self.print(f"?{name}")
            return
        self.print(name)
        shift = 0 if name == "calib" else self._random.randint(-_POSTURE_SHIFT, _POSTURE_SHIFT)
        self._posture = [angle + shift for angle in _POSTURES[name]]
        yield from self.transform(self._posture, _SPEEDS["k"])

    def _read_serial(self) -> Generator[float, None, tuple[str, bytes] | None]:
        uart = self.uart
        if not (token := uart.board_reads(self.now, 1).decode("latin-1")):
            return None
        yield 0.001 + (uart.burst_end(self.now) - self.now)  # its UART hands bytes over only once the line is idle
        binary = "A" <= token <= "Z"
        terminator, gap = b"~" if binary else b"\n", 0.2 if token in "KbB" else _GAP
        payload, heard_at = b"", self.now
        while True:
            if arrived := uart.board_reads(self.now):
                payload, heard_at = payload + arrived, self.now
            if len(payload) > _COMMAND_BUFFER:
                self.print("OVF", token)
                yield 0.5
                uart.board_reads(self.now)
                return "k", b"up"
            if payload.endswith(terminator) or self.now - heard_at >= gap:
                break
            yield min(uart.next_input - self.now, 0.001)
        payload = payload.removesuffix(terminator) if binary else _trimmed(payload.removesuffix(terminator))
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
        if token in STORING and (payload or token != "c"):
            self.stored.append(token)
        ack = yield from self._obey(token, payload)
        self.print(ack)
        self._looping = ack == "k" or (self._looping and ack in "iImMjpPgGvV")
        self._last_token = "k" if self._looping else ack

    def _obey(self, token: str, payload: bytes) -> Generator[float, None, str]:
        signed = memoryview(self._buffer).cast("b")  # lengths go unchecked, so a short frame reads on
        if token == "?":
            self.print(*[self.setup.model, self.setup.version] * (not payload))
        elif token == "j":
            self.print("=")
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
            yield from self.transform(signed[:16].tolist(), _SPEEDS["L"])
        elif token in "IM":
            if len(payload) >= 2:
                yield from self._move(token, signed[: len(payload) + 1].tolist())
        elif token in "im":
            if payload:
                words = re.split(rb"[ ,\t]+", payload.partition(b"\0")[0].strip(b" ,"))
                yield from self._move(token, [*map(_atoi, words), 0])
        else:
            return self._obey_setting(token, payload)
        return token

    def _move(self, token: str, numbers: list[int]) -> Delays:
        self.framed, target = True, list(self.angles)
        for joint, angle in zip(numbers[::2], numbers[1::2], strict=False):
            if 0 <= joint < 16:
                target[joint] = angle
            if token in "mM":
                yield from self.transform(target, _SPEEDS[token])
        yield from self.transform(target, _SPEEDS["i"])
        self._posture = target

    def _print_table(self, values: list[int]) -> None:
        self.print("".join(f"{joint}\t" for joint in range(16)), "".join(f"{value},\t" for value in values))

    def _extension(self, request: str) -> None:
        """Addressing a module turns it on and most others off, and that is stored. A bare `X` turns all off."""
        setup = self.setup
        if request.startswith("?"):
            rows = _MODULES, [int(module in setup.modules) for module in _MODULES]
            self.print(*("".join(f"{value},\t" for value in row) for row in rows))
            return
        spared = "SAB" if self.setup.date >= 260527 and self.setup.version.startswith("B10") else "AB"
        modules = {module for module in setup.modules if request and module in spared} | set(request[:1])
        if modules != set(setup.modules):
            setup.modules = "".join(modules)
            self.stored.append("X")
        self.obeys_voice = {"Ac": True, "Ad": False}.get(request, self.obeys_voice)

    def _gyro(self, payload: bytes) -> str:
        if not payload:
            self.balance = not self.balance
            return "G" if self.balance else "g"
        if payload.startswith(b"c"):
            self.stored.append("gc")
        for letter in payload.partition(b"\0")[0].decode("latin-1"):
            if letter in "Bb":
                self.balance = letter == "B"
                self.print(*["g"] * (not self.balance))
            elif letter in "Pp":
                self.streaming = letter == "P"
                self._print_imu()
            elif letter == "?":
                self.print(f"Gyro state: Update-1 Balance-{self.balance:d} Print-{self.streaming:d} Frequency-1")
        return "g"

    def _print_imu(self) -> None:
        if self.setup.imu and (self.now - self._printed_at >= 0.2 or self.setup.date < 260122):
            self._printed_at = self.now
            yaw, pitch, roll, acceleration = self.read_imu()
            angles = -yaw if self.setup.version.startswith("B01") else yaw, pitch, roll
            fields = [f"{value:6.2f}" for value in acceleration] + [f"{angle:7.1f}" for angle in angles]
            self.print(f"{self.setup.imu}:{''.join(fields)}" + "\t" * (self.setup.imu == "ICM"))

    def _read_volts(self) -> float | None:
        if self.setup.volts is None or self.starved or self.now - self.moved_at > 0.1:
            return self.setup.volts
        return self.setup.volts - self._random.uniform(*_SAG)

    def _check_battery(self) -> Delays:
        """Between 5 and 6.8 V, it takes the battery for a smaller one that is full."""
        if (volts := self._read_volts()) is None:
            return
        steady, self._last_volts = abs(volts - self._last_volts) < 0.2, volts
        if volts < 4.8 or (steady and (volts < 5.0 or 6.8 < volts < 7.0)):
            if not self.starved:
                self.shut_servos()
                self.starved, self._warned_at = True, -math.inf
                yield from self.load_skill("rest")
            if self.now - self._warned_at >= 10:
                self._warned_at = self.now
                self.print(f"Low power: {volts:.2f}V. The robot won't move.")
                self.print("Long-press the battery's button to turn it on!")
                yield from self.beep(1.25)
        elif self.starved and (volts > 7.2 or 5.2 < volts < 6.8):
            self.print(f"Got {volts:.2f} V power", "Reactivating servo PWM signals after power restoration...")
            self.starved = False
            yield from self.load_skill("rest")


def _trimmed(text: bytes) -> bytes:
    """Each line ending becomes a NUL, and costs the command its last byte."""
    text = text.lstrip(b" \t").translate(bytes.maketrans(b"\r\n", b"\0\0"))
    return text[: len(text) - text.count(b"\0")]


def _atoi(word: bytes) -> int:
    match = re.match(rb"\s*[-+]?\d{1,9}", word)
    return int(match[0]) if match else 0
