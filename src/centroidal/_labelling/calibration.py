"""The split-conformal threshold."""

import math
from fractions import Fraction
from numbers import Real

import numpy as np

from .._backends.protocol import Array


def _exact(coverage: float) -> Fraction:
    if not isinstance(coverage, Real) or not 0 < coverage <= 1:
        raise ValueError(
            f"coverage must lie between 0 and 1, or be 1 for no threshold, not {coverage!r}"
        )
    return Fraction(str(coverage))  # 0.99 as typed: its float would ask for one row more or less


def rows_needed(coverage: float) -> int:
    return 0 if _exact(coverage) == 1 else math.ceil(_exact(coverage) / (1 - _exact(coverage)))


def scaled_scores(winners: Array, s1: Array, scales: Array | None) -> Array:
    """For each row, the least `lambda_open` that keeps it."""
    if scales is None:
        return s1
    scores = s1 / scales[winners]
    return np.where(scores * scales[winners] < s1, np.nextafter(scores, np.inf), scores)


def conformal_threshold(s1: Array, coverage: float) -> float:
    """The `ceil((n + 1) * coverage)`-th least squared distance. Reorders `s1`."""
    rank = math.ceil((len(s1) + 1) * _exact(coverage))
    if rank > len(s1):
        raise ValueError(
            f"coverage {coverage} needs at least {rows_needed(coverage):,} calibration rows, "
            f"but there are {len(s1):,}"
        )
    s1.partition(rank - 1)
    return threshold_at(s1[rank - 1])


def threshold_at(distance: float) -> float:
    """A threshold must be positive."""
    return max(float(distance), math.ulp(0))
