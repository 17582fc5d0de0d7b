"""The one check before a kernel, which itself checks neither types nor bounds.

Input is validated further up, with better messages. This turns whatever slips through into an
error, where a kernel would read or write out of bounds.
"""

from typing import Any, NamedTuple

import numpy as np

from ..protocol import BLOCK_DTYPES, DIAGNOSTICS, LABELS, NEIGHBOURS, Array, Query, Results

Expected = tuple[Array, Any, int]  # an array, with the scalar type and size that it must have

BYTES = np.dtype(np.uint8)
WINNER_DTYPES = frozenset(map(np.dtype, (np.int16, np.int32, np.int64)))


class RawResults(NamedTuple):
    """`Results` with the winners as bytes, so that one kernel serves every integer dtype."""

    winners: Array
    winner_bytes: int
    values: Array
    gaps: Array


def admit(block: Array, width: int, *arrays: Expected) -> None:
    """Raise unless the block has this width, and it and the other arrays are as kernels assume."""
    flags = block.flags
    if not (
        block.dtype in BLOCK_DTYPES
        and block.ndim == 2
        and block.shape[1] == width
        and flags.c_contiguous
        and flags.aligned
    ):
        raise _refusal(block, f"a contiguous block of {width} columns")
    for array, dtype, size in arrays:
        if array.size != size or array.dtype != dtype or not array.flags.c_contiguous:
            raise _refusal(array, f"{size} contiguous values of {dtype}")


def optional(array: Array, size: int) -> Expected:
    """A float64 array that may be `UNUSED`."""
    return array, np.float64, size if len(array) else 0


def admit_search(block: Array, width: int, query: Query, results: Results) -> RawResults:
    """`admit` for a search. Returns the results in the form that kernels write to."""
    (winners, values, gaps), kind = results, query.kind
    size = len(block) * query.k if kind == NEIGHBOURS else len(block)
    expected: list[Expected] = [
        (winners, winners.dtype if winners.dtype in WINNER_DTYPES else np.int64, size)
    ]
    if kind != LABELS:
        expected.append((values, np.float64, size))
    if kind == DIAGNOSTICS:
        expected.append((gaps, np.float64, size))
    admit(block, width, *expected)
    if kind == NEIGHBOURS:
        winners, values = winners.ravel(), values.ravel()
    # tuple.__new__ saves the Python frame that a one-row call would notice.
    return tuple.__new__(RawResults, (winners.view(BYTES), winners.itemsize, values, gaps))


def _refusal(array: Array, wanted: str) -> ValueError:
    return ValueError(
        f"a kernel needs {wanted}, but was given {array.dtype} {array.shape} with strides "
        f"{array.strides}; did an input change during the call?"
    )
