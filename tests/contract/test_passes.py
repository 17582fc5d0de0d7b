"""The passes beside the plain search, on each back end."""

from functools import partial

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import HAS_NUMBA, assert_same, blobs, force_method, near_ties

import centroidal
from centroidal import GramGeometry, Labeller, WeightedEuclideanGeometry, assign_expectile
from centroidal._backends.metrics import Metric
from centroidal._backends.protocol import UNUSED, Results, winners_query
from centroidal._runtime.settings import active_backend


def random_indices(rng, shape, radius):
    return oracle.unit_rows(rng.standard_normal(shape)) * radius


def check_expectiles(rows, centers, indices, geometry=None, into=oracle.wide):
    order, losses = oracle.least(oracle.expectile_losses(*map(into, (rows, centers, indices))), 2)
    gap = losses[:, 1] - losses[:, 0] if len(centers) > 1 else np.full(len(rows), np.inf)
    found = assign_expectile(rows, centers, indices, geometry=geometry, diagnostics=True)
    assert_same(found, (order[:, 0], losses[:, 0], gap))
    assert_same([assign_expectile(rows, centers, indices, geometry=geometry)], [order[:, 0]])
    if geometry is None:
        packed, query = active_backend().PackedBlock(rows), winners_query(len(centers))
        for _ in range(2):  # it packs the rows, then recalls them
            winners = np.full(len(rows), -1, np.int32)
            assert packed.find(Metric(centers, indices), query, Results(winners)) == -1
            assert_same([winners], [order[:, 0]])


@pytest.fixture(params=["numpy"] + ["scan", "float32"] * HAS_NUMBA)
def tilted(request, monkeypatch):
    if request.param != "numpy":
        force_method(monkeypatch, request.param)
    with centroidal.config(backend="numpy" if request.param == "numpy" else "numba"):
        yield


@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**32),
    width=st.integers(1, 150),
    clusters=st.integers(1, 90),
    exponent=st.integers(-200, 200),
    shift=st.sampled_from([0, 1e4]),
    radius=st.sampled_from([0, 0.3, 0.9, 1 - 1e-9]),
)
def test_expectile_near_ties(tilted, seed, width, clusters, exponent, shift, radius):
    rng = np.random.default_rng(seed)
    _, centers = near_ties(seed, 1, width, clusters, exponent, shift, 0, np.float64)
    indices = random_indices(rng, centers.shape, radius)
    # Bisect between two centres for the place where the winner changes.
    near, far = centers[rng.integers(clusters, size=(2, 40))]
    own = oracle.expectile_losses(near, centers, indices).argmin(axis=1)
    for _ in range(15 + seed % 30):
        middle = (near + far) / 2
        same = (oracle.expectile_losses(middle, centers, indices).argmin(axis=1) == own)[:, None]
        near, far = np.where(same, middle, near), np.where(same, far, middle)
    check_expectiles(np.vstack([near, far, centers]), centers, indices)


def test_expectiles_with_many_and_wild_centres(tilted):
    rows, centers = blobs(100, 9, 1100)
    centers[3] *= 1e30
    rows[[5, 6]] = centers[3], rows[6] * 1e25
    check_expectiles(rows, centers, random_indices(np.random.default_rng(0), centers.shape, 0.99))
    rows[70, 2] = np.nan
    with pytest.raises(ValueError, match="row 70 holds NaN"):
        assign_expectile(rows, centers, 0 * centers)


def test_expectiles_in_other_geometries(backend):
    rng, (rows, centers) = np.random.default_rng(0), blobs(500, 11, 20)
    indices, weights = random_indices(rng, centers.shape, 0.2), rng.uniform(0.1, 2, 11)
    check_expectiles(
        rows, centers, indices, WeightedEuclideanGeometry(weights), lambda a: a * weights**0.5
    )
    gram = np.diag(weights) + 0.1
    factor = np.linalg.cholesky(gram)
    check_expectiles(
        rows, centers, indices, GramGeometry(gram), lambda a: oracle.product_in_order(a, factor)
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_projection_in_order(backend, dtype):
    rng = np.random.default_rng(0)
    for count, width, dim in [(1, 1, 1), (7, 3, 8), (100, 65, 21), (97, 30, 24), (13, 200, 50)]:
        rows = rng.standard_normal((count, width)).astype(dtype)
        matrix = rng.standard_normal((width, dim))
        out = np.empty((count, dim))
        active_backend().Projection(matrix).apply(rows, out)
        assert_same([out], [oracle.product_in_order(rows, matrix)])


def test_projected_labels_have_the_definitions_bits(backend):
    rows, matrix = blobs(3000, 40, 40, dtype=np.float32)[0], blobs(40, 9, 1)[0]
    projected = oracle.product_in_order(rows, matrix)
    model, expected = (
        Labeller(projected[:20], 99.0, embed_op=matrix),
        oracle.label(projected, projected[:20], 99.0),
    )
    for count in (1, 30, 3000):
        assert_same(
            model.label(rows[:count], diagnostics=True), [part[:count] for part in expected]
        )


@pytest.mark.parametrize("width", [2, 8, 21, 300])
def test_normalized_rows(backend, width):
    rows, centers = blobs(3000, width, 10, dtype=np.float32)
    labeller = Labeller(oracle.unit_rows(centers), 0.1, normalize=True)
    expected = oracle.label(oracle.unit_rows(rows), labeller.centers, 0.1)
    assert_same(labeller.label(rows, diagnostics=True), expected)
    rows[4] = 0
    with pytest.raises(ValueError, match="row 4 has zero length"):
        labeller.label(rows[:9])


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(("width", "clusters"), [(3, 5), (24, 40), (17, 1100), (45, 9)])
def test_reduce_costs(backend, width, clusters, packed):
    rows, centers = near_ties(0, 150, width, clusters, 0, 0, 1e-9, np.float64)
    rows[9] *= 1e25
    distances, weights = oracle.squared_distances(rows, centers), np.linspace(0, 2, 150)
    costs = np.nextafter(np.sort(distances, axis=1)[:, 2], np.inf)
    reduce_costs, gains = (
        partial(active_backend().Search(Metric(centers)).reduce_costs, rows),
        np.zeros(clusters),
    )
    if packed:  # its first call packs the rows, and its second recalls them
        reduce_costs = partial(active_backend().PackedBlock(rows).reduce_costs, centers)
    reduce_costs(costs, weights, gains)
    expected = np.maximum(costs[:, None] - distances, 0) * weights[:, None]
    assert_same([gains], [expected.cumsum(axis=0)[-1]])
    reduce_costs(costs, UNUSED, UNUSED)
    assert_same([costs], [distances.min(axis=1)])


@pytest.mark.skipif(not HAS_NUMBA, reason="needs Numba")
@pytest.mark.parametrize("fit", [centroidal.kmeans, centroidal.expectile_clustering])
def test_back_ends_fit_the_same_bits(fit):
    rows = blobs(4000, 19, 12, spread=1)[0]
    weights = np.random.default_rng(0).integers(3, size=4000) / 3
    results = []
    for name in ("numba", "numpy"):
        with centroidal.config(backend=name):
            results.append(vars(fit(rows, 20, sample_weight=weights, max_iter=8, random_state=0)))
    assert_same(results[0].values(), results[1].values())
