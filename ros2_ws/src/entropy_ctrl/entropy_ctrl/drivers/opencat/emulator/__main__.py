"""An OpenCat on a pseudo-terminal. It prints its port, and runs until Ctrl-C."""

import argparse
import gc
import re
import socket
import sys
import time
from contextlib import closing, suppress

from entropy_ctrl.drivers.opencat.emulator import FAULTS, RESET
from entropy_ctrl.drivers.opencat.emulator.biboard import BiBoard
from entropy_ctrl.drivers.opencat.emulator.machine import Setup
from entropy_ctrl.drivers.opencat.emulator.terminal import Terminal
from entropy_sim.display import require_display
from entropy_sim.errors import InputError
from entropy_sim.faults import parse_faults
from entropy_sim.opencat.bullet_body import BulletBody

_TRUTH_PERIOD = 0.01


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(f"python -m {__package__}", description=__doc__)
    add = parser.add_argument
    add("--muted", action="store_true", help="its buzzer is off, which saves a BiBoard 5 ms a command")
    add("--model", default=Setup.model, help="the name that it gives, such as Nybble")
    add("--firmware", default=Setup.version, metavar="VERSION", help="such as B10_251121, with which robots ship")
    add("--yaw-drift", type=float, default=0.0, metavar="DEGREES", help="a second, of a badly calibrated IMU")
    add("--new", action="store_true", help="a BiBoard that has just been flashed")
    add("--volts", type=float, default=Setup.volts, help="of its battery")
    add("--latency", type=float, default=Setup.latency, metavar="SECONDS", help="of the line, there and back")
    add("--quick-boot", action="store_true", help="start in a twentieth of the time")
    add("--fault", action="append", default=[], metavar="NAME=SIZE[@START[..END]]", help="timed from the first frame")
    add("--seed", type=int, default=0)
    add("--gui", action="store_true", help="open PyBullet's window")
    add("--channel", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not (0 <= options.latency <= 1 and 0 <= options.volts <= 20 and 0 <= options.seed < 2**63):
        parser.error("--latency is from 0 to 1, --volts from 0 to 20, and --seed from 0")
    if not options.model.isascii():
        parser.error("--model must be ASCII")
    if not (re.fullmatch(r"B\d\d_\d{6}", options.firmware, re.ASCII) and abs(options.yaw_drift) <= 100):
        parser.error("--firmware is a version such as B10_251121, and --yaw-drift from -100 to 100")
    return options


def _emulate(options: argparse.Namespace, body: BulletBody, channel: socket.socket | None) -> None:
    setup = Setup(options.model, muted=options.muted, new=options.new, volts=options.volts, latency=options.latency)
    setup.version, setup.yaw_drift = options.firmware, options.yaw_drift
    setup.boot_scale = 0.05 if options.quick_boot else 1.0
    body.truth()  # loads its kernel before the clock starts
    gc.freeze()
    firmware = BiBoard(body, setup, time.monotonic(), options.seed)
    terminal, told_at = Terminal(firmware), 0.0
    if channel:
        channel.send(terminal.port.encode())
        channel.setblocking(False)
    else:
        print(terminal.port, flush=True)
    while True:
        terminal.serve()
        if firmware.framed:
            body.start_faults()
        if channel and (now := time.monotonic()) - told_at >= _TRUTH_PERIOD:
            told_at = now
            with suppress(BlockingIOError):
                channel.send(body.truth().astype(float).tobytes())
            with suppress(BlockingIOError):
                if (request := channel.recv(2**16)).startswith(FAULTS):
                    body.set_faults(parse_faults(request.removeprefix(FAULTS).decode()))
                elif request == RESET:
                    body.reset()
                    firmware.restart()
                else:
                    return


def main() -> int:
    options = _options()
    channel = None if options.channel is None else socket.socket(fileno=options.channel)
    with suppress(KeyboardInterrupt, ConnectionError):
        try:
            if options.gui:
                require_display()
            body = BulletBody(options.seed, parse_faults(options.fault), options.gui)
        except InputError as error:
            if channel:
                channel.send(str(error).encode())
            else:
                print(f"error: {error}", file=sys.stderr)
            return 2
        with closing(body):
            _emulate(options, body, channel)
    return 0


if __name__ == "__main__":
    sys.exit(main())
