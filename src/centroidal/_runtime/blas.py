"""Holds BLAS to one thread while our own threads call it; the two together run at half speed."""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from .._backends.forking import no_fork
from .settings import active_backend

_UNLIMITED = nullcontext()
_lock = threading.Lock()
_limits: list[Any] = []  # the one in force, if any


@functools.cache
def _libraries() -> Any:
    with no_fork():
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController().select(user_api="blas")


def serial_blas(wanted: bool | None = None) -> AbstractContextManager[None]:
    """By default it acts if the back end calls BLAS."""
    return _limited() if (active_backend().USES_BLAS if wanted is None else wanted) else _UNLIMITED


@contextmanager
def _limited() -> Iterator[None]:
    """Only the thread that set OpenBLAS's limit can lift it, so overlapping calls set none."""
    libraries = _libraries()
    with _lock:
        sets = not _limits and any(library.num_threads > 1 for library in libraries.lib_controllers)
        if sets:
            _limits.append(libraries.limit(limits=1))
    if not sets:
        yield
        return
    try:
        with _limits[0]:
            yield
    finally:
        _limits.clear()


def _lift_in_child() -> None:
    global _lock  # noqa: PLW0603
    _lock = threading.Lock()
    if _limits:
        _limits.pop().restore_original_limits()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_lift_in_child)
