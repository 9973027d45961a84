"""The decorator for compiled functions."""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])


_IMPORT = re.compile(r"^from ([\w.]+) import (.*)", re.MULTILINE)


def _path_of(module: str) -> Path:
    """Without its suffix."""
    package, *rest = module.split(".")
    return Path(import_module(package).__path__[0], *rest)


@cache
def _digest(module: str) -> str:
    """Of the module's source, and of all that it imports from this project and from its own package."""
    own_package = module.partition(".")[0]
    path = _path_of(module).with_suffix(".py")
    source = path.read_text("utf-8") if path.is_file() else ""
    imported = []
    for origin, names in _IMPORT.findall(source):
        if origin.partition(".")[0] in ("entropy_sim", "entropy_policies", own_package):
            imported += (
                [f"{origin}.{name}" for name in re.findall(r"\w+", names)] if _path_of(origin).is_dir() else [origin]
            )
    return hashlib.sha256("".join([source, *map(_digest, imported)]).encode()).hexdigest()


def _cache_folder(function: Callable[..., Any]) -> str:
    # numba notices a change to a kernel's own file only, not to the kernels and constants compiled into it.
    module = function.__module__
    return str(
        Path(numba.config.CACHE_DIR or _path_of(module).parent / "__pycache__") / f"kernels-{_digest(module)[:12]}"
    )


class _Cache(FunctionCache):
    def load_overload(self, signature: object, context: object) -> object:
        """numba would first import all that it can compile, and SciPy's BLAS: 0.3 s and 40 MB, for nothing."""
        return self._load_overload(signature, context)


# Not "nnan" or "ninf": kernels must be able to see a non-finite number.
_FAST_MATH = {"contract", "arcp", "nsz", "reassoc"}


def kernel(function: Function) -> Function:
    """Compile with numba and cache on disk. Kernels cannot allocate: callers pass every array in.

    That spares the reference counting of array views, which otherwise costs more than the physics.
    What a kernel uses from another module must come by `from … import` at the top of its file.
    """
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _cache_folder(function)
    try:
        compiled = numba.njit(
            function, fastmath=_FAST_MATH, error_model="numpy", forceinline=True, no_cfunc_wrapper=True, _nrt=False
        )
        compiled._cache = _Cache(function)
        return cast(Function, compiled)
    finally:
        numba.config.CACHE_DIR = users_folder
