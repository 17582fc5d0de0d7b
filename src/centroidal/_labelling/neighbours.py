"""The k nearest centres."""

from typing import Any

import numpy as np

from .._rows.asking import Neighbours, checked_centers
from .._runtime.settings import whole_number


def nearest(rows: Any, centers: Any, k: int = 1) -> tuple[Any, Any]:
    """Each row's `k` nearest centres, nearest first, ties by lowest index.

    `rows` is `(..., d)` and `centers` is `(K, d)`. Returns int64 indices and float64 squared
    distances, both `(..., k)`, with the bits of the float64 definition.
    """
    centers = checked_centers(centers)
    return Neighbours(centers, whole_number(k, "k", 1, len(centers)))(rows)


def vq(obs: Any, code_book: Any, check_finite: bool = True) -> tuple[Any, Any]:
    """`scipy.cluster.vq.vq`: each observation's nearest code and its distance, in SciPy's dtypes.

    The search finds NaN and infinity for free, so they are errors whatever `check_finite` says.
    """
    obs, code_book = np.asanyarray(obs), np.asanyarray(code_book)
    if obs.ndim != code_book.ndim or obs.ndim not in (1, 2):
        raise ValueError(
            f"obs and code_book must both be 1-D or 2-D, not {obs.shape} and {code_book.shape}"
        )
    if obs.ndim == 1:
        obs, code_book = obs[:, None], code_book[:, None]
    centers, dtype = checked_centers(code_book), np.promote_types(obs.dtype, code_book.dtype)
    codes, squares = Neighbours(centers, 1, dtype=np.int32 if dtype.kind == "f" else np.int64)(obs)
    distances = np.sqrt(squares, out=squares).ravel()
    return codes.ravel(), distances.astype(dtype) if dtype == np.float32 else distances
