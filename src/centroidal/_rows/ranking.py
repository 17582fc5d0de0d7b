"""The few least of many values, and the positions of equal ones."""

from itertools import pairwise

import numpy as np

from .._backends.protocol import Array


def least_positions(values: Array, count: int) -> Array:
    """Where the `count` least are, least first, ties by position. NaN is left out."""
    if not (count and len(values)):
        return np.empty(0, np.int64)
    rank = min(count, len(values)) - 1
    bound = np.fmin(np.partition(values, rank)[rank], np.inf)
    below, tied = np.flatnonzero(values < bound), np.flatnonzero(values == bound)
    return np.concatenate([below[values[below].argsort(kind="stable")], tied[: count - len(below)]])


def positions_by_value(values: Array, distinct: Array) -> list[Array]:
    """For each of the sorted `distinct` values, where it is. They must include all there are."""
    order = values.argsort(kind="stable")
    edges = [*values[order].searchsorted(distinct).tolist(), len(order)]
    return [order[a:b] for a, b in pairwise(edges)]
