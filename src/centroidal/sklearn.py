"""Drop-in scikit-learn estimators and functions, over the exact engine."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, Self, TypeVar, cast

import numpy as np

from ._backends.contract import TOTAL, Array
from ._clustering.api import assign_expectile, expectile_clustering, kmeans
from ._clustering.fitting import ClusterResult
from ._clustering.geometries import expectile_loss
from ._clustering.sums import residual_sums
from ._labelling.calibration import rows_needed
from ._labelling.calls import nearest, nearest_index
from ._labelling.distances import all_distances
from ._labelling.labeller import INT32, INT64, Labeller
from ._labelling.training import held_out_count
from ._pca.operator import pca_operator
from ._pca.policy import PCAPolicy, as_policy
from ._rows.parts import Parts
from ._rows.rows import Rows, drawn_from
from ._runtime.extras import missing_extra
from ._runtime.settings import whole_number

try:
    from sklearn.base import (
        BaseEstimator,
        ClassNamePrefixFeaturesOutMixin,
        ClusterMixin,
        TransformerMixin,
    )
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.utils import check_random_state
    from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data
except ImportError as error:
    raise missing_extra("scikit-learn 1.6 or later", "sklearn", error) from error

__all__ = [
    "GeometricExpectileClustering",
    "KMeans",
    "OpenSetNearestCentroid",
    "PolicyPCA",
    "pairwise_distances_argmin",
    "pairwise_distances_argmin_min",
]


Fit = TypeVar("Fit", bound=Callable[..., Any])


def _all_or_nothing(fit: Fit) -> Fit:
    """A fit that fails leaves the estimator as it was."""

    @functools.wraps(fit)
    def guarded(self: Any, *args: Any, **options: Any) -> Any:
        before = dict(vars(self))
        try:
            return fit(self, *args, **options)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Fit, guarded)


def _validated(estimator: Any, X: Any, *, reset: bool = False) -> Any:
    """Scikit-learn's checks, but for finiteness, which the engine gets for free."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind == "f" and X.size:
        known = vars(estimator)
        if "feature_names_in_" not in known and (
            reset or known.get("n_features_in_") == X.shape[1]
        ):
            estimator.n_features_in_ = X.shape[1]
            return X  # the checks would take longer than a small call
    if np.ma.isMaskedArray(X):
        raise TypeError("X is a masked array; fill it or drop the masked rows first")
    if not reset:
        check_is_fitted(estimator)
    return validate_data(estimator, X, reset=reset, ensure_all_finite=False)


def _float_like(*arrays: Any) -> Any:
    return np.float32 if all(array.dtype == np.float32 for array in arrays) else np.float64


def _weights(sample_weight: Any, count: int) -> Any:
    if sample_weight is None or np.isscalar(sample_weight):
        return None if sample_weight is None else np.full(count, sample_weight)
    return np.asarray(sample_weight)


class _Clusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):  # type: ignore[misc]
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
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return result


class KMeans(_Clusterer):
    """`sklearn.cluster.KMeans`, with exact assignments and float64 sums.

    `copy_x` and `algorithm` are accepted and change nothing: X is never changed, and Elkan's
    method has Lloyd's result. `verbose` shows a progress bar.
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

    @_all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        if self.algorithm not in ("lloyd", "elkan"):
            raise ValueError(f'algorithm must be "lloyd" or "elkan", not {self.algorithm!r}')
        X = _validated(self, X, reset=True)
        result = self._best_fit(kmeans, X, sample_weight, progress=bool(self.verbose))
        self.cluster_centers_ = result.centers.astype(_float_like(X))
        self.inertia_ = result.objective
        if X.dtype == np.float32:  # the centres were rounded, and labels_ must agree with predict
            winners, squares = nearest(X, self.cluster_centers_)
            self.labels_ = winners[:, 0].astype(np.int32)
            self.inertia_ = _total(squares[:, 0], sample_weight)
        return self

    def predict(self, X: Any) -> Any:
        return nearest_index(_validated(self, X), self.cluster_centers_, INT32)

    def transform(self, X: Any) -> Array:
        """Each row's distance to each centre."""
        X = _validated(self, X)
        return all_distances(X, self.cluster_centers_, _float_like(X, self.cluster_centers_))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of X."""
        return -_total(nearest(_validated(self, X), self.cluster_centers_)[1][:, 0], sample_weight)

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
    """`expectile_clustering` as an estimator. Beside `KMeans`'s attributes it has `indices_`,
    and `objective_`, the mean loss, in place of `inertia_`."""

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

    @_all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        options = {
            name: getattr(self, name) for name in ("index_radius", "index_strategy", "geometry")
        }
        result = self._best_fit(
            expectile_clustering, _validated(self, X, reset=True), sample_weight, **options
        )
        self.cluster_centers_ = result.centers
        self.indices_ = result.indices
        self.objective_ = result.objective
        return self

    def _assign(self, X: Any, diagnostics: bool) -> Any:
        X = _validated(self, X)
        return assign_expectile(
            X, self.cluster_centers_, self.indices_, geometry=self.geometry, diagnostics=diagnostics
        )

    def predict(self, X: Any) -> Any:
        return self._assign(X, False)

    def transform(self, X: Any) -> Array:
        """Each row's loss in each cluster."""
        X = _validated(self, X)
        clusters = zip(self.cluster_centers_, self.indices_, strict=True)
        return np.column_stack(
            [expectile_loss(X - center, index, self.geometry) for center, index in clusters]
        )

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the mean loss of X."""
        losses = self._assign(X, True)[1]
        return -_total(losses, sample_weight) / _total(np.ones(len(losses)), sample_weight)


class OpenSetNearestCentroid(BaseEstimator):  # type: ignore[misc]
    """Predicts the nearest centre, or -1 for a row that is far from all of them.

    With `n_clusters`, the centres come from k-means and `y` is ignored. Without it they are the
    means of the classes in `y`, or 8 clusters if there is no `y`. `fit` holds rows out to set the
    threshold at `coverage`; `calibrate` sets it anew. `labeller_` is the fitted `Labeller`.
    """

    def __init__(
        self, n_clusters: int | None = None, *, coverage: float = 0.99, random_state: Any = None
    ) -> None:
        self.n_clusters = n_clusters
        self.coverage = coverage
        self.random_state = random_state

    @_all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        X, rng = _validated(self, X, reset=True), check_random_state(self.random_state)
        supervised = self.n_clusters is None and y is not None
        if supervised:
            self.classes_, firsts, groups = np.unique(
                column_or_1d(y), return_index=True, return_inverse=True
            )
            if len(groups) != len(X) or -1 in self.classes_.tolist():
                raise ValueError(
                    "y must have one class for each row, and none may be -1, which means outside"
                )
        else:
            self.classes_ = np.arange(
                whole_number(8 if self.n_clusters is None else self.n_clusters, "n_clusters", 1)
            )
        count = len(self.classes_)
        if len(X) < count:
            raise ValueError(f"n_samples={len(X)} should be >= n_clusters={count}")
        enough = len(X) >= count + rows_needed(self.coverage)
        if supervised:
            spare = np.delete(np.arange(len(X)), firsts)
            held = rng.choice(
                spare,
                enough * held_out_count(len(X), X.shape[1], count, self.coverage),
                replace=False,
            )
            groups[held] = -1
            self.labeller_ = Labeller(_means(X, groups, count))
            if enough:
                with drawn_from("X", (len(X),), held):
                    self.labeller_ = self.labeller_.calibrate(X[held], self.coverage)
        elif enough:
            self.labeller_ = Labeller.fit(X, count, coverage=self.coverage, random_state=rng)
        else:
            self.labeller_ = Labeller(kmeans(X, count, random_state=rng).centers)
        if not enough:
            message = (
                f"{len(X)} rows are too few for coverage {self.coverage}: "
                "nothing is rejected until calibrate is called"
            )
            warnings.warn(message, UserWarning, stacklevel=3)
        return self

    @property
    def cluster_centers_(self) -> Array:
        return self.labeller_.centers

    @property
    def lambda_open_(self) -> float:
        return self.labeller_.lambda_open

    def calibrate(self, X: Any, coverage: float | None = None) -> Self:
        """Set the threshold from rows that were not fitted."""
        X = _validated(self, X)
        self.labeller_ = self.labeller_.calibrate(
            X, self.coverage if coverage is None else coverage
        )
        return self

    def predict(self, X: Any) -> Array:
        X = _validated(self, X)
        names = self.classes_ if self.classes_.dtype.kind in "if" else self.classes_.astype(object)
        return np.asarray(np.append(names, np.array(-1, names.dtype))[self.labeller_.label(X)])

    def fit_predict(self, X: Any, y: Any = None) -> Array:
        return self.fit(X, y).predict(X)

    def decision_function(self, X: Any) -> Any:
        """Minus `q_margin`: negative exactly where `predict` gives -1."""
        X = _validated(self, X)
        return -self.labeller_.label(X, diagnostics=True)[1]


def _means(X: Any, groups: Array, count: int) -> Array:
    parts, zeros = Parts(X, "X"), np.zeros((count, X.shape[1]))
    parts.give("assignments", groups, lambda values: values.astype(np.int32))
    sums = residual_sums(parts, (), zeros, zeros)  # about zero, with zero indices: plain sums
    return sums[:, :TOTAL] / sums[:, TOTAL, None]


class PolicyPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Uncentred projection on principal axes. `policy` is a `PCAPolicy`, a number of axes, or
    None for the broken-stick rule. `operator_` is the fitted `PCAOperator`."""

    def __init__(self, policy: PCAPolicy | int | None = None) -> None:
        self.policy = policy

    @_all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        rows = _validated(self, X, reset=True)
        policy = as_policy("auto" if self.policy is None else self.policy)
        if len(rows) < 2:
            raise ValueError("PCA needs at least 2 rows, but n_samples=1")
        self.operator_ = pca_operator(X if isinstance(X, np.memmap) else rows, policy)
        self.components_, self.n_components_ = self.operator_.embed_op.T, self.operator_.dim
        self._n_features_out = self.n_components_
        return self

    def transform(self, X: Any) -> Any:
        X = _validated(self, X)
        projected = self.operator_.project(X)
        if not np.isfinite(projected).all():
            raise Rows(X, "X").invalid(int(np.isfinite(projected).all(axis=1).argmin()))
        return projected


def _argmin_arguments(
    X: Any, Y: Any, axis: int, metric: str, metric_kwargs: Any
) -> tuple[Any, Any, bool]:
    options = dict(metric_kwargs or {})
    squared = bool(options.pop("squared", False)) or metric == "sqeuclidean"
    if metric not in ("euclidean", "l2", "sqeuclidean") or options:
        raise ValueError(
            'metric must be "euclidean" or "sqeuclidean", with no option but squared; '
            f"got {metric!r}, {options}"
        )
    if axis not in (0, 1):
        raise ValueError(f"axis must be 0 or 1, not {axis!r}")
    return (X, Y, squared) if axis else (Y, X, squared)


def pairwise_distances_argmin(
    X: Any, Y: Any, *, axis: int = 1, metric: str = "euclidean", metric_kwargs: Any = None
) -> Any:
    """For each row of X, the index of the nearest row of Y; the other way round with `axis=0`."""
    rows, centers, _ = _argmin_arguments(X, Y, axis, metric, metric_kwargs)
    return nearest_index(rows, centers, INT64)


def pairwise_distances_argmin_min(
    X: Any, Y: Any, *, axis: int = 1, metric: str = "euclidean", metric_kwargs: Any = None
) -> tuple[Any, Any]:
    """As `pairwise_distances_argmin`, with the float64 distances."""
    rows, centers, squared = _argmin_arguments(X, Y, axis, metric, metric_kwargs)
    indices, squares = (array[..., 0] for array in nearest(rows, centers))
    return indices, squares if squared else np.sqrt(squares, out=squares)
