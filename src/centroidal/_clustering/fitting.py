"""The best of several starts, for k-means and expectiles, in memory, on disk or on Dask."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._backends.protocol import MAX_CENTERS
from .._rows.partitions import Partitions
from .._runtime.arguments import whole_number
from .._runtime.progress import progress_bar
from .._runtime.repayment import counted
from .._runtime.settings import expect_search
from .coordinates import Coordinates
from .options import Options, checked_options
from .samples import Sample
from .sampling import random_source
from .start import Start
from .strategies import BoundStrategy

LEAST_PASSES = 3  # over all rows, that nearly any fit costs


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
        Iterations on all rows after any warm-up; at least 1.
    converged : bool
        False if `max_iter` ended the fit.
    metric, geometry, index_radius
        As the fit was given them; the radius is None for k-means.
    """

    assignments: NDArray[np.int32]
    centers: NDArray[np.float64]
    indices: NDArray[np.float64]
    objective: float
    n_iterations: int
    converged: bool
    metric: str = "euclidean"
    geometry: Any = None
    index_radius: float | None = None


def fit(
    partitions: Partitions,
    n_clusters: int,
    coordinates: Coordinates,
    options: Options,
    strategy: BoundStrategy | None = None,
) -> ClusterResult:
    """The best of the starts: k-means, or with a strategy expectile clustering."""
    count, options = (
        whole_number(n_clusters, "n_clusters", 1, MAX_CENTERS),
        checked_options(options),
    )
    if count > partitions.count:
        raise ValueError(f"n_clusters={count} is more than the {partitions.count} rows")
    # A generator takes as long to seed as a small iteration.
    draws = isinstance(options.init, str) or options.effort or (strategy and strategy.may_draw)
    rng = random_source(options.random_state) if draws else None
    starts = options.n_init if rng else 1  # nothing random: every start would be the same
    with (
        progress_bar(options.progress, starts * options.max_iter, "iterations") as advance,
        np.errstate(all="ignore"),  # sums are checked where they are used
        counted("fits"),
    ):
        expect_search(LEAST_PASSES * starts * partitions.count, count, partitions.width)
        whole, results = Sample(partitions, coordinates), list[ClusterResult]()
        for _ in range(starts):
            start = Start(whole, count, options, strategy, rng, advance)
            (centers, indices), objective, converged = start.fit()
            if advance:
                advance(options.max_iter - start.iterations)
            if not results or objective < results[0].objective:
                assignments = partitions.assignments()
                results = [
                    ClusterResult(
                        assignments, centers, indices, objective, start.iterations, converged
                    )
                ]
    return results[0]
