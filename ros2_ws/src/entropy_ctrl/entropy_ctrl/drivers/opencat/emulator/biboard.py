"""The BiBoard V1, an ESP32."""

import math
from typing import ClassVar

from entropy_ctrl.drivers.opencat.emulator.firmware import Firmware
from entropy_ctrl.drivers.opencat.emulator.machine import Delays

_ACKED_ONLY = "CFJQRWfhloqrtuz,.:;"  # real tokens, whose effects are left out


class BiBoard(Firmware):
    MODEL, VERSION = "Bittle X", "B10_260717"
    RECEIVE_BUFFER, COMMAND_BUFFER, GAP, PASS_TIME = 256, 2507, 0.010, 0.008
    SPEEDS: ClassVar = {"L": 2, "i": 2, "M": 2, "m": 1, "k": 1}
    UNFITTED = range(4, 8)
    STORING = "!BKTXabcnsw"
    TABLE_MARK, POSTURE_SHIFT = "=\r\n", 3

    def boot(self) -> Delays:
        setup, (model, version) = self.setup, self.identity
        self._printed_at = self._checked_at = self._warned_at = -math.inf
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
        self.tasks.append(("c" if abs(roll) > 85 or not -50 < pitch < 75 else "d", b""))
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
            self.tasks.append(("k", b"rc"))

    def between_passes(self) -> None:
        if self.streaming:
            self._print_imu()

    def own_token(self, token: str, payload: bytes) -> str:
        if token == "g":
            return self._gyro(payload)
        if token == "P" and self.setup.volts is not None:
            self.print(f"Voltage: {self.setup.volts:.2f} V")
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
        if self.setup.imu and self.now - self._printed_at >= 0.2:
            self._printed_at = self.now
            *angles, acceleration = self.read_imu()
            fields = [f"{value:6.2f}" for value in acceleration] + [f"{angle:7.1f}" for angle in angles]
            self.print(f"{self.setup.imu}:{''.join(fields)}" + "\t" * (self.setup.imu == "ICM"))

    def _check_battery(self) -> Delays:
        """Between 5 and 6.8 V, it takes the battery for a smaller one that is full."""
        if (volts := self.setup.volts) is None:
            return
        if volts < 5.0 or 6.8 < volts < 7.0:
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
