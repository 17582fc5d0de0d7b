"""Every public call beside its peer or plain NumPy, on shapes that nothing was tuned to.

A job takes rows and centres and returns our call and theirs. Its check takes our result, the rows
and the centres.
"""

import hashlib
from collections import namedtuple
from functools import partial

import numpy as np

import centroidal

from . import peers
from .cases import check, check_neighbours
from .races.expectiles import loss_matrix, masked_update

WIDTH, CLUSTERS, COUNTS = 37, 50, [1, 1000, 1_000_000]
JOBS = {}
Job = namedtuple("Job", "make verify least_rows most_rows")


def job(name, verify, least_rows=1, most_rows=COUNTS[-1]):
    def register(build):
        JOBS[name] = Job(build, verify, least_rows, most_rows)
        return build

    return register


def arrays(count):
    rng = np.random.default_rng(8)
    centers = rng.standard_normal((CLUSTERS, WIDTH), np.float32)
    rows = rng.standard_normal((count, WIDTH), np.float32)
    return rows + centers[rng.integers(CLUSTERS, size=count)], centers


def build(name, count):
    """The two calls, or None where the job makes no sense at this size."""
    make, _, least, most = JOBS[name]
    return make(*arrays(min(count, most))) if count >= least else None


def verify(name, count, result):
    JOBS[name].verify(result, *arrays(min(count, JOBS[name].most_rows)))


def close_to(expected, tolerance=1e-9):
    """A check against `expected(rows, centers)`, worked out in float64."""

    def verify(result, rows, centers):
        wanted = expected(np.float64(rows), np.float64(centers))
        np.testing.assert_allclose(result, wanted, tolerance, tolerance)

    return verify


def distances(rows, centers):
    from scipy.spatial.distance import cdist

    return cdist(rows, centers)


def unit(rows):
    return rows / np.sqrt(np.square(rows, dtype=np.float64).sum(axis=1, keepdims=True))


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
    "best-response update (NumPy)",
    close_to(lambda X, C: masked_update(X, distances(X, C).argmin(axis=1), C, 0 * C, 0.5)),
)
def update(rows, centers):
    args = (rows, centroidal.label_rows(rows, centers), centers, 0 * centers, 0.5)
    return partial(centroidal.BestResponseIndexStrategy().update, *args), partial(
        masked_update, *args
    )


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


def check_summary(summary, rows, centers):
    labels, margins, _ = centroidal.label_rows(rows, centers, 60, diagnostics=True)
    assert (summary.n_ood, summary.most_novel[0]) == ((labels == -1).sum(), margins.argmax())
    assert np.isclose(summary.margin_quantiles[0.5], np.median(margins))


@job("summarize (NumPy)", check_summary)
def summarize(rows, centers):
    labels, *values = centroidal.label_rows(rows, centers, 60, diagnostics=True)

    def plain():
        levels = [0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99]
        parts = [
            (np.quantile(v, levels), np.histogram(v, 60), v.argpartition(min(10, len(v) - 1))[:10])
            for v in values
        ]
        return np.bincount(labels + 1), parts

    return partial(centroidal.summarize, labels, *values), plain


def plain_sha256(rows):
    digest = hashlib.sha256(f"{rows.dtype.str}{list(rows.shape)}".encode())
    digest.update(rows)
    return digest.hexdigest()


@job("array_sha256 (hashlib)", lambda found, X, _: np.testing.assert_equal(found, plain_sha256(X)))
def sha256(rows, centers):
    return partial(centroidal.array_sha256, rows), partial(plain_sha256, rows)
