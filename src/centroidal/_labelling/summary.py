"""What a labelling looks like as a whole, in bounded memory."""

import math
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._backends.contract import Array
from .._rows.adapters import adapt
from .._rows.rows import pieces
from .._runtime.settings import whole_number

LEVELS = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)
BLOCK = 2**20
IN_MEMORY = 2**22  # more values than this are ranked in a temporary file
STRETCHES = 200  # along the rows or frames, for the plot


@dataclass(frozen=True, eq=False)
class Summary:
    """Row positions are integers for 1-D labels and index tuples otherwise."""

    n_rows: int
    n_ood: int  # labelled -1, the invalid included
    n_invalid: int  # with NaN diagnostics
    counts: dict[int, int]  # rows in each group that has any
    ood_share_per_frame: Array | None = field(repr=False)  # along the first axis of N-d labels
    margin_quantiles: dict[float, float]
    gap_quantiles: dict[float, float]
    most_novel: list[Any]  # greatest q_margin first
    most_ambiguous: list[Any]  # least gap first
    ood_along: tuple[Array, Array] = field(repr=False)  # edges of stretches, and their OOD shares
    # Edges and counts; the last bin is open.
    margin_histogram: tuple[Array, Array] = field(repr=False)
    gap_histogram: tuple[Array, Array] = field(repr=False)

    @property
    def ood_share(self) -> float:
        return self.n_ood / max(self.n_rows, 1)

    def plot(self) -> Any:
        """A Matplotlib figure: populations, OOD share along the rows, margins and gaps."""
        from .plots import summary_figure

        return summary_figure(self)


def _flat(array: Any, start: int, stop: int) -> Array:
    return np.concatenate([np.ravel(array[index]) for index in pieces(array.shape, start, stop)])


class _Distribution:
    """One diagnostic: its valid values, and the `top` rows where `sign` times it is least."""

    def __init__(self, count: int, top: int, sign: int) -> None:
        self._values: Array = np.empty(min(count, IN_MEMORY))
        if count > IN_MEMORY:
            with tempfile.TemporaryFile() as file:
                self._values = np.memmap(file, np.float64, "w+", shape=count)
        self.size, self._top, self._sign = 0, top, sign
        self._keys, self.rows = np.empty(0), np.empty(0, np.int64)

    def add(self, start: int, values: Array) -> None:
        valid = values[~np.isnan(values)]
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


def summarize(labels: Any, q_margin: Any, gap: Any, *, top: int = 10) -> Summary:
    """Sum up the results of labelling with diagnostics. The arrays may be on disk."""
    labels, q_margin, gap = map(adapt, (labels, q_margin, gap), ("labels", "q_margin", "gap"))
    shape, top = tuple(labels.shape), whole_number(top, "top", 0)
    if not shape or not shape == q_margin.shape == gap.shape or labels.dtype.kind not in "iu":
        raise ValueError(
            "labels must be integers, and q_margin and gap of their shape; "
            f"found {labels.dtype} {shape}, {q_margin.shape} and {gap.shape}"
        )
    count, frame = math.prod(shape), max(math.prod(shape[1:]), 1)
    edges = np.linspace(0, shape[0], min(shape[0], STRETCHES) + 1).astype(np.int64)
    along, per_frame = np.zeros(len(edges) - 1), np.zeros(shape[0]) if len(shape) > 1 else None
    margins, gaps = _Distribution(count, top, -1), _Distribution(count, top, 1)
    counts: Counter[int] = Counter()
    for start in range(0, count, BLOCK):
        block, margin, closeness = (
            _flat(a, start, min(start + BLOCK, count)) for a in (labels, q_margin, gap)
        )
        counts.update(
            dict(zip(*(a.tolist() for a in np.unique(block, return_counts=True)), strict=True))
        )
        frames = (start + np.flatnonzero(block == -1)) // frame
        along += np.diff(frames.searchsorted(edges))
        if per_frame is not None:
            np.add.at(per_frame, frames, 1.0)
        if (closeness < 0).any():
            raise ValueError("gap holds negative values; the order is labels, q_margin, gap")
        margins.add(start, margin)
        gaps.add(start, closeness)

    def positions(rows: Array) -> list[Any]:
        return (
            rows.tolist()
            if len(shape) == 1
            else [tuple(map(int, np.unravel_index(r, shape))) for r in rows]
        )

    n_ood = counts.pop(-1, 0)
    margin_quantiles = margins.quantiles()
    gap_quantiles = gaps.quantiles()
    return Summary(
        n_rows=count,
        n_ood=n_ood,
        n_invalid=count - margins.size,
        counts=dict(sorted(counts.items())),
        ood_share_per_frame=None if per_frame is None else per_frame / frame,
        margin_quantiles=margin_quantiles,
        gap_quantiles=gap_quantiles,
        most_novel=positions(margins.rows),
        most_ambiguous=positions(gaps.rows),
        ood_along=(edges, along / (np.diff(edges) * frame)),
        margin_histogram=margins.histogram(-1, max(margin_quantiles.get(0.99, 0), 1)),
        gap_histogram=gaps.histogram(0, gap_quantiles.get(0.99, 0)),
    )
