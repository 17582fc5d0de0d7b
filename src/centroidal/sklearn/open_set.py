"""A nearest-centroid classifier that can answer "none of these"."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import column_or_1d

from .._backends.metrics import Metric
from .._backends.protocol import Array
from .._clustering.api import kmeans
from .._clustering.residuals import residual_sums
from .._labelling.calibration import rows_needed, threshold_at
from .._labelling.calls import nearest
from .._labelling.labeller import Labeller
from .._labelling.training import held_out_count
from .._rows.columns import column_notes, refuse_keys
from .._rows.errors import drawn_from
from .._rows.partitions import Partitions
from .._rows.rows import Rows, check_finite
from .._rows.types import Floats
from .._runtime.settings import whole_number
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
        The share of fresh rows from the same source to keep.
    random_state : int or RandomState, optional

    Attributes
    ----------
    labeller_ : Labeller
        Its labels index `classes_`.
    classes_, cluster_centers_, lambda_open_
    """

    def __init__(
        self, n_clusters: int | None = None, *, coverage: float = 0.99, random_state: Any = None
    ) -> None:
        self.n_clusters = n_clusters
        self.coverage = coverage
        self.random_state = random_state

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit centres to `(n, d)` rows `X` and classes `y`, and set the threshold on held-out rows.

        With too few rows for the coverage it warns, and uses the highest that they support. Bad
        rows, no more rows than centres, and a class called -1 are a `ValueError`.
        """
        refuse_keys(X, "X")
        X, rng = validated(self, X, reset=True), check_random_state(self.random_state)
        groups = self._set_classes(y, len(X))
        count = len(self.classes_)
        if len(X) <= count:
            raise ValueError(f"n_samples={len(X)} should be > n_clusters={count}, to calibrate")

        def centers_without(held: Array) -> Array:
            if groups is None:
                return kmeans(np.delete(X, held, axis=0), count, n_init=5, random_state=rng).centers
            return _class_means(X, groups, held, count)

        # One row stays for each centre.
        kept = np.arange(count) if groups is None else np.unique(groups, return_index=True)[1]
        spare = np.delete(np.arange(len(X)), kept)
        if len(spare) < rows_needed(self.coverage):
            check_finite(Rows(X, "X"))
            model = _cross_calibrated(X, rng.permutation(spare), centers_without)
            message = (
                f"{len(X)} rows are too few for coverage {self.coverage}; the threshold is for "
                f"coverage {model.notes['coverage']:.6g}, the highest that they support"
            )
            warnings.warn(message, UserWarning, stacklevel=4)
        elif groups is None:
            model = Labeller.fit(X, count, coverage=self.coverage, random_state=rng)
        else:
            size = held_out_count(len(X), X.shape[1], count, self.coverage)
            held = rng.choice(spare, size, replace=False)
            model = Labeller(centers_without(held))
            with drawn_from("X", (len(X),), held):
                model = model.calibrate(X[held], self.coverage)
        self.labeller_ = model.with_notes(**column_notes(getattr(self, "feature_names_in_", ())))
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
        return self.fit(X, y).predict(X)

    def decision_function(self, X: Any) -> Floats:
        """Minus `q_margin` for rows `X`: negative exactly where `predict` gives -1."""
        X = validated(self, X)
        return -self.labeller_.label(X, diagnostics=True)[1]


def _class_means(X: Any, groups: Array, held: Array, count: int) -> Array:
    partitions, zeros, assignments = (
        Partitions(X, "X"),
        np.zeros((count, X.shape[1])),
        groups.copy(),
    )
    assignments[held] = -1
    partitions.give("assignments", assignments, lambda values: values.astype(np.int32))
    sums = residual_sums(partitions, (), Metric(zeros, zeros))  # about zero, untilted: plain sums
    return sums.vector / sums.weight[:, None]


def _cross_calibrated(X: Any, spare: Array, centers_without: Callable[[Array], Array]) -> Labeller:
    """Centres from all rows, and the greatest distance of a spare row from a fit without it.

    Holding all of the spare rows out at once would leave one row to a centre.
    """
    folds = np.array_split(spare, min(FOLDS, len(spare)))
    greatest = max(nearest(X[fold], centers_without(fold))[1].max() for fold in folds)
    notes = {"coverage": len(spare) / (len(spare) + 1), "calibration_rows": len(spare)}
    return Labeller(centers_without(spare[:0]), threshold_at(greatest), notes=notes)
