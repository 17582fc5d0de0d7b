"""Exact, fast nearest-centroid labels, and the fits that they rest on."""

from ._clustering.api import assign_expectile, expectile_clustering, kmeans
from ._clustering.fitting import ClusterResult
from ._clustering.geometries import (
    EuclideanGeometry,
    GramGeometry,
    HilbertGeometry,
    WeightedEuclideanGeometry,
    expectile_loss,
)
from ._clustering.strategies import (
    BestResponseIndexStrategy,
    ClusterSpecificIndexStrategy,
    CustomIndexStrategy,
    GlobalIndexStrategy,
    IndexStrategy,
)
from ._files.file_rows import FileRows, open_rows
from ._labelling.calls import label_from_judge, label_rows, nearest, vq
from ._labelling.identities import ARRAY_SHA256_DEFINITION, array_sha256, file_sha256
from ._labelling.judges import load_judge
from ._labelling.labeller import Labeller
from ._pca.broken_stick import broken_stick, broken_stick_dim
from ._pca.operator import PCAOperator, PCAPolicy, eigendecomposition, pca_operator
from ._reports.report import report
from ._reports.summarizer import summarize
from ._reports.summary import Summary
from ._runtime.settings import config, info
from ._selection.duplicates import near_duplicates

__all__ = [
    "ARRAY_SHA256_DEFINITION",
    "BestResponseIndexStrategy",
    "ClusterResult",
    "ClusterSpecificIndexStrategy",
    "CustomIndexStrategy",
    "EuclideanGeometry",
    "FileRows",
    "GlobalIndexStrategy",
    "GramGeometry",
    "HilbertGeometry",
    "IndexStrategy",
    "Labeller",
    "PCAOperator",
    "PCAPolicy",
    "Summary",
    "WeightedEuclideanGeometry",
    "array_sha256",
    "assign_expectile",
    "broken_stick",
    "broken_stick_dim",
    "config",
    "eigendecomposition",
    "expectile_clustering",
    "expectile_loss",
    "file_sha256",
    "info",
    "kmeans",
    "label_from_judge",
    "label_rows",
    "load_judge",
    "near_duplicates",
    "nearest",
    "open_rows",
    "pca_operator",
    "report",
    "summarize",
    "vq",
]
