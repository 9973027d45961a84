"""Jobs that read and write only one folder, and so can run on any machine."""

import gc
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple

from entropy_sim.errors import CheckFailed, InputError

logger = logging.getLogger(__name__)

Failure = InputError | CheckFailed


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
