"""The back ends. Each is imported on first use."""

import functools
from importlib import import_module
from typing import cast

import numpy as np

from .forking import no_fork
from .protocol import Backend
from .summation import numpy_adds_in_kernel_order


@functools.cache
def load(name: str) -> Backend:
    """The back end called "numpy" or "numba". An `ImportError` says why the latter cannot run."""
    with no_fork():
        if name == "numpy":
            return cast(Backend, import_module(".numpy", __name__))
        try:
            if import_module("numba").config.DISABLE_JIT:
                raise ImportError("NUMBA_DISABLE_JIT is set")
            if not numpy_adds_in_kernel_order():
                raise ImportError(f"NumPy {np.__version__} adds in another order than the kernels")
            return cast(Backend, import_module(".numba", __name__))
        except Exception as error:  # a release that moved an internal may raise anything
            raise ImportError(f"the numba back end cannot run: {error}") from error
