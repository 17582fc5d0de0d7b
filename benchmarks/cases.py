"""The grid of labelling cases, and the check that every race makes of its own answers."""

from typing import NamedTuple

import numpy as np

import centroidal

from . import datasets


class Case(NamedTuple):
    source: str
    width: int
    clusters: int
    count: int

    def __repr__(self):
        return f"{self.source} {self.count:,} by {self.width}, K={self.clusters:,}"

    def arrays(self, dtype):
        rows = datasets.rows(self.source, self.width, self.count, dtype)
        return rows, datasets.centers(self.source, self.width, self.clusters).astype(dtype)


GRID = [
    Case("pixels", 3, 16, 2_000_000),
    Case("soap", 10, 64, 1_000_000),
    Case("soap", 21, 32, 1_000_000),
    Case("soap", 21, 256, 1_000_000),
    Case("soap", 21, 4096, 200_000),
    Case("patches", 128, 1024, 100_000),
    Case("text", 384, 1024, 100_000),
    Case("text", 768, 4096, 30_000),
    Case("noise", 256, 512, 100_000),
]
DTYPES = ["float32", "float64"]


def threshold(rows, centers):
    """Rejects about 1% of the rows."""
    return np.quantile(centroidal.nearest(rows[:20_000], centers)[1], 0.99) or np.inf


def check(labels, rows, centers, lambda_open=np.inf):
    """Hold labels against the definition on rows spread over the input."""
    centers = centers.astype(np.float64)
    for row in range(0, len(rows), max(len(rows) * centers.size // 10**8, len(rows) // 2000, 1)):
        s = ((rows[row].astype(np.float64) - centers) ** 2).sum(axis=-1)
        assert labels[row] == (-1 if s.min() / lambda_open > 1 else s.argmin()), row
