"""JIT options and the on-disk compile cache, in one place."""

import gc
import hashlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import llvmlite
import numba
import numpy as np

from ..forking import no_fork
from ..protocol import CompileError
from .cpu import IDENTITY

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so reference counting (_nrt) would only cost time.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

# Numba's cache notices edits to a kernel's own file only, and no change of options.
_FOLDER = Path(__file__).parent
_SOURCES = b"".join(
    path.read_bytes() for path in sorted([*_FOLDER.rglob("*.py"), *_FOLDER.parent.glob("*.py")])
)
_TOOLS = (IDENTITY, numba.config.BOUNDSCHECK, numba.__version__, llvmlite.__version__)
_BUILD = hashlib.sha256(_SOURCES + repr(_TOOLS).encode())


def _plain(types: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(numba.types.unliteral, types))


def helper(function: Function) -> Function:
    """A function that only jitted code calls; it is inlined there."""
    dispatcher = numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)
    # Numba would compile it anew for each constant argument, which inlining makes pointless.
    typed = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, kws: typed(_plain(args), kws)
    return cast(Function, dispatcher)


class Kernel(dict[object, Callable[..., Any]]):
    """A jitted function that Python calls, with the GIL released.

    `kernel[variant](*args)` compiles once per `variant`, which must be hashable and determine
    every argument's type. That skips Numba's type dispatch, the main cost of a small call, so
    arrays pass the gate first. They may be read-only unless the kernel writes to them.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._dispatchers: list[object] = []  # they own the machine code

    def __missing__(self, variant: object) -> Callable[..., Any]:
        return partial(self._first_call, variant)

    def _first_call(self, variant: object, *args: Any) -> Any:
        # Signals are handled on the main thread, and LLVM's callbacks there would swallow Ctrl-C.
        compiler = ThreadPoolExecutor(1, "centroidal-compiler")
        try:
            wait = compiler.submit(self._add_variant, variant, args).result
        except RuntimeError:  # no thread may start, as at exit
            wait = partial(self._add_variant, variant, args)
        compiler.shutdown(wait=False)
        wait()
        return self[variant](*args)

    def _add_variant(self, variant: object, args: tuple[Any, ...]) -> None:
        with no_fork(), _COMPILING, _without_collection():
            try:
                if variant not in self:
                    self[variant] = self._compile(tuple(map(_type_of, args)))
            except Exception as error:  # a release that moved an internal may raise anything
                cause = f"{type(error).__name__}: {error}".splitlines()[0]
                raise CompileError(
                    f"Numba {numba.__version__} with llvmlite {llvmlite.__version__} "
                    f"cannot compile {self._function.__name__} ({cause})"
                ) from error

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
