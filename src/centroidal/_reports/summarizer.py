"""Sums up labels and their diagnostics, a batch at a time, in bounded memory."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._backends.protocol import Array
from .._rows.adapters import adapt
from .._rows.dask import is_dask, with_known_sizes
from .._rows.errors import index_of
from .._rows.sources import read_range
from .._rows.types import RowsLike
from .._runtime.public import public_call
from .._runtime.scratch import ScratchFile
from .._runtime.settings import whole_number
from .summary import Summary

LEVELS = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)
NAMES = ("labels", "q_margin", "gap")
BLOCK = 2**20
DASK_ROWS = 2**23  # brought to this process at a time
IN_MEMORY = 2**22  # more values than this are ranked in a temporary file
STRETCHES = 200  # along the rows or frames, for the plot


class _Distribution:
    """One diagnostic: its valid values, and the `top` rows where `sign` times it is least."""

    def __init__(self, count: int, top: int, sign: int) -> None:
        self._values: Array = np.empty(count if count <= IN_MEMORY else 0)
        self._file = None if count <= IN_MEMORY else ScratchFile()
        self.size, self._top, self._sign = 0, top, sign
        self._keys, self.rows = np.empty(0), np.empty(0, np.int64)

    def add(self, start: int, values: Array) -> None:
        valid = values[~np.isnan(values)].astype(np.float64, copy=False)
        if self._file:
            self._file.append(valid)
        else:
            self._values[self.size : self.size + len(valid)] = valid
        self.size += len(valid)
        keys = self._sign * values
        if len(valid) and self._top:
            rank = min(self._top, len(valid)) - 1
            near = np.flatnonzero(keys <= np.partition(keys, rank)[rank])
            keys, rows = np.append(self._keys, keys[near]), np.append(self.rows, start + near)
            order = keys.argsort(kind="stable")[: self._top]
            self._keys, self.rows = keys[order], rows[order]

    def quantiles(self) -> dict[float, float]:
        """Interpolated as `np.quantile` does. Sorts the values."""
        if self._file:
            self._values = self._file.finish(np.float64)
        values, found = self._values[: self.size], {}
        values.sort()
        for level in LEVELS if self.size else ():
            rank, share = divmod(level * (self.size - 1), 1)
            low, high = float(values[int(rank)]), float(values[min(int(rank) + 1, self.size - 1)])
            found[level] = low if low == high or not share else low + (high - low) * share
        return found

    def histogram(self, low: float, high: float) -> tuple[Array, Array]:
        """Of the sorted values."""
        edges = np.linspace(low, high if low < high < math.inf else low + 2, 61)
        below = self._values[: self.size].searchsorted(edges)
        below[0], below[-1] = 0, self.size
        return edges, np.diff(below)


class Summarizer:
    """Takes the results for rows of this leading shape, in order."""

    def __init__(self, shape: tuple[int, ...], top: int = 10) -> None:
        self._shape, self._frame, self.done = shape, max(math.prod(shape[1:]), 1), 0
        self._edges = np.linspace(0, shape[0], min(shape[0], STRETCHES) + 1).astype(np.int64)
        self._along = np.zeros(len(self._edges) - 1)
        self._per_frame = np.zeros(shape[0]) if len(shape) > 1 else None
        self._margins = _Distribution(math.prod(shape), top, -1)
        self._gaps = _Distribution(math.prod(shape), top, 1)
        self._counts: Counter[int] = Counter()

    def add(self, labels: Array, margins: Array, gaps: Array) -> None:
        if (gaps < 0).any():
            raise ValueError("gap holds negative values; the order is labels, q_margin, gap")
        if ((margins > 0) & (labels != -1)).any():
            raise ValueError(
                "q_margin is positive for a row that is not labelled -1, so these are not the "
                "results of label; the losses that assign_expectile returns are no margins"
            )
        found, counts = np.unique(labels, return_counts=True)
        self._counts.update(dict(zip(found.tolist(), counts.tolist(), strict=True)))
        frames = (self.done + np.flatnonzero(labels == -1)) // self._frame
        self._along += np.diff(frames.searchsorted(self._edges))
        if self._per_frame is not None:
            np.add.at(self._per_frame, frames, 1.0)
        self._margins.add(self.done, margins)
        self._gaps.add(self.done, gaps)
        self.done += len(labels)

    def _positions(self, rows: Array) -> list[Any]:
        return rows.tolist() if len(self._shape) == 1 else [index_of(r, self._shape) for r in rows]

    def finish(self) -> Summary:
        margins, gaps, n_ood = self._margins, self._gaps, self._counts.pop(-1, 0)
        margin_quantiles, gap_quantiles = margins.quantiles(), gaps.quantiles()
        return Summary(
            n_rows=self.done,
            n_ood=n_ood,
            n_invalid=self.done - margins.size,
            counts=dict(sorted(self._counts.items())),
            ood_share_per_frame=None if self._per_frame is None else self._per_frame / self._frame,
            margin_quantiles=margin_quantiles,
            gap_quantiles=gap_quantiles,
            most_novel=self._positions(margins.rows),
            most_ambiguous=self._positions(gaps.rows),
            ood_along=(self._edges, self._along / (np.diff(self._edges) * self._frame)),
            margin_histogram=margins.histogram(-1, max(margin_quantiles.get(0.99, 0), 1)),
            gap_histogram=gaps.histogram(0, gap_quantiles.get(0.99, 0)),
        )


def _batches(sources: Sequence[Any], shape: tuple[int, ...]) -> Iterator[Sequence[Array]]:
    count = math.prod(shape)
    if not is_dask(sources[0]):
        for start in range(0, count, BLOCK):
            span = slice(start, min(start + BLOCK, count))
            pairs = zip(sources, NAMES, strict=True)
            yield [read_range(source, shape, len(shape), span, name) for source, name in pairs]
        return
    import dask

    # Whole chunks of all three together, so that they come from one pass over the rows.
    start = stop = 0
    for frames in sources[0].chunks[0]:
        stop += frames
        if stop > start and (stop == shape[0] or (stop - start) * count >= DASK_ROWS * shape[0]):
            yield [np.ravel(a) for a in dask.compute(*(source[start:stop] for source in sources))]
            start = stop


@public_call
def summarize(labels: RowsLike, q_margin: RowsLike, gap: RowsLike, *, top: int = 10) -> Summary:
    """Sum up the results of labelling with diagnostics.

    Parameters
    ----------
    labels, q_margin, gap : arrays of one shape
        In memory, on disk or on Dask.
    top : int
        How many of the most novel and the most ambiguous rows to list.

    Returns
    -------
    Summary

    Raises
    ------
    ValueError
        If the shapes differ, or the arrays cannot be those results in that order.
    """
    arrays = zip((labels, q_margin, gap), NAMES, strict=True)
    sources = [with_known_sizes(a) if is_dask(a) else adapt(a, name) for a, name in arrays]
    shape, *others = (tuple(source.shape) for source in sources)
    if not shape or others != [shape, shape] or sources[0].dtype.kind not in "iu":
        raise ValueError(
            "labels must be integers, and q_margin and gap of their shape; "
            f"found {sources[0].dtype} {shape}, {others[0]} and {others[1]}"
        )
    summarizer = Summarizer(shape, whole_number(top, "top", 0))
    for batch in _batches(sources, shape):
        summarizer.add(*batch)
    return summarizer.finish()
