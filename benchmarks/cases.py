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


def _definition(rows, centers):
    """Positions spread over the rows, each with its squared distances."""
    centers = centers.astype(np.float64)
    for row in range(0, len(rows), max(len(rows) * centers.size // 10**8, len(rows) // 2000, 1)):
        yield row, ((rows[row].astype(np.float64) - centers) ** 2).sum(axis=-1)


def check(results, rows, centers, lambda_open=np.inf):
    """Hold labels, or labels, margins and gaps, against the definition."""
    labels, *diagnostics = results if isinstance(results, tuple) else [results]
    for row, s in _definition(rows, centers):
        assert labels[row] == (-1 if s.min() / lambda_open > 1 else s.argmin()), row
        if diagnostics:
            s1, s2 = np.sort(np.append(s, np.inf))[:2]
            expected = [s1 / lambda_open - 1, np.sqrt(s2) - np.sqrt(s1)]
            assert [values[row] for values in diagnostics] == expected, row


def check_neighbours(results, rows, centers):
    indices, squares = results
    for row, s in _definition(rows, centers):
        order = s.argsort(kind="stable")[: indices.shape[1]]
        assert np.array_equal(indices[row], order), row
        assert np.array_equal(squares[row], s[order]), row
