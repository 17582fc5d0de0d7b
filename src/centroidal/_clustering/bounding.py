"""Distance bounds that a fit carries from pass to pass, so that most centres need no search."""

import math

import numpy as np

from .._backends.contract import Array
from .._rows.asking import neighbours_question
from .._rows.parts import Part
from .finding import Finder

# Distances are widened by these, far past their rounding and underflow, before they prove anything.
SLACK, TINY, HUGE = 1e-9, 1e-150, 1e150
BOUNDED_WORK = 5e7  # rows x centres x columns below which bounds cost more than they save
FEW_MOVERS = 0.6  # a share of the centres that is worth searching on its own
SLOW_PASSES = 2  # in a row, after which bounds are given up for a while


def drifts_between(old: Array, new: Array) -> Array:
    steps = new - old
    with np.errstate(over="ignore"):
        return np.where(
            steps.any(axis=1), np.sqrt((steps * steps).sum(axis=1)) * (1 + SLACK) + TINY, 0
        )


class Policy:
    """When to keep bounds. They change no assignment, so the clock may judge them."""

    def __init__(self, rows: int, centers: Array) -> None:
        self.possible = len(centers) >= 16 and rows * centers.size > BOUNDED_WORK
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


class Bounds:
    """Each row keeps an upper bound on its own distance and a lower bound on all others.

    Centres that drifted little are ruled out by these; the few that drifted most are searched.
    """

    def __init__(self, part: Part, centers: Array, drifts: Array | None) -> None:
        rows, self._drifts = part.rows, drifts
        for key in ("upper", "lower"):
            if key not in part.state:
                part.state[key] = np.empty(rows.count)
        self._upper, self._lower = part.state["upper"], part.state["lower"]
        self._everywhere = Finder(rows, centers, None, neighbours_question(2))
        self.block_size = self._everywhere.block_size
        if drifts is None:
            return
        order, moved = np.argsort(-drifts), np.count_nonzero(drifts)
        count = max(moved if moved < FEW_MOVERS * len(order) else len(order) // 8, 2)
        self._movers, self._rest = np.sort(order[:count]), drifts[order[count]]
        self._is_mover = np.isin(np.arange(len(order)), self._movers)
        self._among_movers = Finder(rows, centers[self._movers], None, neighbours_question(2))
        self.block_size = max(self.block_size, self._among_movers.block_size)

    def assign(self, block: Array, span: slice, old: Array) -> tuple[Array, int]:
        """The block's new assignments, and its first invalid row or -1."""
        upper, lower = self._upper[span], self._lower[span]
        if self._drifts is None:
            new, upper[:], lower[:], invalid = _two_nearest(self._everywhere, block)
            return np.ascontiguousarray(new), invalid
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
        return new, int(np.arange(len(block))[left][invalid]) if invalid >= 0 else -1


def _two_nearest(finder: Finder, block: Array) -> tuple[Array, Array, Array, int]:
    """Winners, bounds above their distances and below all others, and the first invalid row."""
    winners, values, invalid = finder(block)
    distances = np.sqrt(values, out=values)
    lower = np.minimum(distances[1::2], HUGE) * (1 - SLACK) - TINY
    return winners[::2], distances[::2] * (1 + SLACK) + TINY, lower, invalid


def _pick(block: Array, wanted: Array) -> tuple[Array | slice, Array]:
    """The wanted rows' positions and values; all rows where copying most would cost more."""
    if np.count_nonzero(wanted) > 0.6 * len(block):
        return slice(None), block
    positions = np.flatnonzero(wanted)
    return positions, block.take(positions, axis=0)
