"""What the clusterers share."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from .._backends.protocol import Array
from .._clustering.fitting import ClusterResult
from .._labelling.calls import numpy_array


def float_like(*arrays: Any) -> Any:
    return np.float32 if all(array.dtype == np.float32 for array in arrays) else np.float64


def weights_of(sample_weight: Any, count: int) -> Any:
    if sample_weight is None or np.isscalar(sample_weight):
        return None if sample_weight is None else np.full(count, sample_weight)
    return numpy_array(sample_weight, "sample_weight")


def total(values: Array, sample_weight: Any) -> float:
    weights = weights_of(sample_weight, len(values))
    if weights is not None and weights.shape != values.shape:
        raise ValueError(f"sample_weight must have shape {values.shape}, not {weights.shape}")
    return float((values if weights is None else values * weights).sum())


def best_fit(
    fit: Callable[..., ClusterResult], X: Any, count: int, init: Any, n_init: int, **options: Any
) -> ClusterResult:
    """With scikit-learn's `init`, which may be a callable, and its `random_state`."""
    if callable(init) or isinstance(init, str):
        options["random_state"] = check_random_state(options["random_state"])
    if not callable(init):
        return fit(X, count, init=init, n_init=n_init, **options)
    starts = (init(X, count, random_state=options["random_state"]) for _ in range(n_init))
    fits = (fit(X, count, init=start, **options) for start in starts)
    return min(fits, key=lambda one: one.objective)


def warn_of_empty_clusters(labels: Array, count: int) -> None:
    if (found := np.count_nonzero(np.bincount(labels))) < count:
        # Programs filter warnings by their text, so it is that of scikit-learn.
        warnings.warn(
            f"Number of distinct clusters ({found}) found smaller than n_clusters ({count}). "
            "Possibly due to duplicate points in X.",
            ConvergenceWarning,
            stacklevel=5,
        )
