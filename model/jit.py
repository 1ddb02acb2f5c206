"""The one way that kernels are compiled and cached."""

import hashlib
import inspect
import os
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

import numba

# Every fast-math flag but "nnan" and "ninf": NaN marks a missing value.
FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}


def cache_root() -> Path:
    """Return the folder for compiled kernels; site-packages may be read-only."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("CACHE_DIRECTORY"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "redpso"


@cache
def _cache_folder(package: Path) -> str:
    # numba misses changes to a kernel that is called from another file, so all of them count.
    sources = (path.read_bytes() for path in sorted(package.glob("*.py")))
    digest = hashlib.sha256(b"".join(source for source in sources if b"@kernel" in source))
    return str(cache_root() / digest.hexdigest()[:16])


def _compile[Function: Callable[..., Any]](function: Function, **options: bool) -> Function:
    hosts_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = _cache_folder(Path(inspect.getfile(function)).parent)
    try:
        usual = {"nogil": True, "fastmath": FAST_MATH, "error_model": "numpy"}
        return cast("Function", numba.njit(**usual | options)(function))
    finally:
        numba.config.CACHE_DIR = hosts_folder


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on first use, without the GIL, and keep the result on disk."""
    return _compile(function, cache=True)


def kernel_in_place[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `kernel`, for one that allocates nothing: it is spared counting references to views."""
    return _compile(function, cache=True, _nrt=False, no_cfunc_wrapper=True)


def kernel_part[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only in-place kernels call. Python must not: it has no entry."""
    return _compile(
        function, _nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True, forceinline=True
    )


def exact_part[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `kernel_part`, with arithmetic that is rounded as Python's is."""
    return _compile(function, _nrt=False, no_cpython_wrapper=True, fastmath=False)


def undispatched(call: partial[Any]) -> partial[Any]:
    """Skip numba's look at the arguments' types, which on a row or two costs more than the work.

    Only for a kernel that is always given the same types, and has been called with them.
    """
    return partial(_entry(call.func), *call.args)


@cache
def _entry(dispatcher: Any) -> Any:
    signatures: Any = getattr(dispatcher, "signatures", ())
    return dispatcher.compile(signatures[0]) if len(signatures) == 1 else dispatcher
