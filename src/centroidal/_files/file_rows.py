"""Rows in files, as Python callers see them."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._rows.sources import OpenedRows, RangeSource
from .._runtime.atomic import StrPath
from .._runtime.public import public_call
from .folders import Found, find_files
from .row_file import Selection
from .shards import Shards


@public_call
def open_rows(
    paths: StrPath | Sequence[StrPath],
    key: str | Sequence[str] | None = None,
    *,
    id_columns: str | Sequence[str] = (),
    header: bool | None = None,
) -> "FileRows":
    """Files and folders as one set of rows, which every call streams, just as the command does.

    Parameters
    ----------
    paths : a path, or several
        Files, and folders that are read in the order of their files' names.
    key : str or list of str, optional
        The array, the column of vectors, or the numeric columns, where a file holds several.
    id_columns : str or list of str
        Columns of a table that are no features. `FileRows.locate` gives their values.
    header : bool, optional
        Whether the first row of a CSV file names its columns, where that is not plain.

    Returns
    -------
    FileRows

    Raises
    ------
    ValueError
        For a file that is damaged, ambiguous or unlike the others, which it names.
    FileNotFoundError
        If a path does not exist.
    """
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not given:
        raise ValueError("paths is empty; does a pattern match no file?")
    ids = (id_columns,) if isinstance(id_columns, str) else tuple(dict.fromkeys(id_columns))
    names = key if key is None or isinstance(key, str) else ",".join(key)
    return FileRows(find_files(list(map(Path, given))), Selection(names, ids, header))


class FileRows(OpenedRows):
    """Rows in files. It holds no file open, and can be pickled.

    `open_rows` makes one, from the files that it `found` and the `selection` to read from each.
    An integer or a slice, as in `rows[:12]`, reads along the first axis.

    Attributes
    ----------
    shape, dtype
        Frames stay frames if all files agree on their shape; otherwise the shape is `(n, d)`.
    paths : list of Path
        The files that hold rows.
    offsets : int64 array
        The flat position of each file's first row.
    columns : tuple of str
        The names of numeric columns, if they have any.
    skipped : dict
        The paths that were left out, by reason.
    """

    def __init__(self, found: Found, selection: Selection) -> None:
        self._arguments, self._shards = (found, selection), Shards(found, selection)
        shards = self._shards
        self.shape, self.dtype, self.columns = shards.shape, shards.dtype, shards.columns
        self.paths, self.offsets, self.skipped = list(shards.paths), shards.offsets, shards.skipped

    def __reduce__(self) -> tuple[Any, ...]:
        return FileRows, self._arguments

    def __repr__(self) -> str:
        skipped = "".join(f", {len(p)} skipped that {reason}" for reason, p in self.skipped.items())
        return f"<FileRows: {self.shape} {self.dtype} in {len(self.paths)} file(s){skipped}>"

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: int | slice) -> NDArray[Any]:
        if not isinstance(index, slice | int | np.integer):
            raise TypeError("FileRows takes one integer or slice; for flat positions use take")
        chosen, size = range(len(self))[index], math.prod(self.shape[1:-1])
        frames = (
            chosen if isinstance(chosen, int) else np.arange(chosen.start, chosen.stop, chosen.step)
        )
        return self.take(np.add.outer(frames * size, np.arange(size).reshape(self.shape[1:-1])))

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)

    def take(self, positions: Any) -> NDArray[Any]:
        """The rows at these flat `positions`, in any order. One out of range is an `IndexError`."""
        return self._shards.take(positions)

    def locate(self, positions: Any) -> list[dict[str, Any]]:
        """For each of these flat `positions`, its "source", its "row" there, and its id columns.

        Files of frames add "frame" and "row_in_frame". A position out of range is an `IndexError`.
        """
        return self._shards.locate(positions)

    def source(self) -> RangeSource:
        return self._shards.source()
