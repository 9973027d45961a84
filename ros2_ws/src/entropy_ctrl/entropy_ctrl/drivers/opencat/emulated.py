"""The serial driver, with the firmware emulator at the other end of its port."""

import socket
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from entropy_ctrl.drivers.opencat.emulator import FAULTS, RESET, TRUTH_SIZE
from entropy_ctrl.drivers.opencat.link import SerialLink
from entropy_ctrl.parameters import DriverParameters
from entropy_ctrl.processes import module_command
from entropy_ctrl.robots import Robot
from entropy_sim.errors import InputError
from entropy_sim.fault_schedule import FaultSchedule
from entropy_sim.faults import Fault, parse_faults

_EMULATOR = "entropy_ctrl.drivers.opencat.emulator"


class EmulatedLink(SerialLink):
    """By default the board is a current BiBoard with its buzzer muted. `options` are the emulator's own."""

    def __init__(self, robot: Robot, parameters: DriverParameters, options: Sequence[str] = ("--muted",)) -> None:
        self._table, self._period = robot.spec.parameters, robot.period
        self._first_schedule = self._schedule = FaultSchedule(parse_faults(parameters.fault), robot.period)
        self._first_command_at: float | None = None
        # The emulator ends when this closes, however we end. Its own session keeps Ctrl-C from it.
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        arguments = [f"--channel={theirs.fileno()}", f"--seed={parameters.seed}", f"--fault={parameters.fault}"]
        with theirs:
            self._process = subprocess.Popen(
                [*module_command(_EMULATOR), "--quick-boot", *arguments, *options] + ["--gui"] * parameters.gui,
                stdin=subprocess.DEVNULL,
                stdout=2,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        try:
            port = self._channel.recv(4096).decode()
            if not port.startswith("/dev/"):
                raise InputError(port or "the emulator did not start")
            self.truth = np.frombuffer(self._channel.recv(TRUTH_SIZE))
            self._channel.setblocking(False)
            super().__init__(robot, parameters.model_copy(update={"port": port}))
            self._read_truth()
        except BaseException:
            self._end_emulator()
            raise

    def step(self, command: np.ndarray | None) -> None:
        super().step(command)
        self._read_truth()
        if command is not None and self._first_command_at is None:
            self._first_command_at = time.monotonic()

    def set_faults(self, faults: Sequence[Fault]) -> Sequence[Fault]:
        """The emulator times them on its own clock, which ours follows to about a period."""
        self._table.require_faults(faults)
        steps = (time.monotonic() - self._first_command_at) / self._period if self._first_command_at else 0
        self._schedule = self._schedule.changed(faults, round(steps))
        with suppress(OSError):
            self._channel.send(FAULTS + ",".join(map(str, faults)).encode())
        return self._schedule.faults

    def reset(self) -> None:
        """Put the robot back at its start, and restart its board."""
        super().reset()
        self._schedule, self._first_command_at = self._first_schedule, None
        with self._lock, suppress(OSError):  # `trouble` reports an emulator that has gone
            self._session.expect_boot()
            self._channel.send(RESET)

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._end_emulator()

    def _read_truth(self) -> None:
        with suppress(OSError):
            while row := self._channel.recv(TRUTH_SIZE):
                self.truth = np.frombuffer(row)

    def _end_emulator(self) -> None:
        self._channel.close()
        self._process.wait()
