"""Several files of rows as one sequence."""

import functools
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._backends.protocol import Array
from .._rows.errors import InvalidRowError, index_of
from .._rows.rows import Rows
from .._rows.sources import OpenedRows, RangeSource, read_joined
from .cursor import Cursor
from .folders import Found
from .formats import open_files
from .row_file import Batch, Selection

SMALL_BYTES = 2**22  # a smaller file costs more to open again and again than to copy once


class Shards(OpenedRows):
    def __init__(self, found: Found, selection: Selection) -> None:
        self.id_columns = selection.id_columns
        opened = open_files(found.files, selection)
        self.files = files = [file for file in opened if file.count] or opened[:1]
        self.paths, first = [file.path for file in files], files[0]
        reasons = {
            "are not rows": found.not_rows,
            "lead to rows that are read already": found.repeats,
            "are empty": [file.path for file in opened if not file.count],
        }
        self.skipped = {reason: paths for reason, paths in reasons.items() if paths}
        self._starts = np.cumsum([0] + [file.count for file in files], dtype=np.int64)
        self.offsets, self.count = self._starts[:-1].copy(), int(self._starts[-1])
        self.width, self.columns = first.width, first.layout.columns
        self.dtype = np.result_type(*{file.dtype for file in files})
        self.shape: tuple[int, ...] = (self.count, self.width)
        if all(file.shape[1:] == first.shape[1:] for file in files):
            self.shape = (sum(file.shape[0] for file in files), *first.shape[1:])
        self.frame_sizes = np.array([math.prod(file.shape[1:-1]) for file in files])
        self.has_frames = all(len(file.shape) > 2 for file in files)

    def take(self, positions: Any) -> NDArray[Any]:
        """The rows at these positions, in any order."""
        wanted, back = np.unique(self._checked(positions), return_inverse=True)
        return np.asarray(Rows(self).take(wanted)[back.reshape(np.shape(positions))])

    def locate(self, positions: Any) -> list[dict[str, Any]]:
        """The place and the ids of each of these rows."""
        flat = self._checked(positions).ravel()
        columns = {name: values.tolist() for name, values in self.places(flat).items()}
        columns["source"] = [str(self.paths[number]) for number in columns["source"]]
        if self.id_columns and len(flat):
            ids = zip(self.id_columns, self.ids_at(flat), strict=True)
            named = {name: values.to_pylist() for name, values in ids}
            columns |= {f"id.{n}" if n in columns else n: values for n, values in named.items()}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def _checked(self, positions: Any) -> Array:
        array = np.asarray(positions)
        if array.size and (
            array.dtype.kind not in "iu" or array.min() < 0 or array.max() >= self.count
        ):
            raise IndexError(f"positions must be integers from 0 to {self.count - 1:,}")
        return array.astype(np.int64)

    def places(self, positions: Array) -> dict[str, Array]:
        """Where these rows lie. A "source" is a place in `paths`."""
        ends = [positions.min(initial=self.count), positions.max(initial=0)]
        first, last = self._starts.searchsorted(ends, "right") - 1
        numbers = first if first == last else self._starts.searchsorted(positions, "right") - 1
        rows = positions - self._starts[numbers]
        places = {"source": np.full(len(rows), numbers, np.int32), "row": rows}
        if self.has_frames:
            places["frame"], places["row_in_frame"] = np.divmod(rows, self.frame_sizes[numbers])
        return places

    def ids_at(self, positions: Array) -> list[Any]:
        """An Arrow array for each id column."""
        from .tables import joined_ids

        wanted, back = np.unique(positions, return_inverse=True)
        pieces = []
        for number, own in self._by_file(wanted):
            for batch in self.files[number].batches():
                a, b = own.searchsorted([batch.start, batch.stop])
                pieces.append([ids.take(own[a:b] - batch.start) for ids in batch.ids])
                if b == len(own):
                    break
        return [ids.take(back) for ids in joined_ids(pieces)]

    def in_file(self, error: InvalidRowError, position: int) -> InvalidRowError:
        """The same error about this row, naming its file and its index there."""
        ((number, (row,)),) = self._by_file(np.array([position]))
        file = self.files[number]
        return error.but(name=str(file.path), index=index_of(row, file.shape[:-1]))

    def frame_starts(self) -> Array | None:
        if not self.has_frames:
            return None
        sizes = np.repeat(self.frame_sizes, [file.shape[0] for file in self.files])
        return np.append(0, sizes).cumsum()

    def batches(self) -> Iterator[Batch]:
        """With flat starts. The next is read while the caller works on one."""
        batches = self._joined_batches()
        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(next, batches, None)
            while batch := coming.result():
                coming = reader.submit(next, batches, None)
                yield batch

    def _joined_batches(self) -> Iterator[Batch]:
        """Those of small files are joined, as each batch has a price of its own."""
        waiting, size = list[Batch](), 0
        for file, offset in zip(self.files, self.offsets.tolist(), strict=True):
            for batch in file.batches():
                if waiting and size + batch.rows.nbytes > SMALL_BYTES:
                    yield _joined(waiting)
                    waiting, size = [], 0
                waiting.append(batch._replace(start=offset + batch.start))
                if (size := size + batch.rows.nbytes) > SMALL_BYTES:
                    yield _joined(waiting)
                    waiting, size = [], 0
        if waiting:
            yield _joined(waiting)

    def _by_file(self, positions: Array) -> Iterator[tuple[int, Array]]:
        """Each file that has some of these sorted positions, and those from its own start."""
        cuts = positions.searchsorted(self._starts)
        for number in np.flatnonzero(np.diff(cuts)).tolist():
            yield number, positions[cuts[number] : cuts[number + 1]] - self._starts[number]

    def source(self) -> RangeSource:
        files = self.files
        # These caches bound the open files, and the decoded batches that are held.
        opened: Callable[[int], Rows] = functools.lru_cache(64)(lambda number: files[number].open())
        cursor = functools.lru_cache(3)(lambda number: Cursor(files[number].batches))

        def read(number: int, start: int, stop: int) -> Array:
            if files[number].layout.costly:
                return cursor(number).read(start, stop)
            with files[number].reading():
                return opened(number).block(start, stop)

        def take_from(number: int, positions: Array) -> Array:
            if not (file := files[number]).layout.open:
                ranges = RangeSource((file.count, file.width), file.dtype, cursor(number).read)
                return Rows(ranges).take(positions)
            with file.reading():
                return opened(number).take(positions)

        small = self.count * self.width * self.dtype.itemsize < SMALL_BYTES * (len(files) - 1)
        return RangeSource(
            self.shape,
            self.dtype,
            lambda start, stop: read_joined(self._starts, read, start, stop),
            lambda positions: np.concatenate([take_from(*own) for own in self._by_file(positions)]),
            costly=small or any(file.layout.costly for file in files),
            frame_starts=self.frame_starts() if len(self.shape) == 2 else None,
        )


def _joined(batches: list[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    ids = []
    if batches[0].ids:
        from .tables import joined_ids

        ids = joined_ids([batch.ids for batch in batches])
    return Batch(batches[0].start, np.concatenate([batch.rows for batch in batches]), ids)
