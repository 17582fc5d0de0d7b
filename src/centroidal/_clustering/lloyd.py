"""The steps of Lloyd's algorithm: assign the rows, then move each centre to its rows' mean."""

from typing import NamedTuple

import numpy as np

from .._backends.metrics import Metric
from .._backends.protocol import Array
from .._backends.sums import WEIGHT, ResidualSums, over_clusters
from .._rows.mapped import UnitLength, apply_maps
from .._rows.partitions import Partitions
from .assigner import Assigner
from .coordinates import Coordinates
from .residuals import check_sums, residual_sums
from .total_loss import Measures, measure


class Clusters(NamedTuple):
    """In the user's coordinates. Neither array is changed in place."""

    centers: Array
    indices: Array  # zeros for k-means

    def restarted(self, which: Array, rows: Array) -> "Clusters":
        """A copy in which these clusters lie on these rows, with no tilt."""
        centers, indices = map(np.copy, self)
        centers[which], indices[which] = rows, 0
        return Clusters(centers, indices)


class Lloyd:
    """One start of k-means."""

    lasting = 0  # so many of the first clusters stay where they are if they get no rows

    def __init__(self, partitions: Partitions, coordinates: Coordinates, start: Clusters) -> None:
        self.partitions, self.coordinates, self.clusters = partitions, coordinates, start
        self.assigner = Assigner(partitions, coordinates.maps, Metric(start.centers))

    @property
    def metric(self) -> Metric:
        return Metric(self.coordinates.to_euclidean(self.clusters.centers))

    def assign_and_refill(self) -> int:
        """Assign every row, and fill empty clusters. Returns how many rows changed cluster."""
        moved = self.assigner.assign(self.metric)
        while len(self.assigner.empty) and len(empty := self._refillable()):
            if not len(rows := self._worst_fitted(len(empty))):
                break
            before, vacant = self.clusters, len(self.assigner.empty)
            self.clusters = before.restarted(empty[: len(rows)], rows)
            changed = self.assigner.assign(self.metric)
            if len(self.assigner.empty) >= vacant:
                # Rows only changed hands, and equal ones would do so for ever.
                self.clusters = before
                self.assigner.assign(self.metric)
                break
            moved += changed
        return moved

    def _refillable(self) -> Array:
        return self.assigner.empty[self.assigner.empty >= self.lasting]

    def update(self, moved: int, tolerance: float) -> bool:
        """Move the clusters, given how many rows moved. Returns whether the fit has converged.

        It has if they shift by at most `tolerance`, which is negative to turn that test off.
        """
        before = self.clusters
        self.step()
        return not moved or (tolerance >= 0 and self.shift(before) <= tolerance)

    def step(self) -> None:
        """Move each centre to its rows' mean. One with no rows, or no direction, stays."""
        tallies, spherical = self.assigner.tallies, self.coordinates.spherical
        means = self.coordinates.from_euclidean(tallies.vector / tallies.scalars[WEIGHT, :, None])
        if spherical:
            means = apply_maps(means, [UnitLength()])
        if len(self.assigner.empty) or spherical:
            means = np.where(np.isnan(means), self.clusters.centers, means)
        check_sums(means)
        self.clusters = Clusters(means, self.clusters.indices)

    def means(self) -> Array:
        """Of each cluster's rows, in Euclidean coordinates; its centre if it has none."""
        tallies, empty = self.assigner.tallies, self.assigner.empty
        means: Array = tallies.vector / tallies.scalars[WEIGHT, :, None]
        means[empty] = self.metric.centers[empty]
        return means

    def place(self, euclidean: Array) -> None:
        """Put the centres at these points."""
        self.clusters = Clusters(self.coordinates.centers_at(euclidean), self.clusters.indices)

    def shift(self, before: Clusters) -> float:
        """The centres' summed squared movement."""
        steps = self.coordinates.to_euclidean(self.clusters.centers - before.centers)
        return float(np.square(steps).sum())

    def residual_sums(self) -> ResidualSums:
        return residual_sums(self.partitions, self.coordinates.maps, self.metric)

    def objective_of(self, measures: Measures) -> float:
        return measures.loss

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
        found = measure(self.partitions, self.coordinates.maps, self.metric, count, assign=False)
        return self.partitions.take(np.sort(found.worst.positions), self.coordinates.of_rows)
