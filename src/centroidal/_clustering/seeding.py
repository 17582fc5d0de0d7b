"""Initial centres: greedy k-means++, several centres to a pass, or distinct random rows."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from .._backends.contract import UNUSED, Array
from .._rows.parts import Part, Parts, sum_blocks
from .._rows.rows import Rows, check_finite
from .._runtime.blas import serial_blas
from .._runtime.pool import map_ranges
from .._runtime.settings import active_backend
from .finding import revisited
from .spaces import Space
from .sums import check_sums, run_length

MOST_CANDIDATES = 1024


def random_source(random_state: Any) -> np.random.RandomState:
    if isinstance(random_state, np.random.RandomState):
        return random_state
    if isinstance(random_state, np.random.Generator):
        return np.random.RandomState(random_state.bit_generator)
    if random_state is None or (
        isinstance(random_state, Integral) and 0 <= int(random_state) < 2**32
    ):
        return np.random.RandomState(None if random_state is None else int(random_state))
    raise ValueError(
        "random_state must be None, an integer from 0 to 2**32 - 1, or a NumPy generator, "
        f"not {random_state!r}"
    )


# ---- passes. A row is drawn in proportion to its weight times its `cost`.


def _masses(part: Part, which: Any = ...) -> Array:
    cost: Array = part.state["cost"][which]
    return cost * part.weights[which] if len(part.weights) else cost


def _bin_rows(part: Part) -> int:
    """A running sum is slow, so that of a large part runs over bins of rows."""
    return 1 if part.rows.count < 16_384 else 128


@np.errstate(over="ignore")  # the total is checked before it is drawn from
def _mass(part: Part) -> float:
    """The part's total. Its running sum is kept for the draws."""
    masses, size = _masses(part), _bin_rows(part)
    if size > 1:
        masses = np.add.reduceat(masses, np.arange(0, len(masses), size))
    part.state["running"] = np.add.accumulate(masses)
    return float(part.state["running"][-1])


def _within_bins(part: Part, bins: Array, marks: Array) -> Array:
    """The rows at these marks, each measured from the start of its bin."""
    size, count = _bin_rows(part), part.rows.count
    members = bins[:, None] * size + np.arange(size)
    running = np.where(members < count, _masses(part, members % count), 0).cumsum(axis=1)
    marks = np.minimum(marks[:, None], np.nextafter(running[:, -1:], 0))
    found: Array = members[:, 0] + (running <= marks).sum(axis=1)
    return found


def _start(part: Part) -> float:
    part.state["cost"] = np.ones(part.rows.count)
    return _mass(part)


def _draw(part: Part, marks: dict[int, Array]) -> tuple[Array, Array, Array]:
    """The positions, costs and values of the rows at the part's sorted marks on its mass."""
    running = part.state["running"]
    mine = np.minimum(marks[part.first], math.nextafter(running[-1], 0))
    found = running.searchsorted(mine, side="right")
    if _bin_rows(part) > 1:
        found = _within_bins(part, found, mine - np.where(found, running[found - 1], 0))
    rows = part.rows.take(found)
    if np.count_nonzero(np.isfinite(rows)) < rows.size:
        check_finite(part.rows)
    return found + part.first, part.state["cost"][found], rows


def _retire(part: Part, positions: Array) -> float:
    part.state["cost"][part.own(positions)] = 0
    return _mass(part)


def _approach(part: Part, centers: Array, first: bool) -> float:
    """Lower each cost to the squared distance from these centres."""
    rows, cost = part.rows, part.state["cost"]
    if first:
        cost[:] = np.inf
    if whole := revisited(part, len(centers)):
        whole.improve(centers, cost, UNUSED, UNUSED)
    else:
        search = active_backend().Search(centers)

        def lower(start: int, stop: int) -> None:
            search.improve(rows.block(start, stop), cost[start:stop], UNUSED, UNUSED)

        with serial_blas():
            map_ranges(lower, rows.count, rows.block_size(_row_seconds(rows, centers)))
    if first and cost.max() == np.inf:
        raise rows.invalid(int(cost.argmax()))
    return _mass(part)


def _gains(part: Part, candidates: Array) -> Array:
    """How much each candidate alone would lower the total cost."""
    rows, cost, size = part.rows, part.state["cost"], run_length(part.rows.width, 1)
    if rows.count <= size and (whole := revisited(part, len(candidates))):
        gains = np.zeros(len(candidates))
        whole.improve(candidates, cost, part.weights, gains)
        return gains
    search = active_backend().Search(candidates)

    def add(start: int, block: Array, gains: Array) -> None:
        span = slice(start, start + len(block))
        search.improve(block, cost[span], part.weights[span], gains)

    with serial_blas():
        return sum_blocks(rows, size, (len(candidates),), add)


def _row_seconds(rows: Rows, centers: Array) -> float:
    return 4e-9 + 1e-11 * rows.width * (len(centers) + 30)


# ---- the choice, from the passes' totals


def _drawn(
    parts: Parts, space: Space, masses: list[float], count: int, rng: np.random.RandomState
) -> tuple[Array, Array, Array]:
    """`count` independent draws, in random order, in the coordinates of centres."""
    edges = np.add.accumulate([0.0, *masses])
    if not edges[-1]:
        raise ValueError("sample_weight is zero for every row")
    check_sums(edges)
    marks = rng.random_sample(count) * math.nextafter(edges[-1], 0)
    order = marks.argsort()
    marks, ranks = marks[order], order.argsort()
    cuts = marks.searchsorted(edges)
    shares = {
        first: marks[cuts[i] : cuts[i + 1]] - edges[i] for i, first in enumerate(parts.firsts)
    }
    results = parts.run(_draw, shares, maps=space.before, keep=False)
    positions, costs, rows = zip(*results, strict=True)
    return (
        np.concatenate(positions)[ranks],
        np.concatenate(costs)[ranks],
        np.concatenate(rows, dtype=np.float64).take(ranks, axis=0),
    )


def _padded(parts: Parts, centers: list[Array], count: int) -> Array:
    """With fewer distinct rows than clusters, centres repeat."""
    parts.forget("cost")
    parts.forget("running")
    return np.resize(np.concatenate(centers), (count, centers[0].shape[1]))


def random_rows(parts: Parts, space: Space, count: int, rng: np.random.RandomState) -> Array:
    masses, centers, chosen = parts.run(_start), [], 0
    while chosen < count and any(masses):
        positions, _, rows = _drawn(parts, space, masses, count - chosen, rng)
        centers.append(rows[np.sort(np.unique(positions, return_index=True)[1])])
        chosen += len(centers[-1])
        masses = parts.run(_retire, positions)
    return _padded(parts, centers, count)


def kmeans_plus_plus(parts: Parts, space: Space, count: int, rng: np.random.RandomState) -> Array:
    """Each centre is the best of a few rows drawn by squared distance from those before it.

    A round draws the candidates for several centres at once and measures their gains in one pass.
    """
    centers = [_drawn(parts, space, parts.run(_start), 1, rng)[2]]
    chosen = 1
    while chosen < count:
        masses = parts.run(_approach, space.forward(centers[-1]), chosen == 1, maps=space.maps)
        if not any(masses):
            break
        # The usual number of trials, and half as many again to make up for gains that are stale.
        trials = int((2 + int(math.log(count))) * (1.5 if chosen >= 8 else 1))
        wanted = min(max(chosen // 4, 1), count - chosen, MOST_CANDIDATES // trials)
        _, costs, rows = _drawn(parts, space, masses, trials * wanted, rng)
        candidates = space.forward(rows)
        gains = sum(parts.run(_gains, candidates, maps=space.maps, keep=False), np.zeros(len(rows)))
        centers.append(rows[_winners(candidates, costs, gains, trials, wanted, rng)])
        chosen += len(centers[-1])
    return _padded(parts, centers, count)


def _winners(
    candidates: Array,
    costs: Array,
    gains: Array,
    trials: int,
    wanted: int,
    rng: np.random.RandomState,
) -> list[int]:
    """Choose in turn. Keeping a candidate with probability `cost now / cost when drawn` makes it
    a true draw from the present costs; its gain is discounted likewise."""
    if wanted == 1:
        return [int(gains.argmax())]
    winners: list[int] = []
    now = costs.copy()
    luck = rng.random_sample(len(costs)) * costs
    start, search = 0, active_backend().Revisited(candidates)
    while len(winners) < wanted:
        kept = start + (now[start:] > luck[start:]).nonzero()[0][:trials]
        if len(kept) < trials and (winners or not len(kept)):
            break
        winner = int(kept[(gains[kept] * (now[kept] / costs[kept])).argmax()])
        winners.append(winner)
        start = int(kept[-1]) + 1
        if len(winners) < wanted:
            now[:start] = 0  # spent, so not worth measuring
            search.improve(candidates[winner : winner + 1], now, UNUSED, UNUSED)
    return winners or [int(gains.argmax())]
