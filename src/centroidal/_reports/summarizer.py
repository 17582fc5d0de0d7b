"""Sums up labels and their diagnostics, a batch at a time, in bounded memory."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._backends.protocol import Array
from .._labelling.rule import LEFT_OUT
from .._rows.adapters import adapt
from .._rows.dask import is_dask, with_known_sizes
from .._rows.errors import index_of
from .._rows.ranking import least_positions
from .._rows.sources import read_range
from .._rows.types import RowsLike
from .._runtime.arguments import whole_number
from .._runtime.public import public_call
from .._runtime.scratch import Spool
from .summary import Summary

LEVELS = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)
NAMES = ("labels", "q_margin", "gap")
BLOCK = 2**20
DASK_ROWS = 2**23  # brought to this process at a time
IN_MEMORY = 2**22  # more values than this are ranked in a temporary file
STRETCHES = 200  # along the rows or frames, for the plot


class _Distribution:
    """One diagnostic: its valid values, and the `top` rows by some key."""

    def __init__(self, top: int) -> None:
        self._spool, self._values = Spool(8 * IN_MEMORY), np.empty(0)
        self.size, self._top = 0, top
        self._keys, self.rows = np.empty(0), np.empty(0, np.int64)

    def add(self, start: int, values: Array, keys: Array) -> None:
        valid = values[~np.isnan(values)].astype(np.float64, copy=False)
        self._spool.append(valid)
        self.size += len(valid)
        near = least_positions(keys, self._top)
        keys, rows = np.append(self._keys, keys[near]), np.append(self.rows, start + near)
        order = least_positions(keys, self._top)
        self._keys, self.rows = keys[order], rows[order]

    def quantiles(self) -> dict[float, float]:
        """Interpolated as `np.quantile` does. Sorts the values."""
        values, found = self._spool.finish(np.float64), {}
        self._values = values
        values.sort()
        for level in LEVELS if self.size else ():
            rank, share = divmod(level * (self.size - 1), 1)
            low, high = float(values[int(rank)]), float(values[min(int(rank) + 1, self.size - 1)])
            found[level] = low if low == high or not share else low + (high - low) * share
        return found

    def histogram(self, low: float, high: float) -> tuple[Array, Array]:
        """Of the sorted values."""
        edges = np.linspace(low, high if low < high < math.inf else low + 2, 61)
        below = self._values.searchsorted(edges)
        below[0], below[-1] = 0, self.size
        return edges, np.diff(below)


class Summarizer:
    """Takes the results for rows of this leading shape, in order."""

    def __init__(self, shape: tuple[int, ...], top: int, frame_starts: Array | None = None) -> None:
        """`frame_starts` gives a flat shape frames, of any sizes."""
        self._shape, self.done, self._framed = shape, 0, frame_starts is not None or len(shape) > 1
        if frame_starts is None and self._framed:
            frame_starts = np.arange(shape[0] + 1) * math.prod(shape[1:])
        count = shape[0] if frame_starts is None else len(frame_starts) - 1
        self._edges = np.linspace(0, count, min(count, STRETCHES) + 1).astype(np.int64)
        # Flagged and left-out rows are counted by frame, or without frames by stretch.
        self._starts = self._edges if frame_starts is None else frame_starts
        self._flagged, self._left_out = np.zeros((2, len(self._starts) - 1), np.int64)
        self._margins, self._gaps = _Distribution(top), _Distribution(top)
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
        first, last = self._starts.searchsorted([self.done, self.done + len(labels)], "right")
        starts = self._starts[first - 1 : last + 1] - self.done
        for label, sums in ((-1, self._flagged), (LEFT_OUT, self._left_out)):
            sums[first - 1 : last] += np.diff(np.flatnonzero(labels == label).searchsorted(starts))
        self._margins.add(self.done, margins, -margins)
        self._gaps.add(self.done, gaps, np.where(labels < 0, np.nan, gaps))
        self.done += len(labels)

    def _positions(self, rows: Array) -> list[Any]:
        return rows.tolist() if len(self._shape) == 1 else [index_of(r, self._shape) for r in rows]

    def finish(self) -> Summary:
        margins, gaps, n_ood = self._margins, self._gaps, self._counts.pop(-1, 0)
        margin_quantiles, gap_quantiles = margins.quantiles(), gaps.quantiles()
        count = self.done - self._counts.pop(LEFT_OUT, 0)
        sums = np.array([self._flagged, np.diff(self._starts) - self._left_out])
        along = sums
        if self._framed and sums.size:
            along = np.add.reduceat(sums, self._edges[:-1], axis=1)
        return Summary(
            n_rows=count,
            n_ood=n_ood,
            n_invalid=count - margins.size,
            counts=dict(sorted(self._counts.items())),
            ood_share_per_frame=sums[0] / sums[1].clip(1) if self._framed else None,
            margin_quantiles=margin_quantiles,
            gap_quantiles=gap_quantiles,
            most_novel=self._positions(margins.rows),
            most_ambiguous=self._positions(gaps.rows),
            ood_along=(self._edges, along[0] / along[1].clip(1)),
            margin_histogram=margins.histogram(-1, max(margin_quantiles.get(0.99, 0), 1)),
            gap_histogram=gaps.histogram(0, gap_quantiles.get(0.99, 0)),
        )


def result_batches(sources: Sequence[Any], shape: tuple[int, ...]) -> Iterator[Sequence[Array]]:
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
    for batch in result_batches(sources, shape):
        summarizer.add(*batch)
    return summarizer.finish()
