"""Holds BLAS to one thread while our own threads call it; the two together run at half speed."""

import functools
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from .settings import active_backend

_UNLIMITED = nullcontext()
_lock = threading.Lock()
_holders: list[Any] = []  # the limit is process-wide, so the last caller to leave lifts it


@functools.cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def serial_blas(wanted: bool | None = None) -> AbstractContextManager[None]:
    """By default it acts if the back end calls BLAS."""
    return _limited() if (active_backend().USES_BLAS if wanted is None else wanted) else _UNLIMITED


@contextmanager
def _limited() -> Iterator[None]:
    with _lock:
        _holders.append(_holders[0] if _holders else _libraries().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            limit = _holders.pop()
            if not _holders:
                limit.restore_original_limits()
