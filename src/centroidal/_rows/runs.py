"""Sums over runs of a fixed size, on which the number of threads leaves no mark."""

from collections.abc import Callable
from typing import TypeVar

from .._backends.protocol import Array
from .._backends.sums import add_sums
from .._runtime.pool import map_ranges
from .rows import Rows

Result = TypeVar("Result")


def sum_blocks(
    rows: Rows,
    size: int,
    zeros: Callable[[], Result],
    add: Callable[[int, Array, Result], None],
    step: int = 0,
) -> Result:
    """The total of `add(start, block, sums)` over runs of `size` rows, merged in order.

    `sums` is a tuple of arrays. The bits depend on `size` and a store's chunks alone, provided
    that `add` works in row order. It gets blocks of about `step` rows, if that is given.
    """
    size = rows.whole_chunks(size)
    if rows.in_place:
        step = -(-size // max(size // (step or size), 1))  # so that no short block is left over
    else:
        step = step or rows.block_size(0, size)

    def add_run(start: int, stop: int) -> Result:
        sums = zeros()
        for at in range(start, stop, step):
            add(at, rows.block(at, min(at + step, stop)), sums)
        return sums

    if rows.count <= size:
        return add_run(0, rows.count)
    total = zeros()
    map_ranges(add_run, rows.count, size, lambda sums: add_sums(total, sums))
    return total
