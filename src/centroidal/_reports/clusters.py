"""How well each cluster fits its rows."""

import numpy as np

from .._backends.protocol import Array

COLUMNS = np.dtype(
    [
        ("label", np.int64),
        ("count", np.int64),
        ("distance", np.float64),
        ("flagged_share", np.float64),
        ("silhouette", np.float64),
    ]
)


class ClusterTally:
    """Sums run in row order, so that batches leave no mark on their bits."""

    def __init__(self, labels: Array) -> None:
        """`labels` has each centre's."""
        self._labels = labels
        # For each centre, its members and then the flagged rows that it is nearest to.
        self._counts = np.zeros(2 * len(labels), np.int64)
        self._distances, self._silhouettes = np.zeros((2, 2 * len(labels)))

    @np.errstate(invalid="ignore")
    def add(self, winners: Array, flagged: Array, squares: Array, gaps: Array) -> None:
        """Valid rows, with their least squared distances."""
        bins, distances = 2 * winners + flagged, np.sqrt(squares)
        np.add.at(self._counts, bins, 1)
        np.add.at(self._distances, bins, distances)
        np.add.at(self._silhouettes, bins, np.where(gaps > 0, gaps / (distances + gaps), 0))

    @np.errstate(invalid="ignore")
    def table(self) -> Array:
        counts, table = self._counts.reshape(-1, 2), np.empty(len(self._labels), COLUMNS)
        table["label"], table["count"] = self._labels, counts[:, 0]
        table["distance"] = self._distances[::2] / counts[:, 0]
        table["flagged_share"] = counts[:, 1] / counts.sum(axis=1)
        table["silhouette"] = self._silhouettes.reshape(-1, 2).sum(axis=1) / counts.sum(axis=1)
        return table[self._labels.argsort()]

    @np.errstate(invalid="ignore")
    def silhouette(self) -> float:
        return float(self._silhouettes.sum() / self._counts.sum())
