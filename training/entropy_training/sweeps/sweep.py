"""Running a sweep as far as it is unfinished, and keeping its index."""

import json
import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydantic import ValidationError

from entropy_sim.errors import InputError
from entropy_sim.files import is_taken, require_writable, write_atomically
from entropy_sim.progress import shows_progress
from entropy_sim.results import Result
from entropy_training import runs
from entropy_training.json_file import Json
from entropy_training.sweeps.executor import Job, execute, open_workers
from entropy_training.sweeps.grid import read_runs
from entropy_training.sweeps.index import FAILED, FINISHED, FORMAT_VERSION, INDEX, PENDING, Entry, Index
from entropy_training.sweeps.run import Run, identity

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Swept(Result):
    """The result of `sweep`."""

    out: Path
    runs: list[Json]  # as in the index
    trained: int  # finished by this call
    passed: bool  # no run has failed

    def as_text(self) -> str:
        lines = [f"{run['status']:10}{run['folder']}  {run['failure'] or ''}".rstrip() for run in self.runs]
        finished = sum(run["status"] == FINISHED for run in self.runs)
        return "\n".join([*lines, "", f"{self.out}: {finished} of {len(self.runs)} finished, {self.trained} just now"])


@shows_progress("sweep")
def sweep(
    file: str | Path,
    *,
    out: str | Path | None = None,
    jobs: int | None = None,
    address: str | None = None,
    dry_run: bool = False,
    progress: bool = True,
) -> Swept:
    """Train the unfinished runs of a sweep file.

    Args:
        file: The sweep file, in YAML or JSON.
        out: A new folder, or that of an earlier sweep. The default is `runs/NAME`, after the file.
        jobs: Runs at once. The default is one for each core.
        address: A Ray cluster to run on, as HOST:PORT.
        dry_run: Only check the file and list its runs.
        progress: Show progress on stderr.
    """
    root = Path("runs", Path(file).stem) if out is None else Path(out)
    version, listed = _read_index(root)
    planned = read_runs(Path(file), stored=version == 1)
    if address is not None and any(run.demos for run in planned):
        raise InputError(f"{file}: its demos are not sent to a cluster; run it without --address")
    sources = (source for run in planned if run.variant for source in run.variant.included)
    if address is not None and (local := next(filter(os.path.isabs, sources), None)):
        raise InputError(f"{file}: {local} is not sent to a cluster; install it on every node, or drop --address")
    if is_taken(root) and not (root / INDEX).is_file():
        raise InputError(f"{root}: already exists, and is not a sweep's folder; choose another with --out")
    located = {run.find_folder(root, listed): run for run in planned}
    entries = {folder: _entry(run, root, folder) for folder, run in located.items()}
    pending = [
        Job(path, partial(run.train, path)) for path, run in located.items() if entries[path]["status"] == PENDING
    ]
    if dry_run:
        return Swept(root, list(entries.values()), 0, True)
    require_writable(root)
    failures = 0
    with open_workers(jobs, address) as workers, runs.lock_folder(root):
        _write_index(root, version, entries.values())
        for job, failure in execute(workers, root, pending):
            entries[job.folder] |= {"status": FAILED if failure else FINISHED, "failure": failure and str(failure)}
            _write_index(root, version, entries.values())
            if failure:
                failures += 1
                logger.warning("%s failed: %s", job.folder, failure)
    return Swept(root, list(entries.values()), len(pending) - failures, not failures)


def _read_index(root: Path) -> tuple[int, dict[str, str]]:
    """The sweep's format version, and its runs' folders by `identity`. A missing or damaged index is written anew."""
    try:
        index = Index.model_validate_json((root / INDEX).read_bytes())
    except (OSError, ValidationError):
        return FORMAT_VERSION, {}
    inside = (run for run in index.runs if not {"/", ".."} & {*Path(run.folder).parts})
    return index.format_version, {identity(run): run.folder for run in inside}


def _entry(run: Run, root: Path, folder: Path) -> Json:
    """A run's line in the index. Its status comes from its folder, so a stale index does no harm."""
    status = FINISHED if run.is_finished(root / folder) else PENDING
    return Entry.model_validate(vars(run) | {"folder": str(folder), "status": status}).model_dump()


def _write_index(root: Path, version: int, entries: Iterable[Json]) -> None:
    lines = ",\n".join(map(json.dumps, entries))
    write_atomically(root / INDEX, f'{{"format_version": {version}, "runs": [\n{lines}\n]}}\n'.encode())
