"""The files that a command was given, as one sequence of rows."""

import functools
import math
import re
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._backends.contract import Array
from .._rows.adapters import Slices
from .._rows.rows import InvalidRowError, Rows
from .._runtime.settings import whole_number
from .guards import contents
from .readers import READERS, open_table, suffix_of
from .tables import Choice, Table, naming


def _natural(path: Path) -> tuple[list[Any], str]:
    """Sorts shard2 before shard10."""
    return [
        int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", path.name))
    ], path.name


def _files_in(folder: Path, skipped: list[Path]) -> Iterator[Path]:
    for path in sorted(folder.iterdir(), key=_natural):
        if path.name.startswith((".", "_")):
            continue
        if path.is_dir() and not suffix_of(path):
            yield from _files_in(path, skipped)
        elif suffix_of(path) in READERS and contents(path) not in ("a model", "labels"):
            yield path
        else:
            skipped.append(path)


def find_files(paths: Sequence[Path]) -> list[Path]:
    """Arguments in the order given; a folder's files by name, with numbers by value."""
    files: list[Path] = []
    skipped: list[Path] = []
    for path in paths:
        if not path.exists():
            raise FileNotFoundError(f"{path} does not exist")
        found = list(_files_in(path, skipped)) if path.is_dir() and not suffix_of(path) else [path]
        if not found:
            raise ValueError(f"{path} holds no file in a known format: {', '.join(READERS)}")
        files += found
    if skipped:
        print(
            f"centroidal: skipping {len(skipped)} file(s) that are not rows, such as {skipped[0]}",
            file=sys.stderr,
        )
    return files


class Inputs:
    def __init__(self, files: Sequence[Path], choice: Choice) -> None:
        tables = []
        for path in files:
            tables.append(open_table(path, choice))
            choice = replace(choice, columns=tables[-1].columns or choice.columns)
        self.tables = [table for table in tables if table.count] or tables[:1]
        first = self.tables[0]
        for table in self.tables:
            if table.shape[-1] != first.shape[-1]:
                raise ValueError(
                    f"{table.path} has {table.shape[-1]} columns, "
                    f"but {first.path} has {first.shape[-1]}"
                )
        self.starts = np.cumsum([0] + [table.count for table in self.tables])
        self.count, self.width = int(self.starts[-1]), first.shape[-1]
        self.dtype = np.result_type(*{table.dtype for table in self.tables})
        # Frames stay frames if all files agree on their shape.
        self.shape: tuple[int, ...] = (self.count,)
        if all(table.shape[1:] == first.shape[1:] for table in self.tables):
            self.shape = (sum(table.shape[0] for table in self.tables), *first.shape[1:-1])

    def batches(self) -> Iterator[tuple[Table, int, Array, Any]]:
        """Each batch's file, its first row there, rows and ids. The next is read meanwhile."""

        def read() -> Iterator[tuple[Table, int, Array, Any]]:
            for table in self.tables:
                start = 0
                for block, ids in table.batches():
                    yield table, start, block, ids
                    start += len(block)
                if start != table.count:
                    raise ValueError(
                        f"{table.path} gave {start:,} rows, but declares {table.count:,}"
                    )

        batches = read()
        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(next, batches, None)
            while batch := coming.result():
                coming = reader.submit(next, batches, None)
                yield batch

    def locate(self, row: int) -> tuple[Table, int]:
        number = int(self.starts.searchsorted(row, "right")) - 1
        return self.tables[number], row - int(self.starts[number])

    def rows_in_first(self, frames: int) -> int:
        """How many rows lie in so many leading entries of the first axis."""
        if len(self.shape) == 1 and any(len(table.shape) > 2 for table in self.tables):
            raise ValueError(
                "--first cannot count frames, because the files' frames differ in size"
            )
        return whole_number(frames, "--first", 1, self.shape[0]) * math.prod(self.shape[1:])

    def as_array(self, count: int, scratch: Path) -> Any:
        """The first `count` rows, sliceable. Files that only stream are unpacked in `scratch`."""
        if len(self.tables) == 1 and self.tables[0].open:
            source = Rows(self.tables[0].open()).source
            if source.shape == (count, self.width):
                return source
            if isinstance(source, np.ndarray) and source.ndim == 2:
                return source[:count]
        opening = threading.Lock()

        @functools.lru_cache(64)  # bounds the open files
        def rows_of(number: int) -> Rows:
            table, unpacked = self.tables[number], scratch / str(number)
            if table.open:
                return Rows(table.open())
            if not unpacked.exists():
                with unpacked.with_suffix(".part").open("wb") as file:
                    for block, _ in table.batches():
                        file.write(np.ascontiguousarray(block, table.dtype).data)
                unpacked.with_suffix(".part").rename(unpacked)
            return Rows(np.memmap(unpacked, table.dtype, "r", shape=(table.count, self.width)))

        def read(start: int, stop: int) -> Array:
            parts = []
            for number in range(
                self.starts.searchsorted(start, "right") - 1, self.starts.searchsorted(stop)
            ):
                first = int(self.starts[number])
                with naming(self.tables[number].path):
                    with opening:
                        rows = rows_of(number)
                    parts.append(rows.block(max(start - first, 0), min(stop - first, rows.count)))
            return parts[0] if len(parts) == 1 else np.concatenate(parts)

        return Slices((count, self.width), self.dtype, read, self._take)

    def _take(self, positions: Array) -> Array:
        taken = np.empty((len(positions), self.width), self.dtype)
        for table, first in zip(self.tables, self.starts.tolist(), strict=False):
            start, last = first, positions.searchsorted(first + table.count)
            for block, _ in table.batches() if last > positions.searchsorted(first) else ():
                a, b = positions.searchsorted([start, start + len(block)])
                taken[a:b], start = block[positions[a:b] - start], start + len(block)
                if b == last:
                    break
        return taken


def in_file(error: InvalidRowError, table: Table, row: int) -> InvalidRowError:
    """The same error, naming the file and the row's position in it."""
    index = tuple(map(int, np.unravel_index(row, table.shape[:-1])))
    return InvalidRowError(
        str(table.path), index, error.args[2].replace('on_invalid="ood"', "--on-invalid ood")
    )
