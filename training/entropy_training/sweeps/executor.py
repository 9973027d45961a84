"""Running jobs wherever there are workers, and again when a worker dies."""

import logging
import os
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing, contextmanager
from pathlib import Path

from tqdm import tqdm

from entropy_sim.errors import CheckFailed, InputError
from entropy_training.sweeps.jobs import Failure, Job, WorkerDied, Workers
from entropy_training.sweeps.local import Processes, ThisProcess

logger = logging.getLogger(__name__)

MAX_JOBS = 1024
ATTEMPTS = 3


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
    with tqdm(total=len(jobs), unit="run", disable=not jobs) as bar:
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
                bar.update()
                yield job, failure
