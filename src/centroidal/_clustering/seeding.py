"""Initial centres: greedy k-means++, several centres to a pass, or distinct random rows."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from .._backends.contract import UNUSED, Array
from .._rows.parts import Part, Parts, sum_blocks, take
from .._rows.rows import Rows, check_finite
from .._runtime.blas import serial_blas
from .._runtime.pool import map_ranges
from .._runtime.settings import active_backend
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


def _masses(part: Part) -> Array:
    return part.state["cost"] * part.weights if len(part.weights) else part.state["cost"]


def _start(part: Part) -> float:
    part.state["cost"] = np.ones(part.rows.count)
    return float(_masses(part).sum())


def _draw(part: Part, targets: dict[int, Array]) -> tuple[Array, Array, Array]:
    """The positions, costs and values of the rows at these shares of the part's mass."""
    shares = targets.get(part.first, UNUSED)
    cumulative = _masses(part).cumsum() if len(shares) else np.ones(1)
    marks = np.minimum(shares * cumulative[-1], np.nextafter(cumulative[-1], 0))
    found = cumulative.searchsorted(marks, side="right")
    rows = take(part, found + part.first)
    if not np.isfinite(rows).all():
        check_finite(part.rows)
    return found + part.first, part.state["cost"][found], rows


def _retire(part: Part, positions: Array) -> float:
    part.state["cost"][part.own(positions)] = 0
    return float(_masses(part).sum())


def _approach(part: Part, centers: Array, first: bool) -> float:
    """Lower each cost to the squared distance from these centres."""
    rows = part.rows
    cost = part.state["cost"]
    search = active_backend().Search(centers)
    if first:
        cost[:] = np.inf

    def lower(start: int, stop: int) -> None:
        search.improve(rows.block(start, stop), cost[start:stop], UNUSED, UNUSED)

    with serial_blas():
        map_ranges(lower, rows.count, rows.block_size(_row_seconds(rows, centers)))
    if first and cost.max() == np.inf:
        raise rows.invalid(int(cost.argmax()))
    with np.errstate(over="ignore"):
        return float(_masses(part).sum())


def _gains(part: Part, candidates: Array) -> Array:
    """How much each candidate alone would lower the total cost."""
    rows = part.rows
    cost = part.state["cost"]
    search = active_backend().Search(candidates)

    def add(start: int, block: Array, gains: Array) -> None:
        span = slice(start, start + len(block))
        search.improve(block, cost[span], part.weights[span], gains)

    with serial_blas():
        return sum_blocks(rows, run_length(rows.width, 1), (len(candidates),), add)


def _row_seconds(rows: Rows, centers: Array) -> float:
    return 4e-9 + 1e-11 * rows.width * (len(centers) + 30)


# ---- the choice, from the passes' totals


def _drawn(
    parts: Parts, space: Space, masses: list[float], count: int, rng: np.random.RandomState
) -> tuple[Array, Array, Array]:
    """`count` independent draws, in random order, in the coordinates of centres."""
    edges = np.cumsum([0.0, *masses])
    if not edges[-1]:
        raise ValueError("sample_weight is zero for every row")
    check_sums(edges)
    marks = rng.random_sample(count) * np.nextafter(edges[-1], 0)
    order = marks.argsort()
    marks = marks[order]
    cuts = marks.searchsorted(edges)
    targets = {
        first: (marks[cuts[i] : cuts[i + 1]] - edges[i]) / masses[i]
        for i, first in enumerate(parts.firsts)
        if masses[i]
    }
    results = parts.run(_draw, targets, maps=space.before, keep=False)
    positions, costs, rows = (
        np.concatenate(column)[order.argsort()] for column in zip(*results, strict=True)
    )
    return positions, costs, rows.astype(np.float64)


def _padded(parts: Parts, centers: list[Array], count: int) -> Array:
    """With fewer distinct rows than clusters, centres repeat."""
    parts.forget("cost")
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
    start = 0
    while len(winners) < wanted:
        kept = start + np.flatnonzero(now[start:] > luck[start:])[:trials]
        if len(kept) < trials and (winners or not len(kept)):
            break
        winners.append(int(kept[(gains[kept] * (now[kept] / costs[kept])).argmax()]))
        start = kept[-1] + 1
        active_backend().Search(candidates[winners[-1:]]).improve(
            candidates[start:], now[start:], UNUSED, UNUSED
        )
    return winners or [int(gains.argmax())]
