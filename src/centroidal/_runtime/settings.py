"""Which back end runs, on how many threads."""

import functools
import operator
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal

from .. import _backends
from .._backends.contract import Backend

BACKENDS = ("auto", "numba", "numpy")
MAX_THREADS = 1024

# joblib and Dask set this for their workers, to share the cores out. It is read on import, because
# starting a local Dask cluster sets it in the caller's process too.
_SHARE = os.environ.get("OMP_NUM_THREADS", "")

_backend: ContextVar[Backend | None] = ContextVar("centroidal_backend", default=None)
_threads: ContextVar[int | None] = ContextVar("centroidal_threads", default=None)


def whole_number(value: Any, name: str, least: int, most: int | None = None) -> int:
    """`value` as an int. NumPy integers pass; booleans and floats do not."""
    if type(value) is bool or not hasattr(value, "__index__"):
        raise ValueError(f"{name} must be a whole number, not {value!r}")
    number = operator.index(value)
    if number < least or (most is not None and number > most):
        allowed = f"at least {least}" if most is None else f"from {least} to {most:,}"
        raise ValueError(f"{name} must be {allowed}, not {number}")
    return number


def _load(name: str, source: str) -> Backend:
    if name not in BACKENDS:
        raise ValueError(f"{source} must be one of {', '.join(BACKENDS)}, not {name!r}")
    return _backends.load(name)


@functools.cache
def _default_backend() -> Backend:
    return _load(os.environ.get("CENTROIDAL_BACKEND") or "auto", "CENTROIDAL_BACKEND")


@functools.cache
def _default_threads() -> int:
    if text := os.environ.get("CENTROIDAL_THREADS", "").strip():
        return whole_number(
            int(text) if text.isdecimal() else text, "CENTROIDAL_THREADS", 1, MAX_THREADS
        )
    from joblib import cpu_count  # honours affinity and container quotas

    return min(int(cpu_count()), int(_SHARE) if _SHARE.isdecimal() and int(_SHARE) else MAX_THREADS)


def active_backend() -> Backend:
    return _backend.get() or _default_backend()


def chosen_backend() -> str | None:
    """The back end that an enclosing `config` asked for, to be passed on to other processes."""
    backend = _backend.get()
    return backend.NAME if backend else None


def active_threads() -> int:
    return _threads.get() or _default_threads()


@contextmanager
def config(
    backend: Literal["auto", "numba", "numpy"] | None = None, threads: int | None = None
) -> Iterator[None]:
    """Set the back end or the thread count inside a `with` block, for this thread or task alone.

    Neither changes a label. The defaults come from CENTROIDAL_BACKEND and CENTROIDAL_THREADS.
    """
    count = _threads.get() if threads is None else whole_number(threads, "threads", 1, MAX_THREADS)
    backend_token = _backend.set(_backend.get() if backend is None else _load(backend, "backend"))
    threads_token = _threads.set(count)
    try:
        yield
    finally:
        _threads.reset(threads_token)
        _backend.reset(backend_token)


def info() -> dict[str, Any]:
    """The back end, thread count and vector instructions that a call made here would use."""
    from importlib.metadata import version

    backend = active_backend()
    return {
        "version": version("centroidal"),
        "backend": backend.NAME,
        "threads": active_threads(),
        "instructions": backend.INSTRUCTIONS,
    }
