"""Forked processes, and spreading independent work over the cores with them."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from itertools import chain
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import NoReturn, TypeVar

from entropy_sim.progress import stage

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

MAX_PROCESSES = 8  # each holds a simulator of its own
_CLOSE_TIMEOUT = 10.0  # s
_nested = ContextVar("nested", default=False)  # in an item's work, which must not fork again


def in_parallel(
    function: Callable[[_Item], _Result],
    items: Sequence[_Item],
    name: str = "",
    unit: str = "",
    cores: int = MAX_PROCESSES,
) -> list[_Result]:
    """Map `function` over `items`, on up to `cores` of this process's cores. The first item stays in this process.

    The results must pickle, and must not depend on what an earlier call left behind. If an item fails in a fork, it is
    tried again here, so errors are raised as from a plain loop. With a `name`, the items are a stage of the progress.
    """
    with in_background(function, items, name, unit, cores, kept=1) as finish:
        return finish()


@contextmanager
def in_background(
    function: Callable[[_Item], _Result],
    items: Sequence[_Item],
    name: str = "",
    unit: str = "",
    cores: int = MAX_PROCESSES,
    kept: int = 0,
) -> Iterator[Callable[[], list[_Result]]]:
    """Begin `in_parallel` on the other cores, and leave this one free. The first `kept` items wait for this process.

    It yields a function, to be called once, that takes its share of what is left and returns all the results.
    """
    # A sweep's workers have a core each.
    cores = 1 if _nested.get() or multiprocessing.parent_process() else min(cores, len(os.sched_getaffinity(0)))
    results: dict[int, _Result] = {}
    children: list[Child] = []
    taken = multiprocessing.get_context("fork").Value("q", kept)

    def untaken() -> Iterator[int]:
        while True:
            with taken.get_lock():
                index = taken.value
                taken.value += 1
            if index >= len(items):
                return
            yield index

    def work(pipe: Connection) -> None:
        _nested.set(True)
        with suppress(Exception):
            for index in untaken():
                if pipe.poll():  # the parent has died
                    return
                results[index] = function(items[index])
        pipe.send(results)

    def finish() -> list[_Result]:
        with ExitStack() as exits:
            shown = exits.enter_context(stage(name, len(items), unit)) if name else None
            exits.callback(_nested.reset, _nested.set(True))
            for index in chain(range(len(items))[:kept], untaken()):
                if shown:
                    shown.done = max(0, index - len(children))
                results[index] = function(items[index])
            for child in children:
                with suppress(EOFError, OSError):
                    results.update(child.pipe.recv())
        return [results[index] if index in results else function(item) for index, item in enumerate(items)]

    with ExitStack() as exits:
        for _ in range(min(cores - 1, len(items) - kept)):
            children.append(Child(work))
            exits.callback(children[-1].kill)
        yield finish


class Child:
    """A forked process that runs `work` on its end of a pipe.

    A fork knows the environments that the caller has registered. Unlike `multiprocessing.Process`, it also works in a
    pool's worker.
    """

    def __init__(self, work: Callable[[Connection], None]) -> None:
        self.pipe, other_end = Pipe()
        _flush()
        self._pid = os.fork()
        if not self._pid:
            self._run(work, other_end)
        other_end.close()

    def send(self, message: object) -> None:
        with suppress(OSError):  # a death is reported by the read that follows
            self.pipe.send(message)

    def close(self) -> None:
        if self.pipe.closed:
            return
        self.send(None)
        with self.pipe, suppress(EOFError, OSError):
            while self.pipe.poll(_CLOSE_TIMEOUT):
                self.pipe.recv_bytes()
        self.kill()

    def kill(self) -> None:
        self.pipe.close()
        os.kill(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)

    def _run(self, work: Callable[[Connection], None], pipe: Connection) -> NoReturn:
        try:
            self.pipe.close()  # so that the parent's death ends the pipe
            for number in (signal.SIGINT, signal.SIGTERM):  # the parent finishes its rollout and saves a checkpoint
                signal.signal(number, lambda *_: None)
            os.dup2(2, 1)  # whatever a simulator prints is not the result
            if torch := sys.modules.get("torch"):
                torch.set_num_threads(1)  # its thread pool does not survive a fork
            work(pipe)
        finally:
            with suppress(Exception):
                _flush()
            os._exit(0)


def _flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
