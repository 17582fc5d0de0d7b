"""Moves that Lloyd's steps cannot make: split the clusters that gain most, and merge the cheapest.

All of it is in Euclidean coordinates, and gives the same bits on any threads and back end.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from .._backends.metrics import Metric
from .._backends.protocol import NEIGHBOURS, Array, Query
from .._backends.sums import WEIGHT, Tallies, total_of, zero_tallies
from .._rows.driver import run_job
from .._rows.mapped import RowMap
from .._rows.partitions import Partition, Partitions
from .._rows.rows import Rows
from .._rows.runs import sum_blocks
from .._rows.searching import neighbours_job
from .._runtime.settings import active_backend
from .groups import GroupedSearch, Groups

PARTNERS = 4  # nearest centres, itself included, among which a centre looks for a merger
SPLIT_STEPS = 2
SPLIT_RUN_VALUES = 2**17  # fixes where partial sums meet, and so their bits


class Splits(NamedTuple):
    """For each cluster."""

    gains: Array  # the fall in squared error
    halves: Array  # (K, 2, d): the means of its two parts


class Mergers(NamedTuple):
    """For each cluster."""

    costs: Array  # the rise in squared error
    partners: Array

    def by_cost(self, busy: set[int]) -> Iterator[int]:
        """Centres to free, cheapest first. Each makes itself and its partner `busy`."""
        partners = self.partners.tolist()
        for center in self.costs.argsort(kind="stable").tolist():
            if center not in busy and partners[center] not in busy and partners[center] != center:
                busy |= {center, partners[center]}
                yield center

    def cheapest(self, count: int) -> Array:
        return np.fromiter(islice(self.by_cost(set()), count), int)


def _ward(a: Array, b: Array, squares: Array) -> Array:
    """What two clusters of these weights, so far apart, add to the error by sharing a centre."""
    return np.asarray(a * (b / np.where(a + b > 0, a + b, 1)) * squares)


def _tally_halves(partition: Partition, points: Array, axes: Array) -> Tallies:
    """A pass: tallies for the two sides of a plane through each cluster."""
    rows, backend, (count, width) = partition.rows, active_backend(), points.shape

    def add(start: int, block: Array, tallies: Tallies) -> None:
        span, heights = slice(start, start + len(block)), np.empty(len(block))
        clusters = partition.kept.assignments[span]
        backend.along_axes(block, clusters, points, axes, heights)
        halves, nowhere = 2 * clusters + (heights > 0), np.full(len(block), -1, np.int32)
        backend.tally(block, nowhere, halves, partition.weights[span], tallies)

    size = max(SPLIT_RUN_VALUES // width, 16 * count)
    return sum_blocks(rows, size, partial(zero_tallies, 2 * count, width), add)


def find_splits(
    partitions: Partitions, maps: Sequence[RowMap], means: Array, rng: np.random.Generator
) -> Splits:
    """A few steps of 2-means inside every cluster at once, from a random plane."""
    count, width = means.shape
    points, axes = means, np.tile(rng.random(width) - 0.5, (count, 1))
    for _ in range(SPLIT_STEPS):
        sums = total_of(partitions.each(_tally_halves, points, axes, maps=maps, read_only=True))
        weights = sums.scalars[WEIGHT].reshape(count, 2)
        halves = sums.vector.reshape(count, 2, width) / weights[:, :, None]
        whole = ~weights.all(axis=1)
        halves[whole] = means[whole, None]
        axes = halves[:, 1] - halves[:, 0]
        points = halves[:, 0] + axes / 2
    return Splits(_ward(weights[:, 0], weights[:, 1], np.square(axes).sum(axis=1)), halves)


def find_mergers(means: Array, weights: Array, groups: Groups | None) -> Mergers:
    own, k = np.arange(len(means)), min(PARTNERS, len(means))
    if groups:
        search = GroupedSearch(
            Rows(means),
            Metric(means),
            Query(NEIGHBOURS, k),
            groups._replace(of_last=groups.of_centers),
        )
        others, squares, _ = search.find(means, slice(None), own)
    else:
        others, squares = run_job(neighbours_job(Metric(means), k), means)
    costs = np.where(
        others == own[:, None], np.inf, _ward(weights[:, None], weights[others], squares)
    )
    best = costs.argmin(axis=1)
    return Mergers(costs[own, best], others[own, best])


def pair_off(
    gains: Array, mergers: Mergers, most: int, *, splitting: bool = True
) -> tuple[Array, Array]:
    """The greatest gains that outweigh a merger's cost, and the centre that it frees for each.

    When `splitting`, a gain belongs to the cluster of the same number, which then cannot merge.
    """
    busy: set[int] = set()
    spares, taken, freed = mergers.by_cost(busy), list[int](), list[int]()
    for place in (-gains).argsort(kind="stable").tolist():
        if splitting and place in busy:
            continue
        busy |= {place} if splitting else set()
        spare = next(spares, None)
        if spare is None or len(taken) == most or not mergers.costs[spare] < gains[place]:
            break
        taken.append(place)
        freed.append(spare)
    return np.array(taken, int), np.array(freed, int)


def merge_away(means: Array, weights: Array, freed: Array, mergers: Mergers) -> Array:
    """Where the partners of these centres go: to the means of both clusters."""
    partners = mergers.partners[freed]
    both = weights[freed] + weights[partners]
    shares = weights[freed] / np.where(both > 0, both, 1)
    return np.asarray(means[partners] + shares[:, None] * (means[freed] - means[partners]))
