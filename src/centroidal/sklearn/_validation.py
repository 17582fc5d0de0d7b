"""What every estimator does with its input."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from .._labelling.calls import numpy_array
from .._rows.adapters import library_of
from .._rows.adapters.cells import holds_vectors
from .._runtime.public import public_call

Fit = TypeVar("Fit", bound=Callable[..., Any])


def all_or_nothing(fit: Fit) -> Fit:
    """A fit that fails leaves the estimator as it was."""

    @functools.wraps(fit)
    def guarded(self: Any, *args: Any, **options: Any) -> Any:
        before = dict(vars(self))
        try:
            return fit(self, *args, **options)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Fit, public_call(guarded))


def validated(estimator: Any, X: Any, *, reset: bool = False) -> Any:
    """Scikit-learn's checks, but for finiteness, which the engine gets for free."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.char in "efd" and X.size:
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
    foreign = isinstance(X, np.ndarray) and (X.dtype.isbuiltin == 2 or holds_vectors(X))
    if foreign or library_of(X) == "torch":  # scikit-learn cannot convert all of these
        X = numpy_array(X, "X")
    return validate_data(estimator, X, reset=reset, ensure_all_finite=False)
