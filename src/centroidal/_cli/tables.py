"""One file's rows, whatever its format."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .._backends.contract import Array
from .._rows.rows import Rows, block_dtype

BATCH_BYTES, BATCH_ROWS = 2**25, 2**20

Batch = tuple[Array, Any]  # rows, and their Arrow ids or None


@dataclass(frozen=True)
class Choice:
    """What to read from a file that holds several things."""

    key: str | None = None
    id_column: str | None = None
    columns: tuple[
        str, ...
    ] = ()  # numeric Parquet columns, in the order of the model or first file


@dataclass(frozen=True)
class Table:
    """It holds no file open. It has `open` if any range can be read, and `stream` otherwise."""

    path: Path
    shape: tuple[int, ...]  # (..., width)
    dtype: np.dtype[Any]  # of its blocks
    open: Callable[[], Any] | None = None
    stream: Callable[[int], Iterator[Batch]] | None = None
    columns: tuple[str, ...] = ()
    id_type: Any = None

    @property
    def count(self) -> int:
        return math.prod(self.shape[:-1])

    def batches(self) -> Iterator[Batch]:
        size = min(max(BATCH_BYTES // (self.shape[-1] * self.dtype.itemsize), 1), BATCH_ROWS)
        with naming(self.path):
            if self.stream:
                yield from self.stream(size)
            elif self.open:
                rows = Rows(self.open(), str(self.path))
                # A view of a mapped file takes no heap, and long batches keep the threads busy.
                size = min(16 * size, BATCH_ROWS) if rows.in_place else rows.whole_chunks(size)
                for start in range(0, rows.count, size):
                    yield rows.block(start, min(start + size, rows.count)), None


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Each library has errors of its own for a damaged file; make them one that names it."""
    try:
        yield
    except (ImportError, MemoryError):
        raise
    except Exception as error:
        if str(error).startswith(str(path)):
            raise
        raise ValueError(f"{path} cannot be read: {error}") from error


def checked_table(path: Path, shape: tuple[int, ...], dtype: Any, **access: Any) -> Table:
    if len(shape) < 2 or not shape[-1]:
        raise ValueError(f"{path} has shape {shape}, but rows need (..., d) with at least two axes")
    return Table(path, tuple(shape), block_dtype(np.dtype(dtype), str(path)), **access)


def listing(names: Iterable[str]) -> str:
    listed = list(names)
    return (", ".join(listed[:30]) or "nothing") + (
        f" and {len(listed) - 30} more" if listed[30:] else ""
    )
