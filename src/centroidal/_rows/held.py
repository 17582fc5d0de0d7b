"""Rows copied out once, so that they can be read again cheaply and in any order."""

from collections.abc import Callable

from .._backends.protocol import Array
from .._runtime.pool import map_ranges
from .._runtime.scratch import Spool
from .rows import Rows

VALUES = 2**20  # read at a time


def held(rows: Rows, count: int, read: Callable[[int, int], Array]) -> Array:
    """So many rows like these, as one block. A large one lies in a temporary file."""
    spool, dtype = Spool(), rows.true_dtype()
    size = rows.whole_chunks(max(VALUES // rows.width, 1))
    map_ranges(lambda a, b: read(a, b).astype(dtype, copy=False), count, size, spool.append)
    return spool.finish(dtype).reshape(count, rows.width)


def unpacked_rows(rows: Rows) -> Rows:
    return Rows(held(rows, rows.count, rows.block).reshape(*rows.shape, rows.width), rows.name)
