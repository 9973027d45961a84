"""Workers on this machine. They talk over pipes, and open no socket."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from entropy_sim.garbage import collect_seldom
from entropy_training.sweeps.jobs import Failure, Job, WorkerDied, Workers


class ThisProcess(Workers):
    def capacity(self) -> int:
        return 1

    def start(self, job: Job, root: Path) -> Future:
        done: Future = Future()
        done.set_result(job.attempt(root))
        return done


class Processes(Workers):
    """Worker processes, started when first needed. Each is its own pool, since a death breaks a whole pool."""

    def __init__(self, count: int) -> None:
        self._count, self._context = count, multiprocessing.get_context("spawn")
        self._watched, self._held = self._context.Pipe(duplex=False)
        self._idle: list[ProcessPoolExecutor] = []
        self._busy: dict[Future, ProcessPoolExecutor] = {}

    def capacity(self) -> int:
        return self._count

    def start(self, job: Job, root: Path) -> Future:
        while self._idle:
            with suppress(BrokenExecutor):  # it was killed while it waited
                return self._submit(self._idle.pop(), job, root)
        return self._submit(ProcessPoolExecutor(1, self._context, _end_with_parent, (self._watched,)), job, root)

    def finish(self, job: Job, root: Path, done: Future) -> Failure | None:
        pool = self._busy.pop(done)
        if done.exception():  # `attempt` lets only a signal or an exit through
            pool.shutdown()
            raise WorkerDied
        self._idle.append(pool)
        return done.result()

    def close(self) -> None:
        with self._held:  # the idle ones first, so that they leave in good order
            for pool in self._idle:
                pool.shutdown()
        for pool in self._busy.values():
            pool.shutdown()
        self._watched.close()

    def _submit(self, pool: ProcessPoolExecutor, job: Job, root: Path) -> Future:
        future = pool.submit(job.attempt, root)
        self._busy[future] = pool
        return future


def _end_with_parent(watched: Connection) -> None:
    """Set up a worker to exit when its parent's pipe closes, even by a kill. Every file is written atomically."""

    def wait() -> None:
        watched.poll(None)
        os._exit(1)

    collect_seldom()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)  # whatever a task prints is not the result
    threading.Thread(target=wait, daemon=True).start()
