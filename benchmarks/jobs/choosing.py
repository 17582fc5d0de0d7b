"""Summaries, and calls that choose rows."""

from functools import partial

import numpy as np

import centroidal

from .. import peers
from ..races.choosing import check_duplicates
from .registry import close_to, distances, job

THRESHOLD = 60  # flags about 1% of the rows


def describe(values):
    quantiles = np.quantile(values, [0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99])
    return quantiles, np.histogram(values, 60), values.argpartition(min(10, len(values) - 1))[:10]


def check_summary(summary, rows, centers):
    labels, margins, _ = centroidal.label_rows(rows, centers, THRESHOLD, diagnostics=True)
    assert (summary.n_ood, summary.most_novel[0]) == ((labels == -1).sum(), margins.argmax())
    assert np.isclose(summary.margin_quantiles[0.5], np.median(margins))


@job("summarize (NumPy)", check_summary)
def summarize(rows, centers):
    labels, *values = centroidal.label_rows(rows, centers, THRESHOLD, diagnostics=True)

    def plain():
        return np.bincount(labels + 1), *map(describe, values)

    return partial(centroidal.summarize, labels, *values), plain


@job("report (faiss, NumPy)", check_summary)
def report(rows, centers):
    search = peers.faiss_index(centers).search

    def plain():
        squares, winners = search(rows, 2)
        near, far = np.sqrt(squares.T)
        sums = [
            np.bincount(winners[:, 0], v)
            for v in (None, near, near > THRESHOLD**0.5, 1 - near / far)
        ]
        return sums, describe(squares[:, 0] / THRESHOLD - 1), describe(far - near)

    return partial(centroidal.report, centroidal.Labeller(centers, THRESHOLD), rows), plain


def plain_picks(rows, costs):
    flagged, picks = np.flatnonzero(costs > THRESHOLD), []
    rows, costs = rows[flagged], costs[flagged]
    for _ in range(min(20, len(flagged))):
        picks.append(flagged[best := costs.argmax()])
        costs = np.minimum(costs, np.square(rows - rows[best]).sum(axis=1))
    return picks


@job(
    "pick, 20 rows (faiss, NumPy)",
    close_to(lambda X, C: plain_picks(X, distances(X, C).min(axis=1) ** 2)),
)
def pick(rows, centers):
    search = peers.faiss_index(centers).search
    ours = partial(centroidal.Labeller(centers, THRESHOLD).pick, rows, 20)
    return ours, lambda: plain_picks(rows, search(rows, 1)[0][:, 0])


def check_representatives(found, rows, centers):
    winners, squares = (values[:, 0] for values in centroidal.nearest(rows, centers))
    for k in np.unique(winners):
        assert found[k, 0] == np.where(winners == k, squares, np.inf).argmin()


@job("representatives (faiss)", check_representatives)
def representatives(rows, centers):
    import faiss

    ours = partial(centroidal.Labeller(centers).representatives, rows)
    return ours, partial(faiss.knn, centers, rows, 1)


@job("near_duplicates (faiss)", lambda found, X, _: check_duplicates(found, X, 25), 1000, 30_000)
def near_duplicates(rows, centers):
    return partial(centroidal.near_duplicates, rows, 25), lambda: peers.faiss_index(
        rows
    ).range_search(rows, 25)
