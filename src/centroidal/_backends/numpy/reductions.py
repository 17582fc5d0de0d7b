"""Per-cluster sums, added in row order."""

import numpy as np

from ..contract import Array
from .mapping import VALUES


def _add_in_order(sums: Array, clusters: Array, terms: Array) -> None:
    # ufunc.at is fast on one axis only.
    places = clusters.astype(np.intp)[:, None] * sums.shape[1] + np.arange(sums.shape[1])
    np.add.at(sums.reshape(-1), places.ravel(), terms.ravel())


@np.errstate(all="ignore")
def tally(block: Array, old: Array, new: Array, weights: Array, sums: Array) -> int:
    movers = np.flatnonzero((old != new) & (weights > 0 if len(weights) else True))
    step = max(VALUES // sums.shape[1], 1)
    for at in range(0, len(movers), step):
        moved = movers[at : at + step]
        rows = block[moved].astype(np.float64)
        weight = weights[moved] if len(weights) else np.ones(len(moved))
        mass, zero = weight * np.abs(rows).max(axis=1), np.zeros(len(moved))
        arriving = np.column_stack([weight[:, None] * rows, zero + 1, weight, mass, zero, zero])
        leaving = np.column_stack([-arriving[:, :-2], weight, mass])
        clusters = np.column_stack([old[moved], new[moved]])
        _add_in_order(
            sums, clusters[clusters >= 0], np.stack([leaving, arriving], 1)[clusters >= 0]
        )
    return len(movers)


@np.errstate(all="ignore")
def residual_sums(
    block: Array,
    assignments: Array,
    weights: Array,
    centers: Array,
    indices: Array | None,
    sums: Array,
) -> int:
    step = max(VALUES // sums.shape[1], 1)
    for at in range(0, len(block), step):
        kept = at + np.flatnonzero(assignments[at : at + step] != -1)
        clusters = assignments[kept]
        residuals = block[kept] - centers.take(clusters, axis=0, mode="clip")
        squares = (residuals * residuals).sum(axis=-1)
        if not (valid := (squares < np.inf) & (clusters >= 0) & (clusters < len(centers))).all():
            return int(kept[valid.argmin()])
        weight = weights[kept] if len(weights) else np.ones(len(kept))
        lengths = factors = np.sqrt(squares)
        tilts = np.zeros(len(kept))
        if indices is not None:
            tilts = (residuals * indices[clusters]).sum(axis=-1)
            factors = np.where(lengths > 0, 1 + tilts / (2 * lengths), 0)
        extras = [weight, weight * lengths, weight * squares, weight * lengths * tilts]
        _add_in_order(
            sums, clusters, np.column_stack([(weight * factors)[:, None] * residuals, *extras])
        )
    return -1
