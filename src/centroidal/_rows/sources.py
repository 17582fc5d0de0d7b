"""Sources: things with a `shape`, a NumPy `dtype` and slices, and the checked way to read one."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from .._backends.protocol import BLOCK_DTYPES, Array


@dataclass(frozen=True)
class RangeSource:
    """A source that produces a range of flat rows at a time, so that none is copied whole."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[int, int], Array]
    # The rows at sorted positions, or None if reading ranges is the faster way to them.
    take: Callable[[Array], Array | None] = lambda positions: None
    costly: bool = False  # each pass decodes it again, so a fit is better off with a copy
    frame_starts: Array | None = None  # and the end of the last, where frames may differ in size

    def __getitem__(self, index: tuple[slice]) -> Array:
        size = math.prod(self.shape[1:-1])
        rows = self.read(index[0].start * size, index[0].stop * size)
        return rows if len(self.shape) == 2 else rows.reshape(-1, *self.shape[1:])


class OpenedRows(ABC):
    """Rows in files. Each call reads them through a source of its own."""

    shape: tuple[int, ...]
    columns: tuple[str, ...]

    @abstractmethod
    def source(self) -> RangeSource:
        """For the package's own use."""


class ConvertedSource:
    """Another source, whose slices pass through `convert`."""

    def __init__(self, source: Any, dtype: Any, convert: Callable[[Any], Array]) -> None:
        self._source, self._convert = source, convert
        self.shape, self.dtype = tuple(source.shape), np.dtype(dtype)
        self.chunks = stored_chunks(source)

    def __getitem__(self, index: Any) -> Array:
        return self._convert(self._source[index])


def stored_chunks(source: Any) -> tuple[int, ...] | None:
    """The shape of the chunks that an HDF5 or Zarr array is decoded in, if it has one."""
    try:
        chunks = getattr(source, "chunks", None)
    except NotImplementedError:  # Zarr's chunks of varying size
        return None
    return chunks if isinstance(chunks, tuple) and chunks and isinstance(chunks[0], int) else None


def block_dtype(dtype: np.dtype[Any], name: str) -> np.dtype[Any]:
    """The dtype of blocks: one that widens to the same float64 values."""
    if dtype.kind in "biuf" and (native := np.dtype(dtype.type)) in BLOCK_DTYPES:
        return native
    if dtype.kind == "b":
        return np.dtype(np.uint8)
    if dtype.kind in "iufV" and np.can_cast(dtype, np.float32):  # ml_dtypes has both f and V
        return np.dtype(np.float32)
    if dtype.kind in "iuf":
        return np.dtype(np.float64)
    kind = {"c": "complex numbers", "O": "Python objects", "U": "strings", "S": "strings"}
    found = kind.get(dtype.kind, "other values")
    raise TypeError(f"{name} must hold real numbers, not {found} (dtype {dtype})")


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


def piece_shape(shape: tuple[int, ...], index: tuple[Any, ...]) -> tuple[int, ...]:
    return (index[-1].stop - index[-1].start, *shape[len(index) :])


def checked_piece(piece: Any, shape: tuple[int, ...], name: str) -> Array:
    """What a source returned, in its own dtype, if it has the shape that was asked for.

    Every slice of every source comes through here. The dtype that a source declares is not
    trusted: netCDF4 declares int8 and returns float64.
    """
    if isinstance(piece, np.ndarray) and hasattr(piece, "mask") and piece.mask.any():
        raise TypeError(f"{name} has masked values; fill them or drop their rows first")
    array = np.asarray(piece)
    if array.shape != shape:
        raise ValueError(
            f"{name} gave a slice of shape {array.shape} where {shape} was asked for; "
            "did it change during the call?"
        )
    return array


def read_range(source: Any, shape: tuple[int, ...], axes: int, span: slice, name: str) -> Array:
    """Positions `span` along the first `axes` axes, taken as one. `shape` is the source's."""
    if isinstance(source, RangeSource) and axes == len(shape) - 1:
        rows = source.read(span.start, span.stop)
        return checked_piece(rows, (span.stop - span.start, shape[-1]), name)
    arrays = [
        checked_piece(source[index], piece_shape(shape, index), name).reshape(-1, *shape[axes:])
        for index in pieces(shape[:axes], span.start, span.stop)
    ]
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def read_joined(
    starts: Array, read_part: Callable[[int, int, int], Array], start: int, stop: int
) -> Array:
    """Rows `start:stop` of parts that begin at `starts`, by `read_part(number, start, stop)`."""
    first, last = starts.searchsorted(start, "right") - 1, starts.searchsorted(stop)
    edges = enumerate(pairwise(starts[first : last + 1].tolist()), int(first))
    blocks = [read_part(k, max(start, a) - a, min(stop, b) - a) for k, (a, b) in edges if a < b]
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
