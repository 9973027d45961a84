"""Progress of long commands, on stderr: one line that is redrawn in a terminal, and an occasional plain one in a log.

A command is a function marked `@shows_progress`. The code under it names its work with `stage` or `counted`, which cost
next to nothing, and show nothing outside a command.
"""

import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial, wraps
from typing import ParamSpec, TextIO, TypeVar

SWITCH = "ENTROPY_CTRL_PROGRESS"  # 0 in the environment turns it off
REDRAW_S, FIRST_LINE_S, LINE_S, RAREST_LINE_S = 0.25, 5.0, 10.0, 300.0
_ERASE = "\r\x1b[K"
_P = ParamSpec("_P")
_T = TypeVar("_T")
Describe = Callable[[int | None], str]  # given the terminal's width, or None in a log


@dataclass(eq=False)
class Stage:
    """A part of a command's work. Whoever does it keeps `done` up to date, and may add a `note`."""

    name: str
    total: int = 0  # 0 if it is not counted
    unit: str = ""
    initial: int = 0  # done in an earlier sitting
    done: int = 0
    note: str = ""
    began: float = field(default_factory=time.monotonic)


_stages = ContextVar[list[Stage] | None]("stages", default=None)  # of the running command, outermost first


def shows_progress(name: str) -> Callable[[Callable[_P, _T]], Callable[_P, _T]]:
    """Make a function a command that shows its stages, unless it is called with `progress=False`.

    Called by another command, it is one of that command's stages.
    """

    def decorate(function: Callable[_P, _T]) -> Callable[_P, _T]:
        @wraps(function)
        def command(*arguments: _P.args, **options: _P.kwargs) -> _T:
            wanted = bool(options.get("progress", True))
            if wanted and _stages.get() is not None:
                with stage(name):
                    return function(*arguments, **options)
            token = _stages.set(stages := [Stage(name)])
            try:
                with status_line(partial(_describe, stages), wanted):
                    return function(*arguments, **options)
            finally:
                _stages.reset(token)

        return command

    return decorate


@contextmanager
def stage(name: str, total: int = 0, unit: str = "", initial: int = 0) -> Iterator[Stage]:
    """Name the work that is done inside. Within a stage that is counted, further ones are not shown."""
    stages, own = _stages.get() or [], Stage(name, total, unit, initial, initial)
    stages.append(own)
    try:
        yield own
    finally:
        stages.remove(own)


def counted(items: Collection[_T], name: str, unit: str) -> Iterator[_T]:
    """Iterate as a stage. `unit` is what the items are, in the plural."""
    with stage(name, len(items), unit) as own:
        for item in items:
            yield item
            own.done += 1


def note(text: str) -> None:
    """Explain a wait, in a line of its own. It is progress, and so is turned off with it."""
    if sys.stderr is not None and os.environ.get(SWITCH) != "0":
        with suppress(OSError, ValueError):
            print(_ERASE * sys.stderr.isatty() + text, file=sys.stderr, flush=True)


@contextmanager
def status_line(describe: Describe, wanted: bool = True) -> Iterator[Callable[[], int]]:
    """Show what `describe` returns on stderr, from a thread, so that its clock runs while the work is silent.

    It yields a function that gives a file descriptor for the output of other processes, which then appears above it.
    """
    if not wanted or sys.stderr is None or os.environ.get(SWITCH) == "0":
        yield lambda: 2
        return
    line = _Line(sys.stderr, describe)
    handlers = logging.root.handlers.copy() or list(filter(None, [logging.lastResort]))
    for handler in handlers:
        handler.addFilter(line)
    line.start()
    try:
        with ExitStack() as relays:
            yield lambda: relays.enter_context(line.relay()) if line.redraws() else 2
    finally:
        line.over.set()
        for handler in handlers:
            handler.removeFilter(line)
        line.join()
        line.erase()


class _Line(threading.Thread):
    """Draws the line. As a logging filter, it clears the way for each warning."""

    def __init__(self, stream: TextIO, describe: Describe) -> None:
        super().__init__(name="progress", daemon=True)
        self._stream, self._describe, self._drawn, self.over = stream, describe, False, threading.Event()
        self._lock = threading.RLock()

    def redraws(self) -> bool:
        return self._stream.isatty() and os.environ.get("TERM") != "dumb"

    def run(self) -> None:
        with suppress(OSError, ValueError):  # a closed stderr does not stop the work
            if self.redraws():
                self._redraw()
            else:
                self._print_lines()

    def filter(self, record: logging.LogRecord) -> bool:
        self.erase()
        return True

    def erase(self) -> None:
        with self._lock, suppress(OSError, ValueError):
            if self._drawn:
                self._drawn = False
                self._write(_ERASE)

    @contextmanager
    def relay(self) -> Iterator[int]:
        """Open a pipe, and print each line that comes through it in place of the status."""
        reading, writing = os.pipe()

        def copy() -> None:
            with os.fdopen(reading, errors="backslashreplace") as lines:
                for text in lines:
                    with self._lock, suppress(OSError, ValueError):
                        self.erase()
                        self._write(text.rstrip("\n") + "\n")

        (copier := threading.Thread(target=copy, name="relay", daemon=True)).start()
        try:
            yield writing
        finally:
            os.close(writing)
            copier.join(1.0)  # a process that was left behind may hold the pipe open

    def _redraw(self) -> None:
        while not self.over.wait(REDRAW_S):
            width = (os.get_terminal_size(self._stream.fileno()).columns or 80) - 1  # a full line would wrap
            text = self._describe(width)[:width]
            with self._lock:
                self._write(_ERASE + text)
                self._drawn = True

    def _print_lines(self) -> None:
        began, pause = time.monotonic(), FIRST_LINE_S
        while not self.over.wait(pause):
            if text := self._describe(None):
                self._write(f"{text}\n")
            pause = min(max(LINE_S, (time.monotonic() - began) / 10), RAREST_LINE_S)

    def _write(self, text: str) -> None:
        self._stream.write(text)
        self._stream.flush()


def _describe(stages: list[Stage], width: int | None) -> str:
    """The names of the stages, down to the first that is counted, and how far that has come."""
    from tqdm import tqdm  # a command that is soon over does without it

    shown, now = stages.copy(), time.monotonic()
    last = next((one for one in shown if one.total), shown[-1])
    names = ": ".join(one.name for one in shown[: shown.index(last) + 1])
    title = f"[{tqdm.format_interval(now - shown[0].began)}] {names}"
    if not last.total:
        return title
    done = min(last.done, last.total)
    left = ", {remaining} left" * (done > last.initial)
    layout = "{desc} {percentage:3.0f}% " + "|{bar}| " * bool(width) + "{n_fmt}/{total_fmt} {unit}" + left + "{postfix}"
    options = {"unit_scale": last.total >= 10_000, "postfix": last.note, "initial": last.initial, "bar_format": layout}
    return tqdm.format_meter(done, last.total, now - last.began, width, title, " #", last.unit, **options)
