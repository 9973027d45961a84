"""Running jobs on workers, and again when a worker dies. This machine's workers talk over pipes, and open no socket."""

import gc
import logging
import multiprocessing
import os
import signal
import threading
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from contextlib import closing, contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from entropy_sim.errors import CheckFailed, InputError
from entropy_sim.garbage import collect_seldom
from entropy_sim.progress import stage

logger = logging.getLogger(__name__)

Failure = InputError | CheckFailed

MAX_JOBS = 1024
ATTEMPTS = 3


class Job(NamedTuple):
    """`work(root)` continues from whatever `root / folder` holds, and writes only there. It must be picklable."""

    folder: Path
    work: Callable[[Path], object]

    def attempt(self, root: Path) -> Failure | None:
        """Do the work. Returns None, or what went wrong as an error that any process can unpickle."""
        try:
            self.work(root)
        except (InputError, CheckFailed) as error:
            return error
        except OSError as error:
            return InputError(f"{error.filename or self.folder}: {error.strerror or error}")
        except Exception as error:  # a user's environment may raise anything, and must not stop the other jobs
            logger.exception("%s raised an error", self.folder)
            return CheckFailed(f"{type(error).__name__}: {error}")
        finally:
            gc.collect(1)  # the collector counts objects, not bytes, and would let dozens of replay memories pile up
        return None


class WorkerDied(Exception):
    """The job was cut short from outside, so it is worth another attempt."""


class Workers(ABC):
    """Somewhere to run jobs."""

    @abstractmethod
    def capacity(self) -> int:
        """How many jobs to have started at once."""

    @abstractmethod
    def start(self, job: Job, root: Path) -> Future: ...

    def finish(self, job: Job, root: Path, done: Future) -> Failure | None:
        """Leave the job's files under `root`, or raise WorkerDied."""
        return done.result()

    def close(self) -> None:  # noqa: B027
        """End any work that is still going on."""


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


@contextmanager
def open_workers(count: int | None = None, address: str | None = None) -> Iterator[Workers]:
    """Open workers for `count` jobs at once, or one a core: on this machine, or on the Ray cluster at `address`."""
    if count is not None and not 1 <= count <= MAX_JOBS:
        raise InputError(f"jobs must be from 1 to {MAX_JOBS}, not {count}")
    workers: Workers
    if address is None:
        count = count or len(os.sched_getaffinity(0))
        workers = ThisProcess() if count == 1 else Processes(count)
    else:
        from entropy_training.sweeps.cluster import Cluster

        workers = Cluster(address, count)
    try:
        with closing(workers):
            yield workers
    except KeyboardInterrupt:
        raise KeyboardInterrupt("stopped; run the same command to continue") from None
    except ConnectionError as error:  # of Ray's client, which also ends thus if the head lacks this package
        raise InputError(f"{address}: the connection broke: {' '.join(str(error).split())}") from None


def execute(workers: Workers, root: Path, jobs: Sequence[Job]) -> Iterator[tuple[Job, Failure | None]]:
    """Run the jobs, and yield each with its failure or None, once its files are under `root`."""
    waiting, deaths = deque(jobs), Counter[Path]()
    running: dict[Future, Job] = {}
    with stage("running", len(jobs), "runs") as bar:
        while waiting or running:
            for _ in range(min(len(waiting), workers.capacity() - len(running))):
                job = waiting.popleft()
                running[workers.start(job, root)] = job
            for done in wait(running, return_when=FIRST_COMPLETED).done:
                job = running.pop(done)
                try:
                    failure = workers.finish(job, root, done)
                except WorkerDied:
                    deaths[job.folder] += 1
                    if deaths[job.folder] < ATTEMPTS:
                        logger.warning("%s: its worker died; trying again", job.folder)
                        waiting.appendleft(job)
                        continue
                    failure = CheckFailed(f"its worker died {ATTEMPTS} times, as it would on running out of memory")
                bar.done += 1
                yield job, failure
