"""Rows of any origin, shape, layout and real dtype, read as blocks that a back end accepts."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise, zip_longest
from typing import Any

import numpy as np

from .._backends.contract import BLOCK_DTYPES, MAX_WIDTH, Array
from .._runtime.pool import map_ranges, range_size
from .._runtime.settings import active_threads
from .adapters import Slices, adapt

COPY_BYTES = 2**24  # of converted blocks, over all threads
STORED_CHUNK_BYTES = 2**27  # a larger chunk of a stored array is read in parts


class InvalidRowError(ValueError):
    """A row has no answer. The arguments are the array's name, the row's index and the cause."""

    def __str__(self) -> str:
        name, index, cause = self.args
        return f"{name}: row {index[0] if len(index) == 1 else index} {cause}"

    def because(self, cause: str) -> "InvalidRowError":
        return InvalidRowError(*self.args[:2], cause)

    def moved(self, start: tuple[Any, ...]) -> "InvalidRowError":
        """The same error for a larger array, in which this one begins at `start`."""
        name, index, cause = self.args
        if any(map(math.isnan, start)):
            return InvalidRowError(f"a chunk of {name}", index, cause)
        return InvalidRowError(name, tuple(map(sum, zip_longest(index, start, fillvalue=0))), cause)


@contextmanager
def drawn_from(name: str, shape: tuple[int, ...], positions: Array) -> Iterator[None]:
    """Errors about rows drawn from these flat positions name them as the caller knows them."""
    try:
        yield
    except InvalidRowError as error:
        index = np.unravel_index(positions[error.args[1][0]], shape)
        raise InvalidRowError(name, tuple(map(int, index)), error.args[2]) from None


def pieces(shape: tuple[int, ...], start: int, stop: int) -> Iterator[tuple[Any, ...]]:
    """Basic indices that together select positions `start:stop` of `shape`, in C order."""
    inner = math.prod(shape[1:])
    while start < stop:
        outer, offset = divmod(start, inner)
        if offset or stop - start < inner:
            end = min(offset + stop - start, inner)
            yield from ((outer, *index) for index in pieces(shape[1:], offset, end))
            start += end - offset
        else:
            yield (slice(outer, stop // inner),)
            start = stop // inner * inner


def block_dtype(dtype: np.dtype[Any], name: str) -> np.dtype[Any]:
    """The dtype of blocks: one that widens to the same float64 values."""
    if dtype.kind not in "biuf":
        kind = {"c": "complex numbers", "O": "Python objects", "U": "strings", "S": "strings"}
        found = kind.get(dtype.kind, "other values")
        raise TypeError(f"{name} must hold real numbers, not {found} (dtype {dtype})")
    if (native := np.dtype(dtype.type)) in BLOCK_DTYPES:
        return native
    return np.dtype({1: np.uint8, 2: np.float32}.get(dtype.itemsize, np.float64))


def as_block(data: Any, most: int = 2**14) -> Array | None:
    """`data` as one block if it is one, or is a 2-D array of at most `most` values to convert."""
    if type(data) is not np.ndarray or data.ndim != 2:
        return None
    if data.dtype in BLOCK_DTYPES and (flags := data.flags).c_contiguous and flags.aligned:
        return data
    plain = data.dtype.kind in "biuf" and data.itemsize <= 8
    return data.astype(np.float64, order="C") if plain and data.size <= most else None


def is_block(data: Any) -> bool:
    """Whether a back end can take `data` as it is."""
    return as_block(data, -1) is not None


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
        self.source = source
        self.in_place = is_block(source)

    def block(self, start: int, stop: int) -> Array:
        if self.in_place:
            return self.source[start:stop]  # type: ignore[no-any-return]
        parts = [
            self._converted(self.source[index])
            for index in pieces(self.source.shape[:-1], start, stop)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _converted(self, piece: Any) -> Array:
        if isinstance(piece, np.ndarray) and hasattr(piece, "mask") and piece.mask.any():
            raise TypeError(f"{self.name} has masked values; fill them or drop their rows first")
        with np.errstate(over="ignore"):  # long doubles that overflow are reported as infinite
            return np.require(piece, self.dtype, ["C", "A", "E"]).reshape(-1, self.width)

    def block_size(self, row_seconds: float, at_least: int = 1) -> int:
        """Rows per block for a pass whose results do not depend on the blocks."""
        if self.in_place:
            return range_size(self.count, row_seconds, at_least, 32)
        row_bytes = self.width * (self.dtype.itemsize + self.source.dtype.itemsize)
        most = max(COPY_BYTES // (active_threads() * row_bytes), 1)
        if not isinstance(self.source, np.ndarray):
            at_least = most  # each read has a price of its own
        size = min(range_size(self.count, row_seconds + 2e-10 * row_bytes, at_least, 32), most)
        return self.whole_chunks(size)

    def whole_chunks(self, size: int) -> int:
        """`size`, adjusted so that no chunk of an HDF5 or Zarr array is decoded twice."""
        chunks = getattr(self.source, "chunks", None)
        if not chunks or not isinstance(chunks[0], int):
            return size
        chunk = chunks[0] * math.prod(self.shape[1:])
        parts = -(-chunk * self.width * self.dtype.itemsize // STORED_CHUNK_BYTES)
        return max(size // chunk * chunk, -(-chunk // parts))

    def take(self, positions: Array) -> Array:
        """The rows at these sorted positions."""
        if self.in_place:
            return self.source.take(positions, axis=0)  # type: ignore[no-any-return]
        if isinstance(self.source, Slices) and self.source.take:
            return np.asarray(self.source.take(positions), self.dtype)
        taken, size = np.empty((len(positions), self.width), self.dtype), self.block_size(1e-6)
        for a, b in pairwise(np.flatnonzero(np.diff(positions // size, prepend=-1, append=-1))):
            first = int(positions[a])
            taken[a:b] = self.block(first, int(positions[b - 1]) + 1)[positions[a:b] - first]
        return taken

    def sample(self) -> Array:
        """A few rows, spread out where that is cheap."""
        if self.in_place:
            return np.ascontiguousarray(self.source[:: max(self.count // 8, 1)][:8])
        return self.block(0, min(self.count, 8))

    def invalid(self, row: int, hint: str = "") -> InvalidRowError:
        cause = "holds NaN or infinity"
        if np.isfinite(self.block(row, row + 1)).all():
            cause = "is out of range: a result for it is not a finite float64"
        return InvalidRowError(
            self.name, tuple(map(int, np.unravel_index(row, self.shape))), cause + hint
        )


def finite_matrix(data: Any, name: str, shape: str, *, copy: bool = False) -> Array:
    """A small 2-D argument in memory, as float32 if that holds it exactly and float64 otherwise."""
    if not is_block(data) or data.itemsize < 4 or copy:
        source = adapt(data, name)
        dtype = np.promote_types(block_dtype(source.dtype, name), np.float32)
        if len(source.shape) != 2:
            raise ValueError(f"{name} must have shape {shape}, not {source.shape}")
        with np.errstate(over="ignore"):
            data = np.array(source[slice(0, source.shape[0]),], dtype, order="C")
    matrix: Array = data
    if matrix.size > 8192 or not math.isfinite(np.vdot(matrix, matrix)):
        check_finite(Rows(matrix, name))
    return matrix


def check_finite(rows: Rows) -> None:
    def check(start: int, stop: int) -> None:
        if not (finite := np.isfinite(rows.block(start, stop))).all():
            raise rows.invalid(start + int(finite.all(axis=1).argmin()))

    map_ranges(check, rows.count, rows.block_size(2e-10 * rows.width))
