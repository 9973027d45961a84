"""The decorator for compiled functions."""

import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


@cache
def _digest(package: Path) -> bytes:
    sources = (path.read_bytes() for path in sorted(package.rglob("*.py")))
    return hashlib.sha256(
        b"".join(text for text in sources if b"@kernel" in text or b"Kernels compile" in text)
    ).digest()


def _cache_folder(function: Callable[..., Any]) -> str:
    # numba notices a change to a kernel's own file only, not to the kernels and constants compiled into it.
    own_package = Path(sys.modules[function.__module__.partition(".")[0]].__path__[0])
    digest = hashlib.sha256(_digest(Path(__file__).parent) + _digest(own_package)).hexdigest()
    return str(Path(numba.config.CACHE_DIR or own_package / "__pycache__") / f"kernels-{digest[:12]}")


# Not "nnan" or "ninf": kernels must be able to see a non-finite number.
_FAST_MATH = {"contract", "arcp", "nsz", "reassoc"}


def kernel(function: Function) -> Function:
    """Compile with numba and cache on disk. Kernels cannot allocate: callers pass every array in.

    That spares the reference counting of array views, which otherwise costs more than the physics.
    A module whose constants are compiled in, but which has no kernel, says "Kernels compile" in its docstring.
    """
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _cache_folder(function)
    try:
        compile_ = numba.njit(cache=True, fastmath=_FAST_MATH, error_model="numpy", forceinline=True, _nrt=False)
        return cast(Function, compile_(function))
    finally:
        numba.config.CACHE_DIR = users_folder
