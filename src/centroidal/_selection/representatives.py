"""Each cluster's rows nearest its centre."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._backends.metrics import Metric
from .._backends.protocol import Array
from .._rows.mapped import RowMap
from .._rows.partitions import Partition, Partitions
from .sieve import Caught, Sieve

FIRST_ROWS = 1024
GROWTH = 8  # of the rows seen, from one stretch to the next


class Members(NamedTuple):
    """Among equals, in order of position."""

    positions: Array
    winners: Array
    distances: Array


NO_MEMBERS = Members(np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0))


def _nearest(parts: Sequence[Members], n: int) -> tuple[Members, Array]:
    """The `n` nearest of each cluster, and their ranks there."""
    both = Members(*map(np.concatenate, zip(*parts, strict=True)))
    order = np.lexsort((both.distances, both.winners))
    winners = both.winners[order]
    ranks = np.arange(len(order)) - winners.searchsorted(winners)
    return Members(*(values[order[ranks < n]] for values in both)), ranks[ranks < n]


def _of_partition(partition: Partition, metric: Metric, thresholds: Array, n: int) -> list[Members]:
    """A pass. Once a cluster has `n` rows, its threshold closes in on the farthest of them."""
    rows, parts, waiting = partition.rows, [NO_MEMBERS], 0
    sieve = Sieve(rows, metric, thresholds, outside=False, skip_invalid=False)

    def tighten() -> None:
        nonlocal waiting
        best, ranks = _nearest(parts, n)
        parts[:], waiting, limits, last = [best], 0, thresholds.copy(), ranks == n - 1
        # A later row would lose a tie.
        limits[best.winners[last]] = np.maximum(np.nextafter(best.distances[last], 0), math.ulp(0))
        sieve.set_thresholds(limits)

    def keep(caught: Caught) -> None:
        nonlocal waiting
        parts.append(Members(partition.first + caught.positions, caught.winners, caught.distances))
        waiting += len(caught.positions)
        if waiting > max(len(parts[0].positions), FIRST_ROWS):
            tighten()

    # Short stretches come first, so that whole blocks do not meet wide thresholds.
    start, stop = 0, max(FIRST_ROWS, 2 * n * len(thresholds))
    while start < rows.count:
        sieve.run(start, min(stop, rows.count), keep)
        start, stop = stop, rows.whole_chunks(GROWTH * stop)
        if waiting and start < rows.count:
            tighten()
    return parts


def nearest_members(
    partitions: Partitions, maps: Sequence[RowMap], metric: Metric, thresholds: Array, n: int
) -> Array:
    """Of shape `(K, n)`, by centre."""
    table = np.full((len(thresholds), n), -1, np.int64)
    if partitions.count:
        parts = partitions.each(_of_partition, metric, thresholds, n, maps=maps, read_only=True)
        best, ranks = _nearest([part for own in parts for part in own], n)
        table[best.winners, ranks] = best.positions
    return table
