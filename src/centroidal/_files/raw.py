"""An array that lies uncompressed in a file.

It is read, never mapped: a mapped file that another program cuts short kills this one.
"""

import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .._backends.protocol import Array
from .._rows.sources import RangeSource
from .row_file import Layout

SEEK_BYTES = 2**16  # about as much can be read in the time of one more read call


def raw_layout(
    path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any], by_column: bool = False
) -> Layout:
    """`by_column` is Fortran order, for two axes."""
    count, width = math.prod(shape[:-1]), shape[-1] if shape else 1
    if path.stat().st_size < offset + count * width * dtype.itemsize:
        raise ValueError(f"it is too short for its declared shape {shape}")
    source = partial(raw_source, path, offset, count, width, dtype, by_column and count > 1)
    return Layout(shape, dtype, open=source)


def raw_source(
    path: Path, offset: int, count: int, width: int, dtype: np.dtype[Any], by_column: bool = False
) -> RangeSource:
    def read_runs(starts: Any, length: int) -> Array:
        """So many items from each of these positions."""
        runs = np.empty((len(starts), length * dtype.itemsize), np.uint8)
        with path.open("rb") as file:
            for start, run in zip(starts, runs, strict=True):
                file.seek(offset + int(start) * dtype.itemsize)
                if file.readinto(run.data) < len(run):
                    raise ValueError("it ends early")
        return runs.view(dtype)

    def read(start: int, stop: int) -> Array:
        if by_column:
            return read_runs(range(start, count * width, count), stop - start).T
        return read_runs([start * width], (stop - start) * width).reshape(-1, width)

    def take(positions: Array) -> Array | None:
        if by_column or len(positions) * SEEK_BYTES > count * width * dtype.itemsize:
            return None
        return read_runs(positions * width, width)

    return RangeSource((count, width), dtype, read, take)
