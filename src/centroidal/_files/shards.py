"""Several files of rows as one sequence."""

import functools
import math
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path

import numpy as np

from .._backends.protocol import Array
from .._rows.errors import InvalidRowError, index_of
from .._rows.sources import RangeSource, stored_chunks
from .._runtime.scratch import ScratchFile
from .formats import open_file
from .row_file import Batch, RowFile, Selection, listing

SMALL_BYTES = 2**22  # a smaller file costs more to open again and again than to copy once


class Shards:
    def __init__(self, paths: Sequence[Path], selection: Selection) -> None:
        opened: list[RowFile] = []
        self.files: list[RowFile] = []  # those with rows
        for path in paths:
            file = open_file(path, selection)
            if file.count and self.files:
                file = _like(self.files[0], file, selection)
            if file.count:
                self.files.append(file)
                selection = selection._replace(width=file.width)
            opened.append(file)
        self.empty = [file.path for file in opened if not file.count]
        self.files = self.files or opened[:1]
        first = self.files[0]
        self.starts = np.cumsum([0] + [file.count for file in self.files])
        self.count, self.width, self.columns = (
            int(self.starts[-1]),
            first.width,
            first.layout.columns,
        )
        self.dtype = np.result_type(*{file.dtype for file in self.files})
        # Frames stay frames if all files agree on their shape.
        self.shape: tuple[int, ...] = (self.count,)
        if all(file.shape[1:] == first.shape[1:] for file in self.files):
            self.shape = (sum(file.shape[0] for file in self.files), *first.shape[1:-1])

    def batches(self) -> Iterator[Batch]:
        """The next is read while the caller works on one."""
        batches = (batch for file in self.files for batch in file.batches())
        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(next, batches, None)
            while batch := coming.result():
                coming = reader.submit(next, batches, None)
                yield batch

    def locate(self, row: int) -> tuple[RowFile, int]:
        """The file that a row is in, and its position there."""
        number = int(self.starts.searchsorted(row, "right")) - 1
        return self.files[number], row - int(self.starts[number])

    def in_file(self, error: InvalidRowError, row: int) -> InvalidRowError:
        """The same error about this row, naming its file and its index there."""
        file, position = self.locate(row)
        return error.but(name=str(file.path), index=index_of(position, file.shape[:-1]))

    def first_rows(self, count: int) -> RangeSource:
        """The first `count` rows, for a fit's many passes."""
        ranges, chunks = _Ranges(self, count), None
        if len(self.files) == 1 and ranges.in_place(self.files[0]):
            file = self.files[0]
            with file.reading():
                if chunks := stored_chunks(file.open().source):
                    chunks = (chunks[0] * math.prod(file.shape[1:-1]), self.width)
        return RangeSource((count, self.width), self.dtype, ranges.read, self._take, chunks)

    def _take(self, positions: Array) -> Array:
        taken, cuts = (
            np.empty((len(positions), self.width), self.dtype),
            positions.searchsorted(self.starts),
        )
        for number in np.flatnonzero(np.diff(cuts)):
            file, span = self.files[number], slice(cuts[number], cuts[number + 1])
            own, into = positions[span] - self.starts[number], taken[span]
            if file.layout.open:
                with file.reading():
                    np.copyto(into, file.open().take(own), "safe")
                continue
            for batch in file.batches():
                a, b = own.searchsorted([batch.start, batch.start + len(batch.rows)])
                np.copyto(into[a:b], batch.rows[own[a:b] - batch.start], "safe")
                if b == len(own):
                    break
        return taken


def _like(first: RowFile, file: RowFile, selection: Selection) -> RowFile:
    """The file, with its columns in the first one's order."""
    wanted, found = first.layout.columns, file.layout.columns
    if wanted and found and wanted != found:
        if odd := sorted(set(wanted) ^ set(found)):
            raise ValueError(f"{file.path} and {first.path} differ in the columns {listing(odd)}")
        file = open_file(file.path, selection._replace(columns=wanted))
    if file.width != first.width:
        raise ValueError(
            f"{file.path} has {file.width} columns, but {first.path} has {first.width}"
        )
    return file


class _Ranges:
    """Reads any range of rows. Files that are small or can only stream are first copied out."""

    def __init__(self, shards: Shards, count: int) -> None:
        self._files = shards.files[: int(shards.starts.searchsorted(count))]
        self._dtype, self._width = shards.dtype, shards.width
        self._lock = threading.Lock()
        self._opened = functools.lru_cache(64)(RowFile.open)  # bounds the open files
        self._segments: list[RowFile | slice] = []  # a large file, or rows of the copy
        self._starts: Array = np.zeros(1, np.int64)
        self._copy: Array = np.empty(0)

    def in_place(self, file: RowFile) -> bool:
        return (
            bool(file.layout.open) and file.count * file.width * file.dtype.itemsize >= SMALL_BYTES
        )

    def _prepare(self) -> None:
        scratch, copied, segments = None, 0, list[RowFile | slice]()
        for in_place, files in groupby(self._files, self.in_place):
            if in_place:
                segments += files
                continue
            scratch, before = scratch or ScratchFile(), copied
            for batch in (batch for file in files for batch in file.batches()):
                scratch.append(batch.rows.astype(self._dtype, casting="safe", copy=False))
                copied += len(batch.rows)
            segments.append(slice(before, copied))
        if scratch:
            self._copy = scratch.finish(self._dtype).reshape(copied, self._width)
        sizes = [s.stop - s.start if isinstance(s, slice) else s.count for s in segments]
        self._segments, self._starts = segments, np.cumsum([0, *sizes])

    def read(self, start: int, stop: int) -> Array:
        with self._lock:
            if not self._segments:
                self._prepare()
        starts, blocks = self._starts, []
        for number in range(starts.searchsorted(start, "right") - 1, starts.searchsorted(stop)):
            segment, (first, last) = self._segments[number], starts[number : number + 2].tolist()
            a, b = max(start, first) - first, min(stop, last) - first
            if isinstance(segment, slice):
                blocks.append(self._copy[segment][a:b])
                continue
            with segment.reading():
                blocks.append(self._opened(segment).block(a, b))
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
