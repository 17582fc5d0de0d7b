"""Makes `fork` wait for work that a child could not inherit half done.

A child has only the thread that forked. Any lock that another thread held stays held for ever:
LLVM's while it compiles, Python's on a module being imported, or OpenBLAS's in a product.
"""

# Their fork handlers take locks that a section may need. Registered first, they run after ours.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")

_changed = threading.Condition()
_inside: list[int] = []  # a thread's id for each section that it is in
_forking = 0


@contextmanager
def no_fork() -> Iterator[None]:
    """A section that any number of threads may be in. It must not wait for another to begin."""
    me = threading.get_ident()
    with _changed:
        _changed.wait_for(lambda: not _forking or me in _inside)
        _inside.append(me)
    try:
        yield
    finally:
        with _changed:
            _inside.remove(me)
            _changed.notify_all()


class cached_property(Generic[Value]):
    """That of functools holds a lock on Python 3.11, which a child could inherit."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: Any = None) -> Value:
        found: Any = self
        if instance is not None:
            found = vars(instance)[self._compute.__name__] = self._compute(instance)
        return found  # type: ignore[no-any-return]


def _before_fork() -> None:
    global _forking  # noqa: PLW0603
    with _changed:
        _forking += 1
        _changed.wait_for(lambda: set(_inside) <= {threading.get_ident()})


def _in_parent() -> None:
    global _forking  # noqa: PLW0603
    with _changed:
        _forking -= 1
        _changed.notify_all()


def _in_child() -> None:
    global _changed, _forking
    _changed, _forking = threading.Condition(), 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
