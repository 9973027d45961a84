"""Workers on an existing Ray cluster. A job's folder travels with it, so no disk is shared."""

import logging
import re
import shutil
import socket
from concurrent.futures import Future
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from entropy_sim.errors import InputError
from entropy_sim.files import is_taken, write_atomically
from entropy_training.sweeps.executor import Failure, Job, WorkerDied, Workers

try:
    import ray
    from ray.exceptions import RayError, RayTaskError
except ModuleNotFoundError:
    raise InputError("--address needs Ray: install this project's `ray` extra") from None

CONNECT_TIMEOUT = 5.0  # seconds
_ADDRESS = re.compile(r"(?:ray://)?(?P<host>[\w.-]+|\[[\da-fA-F:]+\]):(?P<port>\d{1,5})")

Files = dict[str, bytes]


class Cluster(Workers):
    def __init__(self, address: str, count: int | None) -> None:
        _require_listener(address)
        self._address, self._count, self._release = address, count, version("entropy-ctrl")
        try:
            ray.init(address, logging_level=logging.ERROR)
        except (OSError, RuntimeError, ImportError, ValueError, RayError) as error:
            raise InputError(
                f"{address}: cannot join Ray: {_last_line(error.__cause__ or error)}"
                " (from a machine that is not one of its nodes, the address is ray://HOST:10001)"
            ) from None
        self._remote = ray.remote(num_cpus=1, max_retries=0)(_attempt_in_scratch)

    def capacity(self) -> int:
        # The surplus keeps cores busy while files come home, and tells an autoscaler to grow.
        return self._count or max(1, 2 * int(ray.cluster_resources().get("CPU", 0)))

    def start(self, job: Job, root: Path) -> Future:
        reference = self._remote.remote(job, _pack(root / job.folder), str(root), self._release)
        future = reference.future()
        future.add_done_callback(lambda _: reference)  # Ray drops a result that nothing refers to
        return future

    def finish(self, job: Job, root: Path, done: Future) -> Failure | None:
        try:
            files, failure = done.result()
        except RayTaskError as error:
            if isinstance(error.cause, ray.exceptions.TaskCancelledError):  # SIGTERM reached the trainer
                raise WorkerDied from None
            raise InputError(
                f"{self._address}: a node cannot take runs: {_last_line(error)}."
                f" Each needs entropy-ctrl {self._release} with the `train` extra, and a writable TMPDIR"
            ) from None
        except RayError:
            raise WorkerDied from None
        _bring_home(files, root / job.folder)
        return failure

    def close(self) -> None:
        ray.shutdown()


def _require_listener(address: str) -> None:
    """Check that something answers. Ray would retry for minutes, and for some words starts a cluster."""
    if not (parts := _ADDRESS.fullmatch(address)) or int(parts["port"]) >= 2**16:
        raise InputError(f"an address is HOST:PORT or ray://HOST:PORT, not '{address}'")
    try:
        socket.create_connection((parts["host"].strip("[]"), int(parts["port"])), CONNECT_TIMEOUT).close()
    except OSError as error:
        raise InputError(f"{address}: no Ray cluster answers: {error.strerror or error}") from None


def _attempt_in_scratch(job: Job, files: Files, home: str, release: str) -> tuple[Files, Failure | None]:
    if (own := version("entropy-ctrl")) != release:
        raise InputError(f"it has entropy-ctrl {own}")
    with TemporaryDirectory(prefix="entropy-ctrl-") as scratch:
        folder = Path(scratch) / job.folder
        _unpack(files, folder)
        failure = job.attempt(Path(scratch))
        changed = {name: content for name, content in _pack(folder).items() if files.get(name) != content}
        return changed, failure and type(failure)(str(failure).replace(scratch, home))


def _pack(folder: Path) -> Files:
    """Read a folder's files, oldest first, so that an interrupted copy looks like an unfinished job."""
    paths = sorted(filter(Path.is_file, folder.rglob("[!.]*")), key=lambda path: (path.stat().st_mtime_ns, path))
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def _unpack(files: Files, folder: Path) -> None:
    for name, content in files.items():
        write_atomically(folder / name, content)


def _bring_home(files: Files, folder: Path) -> None:
    """Write a job's files. A new folder appears atomically."""
    if is_taken(folder):
        _unpack(files, folder)
    elif files:
        partial = folder.with_name(f".{folder.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        _unpack(files, partial)
        partial.replace(folder)


def _last_line(error: BaseException) -> str:
    return str(error).strip().rpartition("\n")[2].rstrip(".")
