"""Calls that give each row its own results."""

from functools import partial

import numpy as np

import centroidal

from .. import peers
from ..cases import check, check_neighbours
from ..races.expectiles import loss_matrix
from .registry import CLUSTERS, WIDTH, close_to, distances, job, unit


def label_job(convert):
    def make(rows, centers):
        rows, index = convert(10 * rows), peers.faiss_index(10 * centers)
        return partial(centroidal.Labeller(10 * centers).label, rows), partial(
            index.search, rows, 1
        )

    return make


for layout, convert in {
    "float32": np.asarray,
    "float16": np.float16,
    "int8": np.int8,
    "int64": np.int64,
    "Fortran": np.asfortranarray,
    "strided": lambda rows: np.repeat(rows, 2, axis=1)[:, ::2],
}.items():
    job(
        f"label, {layout} (faiss)", lambda found, X, C, to=convert: check(found, to(10 * X), 10 * C)
    )(label_job(convert))


@job("label_rows (faiss.knn)", check)
def label_rows(rows, centers):
    import faiss

    return partial(centroidal.label_rows, rows, centers), partial(faiss.knn, rows, centers, 1)


@job("nearest, k=3 (faiss.knn)", check_neighbours)
def nearest(rows, centers):
    import faiss

    return partial(centroidal.nearest, rows, centers, 3), partial(faiss.knn, rows, centers, 3)


@job("label, normalize (NumPy, faiss)", lambda found, X, C: check(found, unit(X), C))
def cosine(rows, centers):
    search = peers.faiss_index(centers).search
    ours = partial(centroidal.Labeller(centers, normalize=True).label, rows)
    return ours, lambda: search(rows / np.linalg.norm(rows, axis=1, keepdims=True), 1)


def check_threshold(model, rows, centers):
    inside = np.mean(distances(rows, centers).min(axis=1) ** 2 <= model.lambda_open * (1 + 1e-12))
    assert 0.99 <= inside <= 0.99 + 2 / len(rows)


@job("calibrate (faiss, NumPy)", check_threshold, 1000)
def calibrate(rows, centers):
    search = peers.faiss_index(centers).search
    return partial(centroidal.Labeller(centers).calibrate, rows), lambda: np.quantile(
        search(rows, 1)[0], 0.99
    )


@job("vq (SciPy)", lambda found, X, C: check(found[0], X, C))
def vq(rows, centers):
    from scipy.cluster.vq import vq

    return partial(centroidal.vq, rows, centers), partial(vq, rows, centers)


def estimator_job(method):
    def make(rows, centers):
        from sklearn.cluster import KMeans

        from centroidal.sklearn import KMeans as Ours

        return [
            partial(getattr(peers.fitted(cls, centers), method), rows) for cls in (Ours, KMeans)
        ]

    return make


for method, verify_method in {
    "predict": check,
    "transform": close_to(distances, 1e-6),
    "score": close_to(lambda X, C: -np.square(distances(X, C).min(axis=1)).sum()),
}.items():
    job(f"KMeans.{method} (scikit-learn)", verify_method)(estimator_job(method))


@job(
    "project (NumPy)",
    close_to(lambda X, C: X @ centroidal.PCAPolicy.fixed(9).operator(np.float32(C)).embed_op),
)
def project(rows, centers):
    operator = centroidal.PCAPolicy.fixed(9).operator(centers)
    return partial(operator.project, rows), partial(np.matmul, rows, operator.embed_op)


@job(
    "assign_expectile (NumPy)",
    close_to(lambda X, C: loss_matrix(X, C, np.float32(C) / 20).argmin(axis=1)),
    most_rows=200_000,
)
def assign(rows, centers):
    args = (rows, centers, centers / 20)
    return partial(centroidal.assign_expectile, *args), lambda: loss_matrix(*args).argmin(axis=1)


@job(
    "expectile_loss (NumPy)",
    close_to(lambda X, C: loss_matrix(X, 0 * C[:1], np.float32(C[:1]) / 20)[:, 0]),
)
def loss(rows, centers):
    def plain():
        t = rows.astype(np.float64)
        squares = np.vecdot(t, t)
        return (squares + np.sqrt(squares) * (t @ index)) / 2

    index = centers[0] / 20
    return partial(centroidal.expectile_loss, rows, index), plain


@job(
    "nearest, cosine (NumPy, faiss)",
    lambda found, X, C: check_neighbours(found, unit(X), unit(np.float64(C))),
)
def nearest_by_cosine(rows, centers):
    import faiss

    def theirs():
        return faiss.knn(
            *(a / np.linalg.norm(a, axis=1, keepdims=True) for a in (rows, centers)), 1
        )

    return partial(centroidal.nearest, rows, centers, metric="cosine"), theirs


@job("Labeller.nearest, k=5 (faiss)", check_neighbours)
def model_nearest(rows, centers):
    search = peers.faiss_index(centers).search
    return partial(centroidal.Labeller(centers).nearest, rows, 5), partial(search, rows, 5)


@job("pairwise_distances_argmin_min (scikit-learn)", lambda found, X, C: check(found[0], X, C))
def argmin_min(rows, centers):
    from sklearn import metrics

    from centroidal import sklearn

    return [partial(own.pairwise_distances_argmin_min, rows, centers) for own in (sklearn, metrics)]


@job("faiss.Kmeans.assign (faiss)", lambda found, X, C: check(found[1], X, C))
def faiss_assign(rows, centers):
    import faiss

    from centroidal.faiss import Kmeans

    fits = [cls(WIDTH, CLUSTERS, min_points_per_centroid=1) for cls in (Kmeans, faiss.Kmeans)]
    for fit in fits:
        fit.train(centers, init_centroids=centers)
    return [partial(fit.assign, rows) for fit in fits]


def open_set(centers):
    from centroidal.sklearn import OpenSetNearestCentroid

    return OpenSetNearestCentroid(coverage=1).fit(centers, np.arange(CLUSTERS))


@job("OpenSetNearestCentroid.predict (KMeans.predict)", check)
def open_set_predict(rows, centers):
    from sklearn.cluster import KMeans

    return [
        partial(fit.predict, rows) for fit in (open_set(centers), peers.fitted(KMeans, centers))
    ]
