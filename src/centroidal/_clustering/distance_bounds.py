"""Distance bounds that a fit carries from pass to pass, so that most centres need no search."""

import math
from typing import NamedTuple

import numpy as np

from .._backends.metrics import Metric
from .._backends.protocol import NEIGHBOURS, Array, Query
from .._rows.rows import Rows
from .block_search import BlockSearch, Found, is_small_pass

# Distances are widened by these, far past their rounding and underflow, before they prove anything.
SLACK, TINY, HUGE = 1e-9, 1e-150, 1e150
LEAST_CENTERS = 16  # with fewer, a search costs less than keeping bounds
FEW_MOVERS = 0.6  # a share of the centres that is worth searching on its own
SLOW_PASSES = 2  # in a row, after which bounds are given up for a while


def drifts_between(old: Array, new: Array) -> Array:
    steps = new - old
    with np.errstate(over="ignore"):
        return np.where(
            steps.any(axis=1), np.sqrt((steps * steps).sum(axis=1)) * (1 + SLACK) + TINY, 0
        )


class BoundsSchedule:
    """When to keep bounds. They change no assignment, so the clock may judge them."""

    def __init__(self, rows: int, metric: Metric) -> None:
        self.possible = len(metric.centers) >= LEAST_CENTERS and not is_small_pass(rows, metric)
        self._rows, self._kept, self._slow = rows, False, 0
        self._plain_seconds = self._retry_at = math.inf

    def decide(self, drifts: Array, moved: int) -> bool:
        """Whether the next pass keeps bounds. They may pay once few centres or rows move."""
        if self._slow >= SLOW_PASSES:
            self._kept, self._slow, self._retry_at = False, 0, moved / 4
        elif not self._kept and moved <= self._retry_at:
            self._kept = bool(np.mean(drifts > 0) < FEW_MOVERS or moved < 0.004 * self._rows)
        return self._kept

    def record(self, seconds: float, kept: bool, used: bool) -> None:
        if used:
            self._slow = self._slow + 1 if seconds > self._plain_seconds else 0
        elif not kept:
            self._plain_seconds = min(self._plain_seconds, seconds)


class Bounds(NamedTuple):
    """For each row, on distances that are not squared."""

    upper: Array  # to its own centre
    lower: Array  # to every other


class BoundedSearch:
    """Centres that drifted little are ruled out by bounds; those that drifted most are searched."""

    def __init__(self, rows: Rows, metric: Metric, bounds: Bounds, drifts: Array | None) -> None:
        self._bounds, self._drifts = bounds, drifts
        self._everywhere = BlockSearch(rows, metric, Query(NEIGHBOURS, 2))
        self.block_size = self._everywhere.block_size
        if drifts is None:
            return
        order, moved = np.argsort(-drifts), np.count_nonzero(drifts)
        count = max(moved if moved < FEW_MOVERS * len(order) else len(order) // 8, 2)
        self._movers, self._rest = np.sort(order[:count]), drifts[order[count]]
        self._is_mover = np.isin(np.arange(len(order)), self._movers)
        self._among_movers = BlockSearch(
            rows, Metric(metric.centers[self._movers]), Query(NEIGHBOURS, 2)
        )
        self.block_size = max(self.block_size, self._among_movers.block_size)

    def find(self, block: Array, span: slice, old: Array) -> Found:
        """The winners for the rows `span`, which had the assignments `old`. Renews their bounds."""
        upper, lower = self._bounds.upper[span], self._bounds.lower[span]
        if self._drifts is None:
            new, upper[:], lower[:], invalid = _two_nearest(self._everywhere, block)
            return Found(np.ascontiguousarray(new), upper, invalid)
        new, own_moved = old.copy(), self._is_mover.take(old)
        upper += self._drifts.take(old)
        beside_rest = lower - self._rest
        lower -= self._drifts.max()

        hopeful, rows = _pick(block, ~(upper < lower) & (own_moved | (upper < beside_rest)))
        winners, nearest, second, _ = _two_nearest(self._among_movers, rows)
        searched_own = own_moved[hopeful]
        new[hopeful] = np.where(searched_own, self._movers.take(winners, mode="clip"), new[hopeful])
        upper[hopeful] = np.where(searched_own, nearest, upper[hopeful])
        below_nearest = np.minimum(nearest, HUGE) * (1 - 3 * SLACK) - 2 * TINY
        lower[hopeful] = np.minimum(
            beside_rest[hopeful], np.where(searched_own, second, below_nearest)
        )

        left, rows = _pick(block, ~(upper < lower))
        new[left], upper[left], lower[left], invalid = _two_nearest(self._everywhere, rows)
        return Found(new, upper, int(np.arange(len(block))[left][invalid]) if invalid >= 0 else -1)


def _two_nearest(search: BlockSearch, block: Array) -> tuple[Array, Array, Array, int]:
    """Winners, bounds above their distances and below all others, and the first invalid row."""
    winners, values, invalid = search.find(block)
    distances = np.sqrt(values, out=values)
    lower = np.minimum(distances[:, 1], HUGE) * (1 - SLACK) - TINY
    return winners[:, 0], distances[:, 0] * (1 + SLACK) + TINY, lower, invalid


def _pick(block: Array, wanted: Array) -> tuple[Array | slice, Array]:
    """The wanted rows' positions and values; all rows where copying most would cost more."""
    if np.count_nonzero(wanted) > 0.6 * len(block):
        return slice(None), block
    positions = np.flatnonzero(wanted)
    return positions, block.take(positions, axis=0)
