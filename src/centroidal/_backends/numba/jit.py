"""JIT options and the on-disk compile cache, in one place."""

import gc
import hashlib
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np

from .target import IDENTITY

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so reference counting (_nrt) would only cost time.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

# Numba's cache notices edits to a kernel's own file only, and no change of options.
_FOLDER = Path(__file__).parent
_SOURCES = b"".join(
    path.read_bytes() for path in sorted([*_FOLDER.rglob("*.py"), *_FOLDER.parent.glob("*.py")])
)
_BUILD = hashlib.sha256(_SOURCES + repr((IDENTITY, numba.config.BOUNDSCHECK)).encode())


def _plain(types: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(numba.types.unliteral, types))


def helper(function: Function) -> Function:
    """A function that only jitted code calls; it is inlined there."""
    dispatcher = numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)
    # Numba would compile it anew for each constant argument, which inlining makes pointless.
    typed = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, kws: typed(_plain(args), kws)
    return cast(Function, dispatcher)


class Kernel:
    """A jitted function that Python calls, with the GIL released.

    `kernel(variant, *args)` compiles once per `variant`, which must be hashable and determine
    every argument's type. That skips Numba's type dispatch, the main cost of a small call.
    Arrays must be C-contiguous, and may be read-only unless the kernel writes to them.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._compiled: dict[object, Callable[..., Any]] = {}
        self._dispatchers: list[object] = []  # they own the machine code

    def __call__(self, variant: object, *args: Any) -> Any:
        compiled = self._compiled.get(variant)
        if compiled is None:
            with _COMPILING, _without_collection():
                if variant not in self._compiled:
                    self._compiled[variant] = self._compile(tuple(map(_type_of, args)))
            compiled = self._compiled[variant]
        return compiled(*args)

    def _compile(self, signature: tuple[Any, ...]) -> Callable[..., Any]:
        # One cache file per signature: processes that share an index can swap each other's code.
        build = _BUILD.copy()
        build.update(repr(signature).encode())
        function = FunctionType(self._function.__code__, self._function.__globals__)
        function.__qualname__ = f"{self._function.__name__}_{build.hexdigest()[:20]}"
        dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
        self._dispatchers.append(dispatcher)
        with suppress(RuntimeError):  # no writable folder
            dispatcher.enable_caching()
        try:
            dispatcher.compile(signature)
        except numba.core.errors.NumbaError:
            raise
        except Exception:  # a damaged cache raises whatever unpickling does; a full disk, OSError
            try:
                dispatcher._cache.flush()
            except OSError:
                dispatcher._cache.disable()
        compiled: Callable[..., Any] = dispatcher.compile(signature)
        return partial(_checked, compiled, signature) if numba.config.BOUNDSCHECK else compiled


def _checked(compiled: Callable[..., Any], signature: tuple[Any, ...], *args: Any) -> Any:
    """With bounds checks on, also hold each call to the promises that it otherwise only makes."""
    assert tuple(map(_type_of, args)) == signature
    return compiled(*args)


_COMPILING = threading.Lock()


@contextmanager
def _without_collection() -> Iterator[None]:
    """Compiling allocates so much that the garbage collector would take a fifth of the time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _type_of(value: Any) -> Any:
    """Numba's type for a value, but the same for read-only and writable arrays."""
    if isinstance(value, tuple):
        members = [_type_of(member) for member in value]
        return numba.types.BaseTuple.from_types(members, type(value))
    if isinstance(value, np.ndarray) and value.dtype == np.float16:
        value = value.view(np.uint16)  # Numba unboxes by item size alone
    found = numba.typeof(value)
    if isinstance(found, numba.types.Array):
        assert value.flags.c_contiguous
        return numba.types.Array(found.dtype, found.ndim, "C")
    return found
