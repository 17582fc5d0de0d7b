"""The split-conformal threshold."""

import math
from fractions import Fraction
from numbers import Real

from .._backends.protocol import Array


def _exact(coverage: float) -> Fraction:
    if not isinstance(coverage, Real) or not 0 < coverage < 1:
        raise ValueError(f"coverage must lie strictly between 0 and 1, not {coverage!r}")
    return Fraction(str(coverage))  # 0.99 as typed: its float would ask for one row more or less


def rows_needed(coverage: float) -> int:
    return math.ceil(_exact(coverage) / (1 - _exact(coverage)))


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
