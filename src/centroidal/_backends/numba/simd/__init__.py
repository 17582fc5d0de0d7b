"""Explicit vectors for jitted Python. This is the only package that writes LLVM IR.

A `Vector` is `depth` lines of `lanes` numbers, held in registers. Operators work lane by lane
and broadcast scalars and single lines; a comparison gives an integer with one bit per lane.
Nothing is reassociated, and only `fma` may fuse, so results are those of IEEE arithmetic.

Arrays are C-contiguous. An index is an integer or a tuple, and missing trailing entries are 0.
Numba has no float16, so uint16 arrays stand for it. `NUMBA_BOUNDSCHECK=1` checks every access.
"""

from .across import count_lanes, first_lane, max_lanes, max_lines, sift, sum_lines, transpose
from .arithmetic import convert, fma, full, magnitude, maximum, minimum, reinterpret, sqrt, where
from .dots import FLIP_BYTES, as_sums, cancel_offsets, dot_words, join_halves, of_screen
from .memory import (
    item,
    item_bytes,
    load,
    load_block,
    load_columns,
    load_first,
    look_up,
    prefetch,
    spread,
    spread_column,
    store,
    store_first,
)

__all__ = [
    "FLIP_BYTES",
    "as_sums",
    "cancel_offsets",
    "convert",
    "count_lanes",
    "dot_words",
    "first_lane",
    "fma",
    "full",
    "item",
    "item_bytes",
    "join_halves",
    "load",
    "load_block",
    "load_columns",
    "load_first",
    "look_up",
    "magnitude",
    "max_lanes",
    "max_lines",
    "maximum",
    "minimum",
    "of_screen",
    "prefetch",
    "reinterpret",
    "sift",
    "spread",
    "spread_column",
    "sqrt",
    "store",
    "store_first",
    "sum_lines",
    "transpose",
    "where",
]
