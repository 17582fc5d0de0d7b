"""The labelling rule in NumPy: from each row's nearest centres to what a query asks for."""

import numpy as np

from .protocol import DIAGNOSTICS, NEIGHBOURS, Array, Query, Results, is_outside, margin_and_gap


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
