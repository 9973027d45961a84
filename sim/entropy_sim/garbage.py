"""Python's collector of cycles, in a process that is our own."""

import atexit
import gc


def collect_seldom() -> None:
    """Imports leave many objects that live to the end. Searching them, then and at exit, costs up to a second."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
