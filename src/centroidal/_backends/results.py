"""A search's results in NumPy: their distances, and the rule that turns those into labels."""

import numpy as np

from .protocol import (
    DIAGNOSTICS,
    NEIGHBOURS,
    UNUSED,
    Array,
    Query,
    Results,
    is_outside,
    margin_and_gap,
)


def new_results(count: int, query: Query) -> Results:
    if query.kind == NEIGHBOURS:
        return Results(np.empty((count, query.k), np.int32), np.empty((count, query.k)))
    return Results(np.empty(count, np.int32), UNUSED)


def paired_squares(rows: Array, centers: Array) -> Array:
    """The definition, for each row and its own centre."""
    steps = np.subtract(rows, centers, dtype=np.float64)
    return np.asarray(np.square(steps, out=steps).sum(axis=-1))


def thresholds_of(query: Query, centers: Array) -> Array | float:
    """An invalid row may name any centre."""
    if len(query.thresholds):
        return query.thresholds.take(centers, mode="clip")
    return query.lambda_open


@np.errstate(all="ignore")
def write_results(query: Query, results: Results, winners: Array, least: Array) -> int:
    """From `(n, k)` centres and their distances. Returns the first invalid row, or -1."""
    valid = least[:, 0] < np.inf
    if query.kind == NEIGHBOURS:
        results.winners.reshape(winners.shape)[:] = winners
        results.values.reshape(least.shape)[:] = least
    else:
        thresholds = thresholds_of(query, winners[:, 0])
        kept = valid & ~is_outside(least[:, 0], thresholds)
        results.winners[:] = query.codes[np.where(kept, winners[:, 0], -1)]
    if query.kind == DIAGNOSTICS:
        s2 = least[:, 1] if query.k > 1 else np.inf
        margin, gap = margin_and_gap(least[:, 0], s2, thresholds, np.sqrt)
        results.values[:] = np.where(valid, margin, np.nan)
        results.gaps[:] = np.where(valid, gap, np.nan)
    return -1 if valid.all() else int(valid.argmin())
