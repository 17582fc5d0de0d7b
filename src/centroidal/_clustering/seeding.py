"""Initial centres: greedy k-means++, several centres to a pass, or distinct random rows."""

import math

import numpy as np

from .._backends.metrics import Metric
from .._backends.protocol import UNUSED, Array
from .._rows.partitions import Partition, Partitions
from .._rows.rows import Rows
from .._rows.runs import sum_blocks
from .._runtime.blas import serial_blas
from .._runtime.pool import map_ranges
from .._runtime.settings import active_backend
from .coordinates import Coordinates
from .residuals import run_length
from .sampling import Draws, draw_rows, retire, start_even, total_mass

MOST_CANDIDATES = 1024


def lower_costs(rows: Rows, centers: Array, costs: Array) -> None:
    """Lower each row's cost to its squared distance from these centres."""
    backend = active_backend()
    search = backend.Search(Metric(centers))

    def lower(start: int, stop: int) -> None:
        search.reduce_costs(rows.block(start, stop), costs[start:stop], UNUSED, UNUSED)

    with serial_blas():
        map_ranges(lower, rows.count, rows.block_size(backend.search_seconds(*centers.shape)))


def _lower_costs(partition: Partition, centers: Array, first: bool) -> float:
    rows, costs = partition.rows, partition.kept.state.values
    if first:
        costs[:] = np.inf
    if packed := partition.kept.state.cache.packed(rows, Metric(centers)):
        packed.reduce_costs(centers, costs, UNUSED, UNUSED)
    else:
        lower_costs(rows, centers, costs)
    if first and costs.max() == np.inf:
        raise rows.invalid(int(costs.argmax()))
    return total_mass(partition)


def _gains(partition: Partition, candidates: Array) -> Array:
    """How much each candidate alone would lower the total cost."""
    rows, costs, size = (
        partition.rows,
        partition.kept.state.values,
        run_length(partition.rows.width, 1),
    )
    if rows.count <= size and (
        packed := partition.kept.state.cache.packed(rows, Metric(candidates))
    ):
        gains = np.zeros(len(candidates))
        packed.reduce_costs(candidates, costs, partition.weights, gains)
        return gains
    search = active_backend().Search(Metric(candidates))

    def add(start: int, block: Array, sums: tuple[Array]) -> None:
        span = slice(start, start + len(block))
        search.reduce_costs(block, costs[span], partition.weights[span], sums[0])

    with serial_blas():
        return sum_blocks(rows, size, lambda: (np.zeros(len(candidates)),), add)[0]


def _padded(centers: list[Array], count: int) -> Array:
    """With fewer distinct rows than clusters, centres repeat."""
    return np.resize(np.concatenate(centers), (count, centers[0].shape[1]))


def random_rows(
    partitions: Partitions, coordinates: Coordinates, count: int, rng: np.random.RandomState
) -> Array:
    masses, centers, chosen = partitions.each(start_even), [], 0
    while chosen < count and any(masses):
        positions, _, rows = draw_rows(partitions, coordinates, masses, count - chosen, rng)
        centers.append(rows[np.sort(np.unique(positions, return_index=True)[1])])
        chosen += len(centers[-1])
        masses = partitions.each(retire, positions)
    return _padded(centers, count)


def kmeans_plus_plus(
    partitions: Partitions, coordinates: Coordinates, count: int, rng: np.random.RandomState
) -> Array:
    """Each centre is the best of a few rows drawn by squared distance from those before it.

    A round draws the candidates for several centres at once and measures their gains in one pass.
    """
    centers = [draw_rows(partitions, coordinates, partitions.each(start_even), 1, rng).rows]
    chosen = 1
    while chosen < count:
        masses = partitions.each(
            _lower_costs, coordinates.to_euclidean(centers[-1]), chosen == 1, maps=coordinates.maps
        )
        if not any(masses):
            break
        # The usual number of trials, and half as many again to make up for gains that are stale.
        trials = int((2 + int(math.log(count))) * (1.5 if chosen >= 8 else 1))
        wanted = min(max(chosen // 4, 1), count - chosen, MOST_CANDIDATES // trials)
        draws = draw_rows(partitions, coordinates, masses, trials * wanted, rng)
        candidates = draws._replace(rows=coordinates.to_euclidean(draws.rows))
        gains = partitions.each(_gains, candidates.rows, maps=coordinates.maps, read_only=True)
        total = sum(gains, np.zeros(len(draws.rows)))
        centers.append(draws.rows[_winners(candidates, total, trials, wanted, rng)])
        chosen += len(centers[-1])
    return _padded(centers, count)


def _winners(
    draws: Draws, gains: Array, trials: int, wanted: int, rng: np.random.RandomState
) -> list[int]:
    """Choose in turn. Keeping a candidate with probability `cost now / cost when drawn` makes it
    a true draw from the present costs; its gain is discounted likewise."""
    if wanted == 1:
        return [int(gains.argmax())]
    winners: list[int] = []
    candidates, costs = draws.rows, draws.costs
    now = costs.copy()
    luck = rng.random_sample(len(costs)) * costs
    start, search = 0, active_backend().PackedBlock(candidates)
    while len(winners) < wanted:
        kept = start + (now[start:] > luck[start:]).nonzero()[0][:trials]
        if len(kept) < trials and (winners or not len(kept)):
            break
        winner = int(kept[(gains[kept] * (now[kept] / costs[kept])).argmax()])
        winners.append(winner)
        start = int(kept[-1]) + 1
        if len(winners) < wanted:
            now[:start] = 0  # spent, so not worth measuring
            search.reduce_costs(candidates[winner : winner + 1], now, UNUSED, UNUSED)
    return winners or [int(gains.argmax())]
