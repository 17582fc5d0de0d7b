"""Some of the rows of files: those that a mask keeps, or the first ones."""

from pathlib import Path

import numpy as np

from .._backends.protocol import Array
from .._rows.rows import Rows
from .._rows.sources import OpenedRows, RangeSource
from .shards import Shards


class Mask:
    """A pattern over the rows, which repeats if it is over one frame's."""

    def __init__(self, path: Path, rows: Shards) -> None:
        try:
            with path.open("rb") as file:
                flags = np.lib.format.read_array(file)
        except (ValueError, EOFError) as error:
            raise ValueError(f"the mask {path} cannot be read as a .npy: {error}") from None
        if flags.dtype != bool:
            raise ValueError(f"the mask {path} must hold booleans, not {flags.dtype}")
        # A file with two axes may be a single frame.
        frames = {file.shape[1:-1] or file.shape[:1] for file in rows.files}
        shapes = [rows.shape[:-1], (rows.count,), *(frames if len(frames) == 1 else ())]
        if flags.shape not in shapes:
            allowed = " or ".join(map(str, dict.fromkeys(shapes)))
            raise ValueError(
                f"the mask {path} has shape {flags.shape}, but the rows need {allowed}"
            )
        if not flags.any():
            raise ValueError(f"the mask {path} keeps no row")
        self._period, self._kept = flags.size, np.flatnonzero(flags)

    def count_before(self, position: int) -> int:
        repeats, rest = divmod(position, self._period)
        return repeats * len(self._kept) + int(self._kept.searchsorted(rest))

    def positions(self, numbers: Array) -> Array:
        """Of the kept rows with these numbers."""
        repeats, rest = np.divmod(numbers, len(self._kept))
        return np.asarray(repeats * self._period + self._kept[rest])

    def between(self, start: int, stop: int) -> Array:
        return self.positions(np.arange(self.count_before(start), self.count_before(stop)))


class SomeRows(OpenedRows):
    """Those before `stop` that the mask keeps, if there is one."""

    def __init__(self, rows: Shards, stop: int, mask: Mask | None) -> None:
        self._rows, self._mask, self.columns = rows, mask, ()  # the command checks names itself
        self.shape = (mask.count_before(stop) if mask else stop, rows.width)

    def positions(self, numbers: Array) -> Array:
        return self._mask.positions(numbers) if self._mask else numbers

    def source(self) -> RangeSource:
        whole = self._rows.source()
        in_order = Rows(RangeSource(whole.shape, whole.dtype, whole.read))

        def read(start: int, stop: int) -> Array:
            if not self._mask:
                return whole.read(start, stop)
            return in_order.take(self.positions(np.arange(start, stop)))

        def take(numbers: Array) -> Array | None:
            return whole.take(self.positions(numbers))

        costly = whole.costly or self._mask is not None
        return RangeSource(self.shape, whole.dtype, read, take, costly=costly)
