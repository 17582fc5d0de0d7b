"""Keeps subnormal numbers, where some library has told the CPU to flush them to zero."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager

LEAST_NORMAL = sys.float_info.min
_ENVIRONMENT_BYTES = 256  # more than any platform's fenv_t


def flushes_subnormals() -> bool:
    """Whether this thread does, as after `torch.set_flush_denormal(True)`."""
    return LEAST_NORMAL * 0.5 * 2 != LEAST_NORMAL


@contextmanager
def ieee_arithmetic() -> Iterator[None]:
    """Gives this thread the C library's default floating-point environment for a while."""
    if not flushes_subnormals():
        yield
        return
    if sys.platform not in ("linux", "darwin"):
        raise FloatingPointError(
            "this thread flushes subnormal numbers to zero, which changes labels; turn that off"
        )
    libm, saved = ctypes.CDLL(None), ctypes.create_string_buffer(_ENVIRONMENT_BYTES)
    libm.fegetenv(saved)
    try:
        libm.fesetenv(libm._FE_DFL_ENV if sys.platform == "darwin" else ctypes.c_void_p(-1))
        yield
    finally:
        libm.fesetenv(saved)
