"""Rules for ties and for empty clusters, with geomexp's names, and the steps that follow them."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from .._backends.metrics import Metric
from .._backends.protocol import UNUSED, Array
from .._backends.sums import ROWS, zero_tallies
from .._rows.checks import real_array
from .._rows.driver import run_job
from .._rows.mapped import apply_maps
from .._rows.searching import neighbours_job
from .._rows.types import Floats
from .._runtime.settings import active_backend
from .assigner import Assigner
from .expectile import ExpectileLloyd
from .geometries import Geometry, geometry_or_euclidean
from .groups import Groups
from .lloyd import Clusters

BLOCK_VALUES = 2**20  # of rows and their losses


class TieBreakRule(ABC):
    """Chooses each row's cluster from its losses. Any callable like this one works."""

    @abstractmethod
    def __call__(self, costs: Floats, rng: np.random.RandomState) -> Array:
        """The `(n,)` assignments for `(n, K)` losses. A fit passes a block of rows at a time."""


class LowestIndexTieBreak(TieBreakRule):
    """The first cluster of least loss."""

    def __call__(self, costs: Floats, rng: np.random.RandomState) -> Array:
        return np.asarray(np.argmin(costs, axis=1))


class RandomTieBreak(TieBreakRule):
    """Any of the clusters of least loss, with equal chances."""

    def __call__(self, costs: Floats, rng: np.random.RandomState) -> Array:
        least = costs == np.min(costs, axis=1, keepdims=True)
        ranks = rng.randint(least.sum(axis=1))
        return np.asarray((least.cumsum(axis=1) > ranks[:, None]).argmax(axis=1))


class EmptyClusterRule(ABC):
    """Gives a new start to the clusters that have no rows. Any callable like this one works."""

    @abstractmethod
    def __call__(
        self, X: Array, assignments: Array, centers: Floats, indices: Floats, rng: Any
    ) -> tuple[Floats, Floats]:
        """New centres and indices."""


def _empty(assignments: Array, centers: Array) -> Array:
    return np.flatnonzero(np.bincount(assignments, minlength=len(centers)) == 0)


class RandomReinitRule(EmptyClusterRule):
    """Each goes to a random row, with an index of zero."""

    def __call__(
        self, X: Array, assignments: Array, centers: Floats, indices: Floats, rng: Any
    ) -> tuple[Floats, Floats]:
        empty = _empty(assignments, centers)
        return Clusters(centers, indices).restarted(empty, X[rng.randint(len(X), size=len(empty))])


class FarthestPointRule(EmptyClusterRule):
    """They go to the rows farthest from their centres in `geometry`, with indices of zero."""

    def __init__(self, geometry: Geometry | None = None) -> None:
        self.geometry = geometry_or_euclidean(geometry)

    def __call__(
        self, X: Array, assignments: Array, centers: Floats, indices: Floats, rng: Any
    ) -> tuple[Floats, Floats]:
        empty, step = _empty(assignments, centers), max(BLOCK_VALUES // X.shape[1], 1)
        spans = (slice(at, at + step) for at in range(0, len(X), step))
        lengths = np.concatenate(
            [self.geometry.norm(X[s] - centers[assignments[s]]) for s in spans]
        )
        farthest = (-lengths).argsort(kind="stable")[: len(empty)]
        return Clusters(centers, indices).restarted(empty, X[farthest])


class _RuledAssigner(Assigner):
    """Lets a rule choose. It keeps no bounds, as a rule may choose any cluster."""

    def __init__(self, *args: Any, rule: Any, rng: Any) -> None:
        super().__init__(*args)
        self._rule, self._rng = rule, rng
        self._assignments = np.full(self._partitions.count, -1, np.int32)

    def _choose(self, block: Array, metric: Metric) -> Array:
        count, open_rows = len(metric.centers), np.arange(len(block))
        winners = np.empty(len(block), np.int32)
        if type(self._rule) is RandomTieBreak and count > 1:  # it need see only the tied rows
            nearest, losses = run_job(neighbours_job(metric, 2), block)
            winners[:], open_rows = nearest[:, 0], np.flatnonzero(losses[:, 0] == losses[:, 1])
        if len(open_rows):
            order, losses = run_job(neighbours_job(metric, count), block[open_rows])
            costs = np.empty_like(losses)
            np.put_along_axis(costs, order, losses if metric.tilted else losses / 2, axis=1)
            chosen = np.asarray(self._rule(costs, self._rng))
            fits = chosen.shape == open_rows.shape and chosen.dtype.kind in "iu"
            if not (fits and 0 <= chosen.min() <= chosen.max() < count):
                raise ValueError(
                    f"tie_break_rule must give each row a cluster from 0 to {count - 1}"
                )
            winners[open_rows] = chosen
        return winners

    def assign(self, metric: Metric, groups: Groups | None = None) -> int:
        partitions, (count, width) = self._partitions, metric.centers.shape
        self.tallies, step = zero_tallies(count, width), max(BLOCK_VALUES // (count + width), 1)
        before, self._assignments = self._assignments, np.empty_like(self._assignments)
        for at in range(0, partitions.count, step):
            positions = np.arange(at, min(at + step, partitions.count))
            block = apply_maps(partitions.take(positions), self._maps)
            self._assignments[positions] = new = self._choose(block, metric)
            active_backend().tally(block, np.full_like(new, -1), new, UNUSED, self.tallies)
        partitions.give("assignments", self._assignments.reshape(partitions.shape), np.asarray)
        self.empty = np.flatnonzero(self.tallies.scalars[ROWS] == 0)
        self.moved = int(np.count_nonzero(before != self._assignments))
        return self.moved


class RuledLloyd(ExpectileLloyd):
    """Follows the rules, and also stops once the mean loss changes by under `least_change`."""

    def __init__(
        self, *args: Any, tie_rule: Any, empty_rule: Any, rng: Any, least_change: float
    ) -> None:
        super().__init__(*args)
        self._empty_rule, self._rng = empty_rule, rng
        self._least_change, self._last_loss = least_change, np.inf
        if type(tie_rule) is not LowestIndexTieBreak:
            given = (self.partitions, self.coordinates.maps, self.metric)
            self.assigner = _RuledAssigner(*given, rule=tie_rule, rng=rng)

    def assign_and_refill(self) -> int:
        moved = self.assigner.assign(self.metric)
        if not len(self.assigner.empty):
            return moved
        rows, shape = self.partitions.as_matrix(), self.clusters.centers.shape
        assignments = self.partitions.assignments().reshape(-1).astype(np.intp)
        centers, indices = self._empty_rule(
            rows, assignments, *map(np.copy, self.clusters), self._rng
        )
        if np.shape(centers) != shape:
            raise ValueError(f"empty_cluster_rule must give centres of shape {shape}")
        name = "empty_cluster_rule's result"
        indices = self.coordinates.checked_indices(indices, shape, name)
        self.clusters = Clusters(real_array(centers, name), indices)
        return moved + self.assigner.assign(self.metric)

    def update(self, moved: int, tolerance: float) -> bool:
        before, self._last_loss = self._last_loss, self.objective()
        settled = abs(before - self._last_loss) < self._least_change
        return super().update(moved and not settled, tolerance) or settled
