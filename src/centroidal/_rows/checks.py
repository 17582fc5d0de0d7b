"""Validation of the small arrays that come beside the rows."""

import math
from typing import Any

import numpy as np

from .._backends.protocol import MAX_CENTERS, MAX_WIDTH, Array, is_block
from .adapters import in_memory
from .rows import Rows, check_finite
from .sources import block_dtype


def check_width(name: str, found: int, width: int, hint: str = " from the centres") -> None:
    if found != width:
        raise ValueError(f"{name} has {found} columns, but {width} are expected{hint}")


def real_array(values: Any, name: str) -> Array:
    """A finite float64 copy."""
    array = in_memory(values, name)
    block_dtype(array.dtype, name)
    array = np.array(array, np.float64, order="C")
    if np.count_nonzero(np.isfinite(array)) < array.size:
        raise ValueError(f"{name} holds NaN or infinity")
    return array


def finite_matrix(data: Any, name: str, shape: str, *, copy: bool = False) -> Array:
    """A 2-D argument in memory, as float32 if that holds it exactly and float64 otherwise."""
    matrix: Array = data
    if type(data) is not np.ndarray or not is_block(data) or data.itemsize < 4 or copy:
        matrix = in_memory(data, name)
        dtype = np.promote_types(block_dtype(matrix.dtype, name), np.float32)
        if matrix.ndim != 2:
            raise ValueError(f"{name} must have shape {shape}, not {matrix.shape}")
        with np.errstate(over="ignore"):
            matrix = np.array(matrix, dtype, order="C")
    if matrix.size > 8192 or not math.isfinite(np.vdot(matrix, matrix)):
        check_finite(Rows(matrix, name))
    return matrix


def checked_centers(centers: Any, *, copy: bool = False) -> Array:
    shape: Any = getattr(centers, "shape", ())
    if len(shape) == 2 and (shape[0] > MAX_CENTERS or shape[1] > MAX_WIDTH):
        raise ValueError(
            f"centers has shape {shape}; the limits are {MAX_CENTERS:,} centres "
            f"and {MAX_WIDTH:,} columns"
        )
    matrix = finite_matrix(centers, "centers", "(K, d)", copy=copy)
    if not matrix.size:
        raise ValueError(f"centers is empty (shape {matrix.shape}); at least one centre is needed")
    return matrix
