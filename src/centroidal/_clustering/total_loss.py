"""One exact search of all rows that gives their total loss, and the worst of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._backends.metrics import Metric
from .._backends.protocol import NEIGHBOURS, Array, Query
from .._rows.mapped import RowMap
from .._rows.partitions import Partition, Partitions
from .._rows.ranking import least_positions
from .._runtime.blas import serial_blas
from .._runtime.pool import map_ranges
from .block_search import BlockSearch

GROUP = 256  # rows whose losses are added first, which fixes the total's bits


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
    search, total, worst = BlockSearch(rows, metric, Query(NEIGHBOURS, 1)), _Total(), NO_ROWS
    if assign:
        partition.kept.assignments, partition.kept.state = np.empty(rows.count, np.int32), None

    def search_block(start: int, stop: int) -> tuple[Worst, tuple[Array, ...]]:
        found = search.find(rows.block(start, stop))
        if found.invalid >= 0:
            raise rows.invalid(start + found.invalid)
        winners, losses = found.winners[:, 0], found.values[:, 0]
        if assign:
            partition.kept.assignments[start:stop] = winners
        if not used.all():
            used[winners[weights[start:stop] > 0] if len(weights) else winners] = True
        own = weights[start:stop]
        if len(own):
            losses = np.where(own > 0, losses, 0)
        known = worst.losses  # of earlier blocks, which win ties
        (bad,) = (losses > (known[-1] if len(known) == count else 0)).nonzero()
        bad = bad[least_positions(-losses[bad], count)]
        bad_weights = own[bad] if len(own) else np.ones(len(bad))
        more = Worst(losses[bad], bad_weights, partition.first + start + bad)
        return more, _in_groups(losses * own if len(own) else losses, start)

    def merge(found: tuple[Worst, tuple[Array, ...]]) -> None:
        nonlocal worst
        if len(found[0].losses):
            worst = worst.joined(found[0], count)
        total.add(*found[1])

    with serial_blas(), np.errstate(over="ignore"):
        map_ranges(search_block, rows.count, search.block_size, merge)
        weight = float(weights.sum()) if len(weights) else rows.count
        return Measures(total.value(), weight, used, worst)


def _in_groups(values: Array, start: int) -> tuple[Array, ...]:
    """The values before the first whole group, the sum of each whole group, and the rest."""
    first = min(-start % GROUP, len(values))
    last = len(values) - (len(values) - first) % GROUP
    return values[:first], values[first:last].reshape(-1, GROUP).sum(axis=1), values[last:]


class _Total:
    """A sum by groups, on which the blocks' sizes leave no mark."""

    def __init__(self) -> None:
        self._sums, self._open = list[Array](), np.empty(0)

    def add(self, head: Array, sums: Array, tail: Array) -> None:
        self._open = np.concatenate([self._open, head])
        if len(self._open) in (0, GROUP):
            self._sums += [self._open.reshape(-1, GROUP).sum(axis=1), sums]
            self._open = tail

    def value(self) -> float:
        return float(np.concatenate([*self._sums, [self._open.sum()]]).sum())
