"""Mini-batch k-means: each centre is the running mean of all the rows that it was ever given."""

from typing import Any, NamedTuple

import numpy as np

from .._backends.metrics import Metric
from .._backends.protocol import Array
from .._backends.sums import WEIGHT
from .._rows.partitions import Partitions
from .coordinates import Coordinates
from .lloyd import Clusters, Lloyd
from .residuals import check_sums


class RunningMeans(NamedTuple):
    centers: Array
    weights: Array  # of those rows


def assigned(centers: Array, batch: Array, weights: Array | None) -> Lloyd:
    """One that has given each row of the batch its centre."""
    partitions = Partitions(batch, "X")
    if weights is not None:
        partitions.give("sample_weight", weights, lambda values: values.astype(np.float64))
    lloyd = Lloyd(partitions, Coordinates(), Clusters(centers, centers[:0]))
    lloyd.assigner.assign(Metric(centers))
    return lloyd


def with_batch(means: RunningMeans, lloyd: Lloyd) -> RunningMeans:
    tallies = lloyd.assigner.tallies
    added = tallies.scalars[WEIGHT]
    weights = means.weights + added
    steps = tallies.vector - added[:, None] * means.centers
    steps /= np.where(added > 0, weights, 1)[:, None]
    check_sums(steps)
    return RunningMeans(means.centers + steps, weights)


def with_starved_moved(
    means: RunningMeans, lloyd: Lloyd, batch: Array, masses: Array | None, ratio: float, rng: Any
) -> RunningMeans:
    """Centres with under this `ratio` of the greatest weight go to rows of the batch.

    Rows are drawn by their `masses` and squared distance, as in k-means++; at most half are.
    """
    centers, weights = means
    starved = np.flatnonzero(weights < min(ratio, 1) * weights.max())
    if not len(starved):
        return means
    steps = batch - centers[lloyd.partitions.assignments()]
    costs = np.einsum("ij,ij->i", steps, steps) * (1 if masses is None else masses)
    count = min(len(batch) // 2, np.count_nonzero(costs))
    starved = starved[weights[starved].argsort(kind="stable")[:count]]
    with np.errstate(divide="ignore", over="ignore"):
        drawn = (rng.standard_exponential(len(costs)) / costs).argsort(kind="stable")
    centers, weights = centers.copy(), weights.copy()
    centers[starved] = batch[drawn[: len(starved)]]
    weights[starved] = np.delete(weights, starved).min()  # or they would be moved again at once
    return RunningMeans(centers, weights)
