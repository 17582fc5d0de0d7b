"""Expectile clustering as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)

from .._backends.protocol import Array
from .._clustering.api import assign_expectile, expectile_clustering
from .._clustering.coordinates import coordinates_of_factor, factor_of
from .._clustering.geometries import expectile_loss
from .._runtime.arguments import whole_number
from ._fitting import best_fit, total, warn_of_empty_clusters, weights_of
from ._validation import all_or_nothing, validated


class GeometricExpectileClustering(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    ClusterMixin,  # type: ignore[misc]
    BaseEstimator,  # type: ignore[misc]
):
    """`expectile_clustering` as an estimator.

    Parameters
    ----------
    n_clusters, index_radius, index_strategy, geometry
        As for `expectile_clustering`.
    init, n_init, max_iter, tol, random_state
        As for `KMeans`.

    Attributes
    ----------
    cluster_centers_, indices_ : arrays of shape (n_clusters, d)
    weights_ : array of shape (n_clusters,)
        Each cluster's share of the rows.
    labels_, n_iter_
    objective_ : float
        The mean loss.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        index_radius: float = 0.5,
        *,
        index_strategy: Any = None,
        geometry: Any = None,
        init: Any = "k-means++",
        n_init: Any = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.index_radius = index_radius
        self.index_strategy = index_strategy
        self.geometry = geometry
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol, self.random_state = tol, random_state

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit `(n, d)` rows `X` with `(n,)` `sample_weight`; `y` is ignored. Bad input raises."""
        X, init = validated(self, X, reset=True), self.init
        if len(X) < (count := whole_number(self.n_clusters, "n_clusters", 1)):
            raise ValueError(f"n_samples={len(X)} should be >= n_clusters={count}")
        several = callable(init) or (isinstance(init, str) and init == "random")
        starts = (10 if several else 1) if self.n_init == "auto" else self.n_init
        names = ("index_radius", "index_strategy", "geometry", "max_iter", "tol", "random_state")
        options = {name: getattr(self, name) for name in names}
        options["sample_weight"] = weights_of(sample_weight, len(X))
        starts = whole_number(starts, "n_init", 1)
        result = best_fit(expectile_clustering, X, count, init, starts, **options)
        self.labels_, self.n_iter_ = result.assignments, result.n_iterations
        self._n_features_out = count
        warn_of_empty_clusters(self.labels_, count)
        self.cluster_centers_ = result.centers
        self.indices_ = result.indices
        self.objective_ = result.objective
        weights = np.bincount(
            self.labels_, weights_of(sample_weight, len(self.labels_)), len(self.indices_)
        )
        self.weights_ = weights / weights.sum()
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> NDArray[np.int32]:
        """`fit` on `X`, `y` and `sample_weight`, and return `labels_`."""
        return self.fit(X, y, sample_weight).labels_

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """`fit` on `X`, `y` and `sample_weight`, then `transform` the same rows."""
        return self.fit(X, y, sample_weight).transform(X)

    def predict(self, X: Any) -> NDArray[np.int32]:
        """The cluster of each of the `(n, d)` rows `X`."""
        X = validated(self, X)
        return assign_expectile(X, self.cluster_centers_, self.indices_, geometry=self.geometry)

    def transform(self, X: Any) -> Array:
        """The `(n, n_clusters)` losses of rows `X` in the clusters."""
        return self._losses(validated(self, X))

    def _losses(self, X: Array) -> Array:
        clusters = zip(self.cluster_centers_, self.indices_, strict=True)
        return np.column_stack(
            [expectile_loss(X - center, index, self.geometry) for center, index in clusters]
        )

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-likelihood of rows `X`, by `sample_weight`; `y` is ignored.

        Each cluster has a density in proportion to `exp(-loss / variance)`. Unlike the loss, which
        always falls as the radius grows, this can compare radii.
        """
        X, centers = validated(self, X), self.cluster_centers_
        width, factor = centers.shape[1], factor_of(self.geometry, centers.shape[1])
        variance = max(2 * self.objective_ / width, np.finfo(float).tiny)
        tilts = np.square(coordinates_of_factor(factor).to_euclidean(self.indices_)).sum(axis=1)
        # The mean of (1 + |u| cos)^(-d/2) over all directions, in closed form.
        root = np.sqrt(1 - tilts)
        constants = (width / 2 - 1) * np.log(2 / (1 + root)) - np.log(root)
        constants += width / 2 * np.log(2 * np.pi * variance)
        if factor is not None:
            constants -= np.log(factor if factor.ndim == 1 else np.diag(factor)).sum()
        step, likelihoods = max(2**20 // (len(centers) + width), 1), np.empty(len(X))
        for at in range(0, len(X), step):
            with np.errstate(over="ignore"):
                exponents = -self._losses(X[at : at + step]) / variance - constants
            likelihoods[at : at + step] = logsumexp(exponents, axis=1, b=self.weights_)
        return total(likelihoods, sample_weight) / total(np.ones(len(X)), sample_weight)
