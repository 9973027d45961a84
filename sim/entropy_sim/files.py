"""Writing files so that a crash or a full disk loses nothing."""

import os
import uuid
from datetime import datetime
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile

from entropy_sim.errors import InputError


def write_atomically(path: Path, content: bytes) -> None:
    """Leave either the whole new file at `path`, or what was there before. Its folder is made if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def is_taken(folder: Path) -> bool:
    """Whether writing a new folder here could overwrite something."""
    return folder.exists() and (not folder.is_dir() or any(folder.iterdir()))


def require_writable(folder: Path) -> None:
    """Refuse now a folder that could not be made or written to later. It is not created."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists() or path.is_symlink())
    try:
        TemporaryFile(dir=existing).close()  # permissions do not show a broken link, nor what root may not do
    except OSError:
        raise InputError(f"{folder}: cannot be written: {existing} is not a writable folder") from None


def create_dated_folder(parent: Path, prefix: str) -> Path:
    """Create `parent/prefix-DATE-TIME`, numbered if that name is taken."""
    parent.mkdir(parents=True, exist_ok=True)
    name = f"{prefix}-{datetime.now():%Y%m%d-%H%M%S}"
    for attempt in count(1):
        folder = parent / (name if attempt == 1 else f"{name}-{attempt}")
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        break
    return folder
