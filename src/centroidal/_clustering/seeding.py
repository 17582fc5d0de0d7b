"""Initial centres: greedy k-means++, several centres to a pass, or distinct random rows."""

import math

import numpy as np

from .._backends.contract import UNUSED, Array
from .._rows.parts import Part, Parts, sum_blocks
from .._rows.rows import Rows
from .._runtime.blas import serial_blas
from .._runtime.pool import map_ranges
from .._runtime.settings import active_backend
from .drawing import drawn, retire, start_even, total_mass
from .finding import revisited
from .spaces import Space
from .sums import run_length

MOST_CANDIDATES = 1024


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
    return total_mass(part)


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


def _padded(parts: Parts, centers: list[Array], count: int) -> Array:
    """With fewer distinct rows than clusters, centres repeat."""
    parts.forget("cost")
    parts.forget("running")
    return np.resize(np.concatenate(centers), (count, centers[0].shape[1]))


def random_rows(parts: Parts, space: Space, count: int, rng: np.random.RandomState) -> Array:
    masses, centers, chosen = parts.run(start_even), [], 0
    while chosen < count and any(masses):
        positions, _, rows = drawn(parts, space, masses, count - chosen, rng)
        centers.append(rows[np.sort(np.unique(positions, return_index=True)[1])])
        chosen += len(centers[-1])
        masses = parts.run(retire, positions)
    return _padded(parts, centers, count)


def kmeans_plus_plus(parts: Parts, space: Space, count: int, rng: np.random.RandomState) -> Array:
    """Each centre is the best of a few rows drawn by squared distance from those before it.

    A round draws the candidates for several centres at once and measures their gains in one pass.
    """
    centers = [drawn(parts, space, parts.run(start_even), 1, rng)[2]]
    chosen = 1
    while chosen < count:
        masses = parts.run(_approach, space.forward(centers[-1]), chosen == 1, maps=space.maps)
        if not any(masses):
            break
        # The usual number of trials, and half as many again to make up for gains that are stale.
        trials = int((2 + int(math.log(count))) * (1.5 if chosen >= 8 else 1))
        wanted = min(max(chosen // 4, 1), count - chosen, MOST_CANDIDATES // trials)
        _, costs, rows = drawn(parts, space, masses, trials * wanted, rng)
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
