"""A column with a vector in each cell, as pandas keeps embeddings."""

from numbers import Number
from typing import Any

import numpy as np

from ..._backends.protocol import Array
from ..sources import RangeSource, block_dtype


def refuse_column(name: str, column: object, dtype: object) -> TypeError:
    return TypeError(
        f"{name} must hold real numbers, but column {column!r} holds {dtype}; "
        "select the numeric columns, or a single column of vectors"
    )


def holds_vectors(cells: Array) -> bool:
    return cells.dtype == object and cells.ndim == 1 and any(np.ndim(cell) == 1 for cell in cells)


def _is_missing(value: Any) -> bool:
    is_nan = isinstance(value, float | np.floating) and np.isnan(value)
    return bool(value is None or is_nan or type(value).__name__ == "NAType")


def _vector(cell: Any, width: int) -> Array:
    """A missing cell or value becomes NaN. Anything but `width` real numbers raises."""
    if _is_missing(cell):
        return np.full(width, np.nan)
    vector = np.asarray(cell)
    if vector.dtype == object and all(_is_missing(v) or isinstance(v, Number) for v in vector):
        vector = np.array([np.nan if _is_missing(value) else float(value) for value in vector])
    block_dtype(vector.dtype, "")
    if vector.shape != (width,):
        raise ValueError
    return vector


def from_cells(cells: Array, name: str) -> RangeSource:
    width = next(len(cell) for cell in cells if np.ndim(cell) == 1)

    def read(start: int, stop: int) -> Array:
        block = np.empty((stop - start, width))
        for row, cell in enumerate(cells[start:stop]):
            try:
                block[row] = _vector(cell, width)
            except (TypeError, ValueError):
                raise ValueError(
                    f"{name}: row {start + row} is not a vector of {width} real numbers"
                ) from None
        return block

    return RangeSource((len(cells), width), np.dtype(np.float64), read)
