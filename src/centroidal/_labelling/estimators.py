"""Reads the centres of other libraries' fitted k-means."""

from typing import Any


def centers_of_estimator(fitted: Any) -> tuple[Any, bool]:
    """The centres, and whether rows are compared by direction."""
    if getattr(fitted, "indices_", None) is not None:
        raise TypeError("an expectile fit does not label by distance; use assign_expectile")
    if hasattr(fitted, "cluster_centers_"):
        return fitted.cluster_centers_, False
    if getattr(fitted, "centroids", None) is not None:
        return fitted.centroids, bool(fitted.cp.spherical)
    if hasattr(fitted, "n_clusters") or hasattr(fitted, "centroids"):
        raise ValueError(f"this {type(fitted).__name__} has no centres; it must be fitted first")
    raise TypeError(
        f"expected a fitted KMeans, MiniBatchKMeans or faiss.Kmeans, not {type(fitted).__name__}"
    )
