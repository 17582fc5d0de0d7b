"""One exact search of all rows that gives their total loss, and the worst of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._backends.metrics import Metric
from .._backends.protocol import NEIGHBOURS, Array, Query
from .._rows.mapped import RowMap
from .._rows.partitions import Partition, Partitions
from .._runtime.blas import serial_blas
from .._runtime.pool import map_ranges
from .block_search import BlockSearch


class Worst(NamedTuple):
    """Rows of any weight by falling loss, then by position."""

    losses: Array
    weights: Array
    positions: Array

    def joined(self, others: "Worst", count: int) -> "Worst":
        both = Worst(*map(np.concatenate, zip(self, others, strict=True)))
        order = np.argsort(-both.losses, kind="stable")[:count]
        return Worst(*(values[order] for values in both))


NO_ROWS = Worst(np.empty(0), np.empty(0), np.empty(0, np.int64))


class Measures(NamedTuple):
    loss: float  # weighted, over all rows
    weight: float
    used: Array  # whether each cluster has a row of any weight
    worst: Worst  # of those with any loss


def measure(
    partitions: Partitions, maps: Sequence[RowMap], metric: Metric, count: int, *, assign: bool
) -> Measures:
    """Search all rows, and find the `count` worst. With `assign`, the winners are kept."""
    total, *others = partitions.each(
        _measure, metric, count, assign, maps=maps, read_only=not assign
    )
    for more in others:
        worst = total.worst.joined(more.worst, count)
        total = Measures(
            total.loss + more.loss, total.weight + more.weight, total.used | more.used, worst
        )
    return total


def _measure(partition: Partition, metric: Metric, count: int, assign: bool) -> Measures:
    rows, weights, used = partition.rows, partition.weights, np.zeros(len(metric.centers), bool)
    search, total, worst = BlockSearch(rows, metric, Query(NEIGHBOURS, 1)), 0.0, NO_ROWS
    if assign:
        partition.kept.assignments, partition.kept.state = np.empty(rows.count, np.int32), None

    def search_block(start: int, stop: int) -> tuple[int, Array]:
        found = search.find(rows.block(start, stop))
        if found.invalid >= 0:
            raise rows.invalid(start + found.invalid)
        winners, losses = found.winners[:, 0], found.values[:, 0]
        if assign:
            partition.kept.assignments[start:stop] = winners
        if not used.all():
            used[winners[weights[start:stop] > 0] if len(weights) else winners] = True
        return start, np.where(weights[start:stop] > 0, losses, 0) if len(weights) else losses

    def merge(found: tuple[int, Array]) -> None:
        nonlocal total, worst
        start, losses = found
        (bad,) = (losses > (worst.losses[-1] if len(worst.losses) == count else 0)).nonzero()
        if len(bad) > count:
            bad = bad[losses[bad] >= np.partition(losses[bad], -count)[-count]]
        if len(bad):
            own = weights[start + bad] if len(weights) else np.ones(len(bad))
            worst = worst.joined(Worst(losses[bad], own, partition.first + start + bad), count)
        if len(weights):
            losses *= weights[start : start + len(losses)]
        losses[0] += total  # one running sum, so that the blocks' sizes leave no mark on the bits
        total = float(np.add.accumulate(losses, out=losses)[-1])

    with serial_blas(), np.errstate(over="ignore"):
        map_ranges(search_block, rows.count, search.block_size, merge)
        return Measures(total, float(weights.sum()) if len(weights) else rows.count, used, worst)
