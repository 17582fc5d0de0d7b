"""Reads the centres of other libraries' fitted k-means."""

from typing import Any

from .._rows.columns import column_notes


def fields_of_estimator(fitted: Any) -> dict[str, Any]:
    """The arguments of a Labeller that predicts as it does."""
    if getattr(fitted, "indices_", None) is not None:
        raise TypeError("an expectile fit does not label by distance; use assign_expectile")
    if hasattr(fitted, "cluster_centers_"):
        names = getattr(fitted, "feature_names_in_", ())
        return {"centers": fitted.cluster_centers_, "notes": column_notes(names)}
    if getattr(fitted, "centroids", None) is not None:
        return {"centers": fitted.centroids, "normalize": bool(fitted.cp.spherical)}
    if hasattr(fitted, "n_clusters") or hasattr(fitted, "centroids"):
        raise ValueError(f"this {type(fitted).__name__} has no centres; it must be fitted first")
    raise TypeError(
        f"expected a fitted KMeans, MiniBatchKMeans or faiss.Kmeans, not {type(fitted).__name__}"
    )
