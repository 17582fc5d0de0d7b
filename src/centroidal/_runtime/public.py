"""What every public call needs around it."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from .._backends.protocol import CompileError
from .floats import LEAST_NORMAL, ieee_arithmetic
from .repayment import counted, repaid
from .settings import give_up_numba

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def public_call(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Runs it in IEEE arithmetic, and again on the NumPy back end if a kernel cannot compile."""

    @functools.wraps(function)
    def call(*args: Arguments.args, **options: Arguments.kwargs) -> Result:
        if LEAST_NORMAL * 0.5 * 2 != LEAST_NORMAL:  # `flushes_subnormals`, without its frame
            with ieee_arithmetic():
                return call(*args, **options)
        try:
            if "rows" in repaid:
                return function(*args, **options)
            with counted("rows"):
                return function(*args, **options)
        except CompileError as error:
            give_up_numba(error)
        return function(*args, **options)

    return call
