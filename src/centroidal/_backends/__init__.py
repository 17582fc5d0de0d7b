"""Choice of back end. Each is imported on first use."""

import functools
import os
import warnings
from importlib import import_module
from importlib.util import find_spec
from typing import cast

from .contract import Backend


@functools.cache
def load(name: str) -> Backend:
    """The back end called `name`; "auto" is Numba when it can run and NumPy otherwise."""
    if name == "numpy":
        return cast(Backend, import_module(".numpy", __name__))
    if name == "numba":
        try:
            if import_module("numba").config.DISABLE_JIT:
                raise ImportError("NUMBA_DISABLE_JIT is set")
            return cast(Backend, import_module(".numba", __name__))
        except (ImportError, OSError) as error:  # OSError: LLVM's library did not load
            raise ImportError(f"the numba back end cannot run: {error}") from error
    try:
        return load("numba")
    except ImportError as error:
        if os.environ.get("NUMBA_DISABLE_JIT", "0") == "0" and find_spec("numba"):
            warnings.warn(f"{error}; using the slower NumPy back end", RuntimeWarning, stacklevel=2)
        return load("numpy")
