"""Every public call beside its peer or plain NumPy, on shapes that nothing was tuned to.

A job takes rows and centres and returns our call and theirs.
"""

import hashlib
from functools import partial

import numpy as np

import centroidal

from . import peers

WIDTH, CLUSTERS, COUNTS = 37, 50, [1, 1000, 1_000_000]
JOBS = {}


def job(least_rows=1, most_rows=COUNTS[-1], name=None):
    def register(build):
        JOBS[name or build.__name__] = (build, least_rows, most_rows)
        return build

    return register


def arrays(count):
    rng = np.random.default_rng(8)
    centers = rng.standard_normal((CLUSTERS, WIDTH), np.float32)
    rows = rng.standard_normal((count, WIDTH), np.float32)
    return rows + centers[rng.integers(CLUSTERS, size=count)], centers


def build(name, count):
    """The two calls, or None where the job makes no sense at this size."""
    make, least, most = JOBS[name]
    return make(*arrays(min(count, most))) if count >= least else None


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
    job(name=f"label, {layout} (faiss)")(label_job(convert))


@job(name="label_rows (faiss.knn)")
def label_rows(rows, centers):
    import faiss

    return partial(centroidal.label_rows, rows, centers), partial(faiss.knn, rows, centers, 1)


@job(name="nearest, k=3 (faiss.knn)")
def nearest(rows, centers):
    import faiss

    return partial(centroidal.nearest, rows, centers, 3), partial(faiss.knn, rows, centers, 3)


@job(name="label, normalize (NumPy, faiss)")
def cosine(rows, centers):
    search = peers.faiss_index(centers).search
    ours = partial(centroidal.Labeller(centers, normalize=True).label, rows)
    return ours, lambda: search(rows / np.linalg.norm(rows, axis=1, keepdims=True), 1)


@job(1000, name="calibrate (faiss, NumPy)")
def calibrate(rows, centers):
    search = peers.faiss_index(centers).search
    return partial(centroidal.Labeller(centers).calibrate, rows), lambda: np.quantile(
        search(rows, 1)[0], 0.99
    )


@job(name="vq (SciPy)")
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


for method in ("predict", "transform", "score"):
    job(name=f"KMeans.{method} (scikit-learn)")(estimator_job(method))


@job(1000, name="KMeans.fit, 10 iterations (scikit-learn)")
def fit(rows, centers):
    from sklearn.cluster import KMeans

    from centroidal.sklearn import KMeans as Ours

    return [partial(cls(CLUSTERS, max_iter=10, random_state=0).fit, rows) for cls in (Ours, KMeans)]


@job(1000, name="PolicyPCA.fit (scikit-learn)")
def pca(rows, centers):
    from sklearn.decomposition import PCA

    from centroidal.sklearn import PolicyPCA

    return partial(PolicyPCA(9).fit, rows), partial(PCA(9, svd_solver="covariance_eigh").fit, rows)


@job(name="project (NumPy)")
def project(rows, centers):
    operator = centroidal.PCAPolicy.fixed(9).operator(centers)
    return partial(operator.project, rows), partial(np.matmul, rows, operator.embed_op)


@job(most_rows=200_000, name="assign_expectile (NumPy)")
def assign(rows, centers):
    from .races.expectiles import loss_matrix

    args = (rows, centers, centers / 20)
    return partial(centroidal.assign_expectile, *args), lambda: loss_matrix(*args).argmin(axis=1)


@job(name="best-response update (NumPy)")
def update(rows, centers):
    from .races.expectiles import masked_update

    args = (rows, centroidal.label_rows(rows, centers), centers, 0 * centers, 0.5)
    return partial(centroidal.BestResponseIndexStrategy().update, *args), partial(
        masked_update, *args
    )


@job(name="expectile_loss (NumPy)")
def loss(rows, centers):
    def plain():
        t = rows.astype(np.float64)
        lengths = np.linalg.norm(t, axis=-1)
        return (lengths**2 + lengths * (t * index).sum(axis=-1)) / 2

    index = centers[0] / 20
    return partial(centroidal.expectile_loss, rows, index), plain


@job(name="summarize (NumPy)")
def summarize(rows, centers):
    labels, *values = centroidal.label_rows(rows, centers, 60, diagnostics=True)

    def plain():
        levels = [0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99]
        parts = [(np.quantile(v, levels), np.histogram(v, 60), v.argsort()[:10]) for v in values]
        return np.unique(labels, return_counts=True), parts

    return partial(centroidal.summarize, labels, *values), plain


@job(name="array_sha256 (hashlib)")
def sha256(rows, centers):
    def plain():
        return hashlib.sha256(
            (rows.dtype.str + str(list(rows.shape))).encode() + rows.tobytes()
        ).hexdigest()

    return partial(centroidal.array_sha256, rows), plain
