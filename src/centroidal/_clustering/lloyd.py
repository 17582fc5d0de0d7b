"""The steps of Lloyd's algorithm: assign the rows, then move each centre to its rows' mean."""

from typing import NamedTuple

import numpy as np

from .._backends.metrics import Metric
from .._backends.protocol import NEIGHBOURS, Array, Query
from .._backends.sums import WEIGHT, ResidualSums, over_clusters
from .._rows.mapped import UnitLength, apply_maps
from .._rows.partitions import Partition, Partitions
from .._runtime.blas import serial_blas
from .._runtime.pool import map_ranges
from .assigner import Assigner
from .block_search import BlockSearch
from .coordinates import Coordinates
from .residuals import check_sums, residual_sums


class Clusters(NamedTuple):
    """In the user's coordinates. Neither array is changed in place."""

    centers: Array
    indices: Array  # zeros for k-means


class Lloyd:
    """One start of k-means."""

    def __init__(self, partitions: Partitions, coordinates: Coordinates, start: Clusters) -> None:
        self.partitions, self.coordinates, self.clusters = partitions, coordinates, start
        self.assigner = Assigner(partitions, coordinates.maps, Metric(start.centers))

    @property
    def metric(self) -> Metric:
        return Metric(self.coordinates.to_euclidean(self.clusters.centers))

    def assign_and_refill(self) -> int:
        """Assign every row, and fill empty clusters. Returns how many rows changed cluster."""
        moved = self.assigner.assign(self.metric)
        while len(empty := self.assigner.empty):
            if len(empty) == len(self.clusters.centers):
                raise ValueError("sample_weight is zero for every row")
            if not len(rows := self._worst_fitted(len(empty))):
                break
            before = self.clusters
            centers, indices = self.clusters = Clusters(*map(np.copy, before))
            centers[empty[: len(rows)]], indices[empty[: len(rows)]] = rows, 0
            changed = self.assigner.assign(self.metric)
            if len(self.assigner.empty) >= len(empty):
                # Equal rows only changed hands, and would do so for ever.
                self.clusters = before
                self.assigner.assign(self.metric)
                break
            moved += changed
        return moved

    def update(self, moved: int, tolerance: float) -> bool:
        """Move the clusters, given how many rows moved. Returns whether the fit has converged.

        It has if they shift by at most `tolerance`, which is negative to turn that test off.
        """
        before = self.clusters
        self.clusters = Clusters(self.means(), before.indices)
        return not moved or (tolerance >= 0 and self.shift(before) <= tolerance)

    def means(self) -> Array:
        tallies, spherical = self.assigner.tallies, self.coordinates.spherical
        means = self.coordinates.from_euclidean(tallies.vector / tallies.scalars[WEIGHT, :, None])
        if spherical:
            means = apply_maps(means, [UnitLength()])
        if len(self.assigner.empty) or spherical:  # NaN: no rows, or no direction
            means = np.where(np.isnan(means), self.clusters.centers, means)
        check_sums(means)
        return means

    def shift(self, before: Clusters) -> float:
        """The centres' summed squared movement."""
        steps = self.coordinates.to_euclidean(self.clusters.centers - before.centers)
        return float(np.square(steps).sum())

    def residual_sums(self) -> ResidualSums:
        return residual_sums(self.partitions, self.coordinates.maps, self.metric)

    def objective(self) -> float:
        return float(over_clusters(self.residual_sums().squares))

    def variance(self) -> float:
        """Of the rows, averaged over columns: the unit of `tol`."""
        tallies, maps = self.assigner.tallies, self.coordinates.maps
        mean = over_clusters(tallies.vector)[None] / over_clusters(tallies.scalars[WEIGHT])
        sums = residual_sums(self.partitions, maps, Metric(mean), together=True)
        return float(sums.squares[0] / sums.weight[0] / mean.size)

    def _worst_fitted(self, count: int) -> Array:
        """Up to `count` rows of greatest loss, in the coordinates of centres."""
        partitions, maps = self.partitions, self.coordinates.maps
        found = partitions.each(_greatest_losses, self.metric, count, maps=maps, read_only=True)
        losses, positions = map(np.concatenate, zip(*found, strict=True))
        positions = np.sort(positions[np.argsort(-losses, kind="stable")[:count]])
        return partitions.take(positions, self.coordinates.of_rows)


def _greatest_losses(partition: Partition, metric: Metric, count: int) -> tuple[Array, Array]:
    """A pass: losses and positions of the `count` worst rows, if they have any loss."""
    rows, losses = partition.rows, np.empty(partition.rows.count)
    search = BlockSearch(rows, metric, Query(NEIGHBOURS, 1))

    def measure(start: int, stop: int) -> None:
        losses[start:stop] = search.find(rows.block(start, stop)).values[:, 0]

    with serial_blas():
        map_ranges(measure, rows.count, search.block_size)
    if len(partition.weights):
        losses[partition.weights == 0] = 0
    least = np.partition(losses, -count)[-count] if count < len(losses) else 0
    worst = np.flatnonzero((losses >= least) & (losses > 0))
    worst = worst[np.argsort(-losses[worst], kind="stable")[:count]]
    return losses[worst], worst + partition.first
