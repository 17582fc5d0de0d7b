"""The public clustering calls."""

from typing import Any

import numpy as np

from .._backends.contract import Array
from .._rows.asking import Neighbours, checked_centers
from .._rows.parts import Parts, parts_of
from .fitting import ClusterResult, Indexing, Options, fit
from .geometries import real_array
from .spaces import Space, geometry_space, metric_space
from .strategies import BestResponseIndexStrategy, best_response, checked_radius


def _as_weights(values: Any) -> Array:
    weights = real_array(values, "sample_weight")
    if (weights < 0).any():
        raise ValueError("sample_weight must not be negative")
    return weights


def _weighted_parts(X: Any, sample_weight: Any) -> Parts:
    parts = parts_of(X, "X")
    if sample_weight is not None:
        parts.give("sample_weight", sample_weight, _as_weights)
    return parts


def kmeans(
    X: Any,
    n_clusters: int,
    *,
    init: Any = "k-means++",
    n_init: int = 1,
    max_iter: int = 300,
    tol: float = 1e-4,
    sample_weight: Any = None,
    metric: str = "euclidean",
    random_state: Any = None,
    progress: bool = False,
) -> ClusterResult:
    """Lloyd's algorithm on all of the `(..., d)` rows, with exact assignments.

    Parameters
    ----------
    init : "k-means++", "random" or a `(n_clusters, d)` array
    n_init : how many starts to take the best of
    tol : stop once the centres' squared shift is at most `tol` times the mean column variance;
        0 runs until assignments stop changing
    metric : "cosine" scales rows and centres to unit length
    random_state : None, an integer or a NumPy generator; one seed gives one result on any threads
    """
    options = Options(init, n_init, max_iter, tol, random_state, progress)
    return fit(_weighted_parts(X, sample_weight), n_clusters, metric_space(metric), options)


def expectile_clustering(
    X: Any,
    n_clusters: int,
    index_radius: float = 0.5,
    *,
    index_strategy: Any = None,
    geometry: Any = None,
    init: Any = "k-means++",
    n_init: int = 1,
    max_iter: int = 300,
    tol: float = 1e-4,
    sample_weight: Any = None,
    random_state: Any = None,
    progress: bool = False,
) -> ClusterResult:
    """K-means with a direction of skew for each cluster, of norm `index_radius`.

    `index_strategy` defaults to best response in `geometry`, which defaults to Euclidean.
    The other options are those of `kmeans`.
    """
    parts, radius = _weighted_parts(X, sample_weight), checked_radius(index_radius)
    space = geometry_space(geometry, parts.width)
    strategy = BestResponseIndexStrategy(geometry) if index_strategy is None else index_strategy
    if not (hasattr(strategy, "initialize") and hasattr(strategy, "update")):
        raise TypeError(
            f"index_strategy needs the methods initialize and update; {strategy!r} lacks them"
        )
    responds = type(strategy) is BestResponseIndexStrategy
    own = geometry_space(strategy.geometry, parts.width) if responds and index_strategy else space

    def checked(indices: Any) -> Array:
        return space.checked_indices(indices, (n_clusters, parts.width), "the strategy's result")

    def update(centers: Array, indices: Array) -> Array:
        if responds:  # the public method has no place for weights
            response = best_response(parts, own, centers, indices, radius)
            return response if own is space else checked(response)
        assignments = parts.collect("assignments").reshape(-1).copy()
        return checked(
            strategy.update(parts.as_matrix(), assignments, centers.copy(), indices.copy(), radius)
        )

    def initialize(rng: Any) -> Array:
        return checked(strategy.initialize(n_clusters, parts.width, radius, rng))

    indexing = Indexing(initialize, update, may_draw=not responds)
    options = Options(init, n_init, max_iter, tol, random_state, progress)
    return fit(parts, n_clusters, space, options, indexing)


def assign_expectile(
    X: Any, centers: Any, indices: Any, *, geometry: Any = None, diagnostics: bool = False
) -> Any:
    """Each row's first cluster of least loss, as int32, by the float64 definition.

    With `diagnostics`, returns `(assignments, least loss, gap to the next loss)`.
    """
    centers = checked_centers(centers).astype(np.float64)
    space: Space = geometry_space(geometry, centers.shape[1])
    indices = space.checked_indices(indices, centers.shape, "indices")
    k = min(len(centers), 2) if diagnostics else 1
    find = Neighbours(
        checked_centers(space.forward(centers)), k, space.forward(indices), space.maps, np.int32
    )
    winners, losses = find(X)
    if not diagnostics:
        return winners[..., 0]
    least = losses[..., 0].copy()
    return winners[..., 0].copy(), least, (losses[..., 1] if k > 1 else np.inf) - least
