"""The names of the geomexp package, on the exact engine. Its kernel variants are not here."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._clustering import fitting
from ._clustering.coordinates import coordinates_of_geometry
from ._clustering.geometries import (
    EuclideanGeometry,
    Geometry,
    GramGeometry,
    HilbertGeometry,
    WeightedEuclideanGeometry,
    expectile_loss,
)
from ._clustering.options import Options
from ._clustering.rules import (
    EmptyClusterRule,
    FarthestPointRule,
    LowestIndexTieBreak,
    RandomReinitRule,
    RandomTieBreak,
    RuledLloyd,
    TieBreakRule,
)
from ._clustering.sampling import random_source
from ._clustering.strategies import (
    BestResponseIndexStrategy,
    BoundStrategy,
    ClusterSpecificIndexStrategy,
    CustomIndexStrategy,
    GlobalIndexStrategy,
    IndexStrategy,
    Strategy,
    checked_radius,
)
from ._rows.adapters import in_memory
from ._rows.partitions import Partitions
from ._rows.rows import Rows, check_finite
from ._rows.types import Floats, RandomSeed, RowsLike
from ._runtime.arguments import at_least_zero, whole_number
from ._runtime.public import public_call

__all__ = [
    "BestResponseIndexStrategy",
    "ClusterResult",
    "ClusterSpecificIndexStrategy",
    "CustomIndexStrategy",
    "EmptyClusterRule",
    "EuclideanGeometry",
    "FarthestPointRule",
    "GeometricExpectileClustering",
    "GlobalIndexStrategy",
    "GramGeometry",
    "HilbertGeometry",
    "IndexStrategy",
    "KMeans",
    "LowestIndexTieBreak",
    "RandomReinitRule",
    "RandomTieBreak",
    "TieBreakRule",
    "WeightedEuclideanGeometry",
    "expectile_loss",
]

STARTS_IN_A_WARM_UP = 10  # it tries at least so many, on a sample, and goes on with the best


@dataclass
class ClusterResult:
    """A fit: its `assignments`, `centers`, `objective`, `n_iterations` and whether it `converged`.

    The `metadata` of an expectile fit holds its "indices".
    """

    assignments: NDArray[np.intp]
    centers: Floats
    objective: float
    n_iterations: int
    converged: bool
    metadata: dict[str, Any] = field(default_factory=dict)


class GeometricExpectileClustering:
    """geomexp's estimator. Unlike scikit-learn's, its `fit` returns the result.

    Parameters
    ----------
    n_clusters, index_radius, index_strategy, geometry, max_iter, random_state
        As for `expectile_clustering`.
    tie_break_rule : TieBreakRule, optional
        By default `LowestIndexTieBreak`.
    empty_cluster_rule : EmptyClusterRule, optional
        By default `RandomReinitRule`.
    n_init : int
        Starts to take the best of. With the default rules, one warm-up stands for ten.
    tol : float
        Stop once the objective changes by less.
    center_lr, center_steps
        Change nothing: the step that is taken needs no learning rate.
    """

    def __init__(
        self,
        n_clusters: int,
        index_radius: float = 0.5,
        index_strategy: Strategy | None = None,
        tie_break_rule: Any = None,
        empty_cluster_rule: Any = None,
        geometry: Geometry | None = None,
        n_init: int = 10,
        max_iter: int = 100,
        tol: float = 1e-7,
        center_lr: float = 0.1,
        center_steps: int = 50,
        random_state: RandomSeed = None,
    ) -> None:
        self.n_clusters = whole_number(n_clusters, "n_clusters", 1)
        self.index_radius, self.index_strategy = checked_radius(index_radius), index_strategy
        self.tie_break_rule = LowestIndexTieBreak() if tie_break_rule is None else tie_break_rule
        self.empty_cluster_rule = (
            RandomReinitRule() if empty_cluster_rule is None else empty_cluster_rule
        )
        if not (callable(self.tie_break_rule) and callable(self.empty_cluster_rule)):
            raise TypeError("tie_break_rule and empty_cluster_rule must be callable")
        at_least_zero(tol, "tol")
        self.geometry, self.tol, self.random_state = geometry, tol, random_state
        self.n_init = whole_number(n_init, "n_init", 1)
        self.max_iter = whole_number(max_iter, "max_iter", 1)
        self.center_lr, self.center_steps = center_lr, center_steps

    def fit(self, X: RowsLike) -> ClusterResult:
        """Cluster the `(n, d)` rows `X`. The objective is the mean loss."""
        return self._fit(in_memory(X, "X"), self.tol)

    @public_call
    def _fit(self, X: Any, tol: float) -> ClusterResult:
        if X.ndim != 2:
            raise ValueError(f"X must have shape (n, d), not {X.shape}")
        partitions, rng = Partitions(X, "X"), random_source(self.random_state)
        coordinates = coordinates_of_geometry(self.geometry, partitions.width)
        strategy = BoundStrategy(self.index_strategy, self.index_radius, self.geometry, coordinates)
        rules = {"tie_rule": self.tie_break_rule, "empty_rule": self.empty_cluster_rule}
        lloyd = partial(RuledLloyd, **rules, rng=rng, least_change=tol)
        options = Options(None, "auto", self.n_init, self.max_iter, 0, rng, False, lloyd)
        if tuple(map(type, rules.values())) == (LowestIndexTieBreak, RandomReinitRule):
            if not strategy.is_kmeans:
                options = options._replace(n_init=-(-self.n_init // STARTS_IN_A_WARM_UP))
        else:  # they are to decide from the first iteration on
            check_finite(Rows(X, "X"))
            options = options._replace(init="random")
        result = fitting.fit(partitions, self.n_clusters, coordinates, options, strategy)
        return ClusterResult(
            result.assignments.astype(np.intp),
            result.centers,
            result.objective,
            result.n_iterations,
            result.converged,
            {"indices": result.indices},
        )


class KMeans(GeometricExpectileClustering):
    """geomexp's k-means, whose objective is the sum of squared distances.

    `n_clusters`, `n_init`, `max_iter`, `tol` and `random_state` are as for its expectile estimator.
    """

    def __init__(
        self,
        n_clusters: int,
        n_init: int = 1,
        max_iter: int = 100,
        tol: float = 1e-4,
        random_state: RandomSeed = None,
    ) -> None:
        shared: dict[str, Any] = {"n_init": n_init, "max_iter": max_iter, "tol": tol}
        super().__init__(n_clusters, 0.0, random_state=random_state, **shared)

    def fit(self, X: RowsLike) -> ClusterResult:
        """Cluster the `(n, d)` rows `X`."""
        rows = in_memory(X, "X")
        to_sum = 2 * max(len(rows), 1)  # from the mean loss
        result = self._fit(rows, self.tol / to_sum)
        result.objective, result.metadata = result.objective * to_sum, {}
        return result
