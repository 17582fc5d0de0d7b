"""The one check before a kernel, which itself checks neither types nor bounds.

Input is validated further up, with better messages. This turns whatever slips through into an
error, where a kernel would read or write out of bounds.
"""

from typing import Any, NamedTuple

import numpy as np

from ..protocol import DIAGNOSTICS, LABELS, Array, Query, Results, is_block

Expected = tuple[Array, Any, int]  # an array, with the scalar type and size that it must have

FLOAT = np.dtype(np.float64)
NO_INT16, NO_INT32, NO_INT64 = (np.empty(0, dtype) for dtype in (np.int16, np.int32, np.int64))
WINNER_DTYPES = {array.itemsize: array.dtype for array in (NO_INT16, NO_INT32, NO_INT64)}


class RawResults(NamedTuple):
    """`Results` with a place for each dtype of winners, so that one kernel serves them all."""

    int16: Array
    int32: Array
    int64: Array
    values: Array
    gaps: Array


def admit(block: Array, width: int, *arrays: Expected) -> None:
    """Raise unless the block has this width, and it and the other arrays are as kernels assume."""
    if not is_block(block) or block.shape[1] != width:
        raise _refusal(block, f"a contiguous block of {width} columns")
    for array, dtype, size in arrays:
        if array.size != size or array.dtype != dtype or not array.flags.c_contiguous:
            raise _refusal(array, f"{size} contiguous values of {dtype}")


def optional(array: Array, size: int) -> Expected:
    """A float64 array that may be `UNUSED`."""
    return array, FLOAT, size if len(array) else 0


def admit_search(block: Array, width: int, query: Query, results: Results) -> RawResults:
    """`admit` for a search. Returns the results in the form that kernels write to."""
    winners, values, gaps = results
    size, itemsize = len(block), winners.itemsize
    dtype = WINNER_DTYPES.get(itemsize)
    if query.kind == LABELS:
        admit(block, width, (winners, dtype, size))
    elif query.kind == DIAGNOSTICS:
        admit(block, width, (winners, dtype, size), (values, FLOAT, size), (gaps, FLOAT, size))
    else:
        admit(block, width, (winners, dtype, size * query.k), (values, FLOAT, size * query.k))
        winners, values = winners.ravel(), values.ravel()
    fields = (
        winners if itemsize == 2 else NO_INT16,
        winners if itemsize == 4 else NO_INT32,
        winners if itemsize == 8 else NO_INT64,
        values,
        gaps,
    )
    return tuple.__new__(RawResults, fields)  # faster than RawResults(...)


def _refusal(array: Array, wanted: str) -> ValueError:
    return ValueError(
        f"a kernel needs {wanted}, but was given {array.dtype} {array.shape} with strides "
        f"{array.strides}; did an input change during the call?"
    )
