"""Output that never holds a node up. A write to a terminal paused by Ctrl-S would wait, and the watchdog with it."""

import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_LAST_WORDS = 1.0  # seconds that they get to be written


@contextmanager
def never_blocking(descriptor: int) -> Iterator[None]:
    """Send what is written through a pipe, which holds 64 KiB and drops the rest. ROS logs from C, past sys.stderr."""
    original, (reading, writing) = os.dup(descriptor), os.pipe()
    relay = threading.Thread(target=_relay, args=(reading, os.dup(descriptor)), name="output", daemon=True)
    relay.start()
    os.set_blocking(writing, False)
    os.dup2(writing, descriptor)
    os.close(writing)
    try:
        yield
    finally:
        os.dup2(original, descriptor)
        os.close(original)
        relay.join(_LAST_WORDS)


def _relay(reading: int, writing: int) -> None:
    with suppress(OSError), open(reading, "rb", buffering=0) as source, open(writing, "wb", buffering=0) as target:
        shutil.copyfileobj(source, target)
