"""The public clustering calls."""

from dataclasses import replace
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import NDArray

from .._backends.metrics import Metric
from .._backends.protocol import Array
from .._rows.checks import checked_centers, real_array
from .._rows.columns import notes_of_centers
from .._rows.dask_partitions import partitions_to_fit
from .._rows.driver import run_job
from .._rows.partitions import Partitions
from .._rows.searching import neighbours_job
from .._rows.types import Floats, RandomSeed, RowsLike
from .._runtime.public import public_call
from .coordinates import MetricName, coordinates_of_geometry, coordinates_of_metric
from .efforts import EffortName
from .fitting import ClusterResult, fit
from .geometries import Geometry
from .options import Options
from .strategies import BoundStrategy, Strategy


def _as_weights(values: Any) -> Array:
    weights = real_array(values, "sample_weight")
    if (weights < 0).any():
        raise ValueError("sample_weight must not be negative")
    return weights


def _weighted(X: Any, sample_weight: Any) -> Partitions:
    partitions = partitions_to_fit(X, "X", many_passes=True)
    if sample_weight is not None:
        partitions.give("sample_weight", sample_weight, _as_weights)
    return partitions


@public_call
def kmeans(
    X: RowsLike,
    n_clusters: int,
    *,
    effort: EffortName | None = None,
    init: str | RowsLike = "auto",
    n_init: int = 1,
    max_iter: int = 300,
    tol: float | None = None,
    sample_weight: RowsLike | None = None,
    metric: MetricName = "euclidean",
    random_state: RandomSeed = None,
    progress: bool = False,
) -> ClusterResult:
    """Fit k-means, with exact assignments and the same bits on any threads and back end.

    Parameters
    ----------
    X : rows of shape (..., d)
        An array in memory or on disk, a frame, a tensor or a Dask array.
    n_clusters : int
        At most the number of rows.
    effort : {"quick", "normal", "thorough"}, optional
        How much time to spend on a lower error. By default "normal", unless `init` is given: the
        fit is then plain Lloyd's algorithm on all rows.
    init : "auto", "k-means++", "random" or an array of shape (n_clusters, d)
        "auto" grows the centres by splitting clusters, on samples of the rows.
    n_init : int
        How many starts to take the best of.
    max_iter : int
        The most iterations, after any warm-up.
    tol : float, optional
        Iterate on all rows until the centres' summed squared shift is at most `tol` times the mean
        column variance; 0 runs until assignments stop changing. By default the effort decides when
        to stop, and plain Lloyd's algorithm takes 1e-4.
    sample_weight : array of shape (...), optional
        One weight, at least 0, for each row.
    metric : {"euclidean", "cosine"}
        "cosine" scales rows and centres to unit length.
    random_state : int, RandomState or Generator, optional
    progress : bool
        Show a bar on stderr.

    Returns
    -------
    ClusterResult

    Raises
    ------
    ValueError
        For a bad argument, a frame with an id column, or an invalid row, which it names.
    TypeError
        If `X` does not hold real numbers.
    """
    options = Options(effort, init, n_init, max_iter, tol, random_state, progress)
    result = fit(_weighted(X, sample_weight), n_clusters, coordinates_of_metric(metric), options)
    return replace(result, metric=metric)


@public_call
def expectile_clustering(
    X: RowsLike,
    n_clusters: int,
    index_radius: float = 0.5,
    *,
    index_strategy: Strategy | None = None,
    geometry: Geometry | None = None,
    effort: EffortName | None = None,
    init: str | RowsLike = "auto",
    n_init: int = 1,
    max_iter: int = 300,
    tol: float | None = None,
    sample_weight: RowsLike | None = None,
    random_state: RandomSeed = None,
    progress: bool = False,
) -> ClusterResult:
    """Fit k-means with a direction of skew, an index vector, for each cluster.

    Parameters
    ----------
    X : rows of shape (..., d)
    n_clusters : int
    index_radius : float
        The norm of the index vectors, at least 0 and under 1.
    index_strategy : IndexStrategy, optional
        How the indices start and change; by default best response. A built-in strategy that was
        given no geometry takes the fit's.
    geometry : HilbertGeometry, optional
        The inner product; by default Euclidean.
    effort, init, n_init, max_iter, tol, sample_weight, random_state, progress
        As for `kmeans`.

    Returns
    -------
    ClusterResult
        Its objective is the mean loss.

    Raises
    ------
    ValueError
        As `kmeans` does, and if the strategy gives a wrong shape or a norm of 1 or more.
    TypeError
        If the rows, the strategy or the geometry are not of a kind that works.
    """
    partitions = _weighted(X, sample_weight)
    coordinates = coordinates_of_geometry(geometry, partitions.width)
    strategy = BoundStrategy(index_strategy, index_radius, geometry, coordinates)
    options = Options(effort, init, n_init, max_iter, tol, random_state, progress)
    result = fit(partitions, n_clusters, coordinates, options, strategy)
    return replace(result, geometry=geometry, index_radius=strategy.radius)


@overload
def assign_expectile(
    X: RowsLike,
    centers: RowsLike,
    indices: RowsLike,
    *,
    geometry: Geometry | None = None,
    diagnostics: Literal[False] = False,
) -> NDArray[np.int32]: ...
@overload
def assign_expectile(
    X: RowsLike,
    centers: RowsLike,
    indices: RowsLike,
    *,
    geometry: Geometry | None = None,
    diagnostics: Literal[True],
) -> tuple[NDArray[np.int32], Floats, Floats]: ...
@overload
def assign_expectile(
    X: RowsLike,
    centers: RowsLike,
    indices: RowsLike,
    *,
    geometry: Geometry | None = None,
    diagnostics: bool,
) -> NDArray[np.int32] | tuple[NDArray[np.int32], Floats, Floats]: ...
@public_call
def assign_expectile(
    X: RowsLike,
    centers: RowsLike,
    indices: RowsLike,
    *,
    geometry: Geometry | None = None,
    diagnostics: bool = False,
) -> Any:
    """Give each row its first cluster of least expectile loss, by the float64 definition.

    Parameters
    ----------
    X : rows of shape (..., d)
    centers, indices : arrays of shape (K, d)
        Each index has a norm under 1.
    geometry : HilbertGeometry, optional
        That of the fit; by default Euclidean.
    diagnostics : bool
        Also return the least loss, and the gap from it to the next.

    Returns
    -------
    assignments : int32 array of shape (...)
    loss, gap : float64 arrays of shape (...)
        Only with `diagnostics`. All are Dask arrays for Dask rows.

    Raises
    ------
    ValueError
        For shapes that do not match, an index that is too long, or a row with NaN or infinity.
    TypeError
        If an argument does not hold real numbers.
    """
    matrix = checked_centers(centers).astype(np.float64)
    coordinates = coordinates_of_geometry(geometry, matrix.shape[1])
    vectors = coordinates.checked_indices(indices, matrix.shape, "indices")
    metric = Metric(
        checked_centers(coordinates.to_euclidean(matrix)), coordinates.to_euclidean(vectors)
    )
    k = min(len(matrix), 2) if diagnostics else 1
    job = neighbours_job(metric, k, np.int32)
    job.maps, job.columns = coordinates.maps, notes_of_centers(centers)
    winners, losses = run_job(job, X)
    if not diagnostics:
        return winners[..., 0]
    least = losses[..., 0].copy()
    return winners[..., 0].copy(), least, (losses[..., 1] if k > 1 else np.inf) - least
