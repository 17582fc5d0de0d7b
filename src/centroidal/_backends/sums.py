"""Records of per-cluster sums: a `(K, d)` vector part, and a line of `scalars` for each name."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# Lines of `Tallies.scalars`. A row's mass is its weight times its largest magnitude. The last two
# count all that ever left a cluster, which tells how much of its sums may have cancelled.
WEIGHT, MASS, ROWS, WEIGHT_LOST, MASS_LOST = range(5)
HELD, LOST = slice(WEIGHT, MASS + 1), slice(WEIGHT_LOST, MASS_LOST + 1)
# Lines of `ResidualSums.scalars` after WEIGHT: of |t|, |t|^2 and |t| <u, t>.
LENGTHS, SQUARES, TILTS = range(1, 4)


class Tallies(NamedTuple):
    """Sums over each cluster's rows, kept up to date as rows come and go."""

    vector: Floats  # weight * row
    scalars: Floats


class ResidualSums(NamedTuple):
    """Weighted sums over each cluster's residuals `t = row - centre`, with its index `u`."""

    vector: Floats  # |t| t, or under a tilted metric (1 + <u, t> / 2|t|) t
    scalars: Floats

    @property
    def weight(self) -> Floats:
        return self.scalars[WEIGHT, :]

    @property
    def lengths(self) -> Floats:
        return self.scalars[LENGTHS, :]

    @property
    def squares(self) -> Floats:
        return self.scalars[SQUARES, :]

    @property
    def tilts(self) -> Floats:
        return self.scalars[TILTS, :]


def zero_tallies(count: int, width: int) -> Tallies:
    return Tallies(np.zeros((count, width)), np.zeros((MASS_LOST + 1, count)))


def zero_residual_sums(count: int, width: int) -> ResidualSums:
    return ResidualSums(np.zeros((count, width)), np.zeros((TILTS + 1, count)))


def add_sums(total: Any, more: Any) -> None:
    for field, values in zip(total, more, strict=True):
        field += values  # noqa: PLW2901


def total_of(records: Sequence[Any]) -> Any:
    """Added in order. The first is left as it is, since Dask may hold it."""
    total = records[0]
    for more in records[1:]:
        total = type(total)(*map(np.add, total, more))
    return total


def over_clusters(field: Floats) -> Any:
    """The field's total, added in the order of the clusters."""
    return np.add.accumulate(field)[-1]
