"""Subclasses of scikit-learn's k-means. Dense rows run on our engine, sparse ones on theirs."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn import cluster
from sklearn.base import TransformerMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import _check_sample_weight

from .._backends.protocol import Array
from .._clustering import mini_batch
from .._clustering.api import kmeans
from .._clustering.fitting import ClusterResult
from .._clustering.lloyd import Lloyd
from .._clustering.mini_batch import RunningMeans
from .._labelling.calls import nearest, nearest_index
from .._labelling.distances import all_distances
from .._rows.adapters import library_of
from .._rows.errors import InvalidRowError
from .._rows.rows import Rows, check_finite
from .._runtime.settings import active_threads
from ._fitting import best_fit, float_like, total, warn_of_empty_clusters, weights_of
from ._validation import all_or_nothing, validated

SEEDING_ITERATIONS = 2  # on a mini-batch fit's first sample, which they make much more of


def _is_sparse(X: Any) -> bool:
    """Scikit-learn counts a pandas frame whose columns are all sparse."""
    if type(X) is np.ndarray:
        return False
    return bool(issparse(X)) or (library_of(X) == "pandas" and hasattr(X, "sparse"))


class _OnOurEngine(TransformerMixin):  # type: ignore[misc]
    cluster_centers_: Array

    def _on_rows(self, call: Callable[..., Any], X: Any, *args: Any) -> Any:
        """The engine finds NaN and infinity for free; the error for them is scikit-learn's."""
        try:
            return call(X, *args)
        except InvalidRowError as error:
            try:
                check_array(X, estimator=self, input_name="X")
            except ValueError as theirs:
                raise ValueError(f"{theirs}\n{error}") from None
            raise

    def _begin_fit(self, X: Array) -> None:
        self._validate_params()
        # It would take the variance of real rows, which costs as much as several iterations.
        self._check_params_vs_input(np.broadcast_to(np.float32(0), (len(X), 1)))
        if not (callable(self.init) or isinstance(self.init, str)):
            self._checked_centers(X, self.init)
        self._n_threads, self._n_features_out = active_threads(), self.n_clusters

    def _checked_centers(self, X: Array, centers: Any) -> Any:
        self._validate_center_shape(X, check_array(centers))
        return centers

    def _best_fit(self, X: Array, starts: int, **options: Any) -> ClusterResult:
        def checked(X: Array, count: int, random_state: Any) -> Any:
            return self._checked_centers(X, self.init(X, count, random_state=random_state))

        init = checked if callable(self.init) else self.init
        return best_fit(kmeans, X, self.n_clusters, init, starts, **options)

    def _weights(self, X: Array, sample_weight: Any) -> Any:
        if sample_weight is None:
            return None
        return _check_sample_weight(weights_of(sample_weight, len(X)), X, dtype=np.float64)

    def _fit_weights(self, X: Array, sample_weight: Any) -> Any:
        weights = self._weights(X, sample_weight)
        if weights is not None and ((weights < 0).any() or not weights.any()):
            raise ValueError("sample_weight must not be negative, or zero for every row")
        return weights

    def _label(self, X: Array, sample_weight: Any) -> None:
        winners, squares = nearest(X, self.cluster_centers_)
        self.labels_ = winners[:, 0].astype(np.int32)
        self.inertia_ = total(squares[:, 0], sample_weight)

    def predict(self, X: Any) -> NDArray[np.int32]:
        """The cluster of each of the `(n, d)` rows `X`."""
        if _is_sparse(X):
            return np.asarray(super().predict(X))
        rows = validated(self, X)
        labels: Array = self._on_rows(nearest_index, rows, self.cluster_centers_, np.int32)
        return labels

    def transform(self, X: Any) -> Array:
        """The `(n, n_clusters)` distances from rows `X` to the centres, right to rounding."""
        if _is_sparse(X):
            return np.asarray(super().transform(X))
        X, centers = validated(self, X), self.cluster_centers_
        return np.asarray(self._on_rows(all_distances, X, centers, float_like(X, centers)))

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """`fit` on `X`, `y` and `sample_weight`, then `transform` the same rows."""
        return self.fit(X, y, sample_weight).transform(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of rows `X`, by `sample_weight`; `y` is ignored."""
        if _is_sparse(X):
            return float(super().score(X, y, sample_weight))
        X = validated(self, X)
        squares = self._on_rows(nearest, X, self.cluster_centers_)[1]
        return -total(squares[:, 0], self._weights(X, sample_weight))


class KMeans(_OnOurEngine, cluster.KMeans):  # type: ignore[misc]
    """`sklearn.cluster.KMeans`, with exact assignments and float64 sums for dense rows.

    Parameters
    ----------
    n_clusters, init, n_init, max_iter, tol, random_state
        As in scikit-learn.
    verbose : int
        Show a progress bar.
    copy_x, algorithm
        Change nothing for dense rows: X is never changed, and Elkan's method has Lloyd's result.

    Attributes
    ----------
    cluster_centers_, labels_, inertia_, n_iter_
        As in scikit-learn.
    """

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit `(n, d)` rows `X` with `(n,)` `sample_weight`; `y` is ignored. Bad input raises."""
        if _is_sparse(X):
            super().fit(X, y, sample_weight)
            return self
        self._begin_fit(X := validated(self, X, reset=True))
        self._on_rows(self._fit, X, self._fit_weights(X, sample_weight))
        warn_of_empty_clusters(self.labels_, self.n_clusters)
        return self

    def _fit(self, X: Array, weights: Any) -> None:
        options = {name: getattr(self, name) for name in ("max_iter", "tol", "random_state")}
        options |= {"sample_weight": weights, "progress": bool(self.verbose)}
        result = self._best_fit(X, self._n_init, **options)
        self.cluster_centers_ = result.centers.astype(float_like(X))
        self.labels_, self.inertia_ = result.assignments, result.objective
        self.n_iter_ = result.n_iterations
        if X.dtype == np.float32:  # the centres were rounded, and labels_ must agree with predict
            self._label(X, weights)


class MiniBatchKMeans(_OnOurEngine, cluster.MiniBatchKMeans):  # type: ignore[misc]
    """`sklearn.cluster.MiniBatchKMeans`, with exact assignments and float64 sums for dense rows.

    Parameters
    ----------
    n_clusters, init, n_init, init_size, batch_size, max_iter, tol, max_no_improvement
        As in scikit-learn.
    reassignment_ratio, compute_labels, verbose, random_state
        As in scikit-learn.

    Attributes
    ----------
    cluster_centers_, labels_, inertia_, n_iter_, n_steps_
        As in scikit-learn.
    """

    _counts: Array

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit `(n, d)` rows `X` with `(n,)` `sample_weight`; `y` is ignored. Bad input raises."""
        if _is_sparse(X):
            super().fit(X, y, sample_weight)
            return self
        self._begin_fit(X := validated(self, X, reset=True))
        self._on_rows(self._fit, X, self._fit_weights(X, sample_weight))
        return self

    @all_or_nothing
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take one step with `(n, d)` rows `X` and their `sample_weight`; `y` is ignored."""
        if _is_sparse(X):
            super().partial_fit(X, y, sample_weight)
            return self
        first = not hasattr(self, "cluster_centers_")
        X = validated(self, X, reset=first)
        if first:
            self._begin_fit(X)
        self._on_rows(self._partial_fit, X, self._fit_weights(X, sample_weight), first)
        return self

    def _partial_fit(self, X: Array, weights: Any, first: bool) -> None:
        if not hasattr(self, "_random_state"):
            self._random_state = check_random_state(self.random_state)
        if first:
            check_finite(Rows(X, "X"))
            self._seed(X, weights, 1, self._random_state)
        self._step(X, weights, self._random_state)
        self.n_steps_: int = getattr(self, "n_steps_", 0) + 1
        if self.compute_labels:
            self._label(X, weights)

    def _fit(self, X: Array, weights: Any) -> None:
        check_finite(Rows(X, "X"))  # batches may never draw a bad row
        rng, size = check_random_state(self.random_state), self._batch_size
        sample = self._seed(X, weights, self._n_init, rng)
        self._tol = self.tol and self.tol * float(sample.var(axis=0, dtype=np.float64).mean())
        self._ewa_inertia: Any = None
        self._ewa_inertia_min, self._no_improvement = None, 0
        running, steps = (
            None if weights is None else weights.cumsum(),
            self.max_iter * len(X) // size,
        )
        for step in range(steps):
            before = self.cluster_centers_
            inertia = self._step(
                X.take(_drawn(len(X), size, running, rng), axis=0), None, rng
            ).objective()
            shift = np.square(self.cluster_centers_ - before).sum() if self._tol else 0
            if self._mini_batch_convergence(step, steps, len(X), shift, inertia):
                break
        self.n_steps_, self.n_iter_ = step + 1, -(-(step + 1) * size // len(X))
        if self.compute_labels:
            self._label(X, weights)
        else:
            mean = inertia / size if self._ewa_inertia is None else self._ewa_inertia
            self.inertia_ = mean * (len(X) if running is None else running[-1])

    def _seed(self, X: Array, weights: Any, starts: int, rng: Any) -> Array:
        """Returns the sample that it used."""
        if self._init_size < len(X):
            running = None if weights is None else weights.cumsum()
            X, weights = X.take(_drawn(len(X), self._init_size, running, rng), axis=0), None
        centers = self.init
        if callable(centers) or isinstance(centers, str):
            options = {"max_iter": SEEDING_ITERATIONS, "sample_weight": weights, "tol": 0}
            centers = self._best_fit(X, starts, random_state=rng, **options).centers
        self.cluster_centers_ = np.array(centers, float_like(X), order="C")
        self._counts = np.zeros(self.n_clusters, float_like(X))
        self._n_since_last_reassign = 0
        return X

    def _step(self, batch: Array, weights: Any, rng: Any) -> Lloyd:
        """Returns the batch as it was assigned before the step."""
        moves = self._random_reassign() and self.reassignment_ratio
        dtype, centers = self.cluster_centers_.dtype, self.cluster_centers_.astype(np.float64)
        lloyd = mini_batch.assigned(centers, batch, weights)
        means = mini_batch.with_batch(RunningMeans(centers, self._counts), lloyd)
        if moves:
            means = mini_batch.with_starved_moved(
                means, lloyd, batch, weights, self.reassignment_ratio, rng
            )
        self.cluster_centers_, self._counts = (values.astype(dtype) for values in means)
        return lloyd


def _drawn(count: int, size: int, running: Array | None, rng: Any) -> Array:
    """Positions, with repeats, in proportion to the weights whose running sum is given."""
    marks = rng.random_sample(size) * np.nextafter(count if running is None else running[-1], 0)
    return np.asarray(marks if running is None else running.searchsorted(marks, "right"), np.intp)
