"""The decorator for compiled functions."""

import hashlib
import logging
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

from entropy_sim.progress import note

# One element of a structured array. Inside a kernel its fields are attributes, which no static type can express.
Record: TypeAlias = Any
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


@cache
def _cache_folder(module: str) -> Path | None:
    """The first that can be written. An install may be read-only, and so may a container's home."""
    home_cache = Path(os.environ.get("HOME", "/"), ".cache")
    users_cache = Path(os.environ.get("XDG_CACHE_HOME") or home_cache, "entropy_ctrl")
    for root in filter(None, (numba.config.CACHE_DIR, _path_of(module).parent / "__pycache__", users_cache)):
        # numba notices a change to a kernel's own file only, not to the kernels and constants compiled into it.
        folder = Path(root, f"kernels-{_digest(module)[:12]}")
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    _warn_uncached()
    return None


@cache
def _warn_uncached() -> None:
    logging.getLogger(__name__).warning("every start will be slow: set NUMBA_CACHE_DIR to a folder that can be written")


@cache
def _announce_compiling() -> None:
    note("compiling on first use, which can take a minute; `entropy-ctrl precompile` does it ahead")


class _Cache(FunctionCache):
    def load_overload(self, types: tuple[object, ...], context: object) -> object:
        """numba would first import all that it can compile, and SciPy's BLAS: 0.3 s and 40 MB, for nothing."""
        try:
            loaded = self._load_overload(types, context)
        except Exception:  # a damaged file can fail in any way; an empty index makes numba compile it again
            with suppress(OSError):
                self.flush()
            return None
        # Two processes that compile at once, for different types, can give their files one name. numba takes no lock.
        if loaded is not None and loaded.signature.args == tuple(types):
            return loaded
        _announce_compiling()
        return None

    def save_overload(self, types: tuple[object, ...], compiled: object) -> None:
        try:
            super().save_overload(types, compiled)
        except Exception:  # a full disk, or a damaged index that could not be replaced
            _warn_uncached()


# Not "nnan" or "ninf": kernels must be able to see a non-finite number.
_FAST_MATH = {"contract", "arcp", "nsz", "reassoc"}


def kernel(function: Function) -> Function:
    """Compile with numba and cache on disk. Kernels cannot allocate: callers pass every array in.

    That spares the reference counting of array views, which otherwise costs more than the physics.
    What a kernel uses from another module must come by `from … import` at the top of its file.
    """
    compiled = numba.njit(
        function, fastmath=_FAST_MATH, error_model="numpy", forceinline=True, no_cfunc_wrapper=True, _nrt=False
    )
    if folder := _cache_folder(function.__module__):
        users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            compiled._cache = _Cache(function)
        finally:
            numba.config.CACHE_DIR = users_folder
    return cast(Function, compiled)
