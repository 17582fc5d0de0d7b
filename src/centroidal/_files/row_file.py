"""One file's rows, whatever its format."""

import math
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._backends.protocol import MAX_WIDTH, Array
from .._rows.adapters import in_memory
from .._rows.rows import Rows, to_block
from .._rows.sources import block_dtype, checked_piece
from .._runtime.scratch import ScratchError

BATCH_BYTES, BATCH_ROWS = 2**25, 2**20
ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")
OPTIONS = {
    "key": ("key=", "--key"),
    "id": ("id_columns=", "--id-column"),
    "header": ("header=True or header=False", "--header or --no-header"),
}

# Yields up to so many rows at a time, each time with the values of their id columns.
Stream = Callable[[int], Iterator[tuple[Array, list[Any]]]]


class Selection(NamedTuple):
    """What to read from a file that holds several things."""

    key: str | None = None
    id_columns: tuple[str, ...] = ()
    header: bool | None = None  # whether a CSV file has one, if the user has said
    columns: tuple[str, ...] = ()  # those that a model was fitted on
    width: int = 0  # that the rows should have, if it is known
    id_types: tuple[Any, ...] = ()  # and that the ids should have
    from_command: bool = False

    def option(self, name: str) -> str:
        """As the user would write it."""
        return OPTIONS[name][self.from_command]


class Layout(NamedTuple):
    """What a format's reader finds. It gives `open` if any range can be read, and else `stream`."""

    shape: tuple[int, ...]  # (..., width)
    dtype: Any
    open: Callable[[], Any] | None = None  # gives a source; until then no file is held open
    stream: Stream | None = None
    costly: bool = False  # to decode, so that it is best read once, and in order
    columns: tuple[str, ...] = ()
    id_types: tuple[Any, ...] = ()  # Arrow's, for each id column


class Table(NamedTuple):
    """What a reader of tables finds."""

    schema: Any  # Arrow's
    rows: int
    batches: Callable[[int, list[str]], Iterator[Any]]  # of up to so many rows, with these columns
    named: bool = True  # whether the columns' names are the file's own
    index_columns: tuple[str, ...] = ()  # that only name the rows


class Batch(NamedTuple):
    start: int
    rows: Array
    ids: list[Any]

    @property
    def stop(self) -> int:
        return self.start + len(self.rows)


def _stamp(path: Path) -> tuple[int, ...]:
    """What changes when a file is rewritten. For a Zarr folder, its metadata stands in."""
    with suppress(FileNotFoundError):
        if not stat.S_ISDIR((found := os.stat(path)).st_mode):
            return found.st_ino, found.st_size, found.st_mtime_ns
        return tuple(number for name in ZARR_MARKS for number in _stamp(path / name))
    return ()


class RowFile:
    def __init__(self, path: Path, read_layout: Callable[[], Layout]) -> None:
        self.path, self._stamp = path, _stamp(path)
        with self.reading():
            self.layout = layout = read_layout()
        self.shape = tuple(layout.shape)
        if self.shape[:1] == (0,) and (len(self.shape) == 1 or not self.shape[-1]):
            self.shape = (0, 1)  # np.array([]): no rows, of no known width
        self.is_vector = len(self.shape) == 1
        if not self.shape or not 1 <= self.shape[-1] <= MAX_WIDTH:
            raise ValueError(
                f"{path} has shape {self.shape}, but rows need (..., d) with d up to {MAX_WIDTH:,}"
            )
        self.shape = (1,) * self.is_vector + self.shape
        self.count, self.width = math.prod(self.shape[:-1]), self.shape[-1]
        self.dtype = block_dtype(np.dtype(layout.dtype), str(path))

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Each library has errors of its own for a damaged file; make them one that names it."""
        try:
            yield
        except (ImportError, MemoryError, ScratchError):
            raise
        except Exception as error:
            self._check_unchanged()
            if str(error).startswith(str(self.path)):
                raise
            raise ValueError(f"{self.path} cannot be read: {error}") from error
        self._check_unchanged()

    def _check_unchanged(self) -> None:
        if _stamp(self.path) != self._stamp:
            raise ValueError(f"{self.path} changed while it was being read")

    def open(self) -> Rows:
        """For a file whose layout has `open`. Read from it inside `reading`."""
        assert self.layout.open
        source = self.layout.open()
        if len(source.shape) == 1:
            source = in_memory(source, str(self.path))[None]
        rows = Rows(source, str(self.path))
        if (rows.count, rows.width) != (self.count, self.width):
            raise ValueError(f"{self.path} changed while it was being read")
        return rows

    def _stream(self, size: int) -> Iterator[tuple[Array, list[Any]]]:
        rows = self.open()
        size = rows.whole_chunks(size)
        for start in range(0, rows.count, size):
            yield rows.block(start, min(start + size, rows.count)), []

    def batches(self) -> Iterator[Batch]:
        size = min(max(BATCH_BYTES // (self.width * self.dtype.itemsize), 1), BATCH_ROWS)
        stream, start = (self.layout.stream or self._stream)(size), 0
        while start < self.count:
            with self.reading():
                rows, ids = next(stream, (None, []))
                if rows is None or start + len(rows) > self.count:
                    raise ValueError(f"it does not hold the {self.count:,} rows that it declares")
                if start + len(rows) == self.count and any(len(more) for more, _ in stream):
                    raise ValueError(f"it holds more than the {self.count:,} rows that it declares")
                name = str(self.path)
                block = to_block(checked_piece(rows, (len(rows), self.width), name), name)
            if len(block):
                yield Batch(start, block, ids)
            start += len(block)


def listing(names: Iterable[str]) -> str:
    listed = list(names)
    more = f" and {len(listed) - 30} more" if listed[30:] else ""
    return (", ".join(listed[:30]) or "nothing") + more


def choose_array(path: Path, selection: Selection, shapes: Mapping[str, tuple[int, ...]]) -> str:
    """The array that the key names, or the only one that could be rows."""
    key = selection.key
    choices = [name for name, shape in shapes.items() if len(shape) >= 2]
    if key is not None and key.strip("/") in shapes:
        return key.strip("/")
    if key is None and (len(choices) == 1 or len(shapes) == 1):
        return (choices or list(shapes))[0]
    listed = listing(f"{name} {shapes[name]}" for name in choices or shapes)
    if not choices:
        raise ValueError(f"{path} holds no array with two or more axes; it has: {listed}")
    problem = "holds several arrays" if key is None else f"has no array {key!r}"
    raise ValueError(f"{path} {problem}; choose with {selection.option('key')} from: {listed}")
