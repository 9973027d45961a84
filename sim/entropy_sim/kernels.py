"""The decorator for compiled functions."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def _cache_folder() -> str:
    # numba notices a change to a kernel's own file only, not to the kernels and constants compiled into it.
    package = Path(__file__).parent
    sources = (path.read_bytes() for path in sorted(package.rglob("*.py")))
    compiled = b"".join(source for source in sources if b"@kernel" in source or b"Kernels compile" in source)
    root = Path(numba.config.CACHE_DIR or package / "__pycache__")
    return str(root / f"kernels-{hashlib.sha256(compiled).hexdigest()[:12]}")


_CACHE_FOLDER = _cache_folder()
# Not "nnan" or "ninf": kernels must be able to see a non-finite number.
_FAST_MATH = {"contract", "arcp", "nsz", "reassoc"}


def kernel(function: Function) -> Function:
    """Compile with numba and cache on disk. Kernels cannot allocate: callers pass every array in.

    That spares the reference counting of array views, which otherwise costs more than the physics.
    A module whose constants are compiled in, but which has no kernel, says "Kernels compile" in its docstring.
    """
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _CACHE_FOLDER
    try:
        compile_ = numba.njit(cache=True, fastmath=_FAST_MATH, error_model="numpy", forceinline=True, _nrt=False)
        return cast(Function, compile_(function))
    finally:
        numba.config.CACHE_DIR = users_folder
