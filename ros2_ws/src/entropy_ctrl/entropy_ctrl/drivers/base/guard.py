"""A process that outlives the driver, and sends zero speed when the driver dies or hangs.

A VESC holds its last speed for a second, and some bases for ever. The driver writes a line to the guard's stdin
every period. The kernel closes that pipe however the driver ends.
"""

import json
import os
import select
import subprocess
import sys
import time
from contextlib import suppress
from typing import NamedTuple

import rclpy
from rclpy.signals import SignalHandlerOptions

from entropy_ctrl.drivers.base.commands import CommandPublisher
from entropy_ctrl.processes import module_command
from entropy_ctrl.scheduling import request_real_time

_READY = b"ready\n"
_PERIOD, _BRAKING_TIME = 0.02, 1.0  # s


class Heartbeat(NamedTuple):
    kind: str
    topic: str
    steering: float | None  # None until the driver has sent a command; until then the guard sends none either
    speed: float
    stamp_ns: int


class Guard:
    """The driver's end. `timeout` is the silence, in seconds, after which the guard stops a moving car."""

    def __init__(self, timeout: float) -> None:
        self._process = subprocess.Popen(
            [*module_command(__name__), str(timeout)],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # out of reach of signals to the driver's process group
        )
        # Its imports must not compete with the control loop, whose real-time priority it inherits.
        os.sched_setscheduler(self._process.pid, os.SCHED_OTHER, os.sched_param(0))
        assert self._process.stdin and self._process.stdout
        self._input, self._output, self._received = self._process.stdin, self._process.stdout, b""
        for pipe in (self._input, self._output):
            os.set_blocking(pipe.fileno(), False)

    def beat(self, heartbeat: Heartbeat) -> None:
        with suppress(BrokenPipeError):  # `problem` reports it
            self._input.write(json.dumps(heartbeat).encode() + b"\n")

    def problem(self) -> str | None:
        self._received += self._output.read(2**16) or b""
        if (status := self._process.poll()) is not None:
            last_line = self._received.replace(_READY, b"").decode(errors="replace").splitlines()[-1:]
            return f"the guard process has died ({''.join(last_line) or f'status {status}'}); restart the driver"
        return None if _READY in self._received else "the guard process has not reached the base yet"

    def close(self) -> None:
        with self._process:
            self._process.kill()


def main(timeout: float) -> None:
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node(f"base_guard_{os.getpid()}", enable_rosout=False, start_parameter_services=False)
    request_real_time()
    publisher: CommandPublisher | None = None
    last, heard_at, pending, ready = Heartbeat("", "", None, 0.0, 0), time.monotonic(), b"", False

    def brake() -> None:
        if publisher and last.steering is not None:
            publisher.send(last.steering, 0.0, last.stamp_ns + round((time.monotonic() - heard_at) * 1e9))

    while True:
        if not select.select([0], [], [], _PERIOD)[0]:
            if last.speed and time.monotonic() - heard_at > timeout:
                brake()
            continue
        if not (data := os.read(0, 2**16)):
            break
        *lines, pending = (pending + data).split(b"\n")
        if lines:
            last, heard_at = Heartbeat(*json.loads(lines[-1])), time.monotonic()
            if publisher and (publisher.kind, publisher.topic) != last[:2]:
                publisher.close()
                publisher = None
            publisher = publisher or CommandPublisher(node, last.kind, last.topic, wheelbase=1.0)  # any, at zero speed
            if not ready and publisher.subscribers():
                with suppress(BrokenPipeError):
                    ready = bool(os.write(1, _READY))
    for _ in range(round(_BRAKING_TIME / _PERIOD)):
        brake()
        time.sleep(_PERIOD)
    node.destroy_node()
    rclpy.shutdown()


if __name__ == "__main__":
    main(float(sys.argv[1]))
