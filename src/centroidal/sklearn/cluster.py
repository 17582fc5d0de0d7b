"""scikit-learn's clusterers."""

import warnings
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
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from .._backends.protocol import Array
from .._clustering.api import assign_expectile, expectile_clustering, kmeans
from .._clustering.coordinates import coordinates_of_factor, factor_of
from .._clustering.fitting import ClusterResult
from .._clustering.geometries import expectile_loss
from .._labelling.calls import nearest, nearest_index, numpy_array
from .._labelling.distances import all_distances
from .._runtime.settings import whole_number
from ._validation import all_or_nothing, validated


def _float_like(*arrays: Any) -> Any:
    return np.float32 if all(array.dtype == np.float32 for array in arrays) else np.float64


def _weights(sample_weight: Any, count: int) -> Any:
    if sample_weight is None or np.isscalar(sample_weight):
        return None if sample_weight is None else np.full(count, sample_weight)
    return numpy_array(sample_weight, "sample_weight")


class _Clusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):  # type: ignore[misc]
    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> NDArray[np.int32]:
        """`fit` on `X`, `y` and `sample_weight`, and return `labels_`."""
        labels: NDArray[np.int32] = self.fit(X, y, sample_weight).labels_
        return labels

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """`fit` on `X`, `y` and `sample_weight`, then `transform` the same rows."""
        transformed: Array = self.fit(X, y, sample_weight).transform(X)
        return transformed

    def _best_fit(self, fit: Any, X: Any, sample_weight: Any, **options: Any) -> ClusterResult:
        count = whole_number(self.n_clusters, "n_clusters", 1)
        init = self.init
        rng = self.random_state
        if len(X) < count:
            raise ValueError(f"n_samples={len(X)} should be >= n_clusters={count}")
        if callable(init) or isinstance(init, str):
            rng = check_random_state(rng)
        several = callable(init) or (isinstance(init, str) and init == "random")
        starts = (
            (10 if several else 1)
            if self.n_init == "auto"
            else whole_number(self.n_init, "n_init", 1)
        )
        options |= {"max_iter": self.max_iter, "tol": self.tol, "random_state": rng}
        options["sample_weight"] = _weights(sample_weight, len(X))
        if callable(init):
            fits = (
                fit(X, count, init=init(X, count, random_state=rng), **options)
                for _ in range(starts)
            )
            result: ClusterResult = min(fits, key=lambda one: one.objective)
        else:
            result = fit(X, count, init=init, n_init=starts, **options)
        self.labels_ = result.assignments
        self.n_iter_ = result.n_iterations
        self._n_features_out = count
        if (found := np.count_nonzero(np.bincount(self.labels_))) < count:
            message = (
                f"Number of distinct clusters ({found}) found smaller than n_clusters ({count})."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=5)
        return result


class KMeans(_Clusterer):
    """`sklearn.cluster.KMeans`, with exact assignments and float64 sums.

    Parameters
    ----------
    n_clusters, init, n_init, max_iter, tol, random_state
        As in scikit-learn.
    verbose : int
        Show a progress bar.
    copy_x, algorithm
        Change nothing: X is never changed, and Elkan's method has Lloyd's result.

    Attributes
    ----------
    cluster_centers_, labels_, inertia_, n_iter_
        As in scikit-learn.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: Any = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit `(n, d)` rows `X` with `(n,)` `sample_weight`; `y` is ignored. Bad input raises."""
        if self.algorithm not in ("lloyd", "elkan"):
            raise ValueError(f'algorithm must be "lloyd" or "elkan", not {self.algorithm!r}')
        X = validated(self, X, reset=True)
        result = self._best_fit(kmeans, X, sample_weight, progress=bool(self.verbose))
        self.cluster_centers_ = result.centers.astype(_float_like(X))
        self.inertia_ = result.objective
        if X.dtype == np.float32:  # the centres were rounded, and labels_ must agree with predict
            winners, squares = nearest(X, self.cluster_centers_)
            self.labels_ = winners[:, 0].astype(np.int32)
            self.inertia_ = _total(squares[:, 0], sample_weight)
        return self

    def predict(self, X: Any) -> NDArray[np.int32]:
        """The cluster of each of the `(n, d)` rows `X`."""
        return nearest_index(validated(self, X), self.cluster_centers_, np.int32)

    def transform(self, X: Any) -> Array:
        """The `(n, n_clusters)` distances from rows `X` to the centres, right to rounding."""
        X = validated(self, X)
        return all_distances(X, self.cluster_centers_, _float_like(X, self.cluster_centers_))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of rows `X`, by `sample_weight`; `y` is ignored."""
        return -_total(nearest(validated(self, X), self.cluster_centers_)[1][:, 0], sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _total(values: Array, sample_weight: Any) -> float:
    weights = _weights(sample_weight, len(values))
    if weights is not None and weights.shape != values.shape:
        raise ValueError(f"sample_weight must have shape {values.shape}, not {weights.shape}")
    return float((values if weights is None else values * weights).sum())


class GeometricExpectileClustering(_Clusterer):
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
        options = {
            name: getattr(self, name) for name in ("index_radius", "index_strategy", "geometry")
        }
        result = self._best_fit(
            expectile_clustering, validated(self, X, reset=True), sample_weight, **options
        )
        self.cluster_centers_ = result.centers
        self.indices_ = result.indices
        self.objective_ = result.objective
        weights = np.bincount(
            self.labels_, _weights(sample_weight, len(self.labels_)), len(self.indices_)
        )
        self.weights_ = weights / weights.sum()
        return self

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
        return _total(likelihoods, sample_weight) / _total(np.ones(len(X)), sample_weight)
