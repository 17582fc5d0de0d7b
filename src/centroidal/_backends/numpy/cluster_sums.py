"""Per-cluster sums, added in row order."""

import numpy as np

from ..metrics import Metric
from ..protocol import Array
from ..sums import MASS, MASS_LOST, ROWS, WEIGHT, WEIGHT_LOST, ResidualSums, Tallies
from .project import VALUES


def _add_vectors(sums: Array, clusters: Array, vectors: Array) -> None:
    # ufunc.at is fast on one axis only.
    places = clusters.astype(np.intp)[:, None] * sums.shape[1] + np.arange(sums.shape[1])
    np.add.at(sums.reshape(-1), places.ravel(), vectors.ravel())


@np.errstate(all="ignore")
def tally(block: Array, old: Array, new: Array, weights: Array, tallies: Tallies) -> int:
    movers = np.flatnonzero((old != new) & (weights > 0 if len(weights) else True))
    step = max(VALUES // block.shape[1], 1)
    for at in range(0, len(movers), step):
        moved = movers[at : at + step]
        # Each row leaves its old cluster, if it had one, then joins its new one.
        clusters = np.column_stack([old[moved], new[moved]])
        which, joins = np.nonzero(clusters >= 0)
        clusters, sign, rows = clusters[which, joins], 2.0 * joins - 1, block[moved[which]]
        weight = weights[moved[which]] if len(weights) else np.ones(len(which))
        mass = weight * np.abs(rows, dtype=np.float64).max(axis=1)
        _add_vectors(tallies.vector, clusters, (sign * weight)[:, None] * rows)
        np.add.at(tallies.scalars[ROWS], clusters, sign)
        np.add.at(tallies.scalars[WEIGHT], clusters, sign * weight)
        np.add.at(tallies.scalars[MASS], clusters, sign * mass)
        np.add.at(tallies.scalars[WEIGHT_LOST], clusters[sign < 0], weight[sign < 0])
        np.add.at(tallies.scalars[MASS_LOST], clusters[sign < 0], mass[sign < 0])
    return len(movers)


@np.errstate(all="ignore")
def add_residuals(
    block: Array, assignments: Array, weights: Array, metric: Metric, sums: ResidualSums
) -> int:
    (centers, indices), step = metric, max(VALUES // block.shape[1], 1)
    for at in range(0, len(block), step):
        kept = at + np.flatnonzero(assignments[at : at + step] != -1)
        clusters = assignments[kept]
        residuals = block[kept] - centers.take(clusters, axis=0, mode="clip")
        squares = (residuals * residuals).sum(axis=-1)
        if not (valid := (squares < np.inf) & (clusters >= 0) & (clusters < len(centers))).all():
            return int(kept[valid.argmin()])
        weight = weights[kept] if len(weights) else np.ones(len(kept))
        lengths = factors = np.sqrt(squares)
        if indices is not None:
            tilts = (residuals * indices[clusters]).sum(axis=-1)
            factors = np.where(lengths > 0, 1 + tilts / (2 * lengths), 0)
            np.add.at(sums.tilts, clusters, weight * lengths * tilts)
        _add_vectors(sums.vector, clusters, (weight * factors)[:, None] * residuals)
        np.add.at(sums.weight, clusters, weight)
        np.add.at(sums.lengths, clusters, weight * lengths)
        np.add.at(sums.squares, clusters, weight * squares)
    return -1


@np.errstate(all="ignore")
def along_axes(block: Array, assignments: Array, points: Array, axes: Array, out: Array) -> None:
    step = max(VALUES // block.shape[1], 1)
    for at in range(0, len(block), step):
        span = slice(at, at + step)
        residuals = block[span] - points[assignments[span]]
        out[span] = (residuals * axes[assignments[span]]).sum(axis=-1)
