"""Drop-in scikit-learn estimators and functions, over the exact engine."""

from .._runtime.extras import missing_extra

try:
    from .cluster import GeometricExpectileClustering, KMeans
except ImportError as error:
    raise missing_extra("scikit-learn 1.6 or later", "sklearn", error) from error
from .open_set import OpenSetNearestCentroid
from .pairwise import pairwise_distances_argmin, pairwise_distances_argmin_min
from .pca import PolicyPCA

__all__ = [
    "GeometricExpectileClustering",
    "KMeans",
    "OpenSetNearestCentroid",
    "PolicyPCA",
    "pairwise_distances_argmin",
    "pairwise_distances_argmin_min",
]
