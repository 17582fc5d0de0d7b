"""Lloyd's steps under expectile loss: centres follow the gradient, and a strategy sets indices."""

import math
from collections.abc import Callable

import numpy as np

from .._backends.metrics import Metric
from .._backends.protocol import Array
from .._backends.sums import ResidualSums, over_clusters
from .._rows.partitions import Partitions
from .coordinates import Coordinates
from .lloyd import Clusters, Lloyd
from .total_loss import Measures

MOST_STEPS = 2000  # gradient steps for a centre once rows stay put; until then it takes one

IndexUpdate = Callable[[Partitions, Coordinates, Clusters], Array]


class ExpectileLloyd(Lloyd):
    """One start of expectile clustering."""

    def __init__(
        self,
        partitions: Partitions,
        coordinates: Coordinates,
        start: Clusters,
        update_indices: IndexUpdate,
    ) -> None:
        super().__init__(partitions, coordinates, start)
        self._update_indices = update_indices
        self._doubled_loss = math.inf  # the mean, as of the last gradient step

    @property
    def tilted(self) -> bool:
        return bool(np.count_nonzero(self.clusters.indices))

    @property
    def metric(self) -> Metric:
        (centers, indices), to_euclidean = self.clusters, self.coordinates.to_euclidean
        return Metric(to_euclidean(centers), to_euclidean(indices) if self.tilted else None)

    def update(self, moved: int, tolerance: float) -> bool:
        before, loss, was_tilted = self.clusters, self._doubled_loss, self.tilted
        self.step(1 if moved else MOST_STEPS)
        settled = tolerance >= 0 and self.shift(before) <= tolerance
        if not (was_tilted or self.tilted):
            return settled or not moved
        if not moved:  # centres and indices may still be improving on each other
            return (
                settled or abs(loss - self._doubled_loss) <= 1e-10 * self._doubled_loss < math.inf
            )
        if settled:  # one gradient step can be a small part of the way
            self.step(MOST_STEPS)
        return settled and self.shift(before) <= tolerance

    def shift(self, before: Clusters) -> float:
        """An index acts over the clusters' typical radius, so its turning counts too."""
        turns = self.coordinates.to_euclidean(self.clusters.indices - before.indices)
        turned = float(np.square(turns).sum())
        return super().shift(before) + (turned * self._doubled_loss if turned else 0)

    def objective_of(self, measures: Measures) -> float:
        return measures.loss / measures.weight / (1 if self.tilted else 2)

    def objective(self) -> float:
        return _doubled_mean_loss(self.residual_sums()) / 2

    def step(self, steps: int = 1) -> None:
        """Move the centres by so many gradient steps, then let the strategy move the indices."""
        if self.tilted:
            self._descend(steps)
        else:
            super().step()
        indices = self._update_indices(self.partitions, self.coordinates, self.clusters)
        self.clusters = self.clusters._replace(indices=indices)

    def _descend(self, steps: int) -> None:
        """A cluster's mean gradient lowers its loss and contracts by the index's norm or better."""
        indices = self.coordinates.to_euclidean(self.clusters.indices)
        for _ in range(steps):
            sums = self.residual_sums()
            self._doubled_loss = _doubled_mean_loss(sums)
            weights = np.where(sums.weight, sums.weight, 1)[:, None]
            pulls, lengths = sums.vector / weights, sums.lengths[:, None] / weights
            gradients = pulls + lengths / 2 * indices
            if steps > 1:
                sizes = lengths + 1e-3 * np.abs(self.metric.centers)
                if (np.abs(gradients) <= 1e-12 * sizes).all():
                    break
            centers = self.clusters.centers + self.coordinates.from_euclidean(gradients)
            self.clusters = self.clusters._replace(centers=self._onto_points(centers, sums, pulls))

    def _onto_points(self, centers: Array, sums: ResidualSums, pulls: Array) -> Array:
        """Put a cluster whose rows are all one point on that point.

        Gradient steps would close in on it for ever, as its loss has no scale of its own.
        """
        # Equal residuals t have one length, and the mean pull (1 + <u, t> / 2|t|) t.
        squares = sums.squares / sums.weight
        points = np.square(sums.lengths / sums.weight) >= (1 - 1e-9) * squares
        if np.count_nonzero(points):
            residuals = pulls / (1 + sums.tilts / (2 * sums.squares))[:, None]
            points &= np.abs(np.square(residuals).sum(axis=1) - squares) <= 1e-9 * squares
            old = self.clusters.centers[points]
            new = old + self.coordinates.from_euclidean(residuals[points])
            centers[points] = np.where(np.abs(new) <= 1e-9 * np.abs(old), 0, new)
        return centers


def _doubled_mean_loss(sums: ResidualSums) -> float:
    total = over_clusters(sums.squares) + over_clusters(sums.tilts)
    return float(total / over_clusters(sums.weight))
