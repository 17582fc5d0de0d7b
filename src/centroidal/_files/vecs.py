"""Reads the files of nearest-neighbour benchmarks, whose numbers are all little-endian."""

from pathlib import Path

import numpy as np

from .._backends.protocol import MAX_WIDTH, Array
from .._rows.sources import RangeSource
from .raw import raw_layout, raw_source
from .row_file import Layout, Selection

DTYPES = {".fvecs": "<f4", ".bvecs": "u1", ".fbin": "<f4", ".u8bin": "u1", ".i8bin": "i1"}


def _header(path: Path, count: int) -> list[int]:
    """Its last number is the width."""
    numbers: list[int] = np.fromfile(path, "<u4", count).tolist()
    if len(numbers) < count:
        raise ValueError("it is too short for a header")
    if not 1 <= numbers[-1] <= MAX_WIDTH:
        raise ValueError(f"it declares {numbers[-1]:,} columns, so it is no {path.suffix} file")
    return numbers


def read_bin(path: Path, selection: Selection) -> Layout:
    """The number of rows and their width, then the rows."""
    (count, width), dtype = _header(path, 2), np.dtype(DTYPES[path.suffix.lower()])
    if (size := path.stat().st_size) != (needed := 8 + count * width * dtype.itemsize):
        raise ValueError(
            f"it has {size:,} bytes, but {count:,} rows of {width} {dtype} values take {needed:,}"
        )
    return raw_layout(path, 8, (count, width), dtype)


def read_vecs(path: Path, selection: Selection) -> Layout:
    """Each row after its own width."""
    if not (size := path.stat().st_size):
        return Layout((0,), np.uint8)
    (width,), dtype = _header(path, 1), np.dtype(DTYPES[path.suffix.lower()])
    lead = 4 // dtype.itemsize
    count, rest = divmod(size, (lead + width) * dtype.itemsize)
    if rest:
        raise ValueError(
            f"its {size:,} bytes are no whole number of rows of {width} {dtype} values"
        )
    records = raw_source(path, 0, count, lead + width, dtype)

    def rows_of(found: Array, positions: Array | range) -> Array:
        widths = np.ascontiguousarray(found[:, :lead]).view("<u4")[:, 0]
        if len(odd := np.flatnonzero(widths != width)):
            row, declared = positions[odd[0]], widths[odd[0]]
            raise ValueError(f"row {row} declares {declared:,} values, not {width}")
        return found[:, lead:]

    def take(positions: Array) -> Array | None:
        found = records.take(positions)
        return None if found is None else rows_of(found, positions)

    def read(start: int, stop: int) -> Array:
        return rows_of(records.read(start, stop), range(start, stop))

    shape = (count, width)
    return Layout(shape, dtype, open=lambda: RangeSource(shape, dtype, read, take))
