"""`pca_operator` as a transformer."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin

from .._pca.operator import PCAPolicy, pca_operator
from .._pca.policy import as_policy
from .._rows.rows import Rows
from .._rows.types import Floats
from ._validation import all_or_nothing, validated


class PolicyPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Uncentred projection on principal axes.

    Parameters
    ----------
    policy : PCAPolicy or int, optional
        Or a number of axes; by default the broken-stick rule.

    Attributes
    ----------
    operator_ : PCAOperator
    components_ : array of shape (n_components_, n_features_in_)
    """

    def __init__(self, policy: PCAPolicy | int | None = None) -> None:
        self.policy = policy

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the axes of `(n, D)` rows `X`; `y` is ignored. Bad rows are a `ValueError`."""
        rows = validated(self, X, reset=True)
        policy = as_policy("auto" if self.policy is None else self.policy)
        if len(rows) < 2:
            raise ValueError("PCA needs at least 2 rows, but n_samples=1")
        self.operator_ = pca_operator(X if isinstance(X, np.memmap) else rows, policy)
        self.components_, self.n_components_ = self.operator_.embed_op.T, self.operator_.dim
        self._n_features_out = self.n_components_
        return self

    def transform(self, X: Any) -> Floats:
        """Project `(n, D)` rows `X`, giving `(n, n_components_)`. Bad rows are a `ValueError`."""
        X = validated(self, X)
        projected = self.operator_.project(X)
        if not np.isfinite(projected).all():
            Rows(X, "X").check(0, projected)
        return projected
