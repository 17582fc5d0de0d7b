"""Scratch memory of the search kernels: one record, so that they pass a single pointer."""

import threading
from typing import NamedTuple

import numpy as np

from ...protocol import Array
from ..cpu import TILE

SLOTS = 1024  # centres screened between two rechecks; a slot number fits in a key's low bits
MAX_NEIGHBOURS = 64
BATCH = 8  # tiles that share one pass over a run of centres
BATCH_LINES = 262_144 // (4 * TILE)  # and the most lines that their words may take

# Lines of `terms`. Each vector, row or centre, has these five numbers; docs/exactness.md uses them.
BIAS, UNIT, ERROR, LENGTH, NORM = range(5)

RECORD = np.dtype(
    [
        ("keys", np.int32, (SLOTS, TILE)),  # each lower bound, tagged with its slot
        ("pivot_keys", np.int32, (SLOTS, TILE)),
        ("least", np.int32, (MAX_NEIGHBOURS + 2, TILE)),  # the least keys, ascending
        ("slot_numbers", np.int32, SLOTS),
        ("slot_centers", np.int32, SLOTS),
        ("queue", np.int32, (2, SLOTS)),  # rows that await a turn, and their centres
        ("starts", np.int64, TILE),  # flat offsets of the rows being packed
        ("members", np.int32, (BATCH, TILE)),  # each lane's row
        ("terms", np.float32, (BATCH, 5, TILE)),
        ("distances", np.float64, (BATCH, MAX_NEIGHBOURS, TILE)),  # exact, ascending
        ("neighbours", np.int32, (BATCH, MAX_NEIGHBOURS, TILE)),
        ("pairs", np.int64, (2, TILE)),  # flat offsets of the rows and centres being measured
        ("sums", np.float64, (TILE, 8)),  # each pair's eight running sums
        ("leftovers", np.float64, (TILE, 8)),  # and its products past the last multiple of eight
        ("partial", np.float64, (16, TILE)),  # the summation tree's stack: finished halves
        ("pending", np.int64, 16),  # and the lengths of those to come
        ("values", np.float64, (5, TILE)),  # for reading lanes one by one
        ("tame", np.int64, BATCH),  # masks of the lanes that the screen's range can hold
        ("certified", np.int64, BATCH),  # and of those whose labels need no distance
    ]
)


def aligned(size: int) -> Array:
    raw = np.empty(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size]


def new_lines(count: int, width: int) -> Array:
    """`count` lines of packed tiles, and room for one more tile before it is quantised."""
    return aligned(4 * TILE * (count + width + 4)).view(np.float32)


class Scratch(NamedTuple):
    """Where a kernel packs rows, and its record.

    Given `terms`, packed rows outlast the call: `lines` then has room for every tile of the block.
    """

    lines: Array  # float32
    record: Array  # one RECORD
    terms: Array = np.empty((0, 0), np.float32)  # (tiles, 5 * TILE)
    filled: bool = False  # by an earlier call


class Workspace(threading.local):
    def __init__(self) -> None:
        self.record = aligned(RECORD.itemsize).view(RECORD)
        self.record["sums"] = self.record["leftovers"] = 0  # idle lanes must not be subnormal
        self.record["slot_numbers"] = np.arange(SLOTS)
        self._scratch = Scratch(np.empty(0, np.float32), self.record)
        self._width = 0
        self._numbers: Array = np.empty((2, 0), np.int32)

    def scratch(self, width: int) -> Scratch:
        """With lines for a batch of tiles."""
        if width > self._width:
            self._scratch, self._width = Scratch(new_lines(BATCH_LINES, width), self.record), width
        return self._scratch

    def row_numbers(self, count: int) -> Array:
        """Two for each row. Dask's workers give freed memory back, so new arrays would fault."""
        if count > self._numbers.shape[1]:
            self._numbers = np.empty((2, count), np.int32)
        return self._numbers[:, :count]


WORKSPACE = Workspace()
