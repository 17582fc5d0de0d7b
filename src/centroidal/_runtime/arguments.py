"""Checks of the numbers that calls take."""

import math
import operator
from numbers import Real
from typing import Any


def whole_number(value: Any, name: str, least: int, most: int | None = None) -> int:
    """`value` as an int. NumPy integers pass; booleans and floats do not."""
    if type(value) is bool or not hasattr(value, "__index__"):
        raise ValueError(f"{name} must be a whole number, not {value!r}")
    number = operator.index(value)
    if number < least or (most is not None and number > most):
        allowed = f"at least {least}" if most is None else f"from {least} to {most:,}"
        raise ValueError(f"{name} must be {allowed}, not {number}")
    return number


def at_least_zero(value: Any, name: str) -> float:
    if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
        raise ValueError(f"{name} must be a finite number, at least 0, not {value!r}")
    return float(value)
