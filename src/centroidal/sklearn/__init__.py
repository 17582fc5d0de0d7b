"""Drop-in scikit-learn estimators and functions, over the exact engine."""

from .._runtime.extras import missing_extra

try:
    from .cluster import KMeans, MiniBatchKMeans
except ImportError as error:
    raise missing_extra("scikit-learn 1.6 or later", "sklearn", error) from error
from .expectile import GeometricExpectileClustering
from .open_set import OpenSetNearestCentroid
from .pairwise import pairwise_distances_argmin, pairwise_distances_argmin_min
from .patching import patch_sklearn, unpatch_sklearn
from .pca import PolicyPCA

__all__ = [
    "GeometricExpectileClustering",
    "KMeans",
    "MiniBatchKMeans",
    "OpenSetNearestCentroid",
    "PolicyPCA",
    "pairwise_distances_argmin",
    "pairwise_distances_argmin_min",
    "patch_sklearn",
    "unpatch_sklearn",
]
