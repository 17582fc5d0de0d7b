"""Reads the `pca` option of fits."""

from typing import Any

from .._runtime.arguments import whole_number
from .operator import PCAPolicy


def as_policy(pca: Any) -> PCAPolicy:
    """From a policy, "auto" or a number of axes."""
    if isinstance(pca, PCAPolicy):
        return pca
    if isinstance(pca, str) and pca == "auto":
        return PCAPolicy.native_auto()
    return PCAPolicy.fixed(whole_number(pca, 'pca, unless it is "auto" or a PCAPolicy,', 1))
