"""Screen with a float32 matrix product, then recheck the survivors by the definition."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .. import error_bounds as bounds
from ..forking import cached_property, no_fork
from ..metrics import Metric
from ..protocol import (
    LABELS,
    Array,
    BlockCache,
    Earlier,
    ForRanges,
    Query,
    Results,
)
from ..results import paired_squares, thresholds_of, write_results

SCORES = 2**19  # held at a time; twice as many for wide rows, whose products need the size
VALUES = 2**17  # row values widened at a time
UNSCREENED = 2**13  # fewer row values times centres are not worth a screen


class Panel(NamedTuple):
    origin: Array  # one centre's value in each column, so exact in the centres' dtype
    scale: float
    weights: Array  # (K, d + 1): a shifted row with a trailing 1 scores `weights @ row`


def in_screen_units(rows: Array, origin: Array, scale: float) -> tuple[Array, Array]:
    """Shifted, scaled float32 rows with a trailing 1, and their squared lengths."""
    shifted = np.ones((len(rows), rows.shape[1] + 1), np.float32)
    step = max(VALUES // rows.shape[1], 1)
    for at in range(0, len(rows), step):
        np.multiply(rows[at : at + step] - origin, scale, out=shifted[at : at + step, :-1])
    return shifted, np.einsum("ij,ij->i", shifted[:, :-1], shifted[:, :-1])


def least_per_row(
    count: int, k: int, row: Array, center: Array, value: Array
) -> tuple[Array, Array]:
    """From (row, centre, value) triples, at least `k` a row, each row's `k` least."""
    if k == 1:
        least, winner = np.full(count, np.inf), np.full(count, center.max())
        np.minimum.at(least, row, value)
        tied = value == least[row]
        np.minimum.at(winner, row[tied], center[tied])
        return winner[:, None], least[:, None]
    order = np.lexsort((center, value, row))
    kept = order[np.searchsorted(row[order], np.arange(count))[:, None] + np.arange(k)]
    return center[kept], value[kept]


def kth_least_or_more(scores: Array, k: int) -> Array:
    if k > 4:
        return np.asarray(np.partition(scores, k - 1, axis=0)[k - 1])
    # Faster: the least scores of k disjoint sets of centres belong to k centres.
    return np.asarray(np.max([scores[first::k].min(axis=0) for first in range(k)], axis=0))


def can_find(metric: Metric, k: int) -> bool:
    return True


def search_seconds(count: int, width: int) -> float:
    return 1e-9 * (40 + 3 * width + count * (0.5 + 0.02 * width))


class Search:
    best_rows = 512

    def __init__(self, centers: Array) -> None:
        self.centers = centers
        count, width = centers.shape
        self.row_seconds = search_seconds(count, width)
        self._step = max(min(SCORES * (1 + (width > 256)) // count, 4 * VALUES // width, 8192), 1)
        self.small_rows = int(1e-3 / self.row_seconds)

    def plan(
        self, count: int, k: int, sample: Callable[[], Array], for_ranges: ForRanges
    ) -> "Search":
        if count * self.centers.size > UNSCREENED:
            with np.errstate(all="ignore"):
                _ = self.panel  # built once, before threads want it
        return self

    def find(
        self, block: Array, query: Query, results: Results, cache: BlockCache | None = None
    ) -> int:
        step, invalid = self._step, -1
        with np.errstate(all="ignore"):
            for start in range(0, len(block), step):
                rows = block[start : start + step]
                own = results.rows(start, start + step)
                if (
                    (bad := write_results(query, own, *self._neighbours(rows, query)))
                    >= 0
                    > invalid
                ):
                    invalid = start + bad
        return invalid

    def _neighbours(self, rows: Array, query: Query) -> tuple[Array, Array]:
        k, screened = query.k, len(rows) * self.centers.size > UNSCREENED
        if screened:
            mask, upper = self.survivors(rows, k)
        else:
            mask = np.ones((len(self.centers), len(rows)), bool)
        center, row = np.divmod(np.flatnonzero(mask), len(rows))
        values, unsure = np.zeros(len(row)), np.arange(len(row))
        if screened and query.kind == LABELS:  # a lone survivor inside needs no distance
            settled = (np.bincount(row) == 1)[row] & (upper[row] < thresholds_of(query, center))
            unsure = np.flatnonzero(~settled)
        values[unsure] = self._measure_pairs(rows, row[unsure], center[unsure])
        return least_per_row(len(rows), k, row, center, values)

    def reduce_costs(self, block: Array, costs: Array, weights: Array, gains: Array) -> None:
        with np.errstate(all="ignore"):
            for start in range(0, len(block), self._step):
                part = slice(start, start + self._step)
                rows, cost = block[part], costs[part]
                center, row = np.divmod(np.flatnonzero(self._may_be_within(rows, cost)), len(rows))
                values = self._measure_pairs(rows, row, center)
                if len(gains):
                    saved = np.fmax(cost[row] - values, 0)
                    np.add.at(gains, center, saved * weights[part][row] if len(weights) else saved)
                else:
                    np.fmin.at(cost, row, values)

    def lower_firsts(self, sketch: Array, own: Array, earlier: Earlier, firsts: Array) -> None:
        whole, (rows, positions, threshold) = Search(earlier.rows), earlier
        with np.errstate(all="ignore"):
            near = self._may_be_within(sketch, threshold) & (positions[:, None] < firsts)
            # Each row's earliest rivals go first, as one that is near ends its search.
            start = 0
            while start < len(near):
                center, row = near[start : 2 * start + 1].nonzero()
                rivals = positions[start + center]
                row, rivals = row[rivals < firsts[row]], rivals[rivals < firsts[row]]
                within = whole._measure_pairs(rows, own[row], rivals) <= threshold
                np.minimum.at(firsts, row[within], rivals[within])
                start = 2 * start + 1

    def _may_be_within(self, rows: Array, squares: Array | float) -> Array:
        """A `(K, n)` mask that holds each centre within these squared distances of a row."""
        _, norms, wild, scores = self.scores(rows)
        slack = 2 * bounds.rounding_slack(rows.shape[1]) * norms + 16 * bounds.FLOOR
        reach = squares * np.float64(self.panel.scale**2 * (1 + 2**-20)) - norms + slack
        return np.asarray(scores <= np.where(wild, np.inf, reach))

    def _measure_pairs(self, rows: Array, row: Array, center: Array) -> Array:
        values, step = np.empty(len(row)), max(VALUES // rows.shape[1], 1)
        for at in range(0, len(row), step):
            pairs = slice(at, at + step)
            values[pairs] = self.measure(rows.take(row[pairs], axis=0), center[pairs])
        return values

    def measure(self, rows: Array, center: Array) -> Array:
        return paired_squares(rows, self.centers.take(center, axis=0))

    @cached_property
    def panel(self) -> Panel:
        sample = self.centers[:: max(len(self.centers) // 32, 1)].astype(np.float64)
        origin = np.sort(sample, axis=0)[len(sample) // 2]
        size = np.sort(np.abs(sample - origin).sum(axis=1))[len(sample) // 2]
        limit = bounds.MAX_SCALE_EXPONENT
        scale = math.ldexp(1, min(max(-math.frexp(size)[1], -limit), limit))
        weights, norms = in_screen_units(self.centers, origin, scale)
        weights *= -2
        weights[:, -1] = norms * (1 - bounds.rounding_slack(len(origin)))
        wild = ~(norms < bounds.TAME_CENTER)
        weights[wild], weights[wild, -1] = 0, bounds.FAR
        return Panel(origin.astype(self.centers.dtype), scale, weights)

    def scores(self, rows: Array) -> tuple[Array, Array, Array, Array]:
        """Shifted rows, their norms, which are wild, and `(K, n)` squared distances less norms."""
        origin, scale, weights = self.panel
        shifted, norms = in_screen_units(rows, origin, scale)
        wild = ~(norms < bounds.TAME_ROW)
        shifted[wild] = 0
        with no_fork():
            return shifted, norms, wild, weights @ shifted.T

    def survivors(self, rows: Array, k: int) -> tuple[Array, Array]:
        """A `(K, n)` mask that holds each row's `k` nearest, and a bound on their distance."""
        _, norms, wild, scores = self.scores(rows)
        kth = kth_least_or_more(scores, k)
        share = 1.5 * bounds.rounding_slack(rows.shape[1])
        window = share * (8 * norms + 8 * np.maximum(kth + norms, 0)) + 16 * bounds.FLOOR
        limit = np.where(wild | (kth > bounds.FAR / 4), np.inf, kth + window)
        mask: Array = scores <= limit
        if wild.any():
            mask[k:, ~np.isfinite(rows).all(axis=1)] = False
        return mask, (limit + norms).astype(np.float64) / self.panel.scale**2
