"""Fits, with default settings unless a name says otherwise."""

from functools import partial

import numpy as np

import centroidal

from ..cases import check
from ..races.expectiles import baseline_fit, masked_update
from .registry import CLUSTERS, WIDTH, close_to, distances, job


@job(
    "KMeans.fit, 10 iterations (scikit-learn)",
    lambda fitted, X, _: check(fitted.labels_, X, fitted.cluster_centers_),
    1000,
)
def fit(rows, centers):
    from sklearn.cluster import KMeans

    from centroidal.sklearn import KMeans as Ours

    return [partial(cls(CLUSTERS, max_iter=10, random_state=0).fit, rows) for cls in (Ours, KMeans)]


def check_axes(fitted, rows, centers):
    covariance, axes = np.cov(rows.T, bias=True), fitted.components_.T
    np.testing.assert_allclose(
        covariance @ axes, axes * np.linalg.eigvalsh(covariance)[:-10:-1], atol=1e-9
    )


@job("PolicyPCA.fit (scikit-learn)", check_axes, 1000)
def pca(rows, centers):
    from sklearn.decomposition import PCA

    from centroidal.sklearn import PolicyPCA

    return partial(PolicyPCA(9).fit, rows), partial(PCA(9, svd_solver="covariance_eigh").fit, rows)


@job(
    "best-response update (NumPy)",
    close_to(lambda X, C: masked_update(X, distances(X, C).argmin(axis=1), C, 0 * C, 0.5)),
)
def update(rows, centers):
    args = (rows, centroidal.label_rows(rows, centers), centers, 0 * centers, 0.5)
    return partial(centroidal.BestResponseIndexStrategy().update, *args), partial(
        masked_update, *args
    )


def fits_well(centers_of):
    """Within a fifth of the error of the centres that the rows were drawn about."""

    def verify(result, rows, centers):
        found, true = (
            distances(rows[:20_000], c).min(axis=1) for c in (centers_of(result), centers)
        )
        assert np.square(found).mean() < 1.2 * np.square(true).mean()

    return verify


def faiss_fit(cls, rows):
    (fit := cls(WIDTH, CLUSTERS, min_points_per_centroid=1)).train(rows)
    return fit


@job("kmeans (scikit-learn)", fits_well(lambda fit: fit.centers), 1000)
def kmeans(rows, centers):
    from sklearn.cluster import KMeans

    theirs = KMeans(CLUSTERS, random_state=0).fit
    return partial(centroidal.kmeans, rows, CLUSTERS, random_state=0), partial(theirs, rows)


@job("kmeans, quick (faiss, with labels)", fits_well(lambda fit: fit.centers), 1000)
def quick(rows, centers):
    import faiss

    ours = partial(centroidal.kmeans, rows, CLUSTERS, effort="quick", random_state=0)
    return ours, lambda: faiss_fit(faiss.Kmeans, rows).assign(rows)


@job("Labeller.fit (scikit-learn, NumPy)", fits_well(lambda model: model.centers), 1000)
def model(rows, centers):
    from sklearn.cluster import KMeans

    def theirs():
        held_out = min(len(rows) // 10, 100_000)
        fit = KMeans(CLUSTERS, random_state=0).fit(rows[held_out:])
        return np.quantile(fit.transform(rows[:held_out]).min(axis=1), 0.99)

    return partial(centroidal.Labeller.fit, rows, CLUSTERS, random_state=0), theirs


@job("faiss.Kmeans.train (faiss)", fits_well(lambda fit: fit.centroids), 1000)
def faiss_train(rows, centers):
    import faiss

    from centroidal.faiss import Kmeans

    return [partial(faiss_fit, cls, rows) for cls in (Kmeans, faiss.Kmeans)]


def mini_batch_job(method):
    def make(rows, centers):
        from sklearn import cluster

        from centroidal import sklearn

        def fit(cls):
            return getattr(cls(CLUSTERS, random_state=0), method)(rows)

        return [partial(fit, own.MiniBatchKMeans) for own in (sklearn, cluster)]

    return make


for method in ("fit", "partial_fit"):
    name, verify = f"MiniBatchKMeans.{method} (scikit-learn)", lambda fit: fit.cluster_centers_
    job(name, fits_well(verify), 1000)(mini_batch_job(method))


@job("expectile_clustering (one start in NumPy)", fits_well(lambda fit: fit.centers), 1000, 10_000)
def expectiles(rows, centers):
    ours = partial(centroidal.expectile_clustering, rows, CLUSTERS, random_state=0)
    return ours, partial(baseline_fit, rows, np.float64(rows[:CLUSTERS]), 0.5, 100, 1e-4)
