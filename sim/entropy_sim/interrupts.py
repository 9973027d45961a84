"""Ctrl-C at a moment of the program's choosing."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def deferred_stop() -> Iterator[threading.Event]:
    """Turn Ctrl-C and SIGTERM into a flag. Only the main thread gets signals; elsewhere the flag is never set."""
    stop = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    with ExitStack() as stack:
        for number in numbers:
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: stop.set()))
        yield stop
