"""Calls that take their centres as an argument and prepare them anew each time."""

import math
from typing import Any, Literal, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from .._backends.metrics import Metric
from .._backends.protocol import Array, winners_query
from .._clustering.coordinates import MetricName, coordinates_of_metric
from .._rows.adapters import in_memory
from .._rows.checks import checked_centers
from .._rows.columns import check_columns, column_names, notes_of_centers
from .._rows.driver import RowJob, run_job
from .._rows.mapped import apply_maps, mapped
from .._rows.rows import Rows
from .._rows.rows import check_finite as check_rows
from .._rows.searching import neighbours_job, search_job
from .._rows.sources import block_dtype
from .._rows.types import Diagnosed, Floats, Labels, RowsLike
from .._runtime.arguments import whole_number
from .._runtime.public import public_call
from .judges import judge_rule
from .rule import LabelOptions, OnInvalid, checked_rule, label_job


@overload
def label_rows(
    z: RowsLike,
    centers: RowsLike,
    lambda_open: float = math.inf,
    local_of_old: RowsLike | None = None,
    offset: int = 0,
    *,
    chunk: int | None = None,
    diagnostics: Literal[False] = False,
    on_invalid: OnInvalid = ...,
    out: Any = ...,
    progress: bool = ...,
) -> Labels: ...
@overload
def label_rows(
    z: RowsLike,
    centers: RowsLike,
    lambda_open: float = math.inf,
    local_of_old: RowsLike | None = None,
    offset: int = 0,
    *,
    chunk: int | None = None,
    diagnostics: Literal[True],
    on_invalid: OnInvalid = ...,
    out: Any = ...,
    progress: bool = ...,
) -> Diagnosed: ...
@overload
def label_rows(
    z: RowsLike,
    centers: RowsLike,
    lambda_open: float = math.inf,
    local_of_old: RowsLike | None = None,
    offset: int = 0,
    *,
    chunk: int | None = None,
    diagnostics: bool,
    on_invalid: OnInvalid = ...,
    out: Any = ...,
    progress: bool = ...,
) -> Labels | Diagnosed: ...
@public_call
def label_rows(
    z: RowsLike,
    centers: RowsLike,
    lambda_open: float = math.inf,
    local_of_old: RowsLike | None = None,
    offset: int = 0,
    *,
    chunk: int | None = None,
    diagnostics: bool = False,
    on_invalid: OnInvalid = "raise",
    out: Any = None,
    progress: bool = False,
) -> Any:
    """Label rows by their nearest centre, with the float64 definition's bits.

    To label several times by the same centres, a `Labeller` prepares them only once.

    Parameters
    ----------
    z : rows of shape (..., d)
        An array in memory or on disk, a frame, a tensor or a Dask array.
    centers : array of shape (K, d)
    lambda_open : float
        A row whose least squared distance exceeds it is labelled -1.
    local_of_old : permutation of range(K), optional
    offset : int
        Centre `i` has the label `local_of_old[i] + offset`.
    chunk : int, optional
        A hint that changes nothing: blocks are sized to the cache and the threads.
    diagnostics, on_invalid, out, progress
        As for `Labeller.label`.

    Returns
    -------
    labels : integer array of shape (...)
    q_margin, gap : float64 arrays of shape (...)
        Only with `diagnostics`.

    Raises
    ------
    ValueError
        For a bad shape or value, or a row with NaN or infinity, which it names.
    TypeError
        If an array does not hold real numbers.
    OverflowError
        If the largest label does not fit in int64.
    """
    if chunk is not None:
        whole_number(chunk, "chunk", 1)
    matrix = checked_centers(centers)
    rule = checked_rule(len(matrix), lambda_open, local_of_old, offset)
    results = run_job(
        _matching(label_job(Metric(matrix), rule, diagnostics, on_invalid), centers),
        z,
        out,
        progress,
    )
    return tuple(results) if diagnostics else results[0]


def _matching(job: RowJob, centers: Any) -> RowJob:
    """A frame of rows must have the columns of a frame of centres."""
    if type(centers) is not np.ndarray:
        job.columns = notes_of_centers(centers)
    return job


@public_call
def nearest_index(rows: Any, centers: Any, dtype: Any) -> Array:
    """Each row's nearest centre, as int32 or int64."""
    matrix = checked_centers(centers)
    job = search_job(Metric(matrix), winners_query(len(matrix)), (dtype,))
    winners: Array = run_job(_matching(job, centers), rows)[0]
    return winners


@overload
def label_from_judge(
    judge: Any,
    z: RowsLike,
    element: str,
    *,
    chunk: int | None = None,
    diagnostics: Literal[False] = False,
    **options: Unpack[LabelOptions],
) -> Labels: ...
@overload
def label_from_judge(
    judge: Any,
    z: RowsLike,
    element: str,
    *,
    chunk: int | None = None,
    diagnostics: Literal[True],
    **options: Unpack[LabelOptions],
) -> Diagnosed: ...
@overload
def label_from_judge(
    judge: Any,
    z: RowsLike,
    element: str,
    *,
    chunk: int | None = None,
    diagnostics: bool,
    **options: Unpack[LabelOptions],
) -> Labels | Diagnosed: ...
def label_from_judge(
    judge: Any,
    z: RowsLike,
    element: str,
    *,
    chunk: int | None = None,
    diagnostics: bool = False,
    **options: Unpack[LabelOptions],
) -> Any:
    """`label_rows` with an Atom-HiFi judge's centres, threshold, order and offset.

    Parameters
    ----------
    judge : a judge from `load_judge`
    z : rows of shape (..., d)
        Already projected by the judge's operator.
    element : str
        Whose fit to use, such as "Cu".
    chunk, diagnostics, **options
        As for `label_rows`, and so are the results.

    Raises
    ------
    ValueError
        As `label_rows` does, and if the judge has no such fit or would label by another rule.
    """
    return label_rows(
        z, *judge_rule(judge, element), chunk=chunk, diagnostics=diagnostics, **options
    )


@public_call
def nearest(
    rows: RowsLike, centers: RowsLike, k: int = 1, *, metric: MetricName = "euclidean"
) -> tuple[NDArray[np.int64], Floats]:
    """Each row's `k` nearest centres, nearest first, with the float64 definition's bits.

    Parameters
    ----------
    rows : rows of shape (..., d)
    centers : array of shape (K, d)
    k : int
        From 1 to K. Ties go to the lowest index.
    metric : {"euclidean", "cosine"}
        "cosine" scales rows and centres to unit length, so a squared distance is `2 - 2 cos`.

    Returns
    -------
    indices : int64 array of shape (..., k)
    squared_distances : float64 array of shape (..., k)

    Raises
    ------
    ValueError
        For a bad shape or `k`, or an invalid row, which it names.
    TypeError
        If an array does not hold real numbers.
    """
    matrix, maps = checked_centers(centers), coordinates_of_metric(metric).of_rows
    k, scaled = whole_number(k, "k", 1, len(matrix)), apply_maps(matrix, maps)
    if maps and np.isnan(scaled[:, 0]).any():
        check_rows(mapped(Rows(matrix, "centers"), maps))
    job = neighbours_job(Metric(scaled), k)
    job.maps = maps
    indices, squares = run_job(_matching(job, centers), rows)
    return indices, squares


def numpy_array(data: Any, name: str) -> Array:
    """`data` in memory, in a dtype of NumPy's own, as the libraries that we stand in for expect."""
    array = in_memory(data, name)
    return array if array.dtype.isbuiltin != 2 else array.astype(block_dtype(array.dtype, name))


@public_call
def vq(
    obs: RowsLike, code_book: RowsLike, check_finite: bool = True
) -> tuple[Labels, NDArray[np.floating[Any]]]:
    """`scipy.cluster.vq.vq`: each observation's nearest code and its distance, in SciPy's dtypes.

    Parameters
    ----------
    obs : array of shape (n, d) or (n,)
    code_book : array of shape (K, d) or (K,)
    check_finite : bool
        Changes nothing: the search finds NaN and infinity for free.

    Returns
    -------
    codes, distances : arrays of shape (n,)

    Raises
    ------
    ValueError
        For shapes that do not match, NaN or infinity.
    """
    if type(code_book) is not np.ndarray:
        check_columns(column_names(obs), notes_of_centers(code_book), "obs")
    obs, code_book = numpy_array(obs, "obs"), numpy_array(code_book, "code_book")
    if obs.ndim != code_book.ndim or obs.ndim not in (1, 2):
        raise ValueError(
            f"obs and code_book must both be 1-D or 2-D, not {obs.shape} and {code_book.shape}"
        )
    if obs.ndim == 1:
        obs, code_book = obs[:, None], code_book[:, None]
    centers, dtype = checked_centers(code_book), np.promote_types(obs.dtype, code_book.dtype)
    job = neighbours_job(Metric(centers), 1, np.int32 if dtype.kind == "f" else np.int64)
    codes, squares = run_job(job, obs)
    distances = np.sqrt(squares, out=squares).ravel()
    return codes.ravel(), distances.astype(dtype) if dtype == np.float32 else distances
