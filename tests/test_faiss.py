"""`centroidal.faiss`, beside the real one."""

import pickle
from itertools import product

import numpy as np
import pytest
from support import assert_same, blobs, run_python

from centroidal import Labeller, nearest
from centroidal.faiss import Kmeans

ROWS = blobs(6000, 12, 40, spread=0.6, dtype=np.float32)[0]
WEIGHTS = np.random.default_rng(0).uniform(0.2, 3, len(ROWS)).astype(np.float32)


@pytest.fixture
def faiss():
    return pytest.importorskip("faiss")


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, None),
        ({}, WEIGHTS),
        ({"spherical": True}, None),
        ({"int_centroids": True}, None),
    ],
    ids=["plain", "weights", "spherical", "whole"],
)
def test_the_same_start_gives_the_same_fit(faiss, options, weights):
    rows = ROWS * 20
    fits = ours, theirs = [cls(12, 30, niter=4, **options) for cls in (Kmeans, faiss.Kmeans)]
    found, expected = (fit.train(rows, weights, rows[:30]) for fit in fits)
    np.testing.assert_allclose(ours.centroids, theirs.centroids, atol=0.02)
    if weights is None:  # faiss leaves them out of its objective
        np.testing.assert_allclose([found, *ours.obj], [expected, *theirs.obj], rtol=1e-4)
    ours.centroids = theirs.centroids
    for call in (lambda fit: fit.assign(rows[:99]), lambda fit: fit.index.search(rows[:99], 33)):
        for a, b in zip(call(ours), call(theirs), strict=True):
            assert (a.dtype, a.shape) == (b.dtype, b.shape)
            np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("spherical", [False, True])
def test_a_default_fit_is_no_worse(faiss, spherical):
    rows = blobs(30_000, 32, 150, spread=0.8, dtype=np.float32)[0]
    fits = ours, theirs = [cls(32, 100, spherical=spherical) for cls in (Kmeans, faiss.Kmeans)]
    errors = [(fit.train(rows), fit.assign(rows)[0].sum())[1] * (-1) ** spherical for fit in fits]
    assert errors[0] <= errors[1]
    assert (ours.centroids.dtype, ours.obj.dtype) == (theirs.centroids.dtype, theirs.obj.dtype)
    assert ours.obj.shape == (25,)
    assert ours.obj[-1] == pytest.approx(theirs.obj[-1], rel=0.2)
    assert_same([Labeller.from_estimator(ours).label(rows)], [ours.assign(rows)[1]])


def test_as_the_coarse_quantiser_of_an_index(faiss):
    rows, queries = np.split(blobs(25_000, 16, 200, spread=0.7, dtype=np.float32)[0], [20_000])
    truth, recalls = nearest(queries, rows)[0][:, 0], []
    for cls, seed in product((Kmeans, faiss.Kmeans), range(4)):
        fit, quantiser = cls(16, 128, seed=seed), faiss.IndexFlatL2(16)
        fit.train(rows)
        quantiser.add(fit.centroids)
        index = faiss.IndexIVFFlat(quantiser, 16, 128)
        index.train(rows)  # the quantiser is full, so it stays as it is
        index.add(rows)
        assert_same([quantiser.reconstruct_n()], [fit.index.reconstruct_n()])
        recalls.append((index.search(queries, 1)[1][:, 0] == truth).mean())
    assert sum(recalls[:4]) >= sum(recalls[4:])


def test_options():
    def trained(*given, **options):
        fit = Kmeans(12, 20, **{"niter": 3} | options)
        fit.train(ROWS, None, *given)
        return fit

    assert_same([trained(ROWS[:5], frozen_centroids=True).centroids[:5]], [ROWS[:5]])
    assert_same([pickle.loads(pickle.dumps(trained())).centroids], [trained().centroids])
    assert trained(seed=1).obj[-1] != trained().obj[-1] > trained(nredo=8).obj[-1]
    assert trained(init_method=1).obj[0] < trained().obj[0]
    assert trained(max_points_per_centroid=50).obj[-1] < trained().obj[-1] / 3
    assert len(trained(niter=9, early_stop_threshold=0.5).iteration_stats) < 4
    with pytest.warns(UserWarning, match="min_points_per_centroid"):
        trained(min_points_per_centroid=1000)


def test_awkward_fits():
    fit = Kmeans(12, 4, spherical=True, frozen_centroids=True)
    fit.train(ROWS, None, ROWS[:4] * [[1], [2], [3], [4]])
    assert_same([fit.assign(ROWS)[1]], [(ROWS @ fit.centroids.T).argmax(axis=1)])
    assert fit.index.search(ROWS[:0], 2)[0].shape == (0, 2)
    near, far = (ROWS + np.float64(offset) for offset in (0, 1e8))
    errors = [Kmeans(12, 30).train(rows, None, rows[:30]) for rows in (near, far)]
    assert errors[1] == pytest.approx(errors[0], rel=1e-4)
    (fit := Kmeans(12, 2)).train(ROWS, np.arange(len(ROWS)) < 2)
    assert_same([np.sort(fit.centroids, axis=0)], [np.sort(ROWS[:2], axis=0)])


def test_refusals():
    for name, value in {"gpu": True, "progressive_dim_steps": 5, "init_method": 2}.items():
        with pytest.raises(ValueError, match=name):
            Kmeans(12, 5, **{name: value})
    with pytest.raises(AttributeError, match="nitter"):
        Kmeans(12, 5, nitter=3)
    holed = ROWS.copy()
    holed[4321] = np.nan
    for k, rows, cause in [
        (5, holed, "row 4321"),
        (30, holed, "row 4321"),
        (5, ROWS[:, 1:], "11 col"),
    ]:
        with pytest.raises(ValueError, match=cause):
            Kmeans(12, k, gpu=False).train(rows)


def test_it_needs_neither_faiss_nor_scikit_learn():
    run_python(
        """
        import sys
        import centroidal.faiss, centroidal.geomexp
        assert not {"faiss", "sklearn"} & sys.modules.keys()
        """
    )
