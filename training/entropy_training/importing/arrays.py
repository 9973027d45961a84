"""Named arrays of plain numbers, from a `.npz` file."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from entropy_sim.errors import InputError

MAX_BYTES = 2**24


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise InputError(f"{path}: may hold {MAX_BYTES >> 20} MiB at most")
        with np.load(path, allow_pickle=False) as arrays:
            return {name: np.asarray(arrays[name], float) for name in arrays}
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, TypeError, MemoryError) as error:
        raise InputError(f"{path}: not plain numbers as `numpy.savez` writes them: {error}") from None
