"""The BiBoard, an ESP32."""

import math
from collections import deque
from typing import ClassVar

from entropy_ctrl.drivers.opencat.emulator.firmware import Firmware, Task
from entropy_ctrl.drivers.opencat.emulator.machine import Delays, folded

_ACKED_ONLY = "CFJQRWfhloqrtuz,.:;"  # real tokens, whose effects are left out
_MODULES = "SATLDIBUGCQ"
_VOICE_HOLD = 2.5  # s
_TOUCH_TASKS = {
    "Front Left": [Task("i", b"1,-30,0,120", 1.0), Task("m", b"0,0,1,0")],
    "Center": [Task("k", b"str", 1.0), Task("k", b"up")],
    "Back": [Task("k", b"buttUp")],
}
_SAMPLE_PERIOD, _MEAN_OF = 0.006, 4  # the ICM's
_SAG = 0.3, 0.45  # volts, while the legs move, as measured on a walking Bittle X


class BiBoard(Firmware):
    MODEL, VERSION = "Bittle X", "B10_260717"
    RECEIVE_BUFFER, COMMAND_BUFFER, GAP, PASS_TIME = 256, 2507, 0.010, 0.008
    SPEEDS: ClassVar = {"L": 2, "i": 2, "M": 2, "m": 1, "k": 1}
    UNFITTED, READS_BURSTS = range(4, 8), True
    STORING = "!BKTabcnsw"
    TABLE_MARK, POSTURE_SHIFT = "=\r\n", 3

    def restart(self) -> None:
        self.obeys_voice = True
        self._spoken = self._touched = ""
        self._inverted: deque[bool] = deque(maxlen=_MEAN_OF)  # whether each sample's z acceleration was negative
        self._sampled_at = self._body_time
        super().restart()

    def say(self, command: str) -> None:
        """The voice module has recognised a phrase, which stands for a command such as `kup`."""
        self._spoken = command

    def touch(self, place: str) -> None:
        self._touched = place

    @property
    def date(self) -> int:
        return int(self.identity[1][-6:])

    def boot(self) -> Delays:
        setup, (model, version) = self.setup, self.identity
        self._printed_at = self._checked_at = self._warned_at = -math.inf
        self._last_volts = 0.0
        yield 0.1
        self.print("ets Jul 29 2019 12:21:46", "", "rst:0x1 (POWERON_RESET),boot:0x13 (SPI_FAST_FLASH_BOOT)")
        self.print("configsip: 0, SPIWP:0xee", "mode:DIO, clock div:1", "entry 0x400805e4")
        yield 0.6 * setup.boot_scale
        self.uart.board_reads(self.now)
        self.print("k", "Flush the serial buffer...", "\n* Start *", model, f"Software version: {version}")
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

    def printed_pitch(self, roll: float, pitch: float) -> float:
        """The ICM's is a mean of four samples, each folded if its z acceleration is negative."""
        if self.setup.imu != "ICM":
            return super().printed_pitch(roll, pitch)
        return pitch + (folded(pitch) - pitch) * sum(self._inverted) / _MEAN_OF

    def _move_body(self, until: float) -> None:
        while self._sampled_at + _SAMPLE_PERIOD <= until:
            self._sampled_at += _SAMPLE_PERIOD
            super()._move_body(self._sampled_at)
            self._inverted.append(self.body.imu()[3][2] < 0)
        super()._move_body(until)

    def between_passes(self) -> None:
        if self.streaming:
            self._print_imu()

    def own_token(self, token: str, payload: bytes) -> str:
        if token == "g":
            return self._gyro(payload)
        if token == "X":
            self._extension(payload.decode("latin-1"))
        elif token == "P" and (volts := self._read_volts()) is not None:
            self.print(f"Voltage: {volts:.2f} V")
        elif token in "bB" and not payload:
            self.setup.muted = not self.setup.muted
            self.print("Muted" if self.setup.muted else "Unmute")
        elif token not in _ACKED_ONLY + self.STORING:
            self.print("Undefined token!", payload.partition(b"\0")[0].decode("latin-1"))
        return token

    def trimmed(self, text: bytes) -> bytes:
        """Each line ending becomes a NUL, and costs the command its last byte."""
        text = text.lstrip(b" \t").translate(bytes.maketrans(b"\r\n", b"\0\0"))
        return text[: len(text) - text.count(b"\0")]

    def beep(self, seconds: float) -> Delays:
        if not self.setup.muted:
            yield seconds

    def announce(self, skill: str) -> None:
        self.print(skill)

    def _extension(self, request: str) -> None:
        """Addressing a module turns it on and most others off, and that is stored. A bare `X` turns all off."""
        setup = self.setup
        if request.startswith("?"):
            rows = _MODULES, [int(module in setup.modules) for module in _MODULES]
            self.print(*("".join(f"{value},\t" for value in row) for row in rows))
            return
        spared = "SAB" if self.date >= 260527 and self.identity[1].startswith("B10") else "AB"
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
        if self.setup.imu and (self.now - self._printed_at >= 0.2 or self.date < 260122):
            self._printed_at = self.now
            yaw, pitch, roll, acceleration = self.read_imu()
            angles = -yaw if self.identity[1].startswith("B01") else yaw, pitch, roll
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
