"""Reads the centres of a fit, ours or another library's."""

from typing import Any

from .._clustering.coordinates import factor_of
from .._clustering.fitting import ClusterResult
from .._rows.columns import column_notes


def fields_of_estimator(fitted: Any) -> dict[str, Any]:
    """The arguments of a Labeller that predicts as it does."""
    if isinstance(fitted, ClusterResult):
        return {
            "centers": fitted.centers,
            "indices": fitted.indices if fitted.index_radius is not None else None,
            "normalize": fitted.metric == "cosine",
            "factor": factor_of(fitted.geometry, fitted.centers.shape[1]),
            "notes": {"index_radius": fitted.index_radius},
        }
    if hasattr(fitted, "cluster_centers_"):
        return {
            "centers": fitted.cluster_centers_,
            "indices": getattr(fitted, "indices_", None),
            "factor": factor_of(
                getattr(fitted, "geometry", None), fitted.cluster_centers_.shape[1]
            ),
            "notes": column_notes(getattr(fitted, "feature_names_in_", ())),
        }
    if getattr(fitted, "centroids", None) is not None:
        return {"centers": fitted.centroids, "normalize": bool(fitted.cp.spherical)}
    if hasattr(fitted, "n_clusters") or hasattr(fitted, "centroids"):
        raise ValueError(f"this {type(fitted).__name__} has no centres; it must be fitted first")
    raise TypeError(
        f"expected a ClusterResult, or a fitted KMeans, "
        f"MiniBatchKMeans or faiss.Kmeans, not {type(fitted).__name__}"
    )
