"""Calls that take their centres as an argument and prepare them anew each time."""

import math
from typing import Any

import numpy as np

from .._rows.asking import Neighbours, checked_centers
from .._rows.rows import InvalidRowError
from .._runtime.settings import whole_number
from .judges import judge_rule
from .labeller import OOD_HINT, Labeller, OnInvalid


def label_rows(
    z: Any,
    centers: Any,
    lambda_open: float = math.inf,
    local_of_old: Any = None,
    offset: int = 0,
    *,
    chunk: int | None = None,
    diagnostics: bool = False,
    on_invalid: OnInvalid = "raise",
    out: Any = None,
    progress: bool = False,
) -> Any:
    """Label `(..., d)` rows by the nearest of `(K, d)` centres, with the float64 definition's bits.

    The arguments and results are those of `Labeller` and `Labeller.label`. `chunk` is a hint
    that changes nothing: blocks are sized to the cache and the threads.
    """
    if chunk is not None:
        whole_number(chunk, "chunk", 1)
    labeller = Labeller._for_one_call(centers, lambda_open, local_of_old, offset)
    return labeller.label(
        z, diagnostics=diagnostics, on_invalid=on_invalid, out=out, progress=progress
    )


def nearest_index(rows: Any, centers: Any, dtype: np.dtype[Any]) -> Any:
    """Each row's nearest centre, as int32 or int64."""
    labeller = Labeller._for_one_call(centers, math.inf, None, 0, dtype)
    try:
        return labeller.label(rows)
    except InvalidRowError as error:  # these callers have no on_invalid
        raise error.because(error.args[2].removesuffix(OOD_HINT)) from None


def label_from_judge(
    judge: Any,
    z: Any,
    element: str,
    *,
    chunk: int | None = None,
    diagnostics: bool = False,
    **options: Any,
) -> Any:
    """`label_rows` on projected rows, with the judge's rule for `element`."""
    return label_rows(
        z, *judge_rule(judge, element), chunk=chunk, diagnostics=diagnostics, **options
    )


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
