"""The one fitting loop, for k-means and expectiles, in memory, on disk or on Dask."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._backends.protocol import MAX_CENTERS, Array
from .._rows.checks import real_array
from .._rows.columns import check_columns, notes_of_centers
from .._rows.mapped import apply_maps
from .._rows.partitions import Partitions
from .._runtime.progress import progress_bar
from .._runtime.settings import whole_number
from .coordinates import Coordinates
from .expectile import ExpectileLloyd
from .lloyd import Clusters, Lloyd
from .sampling import random_source
from .seeding import kmeans_plus_plus, random_rows
from .strategies import BoundStrategy

SEEDINGS = {"k-means++": kmeans_plus_plus, "random": random_rows}


@dataclass(frozen=True, eq=False)
class ClusterResult:
    """A fit. The assignments and objective are exactly those of these centres and indices.

    Attributes
    ----------
    assignments : int32 array of shape (...)
        Each row's cluster; a Dask array for Dask rows.
    centers, indices : float64 arrays of shape (K, d)
        The indices are zeros for k-means.
    objective : float
        The inertia for k-means, and the mean loss for expectiles.
    n_iterations : int
        Iterations on all rows.
    converged : bool
        False if `max_iter` ended the fit.
    """

    assignments: NDArray[np.int32]
    centers: NDArray[np.float64]
    indices: NDArray[np.float64]
    objective: float
    n_iterations: int
    converged: bool


class Options(NamedTuple):
    init: Any = "k-means++"
    n_init: int = 1
    max_iter: int = 300
    tol: float = 1e-4
    random_state: Any = None
    progress: bool = False


def fit(
    partitions: Partitions,
    n_clusters: int,
    coordinates: Coordinates,
    options: Options,
    strategy: BoundStrategy | None = None,
) -> ClusterResult:
    """The best of the starts: k-means, or with a strategy expectile clustering."""
    count = whole_number(n_clusters, "n_clusters", 1, MAX_CENTERS)
    if count > partitions.count:
        raise ValueError(f"n_clusters={count} is more than the {partitions.count} rows")
    starts = whole_number(options.n_init, "n_init", 1)
    max_iter = whole_number(options.max_iter, "max_iter", 1)
    if not isinstance(options.tol, Real) or not 0 <= options.tol < math.inf:
        raise ValueError(f"tol must be a finite number, at least 0, not {options.tol!r}")
    seeded = isinstance(options.init, str)
    if seeded and options.init not in SEEDINGS:
        raise ValueError(f'init must be "k-means++", "random" or an array, not {options.init!r}')
    # A generator takes as long to seed as a small iteration.
    draws = seeded or (strategy and strategy.may_draw)
    rng = random_source(options.random_state) if draws else None

    def start() -> Lloyd:
        if seeded and rng:
            centers = SEEDINGS[options.init](partitions, coordinates, count, rng)
        else:
            centers = _given_centers(options.init, count, partitions, coordinates)
        if strategy is None:
            return Lloyd(partitions, coordinates, Clusters(centers, np.zeros_like(centers)))
        clusters = Clusters(centers, strategy.initialize(centers.shape, rng))
        return ExpectileLloyd(partitions, coordinates, clusters, strategy.update)

    starts = starts if rng else 1  # nothing random: every start would be the same
    with progress_bar(options.progress, starts * max_iter, "iterations") as advance:
        results = (iterate(start(), max_iter, options.tol, advance) for _ in range(starts))
        return min(results, key=lambda result: result.objective)


def _given_centers(
    init: Any, count: int, partitions: Partitions, coordinates: Coordinates
) -> Array:
    centers, shape = real_array(init, "init"), (count, partitions.width)
    if centers.shape != shape:
        raise ValueError(f"init must have shape {shape}, not {centers.shape}")
    check_columns(partitions.columns, notes_of_centers(init), partitions.name)
    centers = apply_maps(centers, coordinates.of_rows)
    if coordinates.spherical and np.isnan(centers).any():
        raise ValueError("init holds a row of zero length, which has no direction")
    return centers


@np.errstate(all="ignore")  # sums are checked where they are used
def iterate(
    lloyd: Lloyd, max_iter: int, tol: float, advance: Callable[[int], object] | None
) -> ClusterResult:
    tolerance, iteration, converged = -1.0, 0, False
    while iteration < max_iter and not converged:
        iteration += 1
        moved = lloyd.assign_and_refill()
        if tol and iteration == 1:
            tolerance = tol * lloyd.variance()
        assigned_to = lloyd.clusters
        converged = lloyd.update(moved, tolerance)
        if advance:
            advance(1)
    if not all(map(np.array_equal, assigned_to, lloyd.clusters)):
        lloyd.assigner.assign(lloyd.metric)  # no refill, which would move the centres again
    if advance:
        advance(max_iter - iteration)
    (centers, indices), assignments = lloyd.clusters, lloyd.partitions.assignments()
    return ClusterResult(assignments, centers, indices, lloyd.objective(), iteration, converged)
