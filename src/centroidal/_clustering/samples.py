"""Samples of the rows, for the warm-up."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._backends.protocol import Array
from .._rows.errors import drawn_from
from .._rows.mapped import mapped
from .._rows.partitions import Partition, Partitions
from .._rows.rows import Rows
from .._runtime.pool import map_ranges
from .coordinates import Coordinates
from .sampling import by_partition, mass_edges

MOST_VALUES = 2**27  # in a sample, which is held in memory
LEAST_SHRINKAGE = 3  # a sample of over a third of the rows is not worth its copy


class Sample(NamedTuple):
    partitions: Partitions
    coordinates: Coordinates
    positions: Array | None = None  # among all the rows; None if it is all of them

    def first_row(self) -> Array:
        """As a centre."""
        row = self.partitions.take(np.arange(1), self.coordinates.of_rows).astype(np.float64)
        return np.nan_to_num(row, posinf=0, neginf=0)  # the first search names an invalid row


def _stratified(count: int, size: int, rng: np.random.Generator) -> Array:
    """One position from each of `size` equal stretches, so that sorted rows are covered evenly."""
    edges = np.arange(size + 1) * (count // size) + np.arange(size + 1) * (count % size) // size
    return np.asarray(edges[:-1] + (rng.random(size) * np.diff(edges)).astype(np.int64))


def _total_weight(partition: Partition) -> float:
    return float(partition.weights.sum())


def _at_marks(partition: Partition, marks: dict[int, Array]) -> Array:
    """A pass: the positions of the rows at these marks along the partition's running weight."""
    running = np.add.accumulate(partition.weights)
    own = np.minimum(marks[partition.first], np.nextafter(running[-1], 0))
    return np.asarray(running.searchsorted(own, side="right") + partition.first)


def _positions(partitions: Partitions, size: int, rng: np.random.Generator) -> Array:
    """Sorted, and drawn in proportion to weight: a heavy row repeats."""
    if not partitions.weighted:
        return _stratified(partitions.count, size, rng)
    edges = mass_edges(partitions.each(_total_weight, read_only=True))
    marks = (np.arange(size) + rng.random(size)) * (edges[-1] / size)
    shares = by_partition(partitions, edges, np.minimum(marks, np.nextafter(edges[-1], 0)))
    return np.concatenate(partitions.each(_at_marks, shares, read_only=True))


class Samples:
    """The rows are read once, for the largest sample. Smaller ones are drawn from that."""

    def __init__(self, whole: Sample, wanted: list[int], rng: np.random.Generator) -> None:
        """`wanted` holds the largest sample to grow on, and then that of each stage."""
        self.whole, self._largest, self._rng = whole, whole, rng
        count, width = whole.partitions.count, whole.partitions.width
        self._most = min(count // LEAST_SHRINKAGE, MOST_VALUES // width)
        self._size = max(
            min(wanted[0], self._most), *(n for n in self._stages(wanted[1:]) if n < count), 0
        )
        self._positions = (
            _positions(whole.partitions, self._size, rng) if self._size else np.empty(0)
        )
        if np.count_nonzero(np.diff(self._positions)) < self._size / 2:
            self._most = 0  # a few rows have most of the weight, and would crowd out the others
        self.stages = self._stages(wanted[1:])

    def _stages(self, wanted: list[int]) -> list[int]:
        """Rising sizes, each a sample that can be held or else all the rows."""
        sizes = sorted({size for size in wanted if size <= self._most})
        if wanted[-1] <= self._most:
            return sizes
        count = self.whole.partitions.count
        if max(sizes, default=wanted[0] // 4) < self._most < count // LEAST_SHRINKAGE:
            sizes.append(self._most)  # memory is the limit, and all rows are a long way off
        return [*sizes, count]

    def naming(self, sample: Sample) -> AbstractContextManager[None]:
        """Errors about the sample's rows name them as the caller knows them."""
        if sample.positions is None:
            return nullcontext()
        return drawn_from(self.whole.partitions.name, self.whole.partitions.shape, sample.positions)

    def of(self, size: int) -> Sample:
        """So many rows, or all of them if that is too many to hold."""
        if size > self._most:
            return self.whole
        if self._largest is self.whole:
            self._largest = self._load(self._positions)
        partitions, coordinates, positions = self._largest
        if size >= self._size or positions is None:
            return self._largest
        chosen = _stratified(self._size, size, self._rng)
        return Sample(Partitions(partitions.take(chosen), ""), coordinates, positions[chosen])

    def _load(self, positions: Array) -> Sample:
        """It holds rows in the coordinates of centres, so that they are mapped only once."""
        partitions, coordinates, _ = self.whole
        taken = partitions.take(positions)
        if coordinates.of_rows:
            rows = mapped(Rows(taken), coordinates.of_rows)
            taken = np.empty(
                (rows.count, rows.width), np.float32 if coordinates.spherical else float
            )

            def map_block(start: int, stop: int) -> None:
                taken[start:stop] = block = rows.block(start, stop)
                rows.check(start, block)

            with drawn_from(partitions.name, partitions.shape, positions):
                map_ranges(map_block, rows.count, rows.block_size(0))
        return Sample(Partitions(taken, ""), replace(coordinates, of_rows=()), positions)
