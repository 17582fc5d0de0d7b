"""Puts our estimators in scikit-learn's place, for code that imports them itself."""

from typing import Any

from sklearn import cluster

from .cluster import KMeans, MiniBatchKMeans

_replaced: dict[str, Any] = {}


def patch_sklearn() -> None:
    """Make `sklearn.cluster.KMeans` and `MiniBatchKMeans` ours, in this process.

    Call it before the imports that are to get them.
    """
    for ours in (KMeans, MiniBatchKMeans):
        _replaced.setdefault(ours.__name__, getattr(cluster, ours.__name__))
        setattr(cluster, ours.__name__, ours)


def unpatch_sklearn() -> None:
    """Undo `patch_sklearn`. Names that were imported meanwhile stay ours."""
    while _replaced:
        setattr(cluster, *_replaced.popitem())
