"""scikit-learn's argmin functions, for Euclidean distance."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._labelling.calls import nearest, nearest_index
from .._rows.types import Floats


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
) -> NDArray[np.int64]:
    """For each row of X, the index of the nearest row of Y.

    Parameters
    ----------
    X, Y : arrays of shapes (n, d) and (K, d)
    axis : {1, 0}
        0 swaps them.
    metric : {"euclidean", "sqeuclidean"}
    metric_kwargs : dict, optional
        It may hold "squared".

    Returns
    -------
    int64 array of shape (n,)

    Raises
    ------
    ValueError
        For another metric, shapes that do not match, NaN or infinity.
    """
    rows, centers, _ = _argmin_arguments(X, Y, axis, metric, metric_kwargs)
    return nearest_index(rows, centers, np.int64)


def pairwise_distances_argmin_min(
    X: Any, Y: Any, *, axis: int = 1, metric: str = "euclidean", metric_kwargs: Any = None
) -> tuple[NDArray[np.int64], Floats]:
    """As `pairwise_distances_argmin`, with the float64 distances, also of shape `(n,)`.

    `X`, `Y`, `axis`, `metric`, `metric_kwargs` and the errors are the same.
    """
    rows, centers, squared = _argmin_arguments(X, Y, axis, metric, metric_kwargs)
    indices, squares = nearest(rows, centers)
    return indices[..., 0], (squares if squared else np.sqrt(squares, out=squares))[..., 0]
