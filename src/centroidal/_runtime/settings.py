"""Which back end runs, on how many threads."""

import functools
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from typing import Any, Literal

from .. import _backends
from .._backends.forking import no_fork
from .._backends.protocol import Backend, CompileError
from .arguments import whole_number
from .repayment import PRICES, is_repaid, repaid

BACKENDS = ("auto", "numba", "numpy")
MAX_THREADS = 1024

# joblib and Dask set this for their workers, to share the cores out. It is read on import, because
# starting a local Dask cluster sets it in the caller's process too.
_SHARE = os.environ.get("OMP_NUM_THREADS", "")

_backend: ContextVar[str | None] = ContextVar("centroidal_backend", default=None)
_threads: ContextVar[int | None] = ContextVar("centroidal_threads", default=None)
_numba_faults: list[Exception] = []


def _backend_name(name: str, source: str) -> str:
    if name not in BACKENDS:
        raise ValueError(f"{source} must be one of {', '.join(BACKENDS)}, not {name!r}")
    return name


@functools.cache
def _default_backend() -> str:
    name = _backend_name(os.environ.get("CENTROIDAL_BACKEND") or "auto", "CENTROIDAL_BACKEND")
    if name != "auto":  # there is nothing to decide, so calls need not be timed
        repaid.update(PRICES)
    return name


@functools.cache
def _load(name: str) -> Backend:
    if name != "auto":
        return _backends.load(name)
    try:
        return _backends.load("numpy" if _numba_faults else "numba")
    except ImportError as error:
        if os.environ.get("NUMBA_DISABLE_JIT", "0") == "0" and find_spec("numba"):
            _note_fault(error)
        return _backends.load("numpy")


def _note_fault(error: Exception) -> None:
    _numba_faults.append(error)
    _load.cache_clear()
    if _numba_faults[0] is error:
        warnings.warn(f"{error}; using the slower NumPy back end", RuntimeWarning, stacklevel=2)


def give_up_numba(error: CompileError) -> None:
    """From now on "auto" means NumPy. Whoever asked for Numba by name gets an error."""
    if (_backend.get() or _default_backend()) != "auto":
        raise ImportError(f"the numba back end cannot run: {error}") from error
    _note_fault(error)


@functools.cache
def _default_threads() -> int:
    if text := os.environ.get("CENTROIDAL_THREADS", "").strip():
        return whole_number(
            int(text) if text.isdecimal() else text, "CENTROIDAL_THREADS", 1, MAX_THREADS
        )
    with no_fork():
        from joblib import cpu_count  # honours affinity and container quotas

    return min(int(cpu_count()), int(_SHARE) if _SHARE.isdecimal() and int(_SHARE) else MAX_THREADS)


def active_backend() -> Backend:
    name = _backend.get() or _default_backend()
    return _load("numpy" if name == "auto" and not is_repaid() else name)


def expect(seconds: float) -> bool:
    """Tell of work that takes the active back end so long on one thread.

    Returns whether that has made another one active.
    """
    if seconds < 0.1:
        return False
    before = active_backend()
    is_repaid(seconds / active_threads())
    return active_backend() is not before


def expect_search(rows: int, count: int, width: int) -> None:
    """`expect` a search of so many rows among `count` centres."""
    expect(rows * active_backend().search_seconds(count, width))


def chosen_backend() -> str | None:
    """The back end that an enclosing `config` asked for, to be passed on to other processes."""
    return _backend.get()


def active_threads() -> int:
    return _threads.get() or _default_threads()


@contextmanager
def config(
    backend: Literal["auto", "numba", "numpy"] | None = None, threads: int | None = None
) -> Iterator[None]:
    """Set the back end or the thread count inside a `with` block, for this thread or task alone.

    Neither changes a result.

    Parameters
    ----------
    backend : {"auto", "numba", "numpy"}, optional
        By default that of an enclosing block, or CENTROIDAL_BACKEND, or "auto".
    threads : int, optional
        From 1 to 1,024. By default that of an enclosing block, or CENTROIDAL_THREADS, or the CPUs
        that this process may use.

    Raises
    ------
    ValueError
        For an unknown back end or a bad thread count.
    ImportError
        If "numba" is asked for and cannot run.
    """
    count = _threads.get() if threads is None else whole_number(threads, "threads", 1, MAX_THREADS)
    if backend is not None and _backend_name(backend, "backend") != "auto":
        _load(backend)  # one that cannot run fails here
    backend_token = _backend.set(backend or _backend.get())
    threads_token = _threads.set(count)
    try:
        yield
    finally:
        _threads.reset(threads_token)
        _backend.reset(backend_token)


def version() -> str:
    from importlib import metadata  # it is slow to import

    return metadata.version("centroidal")


def info() -> dict[str, Any]:
    """What a call made here would use, once there is enough work to repay loading kernels.

    Returns
    -------
    dict
        The package's "version", the "backend", its "threads" and its vector "instructions".
    """
    backend = _load(_backend.get() or _default_backend())
    return {
        "version": version(),
        "backend": backend.NAME,
        "threads": active_threads(),
        "instructions": backend.INSTRUCTIONS,
    }
