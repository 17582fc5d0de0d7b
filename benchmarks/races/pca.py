import tracemalloc
from functools import partial

import numpy as np

import centroidal
from centroidal import PCAPolicy, pca_operator

from .. import datasets, peers
from ..cases import DTYPES, check
from ..timing import comparison, comparison_header, race


def descriptors(count, width, dtype):
    """Real SOAP vectors, cut or repeated to the width, with noise for full rank."""
    base = datasets.soap_descriptors()
    rows = base[np.arange(count) % len(base)][:, np.arange(width) % base.shape[1]].astype(
        dtype, order="C"
    )
    rows += 1e-3 * np.random.default_rng(0).standard_normal(rows.shape, np.float32)
    return rows


def decaf_formula(rows):
    centred = rows - np.tile(np.mean(rows, axis=0), (len(rows), 1))
    return np.linalg.eigh(np.dot(centred.T, centred) / len(rows))


def after_product(label, rows, matrix):
    return label(rows @ matrix)


def table():
    from sklearn.decomposition import PCA

    yield comparison_header("job", "rows")
    for count, width in [(1000, 824), (100_000, 824), (1_000_000, 64), (40_000, 2048)]:
        for dtype in DTYPES:
            rows, name = descriptors(count, width, dtype), f"{count:,} by {width}, {dtype}"
            operator = pca_operator(rows[:5000], PCAPolicy.fixed(21))
            matrix, projected = operator.embed_op, operator.project(rows)
            np.testing.assert_allclose(projected, rows @ matrix, atol=1e-12)
            calls = {
                "ours": partial(operator.project, rows),
                "`rows @ op`": partial(np.matmul, rows, matrix),
            }
            yield comparison(race(calls), "project to 21", name)

            centers = centroidal.kmeans(projected[:20_000], 256, max_iter=5, random_state=0).centers
            calls = {"ours": partial(centroidal.Labeller(centers, embed_op=operator).label, rows)}
            check(calls["ours"](), projected, centers)
            for peer, label in peers.labellers(centers).items():
                calls[f"`@`, {peer}"] = partial(after_product, label, rows, matrix)
            yield comparison(race(calls), "raw to labels, K=256", name)

    for count, width in [(2000, 64), (1_000_000, 64), (2000, 824), (100_000, 824), (40_000, 2048)]:
        rows, name = descriptors(count, width, "float64"), f"{count:,} by {width}, float64"
        ours = partial(pca_operator, rows, PCAPolicy.fixed(21))
        yield comparison(
            race({"ours": ours, "DECAF's formula": partial(decaf_formula, rows)}),
            "fit in memory",
            name,
        )
        streamed = partial(pca_operator, rows.view(np.memmap), PCAPolicy.fixed(21))
        tracemalloc.start()
        values = streamed().eigenvalues
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        np.testing.assert_allclose(values[:21], ours().eigenvalues[:21])
        theirs = partial(PCA(21, svd_solver="covariance_eigh").fit, rows)
        yield comparison(
            race({"ours": streamed, "scikit-learn": theirs}),
            f"fit streamed (peak {peak / 1e6:.0f} MB)",
            name,
        )
