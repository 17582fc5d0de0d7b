"""Holds BLAS to one thread while our own threads call it; the two together run at half speed."""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .settings import active_backend

_lock = threading.Lock()
_holders: list[Any] = []  # the limit is process-wide, so the last caller to leave lifts it


@functools.cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas(always: bool = False) -> Iterator[None]:
    """Unless `always`, it acts only if the back end calls BLAS."""
    if not (always or active_backend().USES_BLAS):
        yield
        return
    with _lock:
        _holders.append(_holders[0] if _holders else _libraries().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            limit = _holders.pop()
            if not _holders:
                limit.restore_original_limits()
