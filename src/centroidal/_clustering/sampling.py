"""Draws rows at random, each in proportion to its mass: its weight times its cost."""

import math
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from .._backends.protocol import Array
from .._rows.partitions import Partition, Partitions
from .._rows.rows import check_finite
from .block_search import SearchCache
from .coordinates import Coordinates
from .residuals import check_sums


@dataclass
class Costs:
    """A partition's state while rows are drawn from it."""

    values: Array  # one for each row
    running: Array = field(default_factory=lambda: np.empty(0))  # sum of the masses, by bins
    cache: SearchCache = field(default_factory=SearchCache)


class Draws(NamedTuple):
    positions: Array
    costs: Array
    rows: Array  # in the coordinates of centres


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


def _masses(partition: Partition, which: Any = ...) -> Array:
    cost: Array = partition.kept.state.values[which]
    return cost * partition.weights[which] if len(partition.weights) else cost


def _bin_rows(partition: Partition) -> int:
    """A running sum is slow, so that of a large partition runs over bins of rows."""
    return 1 if partition.rows.count < 16_384 else 128


@np.errstate(over="ignore")  # the total is checked before it is drawn from
def total_mass(partition: Partition) -> float:
    """Call it after any change of cost: it keeps the running sum that draws need."""
    masses, size = _masses(partition), _bin_rows(partition)
    if size > 1:
        masses = np.add.reduceat(masses, np.arange(0, len(masses), size))
    partition.kept.state.running = np.add.accumulate(masses)
    return float(partition.kept.state.running[-1])


def _within_bins(partition: Partition, bins: Array, marks: Array) -> Array:
    """The rows at these marks, each measured from the start of its bin."""
    size, count = _bin_rows(partition), partition.rows.count
    members = bins[:, None] * size + np.arange(size)
    running = np.where(members < count, _masses(partition, members % count), 0).cumsum(axis=1)
    marks = np.minimum(marks[:, None], np.nextafter(running[:, -1:], 0))
    found: Array = members[:, 0] + (running <= marks).sum(axis=1)
    return found


def start_even(partition: Partition) -> float:
    """A pass: give every row the same cost."""
    partition.kept.state = Costs(np.ones(partition.rows.count))
    return total_mass(partition)


def _draw(partition: Partition, marks: dict[int, Array]) -> Draws:
    """The rows at the partition's sorted marks on its mass."""
    running = partition.kept.state.running
    mine = np.minimum(marks[partition.first], math.nextafter(running[-1], 0))
    found = running.searchsorted(mine, side="right")
    if _bin_rows(partition) > 1:
        found = _within_bins(partition, found, mine - np.where(found, running[found - 1], 0))
    rows = partition.rows.take(found)
    if np.count_nonzero(np.isfinite(rows)) < rows.size:
        check_finite(partition.rows)
    return Draws(found + partition.first, partition.kept.state.values[found], rows)


def retire(partition: Partition, positions: Array) -> float:
    """A pass: these rows are not to be drawn again."""
    partition.kept.state.values[partition.own(positions)] = 0
    return total_mass(partition)


def mass_edges(masses: list[float]) -> Array:
    """Where each partition starts along the running mass, and where the last ends."""
    edges = np.add.accumulate([0.0, *masses])
    if not edges[-1]:
        raise ValueError("sample_weight is zero for every row")
    check_sums(edges)
    return edges


def by_partition(partitions: Partitions, edges: Array, marks: Array) -> dict[int, Array]:
    """Each one's share of the sorted marks, from its own start, by its first row."""
    cuts, firsts = marks.searchsorted(edges), enumerate(partitions.firsts)
    return {first: marks[cuts[i] : cuts[i + 1]] - edges[i] for i, first in firsts}


def draw_rows(
    partitions: Partitions,
    coordinates: Coordinates,
    masses: list[float],
    count: int,
    rng: np.random.RandomState,
) -> Draws:
    """`count` independent draws, in random order. `masses` has each partition's total."""
    edges = mass_edges(masses)
    marks = rng.random_sample(count) * math.nextafter(edges[-1], 0)
    order = marks.argsort()
    marks, ranks = marks[order], order.argsort()
    shares = by_partition(partitions, edges, marks)
    results = partitions.each(_draw, shares, maps=coordinates.of_rows, read_only=True)
    positions, costs, rows = zip(*results, strict=True)
    return Draws(
        np.concatenate(positions)[ranks],
        np.concatenate(costs)[ranks],
        np.concatenate(rows, dtype=np.float64).take(ranks, axis=0),
    )
