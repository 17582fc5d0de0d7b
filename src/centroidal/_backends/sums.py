"""Records of per-cluster sums. `vector` is `(K, d)` and the other fields are `(K,)`."""

from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class Tallies(NamedTuple):
    """Sums over each cluster's rows, kept up to date as rows come and go."""

    vector: Floats  # weight * row
    rows: Floats
    weight: Floats
    mass: Floats  # weight * the row's largest magnitude
    weight_lost: Floats  # all that ever left, which tells how much may have cancelled
    mass_lost: Floats


class ResidualSums(NamedTuple):
    """Weighted sums over each cluster's residuals `t = row - centre`, with its index `u`."""

    vector: Floats  # |t| t, or under a tilted metric (1 + <u, t> / 2|t|) t
    weight: Floats
    lengths: Floats  # |t|
    squares: Floats  # |t|^2
    tilts: Floats  # |t| <u, t>


Sums = TypeVar("Sums", Tallies, ResidualSums)


def zero_sums(kind: type[Sums], count: int, width: int) -> Sums:
    return kind(np.zeros((count, width)), *np.zeros((len(kind._fields) - 1, count)))


def add_sums(total: Any, more: Any) -> None:
    for field, values in zip(total, more, strict=True):
        np.add(field, values, out=field)


def over_clusters(field: Floats) -> Any:
    """The field's total, added in the order of the clusters."""
    return np.add.accumulate(field)[-1]
