"""A nearest-centroid classifier that can answer "none of these"."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import column_or_1d

from .._backends.protocol import Array
from .._clustering.options import Options
from .._labelling.calibration import rows_needed, threshold_at
from .._labelling.labeller import Labeller
from .._labelling.training import Training, train
from .._rows.columns import column_notes, refuse_keys
from .._rows.rows import Rows, check_finite
from .._rows.types import Floats
from .._runtime.arguments import whole_number
from ._validation import all_or_nothing, validated

FOLDS = 10  # for calibrating on few rows


class OpenSetNearestCentroid(BaseEstimator):  # type: ignore[misc]
    """Predicts the nearest centre, or -1 for a row that is far from all of them.

    Parameters
    ----------
    n_clusters : int, optional
        With it, the centres come from k-means and `y` is ignored. Without it they are the means of
        the classes in `y`, or 8 clusters if there is no `y`.
    coverage : float
        The share of fresh rows from the same source to keep; 1 rejects nothing.
    pca, metric, scales, residual, whiten, index_radius, geometry
        As for `Labeller.fit`.
    warm_start : bool
        Fitting again updates the clusters and keeps their ids.
    random_state : int or RandomState, optional

    Attributes
    ----------
    labeller_ : Labeller
        Its labels index `classes_`.
    labels_ : array of shape (n,)
        Of the fitted rows, with -1 for those outside; only when clustering.
    classes_, cluster_centers_, lambda_open_
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        coverage: float = 0.99,
        pca: Any = None,
        metric: str = "euclidean",
        scales: bool = True,
        residual: bool = True,
        whiten: bool = False,
        index_radius: float | None = None,
        geometry: Any = None,
        warm_start: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.coverage = coverage
        self.pca = pca
        self.metric = metric
        self.scales = scales
        self.residual = residual
        self.whiten = whiten
        self.index_radius = index_radius
        self.geometry = geometry
        self.warm_start = warm_start
        self.random_state = random_state

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit centres to `(n, d)` rows `X` and classes `y`, and set the threshold on held-out rows.

        With too few rows for the coverage it warns, and uses the highest that they support. Bad
        rows, no more rows than centres, and a class called -1 are a `ValueError`.
        """
        refuse_keys(X, "X")
        earlier = getattr(self, "labeller_", None) if self.warm_start else None
        X, rng = validated(self, X, reset=earlier is None), check_random_state(self.random_state)
        groups = self._set_classes(y, len(X))
        count = len(self.classes_)
        if len(X) < count + (self.coverage != 1):
            raise ValueError(f"n_samples={len(X)} should be > n_clusters={count}, to calibrate")
        if groups is not None and self.index_radius is not None:
            raise ValueError("index_radius needs n_clusters: the classes in y have plain means")
        shared = (
            "coverage",
            "pca",
            "metric",
            "scales",
            "residual",
            "whiten",
            "index_radius",
            "geometry",
        )
        training = Training(count, Options(random_state=rng), classes=groups)
        training = training._replace(**{name: getattr(self, name) for name in shared})
        if earlier is not None and groups is None:
            training = training._replace(earlier=earlier, geometry=None)
        if len(X) >= count + rows_needed(self.coverage):
            model = train(Labeller, X, training)
        else:
            check_finite(Rows(X, "X"))
            model = _cross_calibrated(X, training, rng)
            message = (
                f"{len(X)} rows are too few for coverage {self.coverage}; the threshold is for "
                f"coverage {model.notes['coverage']:.6g}, the highest that they support"
            )
            warnings.warn(message, UserWarning, stacklevel=4)
        self.labeller_: Labeller = model.with_notes(
            **column_notes(getattr(self, "feature_names_in_", ()))
        )
        self.__dict__.pop("labels_", None)
        if groups is None:
            self.labels_: Array = self.labeller_.label(X).astype(np.intp)
        return self

    def _set_classes(self, y: Any, rows: int) -> Array | None:
        """Returns each row's place in `classes_`, or None if the rows are to be clustered."""
        if self.n_clusters is not None or y is None:
            count = whole_number(8 if self.n_clusters is None else self.n_clusters, "n_clusters", 1)
            self.classes_ = np.arange(count)
            return None
        self.classes_, groups = np.unique(column_or_1d(y), return_inverse=True)
        if len(groups) != rows or -1 in self.classes_.tolist():
            raise ValueError(
                "y must have one class for each row, and none may be -1, which means outside"
            )
        return groups

    @property
    def cluster_centers_(self) -> Array:
        return self.labeller_.centers

    @property
    def lambda_open_(self) -> float:
        return self.labeller_.lambda_open

    def calibrate(self, X: Any, coverage: float | None = None) -> Self:
        """Set the threshold from `(n, d)` rows `X` not fitted, at `coverage` or its own."""
        X = validated(self, X)
        self.labeller_ = self.labeller_.calibrate(
            X, self.coverage if coverage is None else coverage
        )
        return self

    def predict(self, X: Any) -> Array:
        """The class of each of the `(n, d)` rows `X`, or -1."""
        X = validated(self, X)
        names = self.classes_ if self.classes_.dtype.kind in "if" else self.classes_.astype(object)
        return np.asarray(np.append(names, np.array(-1, names.dtype))[self.labeller_.label(X)])

    def fit_predict(self, X: Any, y: Any = None) -> Array:
        """`fit` on `X` and `y`, then `predict` for `X`."""
        self.fit(X, y)
        return self.labels_ if hasattr(self, "labels_") else self.predict(X)

    def decision_function(self, X: Any) -> Floats:
        """Minus `q_margin` for rows `X`: negative exactly where `predict` gives -1."""
        X = validated(self, X)
        return -self.labeller_.label(X, diagnostics=True)[1]


def _cross_calibrated(X: Any, training: Training, rng: np.random.RandomState) -> Labeller:
    """Centres from all rows, and the greatest distance of a spare row from a fit without it.

    Holding all of the spare rows out at once would leave one row to a centre.
    """
    classes, options = training.classes, training.options._replace(n_init=5)
    training = training._replace(coverage=1, scales=False, options=options)
    kept = (
        np.arange(training.n_clusters)
        if classes is None
        else np.unique(classes, return_index=True)[1]
    )
    spare, greatest = rng.permutation(np.delete(np.arange(len(X)), kept)), 0.0
    for fold in np.array_split(spare, min(FOLDS, len(spare))):
        rest = training._replace(classes=None if classes is None else np.delete(classes, fold))
        greatest = max(
            greatest, train(Labeller, np.delete(X, fold, axis=0), rest).nearest(X[fold])[1].max()
        )
    notes = {"coverage": len(spare) / (len(spare) + 1), "calibration_rows": len(spare)}
    model: Labeller = train(Labeller, X, training).with_notes(**notes)
    return model._copy(lambda_open=threshold_at(greatest), lambda_embedded=None)
