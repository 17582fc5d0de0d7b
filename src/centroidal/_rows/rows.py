"""Rows of any origin, shape, layout and real dtype, read as blocks that a back end accepts."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from .._backends.protocol import MAX_WIDTH, Array, is_block
from .._runtime.pool import map_ranges, range_size
from .._runtime.settings import active_threads
from .adapters import adapt
from .errors import InvalidRowError, index_of
from .sources import RangeSource, block_dtype, checked_piece, read_range, stored_chunks

COPY_BYTES = 2**24  # of converted blocks, shared among
SHARING_THREADS = 8  # at most so many threads; with smaller shares, Python's time would show
COPY_SECONDS = 2e-10  # for each byte read or written
STORED_CHUNK_BYTES = 2**27  # a larger chunk of a stored array is read in parts
FEW_ROWS = 4096  # to gather on one thread


def block_bytes() -> int:
    """The most that one thread converts at a time."""
    return COPY_BYTES // min(active_threads(), SHARING_THREADS)


def to_block(array: Array, name: str) -> Array:
    with np.errstate(over="ignore"):  # long doubles that overflow are reported as infinite
        return np.require(array, block_dtype(array.dtype, name), ["C", "A", "E"])


def _gathered(block: Array, positions: Array) -> Array:
    if len(positions) < FEW_ROWS:
        return block.take(positions, axis=0)
    taken = np.empty((len(positions), block.shape[1]), block.dtype)

    def gather(start: int, stop: int) -> None:
        taken[start:stop] = block.take(positions[start:stop], axis=0)

    row_seconds = COPY_SECONDS * (64 + 2 * block.strides[0])
    map_ranges(gather, len(taken), min(range_size(len(taken), row_seconds), FEW_ROWS))
    return taken


class Rows:
    """`(..., d)` data seen as `count` rows of `width` values. `shape` is the leading shape."""

    def __init__(self, data: Any, name: str = "rows") -> None:
        source = adapt(data, name)
        self.name, self.dtype = name, block_dtype(source.dtype, name)
        if len(source.shape) < 2:
            hint = f"; pass one row as {name}[None]" if source.shape else ""
            raise ValueError(
                f"{name} must have shape (..., d) with at least two axes, not {source.shape}{hint}"
            )
        self.shape: tuple[int, ...] = tuple(source.shape[:-1])
        self.count: int = math.prod(self.shape)
        self.width: int = source.shape[-1]
        if not 1 <= self.width <= MAX_WIDTH:
            raise ValueError(f"{name} must have 1 to {MAX_WIDTH:,} columns, not {self.width:,}")
        if isinstance(source, np.ndarray) and source.flags.c_contiguous:
            source = source.reshape(self.count, self.width)
        self.source, self._source_shape = source, tuple(source.shape)
        self.in_place = isinstance(source, np.ndarray) and is_block(source)

    def block(self, start: int, stop: int) -> Array:
        """Rows `start:stop`, which must exist. Its dtype is the one that the source really gave."""
        if self.in_place:
            return self.source[start:stop]  # type: ignore[no-any-return]
        shape = self._source_shape
        piece = read_range(self.source, shape, len(shape) - 1, slice(start, stop), self.name)
        return to_block(piece, self.name)

    def block_size(self, row_seconds: float, at_least: int = 1) -> int:
        """Rows per block for a pass whose results do not depend on the blocks."""
        if self.in_place:
            return range_size(self.count, row_seconds, at_least, 32)
        row_bytes = self.width * (self.dtype.itemsize + self.source.dtype.itemsize)
        most = max(block_bytes() // row_bytes, 1)
        if not isinstance(self.source, np.ndarray):
            at_least = most  # each read has a price of its own
        size = range_size(self.count, row_seconds + COPY_SECONDS * row_bytes, at_least, 32)
        return self.whole_chunks(min(size, most))

    def whole_chunks(self, size: int) -> int:
        """`size`, adjusted so that no chunk of an HDF5 or Zarr array is decoded twice."""
        if not (chunks := stored_chunks(self.source)):
            return size
        chunk = chunks[0] * math.prod(self.shape[1:])
        parts = -(-chunk * self.width * self.dtype.itemsize // STORED_CHUNK_BYTES)
        return max(size // chunk * chunk, -(-chunk // parts))

    def take(self, positions: Array) -> Array:
        """The rows at these sorted positions."""
        if self.in_place:
            return _gathered(self.source, positions)
        if not len(positions):
            return np.empty((0, self.width), self.dtype)
        if isinstance(self.source, np.ndarray):
            taken = self.source[np.unravel_index(positions, self._source_shape[:-1])]
            return to_block(taken, self.name)
        if (
            isinstance(self.source, RangeSource)
            and (found := self.source.take(positions)) is not None
        ):
            shape = (len(positions), self.width)
            return to_block(checked_piece(found, shape, self.name), self.name)
        blocks = positions // self.block_size(1e-6)
        runs = (
            positions[a:b]
            for a, b in pairwise(np.flatnonzero(np.diff(blocks, prepend=-1, append=-1)))
        )
        pieces = [self.block(int(run[0]), int(run[-1]) + 1)[run - run[0]] for run in runs]
        return to_block(np.concatenate(pieces), self.name)

    def sample(self) -> Array:
        """A few rows, spread out where that is cheap."""
        if self.in_place:
            return np.ascontiguousarray(self.source[:: max(self.count // 8, 1)][:8])
        return self.block(0, min(self.count, 8))

    def true_dtype(self) -> np.dtype[Any]:
        """One that holds every valid row, even if the source declares too narrow a one."""
        return np.result_type(self.dtype, self.sample())

    def check(self, start: int, block: Array) -> None:
        """Raise if this block of them, or of their results, is not finite."""
        if not (finite := np.isfinite(block)).all():
            raise self.invalid(start + int(finite.all(axis=1).argmin()))

    def invalid(self, row: int) -> InvalidRowError:
        """The error for a row that a pass could not handle."""
        cause = "holds NaN or infinity"
        if np.isfinite(self.block(row, row + 1)).all():
            cause = "is out of range: a result for it is not a finite float64"
        return InvalidRowError(self.name, index_of(row, self.shape), cause)


def check_finite(rows: Rows) -> None:
    size = rows.block_size(COPY_SECONDS * rows.width)
    map_ranges(lambda start, stop: rows.check(start, rows.block(start, stop)), rows.count, size)
