"""Non-blocking output for nodes. A write to a terminal paused by Ctrl-S would wait, and the watchdog with it."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from subprocess import DEVNULL, Popen, TimeoutExpired

_FLUSH_TIMEOUT = 1.0  # seconds that an exiting node waits for its output to be written
# A process, since a thread would die with the message of a crash. It outlasts systemd's SIGTERM and a closed terminal.
_RELAY = "trap '' TERM; cat || cat >/dev/null"


@contextmanager
def never_blocking() -> Iterator[None]:
    """Send stdout and stderr through pipes, which hold 64 KiB and drop the rest. ROS logs from C, past sys.stderr."""
    with _relayed(1) as out, redirect_stdout(out), _relayed(2) as errors, redirect_stderr(errors):
        yield


@contextmanager
def _relayed(descriptor: int) -> Iterator[io.TextIOWrapper]:
    original, (reading, writing) = os.dup(descriptor), os.pipe()
    relay = Popen(_RELAY, shell=True, stdin=reading, stdout=descriptor, stderr=DEVNULL, start_new_session=True)
    os.set_blocking(writing, False)
    os.dup2(writing, descriptor)
    os.close(reading)
    os.close(writing)
    # With a buffer between the two, a full pipe would make a plugin's `print` raise.
    text = io.TextIOWrapper(io.FileIO(descriptor, "w", closefd=False), errors="backslashreplace", line_buffering=True)
    try:
        yield text
    finally:
        text.flush()
        os.dup2(original, descriptor)
        os.close(original)
        with suppress(TimeoutExpired):
            relay.wait(_FLUSH_TIMEOUT)
