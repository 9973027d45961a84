"""Running a sweep as far as it is unfinished, and keeping its index."""

import json
import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from entropy_sim.errors import InputError
from entropy_sim.files import is_taken, require_writable, write_atomically
from entropy_training import runs
from entropy_training.sweeps.executor import execute, open_workers
from entropy_training.sweeps.grid import read_runs
from entropy_training.sweeps.index import FAILED, FINISHED, INDEX, PENDING, Entry
from entropy_training.sweeps.jobs import Job
from entropy_training.sweeps.run import Run

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Swept:
    out: Path
    runs: list[dict[str, Any]]  # as in the index
    trained: int  # finished by this call
    passed: bool  # no run has failed

    def as_text(self) -> str:
        lines = [f"{run['status']:10}{run['folder']}  {run['failure'] or ''}".rstrip() for run in self.runs]
        finished = sum(run["status"] == FINISHED for run in self.runs)
        return "\n".join([*lines, "", f"{self.out}: {finished} of {len(self.runs)} finished, {self.trained} just now"])


def sweep(
    file: str | Path,
    *,
    out: str | Path | None = None,
    jobs: int | None = None,
    address: str | None = None,
    dry_run: bool = False,
) -> Swept:
    """Train the file's unfinished runs, `jobs` at once or one a core, here or on the Ray cluster at `address`."""
    planned = read_runs(Path(file))
    if address is not None and any(run.demos for run in planned):
        raise InputError(f"{file}: its demos are not sent to a cluster; run it without --address")
    root = Path("runs", Path(file).stem) if out is None else Path(out)
    if is_taken(root) and not (root / INDEX).is_file():
        raise InputError(f"{root}: already exists, and is not a sweep's folder; choose another with --out")
    entries = {run.folder: _entry(run, root) for run in planned}
    pending = [Job(run.folder, run.train) for run in planned if entries[run.folder]["status"] == PENDING]
    if dry_run:
        return Swept(root, list(entries.values()), 0, True)
    require_writable(root)
    failures = 0
    # `open_run` keeps a second sweep out of the folder. It reads the config only to name a folder.
    unnamed = runs.RunConfig.model_construct()
    with open_workers(jobs, address) as workers, runs.open_run(root, unnamed, resume=True):
        _write_index(root, entries.values())
        for job, failure in execute(workers, root, pending):
            entries[job.folder] |= {"status": FAILED if failure else FINISHED, "failure": failure and str(failure)}
            _write_index(root, entries.values())
            if failure:
                failures += 1
                logger.warning("%s failed: %s", job.folder, failure)
    return Swept(root, list(entries.values()), len(pending) - failures, not failures)


def _entry(run: Run, root: Path) -> dict[str, Any]:
    """The folders say what is finished, so an index that a kill has left behind costs nothing."""
    status = FINISHED if run.is_finished(root) else PENDING
    return Entry(
        task=run.task,
        algo=run.algo,
        settings=run.settings,
        seed=run.seed,
        constants=run.constants,
        folder=str(run.folder),
        status=status,
    ).model_dump()


def _write_index(root: Path, entries: Iterable[dict[str, Any]]) -> None:
    lines = ",\n".join(map(json.dumps, entries))
    write_atomically(root / INDEX, f'{{"runs": [\n{lines}\n]}}\n'.encode())
