import itertools
import tracemalloc

import numpy as np
import oracle
import pytest
from support import HAS_NUMBA, assert_same, blobs, force_method, soap

import centroidal
from centroidal import (
    BestResponseIndexStrategy,
    ClusterSpecificIndexStrategy,
    CustomIndexStrategy,
    GlobalIndexStrategy,
    GramGeometry,
    WeightedEuclideanGeometry,
    assign_expectile,
    expectile_clustering,
    kmeans,
)
from centroidal._backends.metrics import Metric
from centroidal._clustering import assigner, block_search, distance_bounds, seeding
from centroidal._clustering.coordinates import Coordinates
from centroidal._rows.partitions import Partitions

FITS = [kmeans, expectile_clustering]
SKEWED = blobs(1500, 4, 5)[0] + np.random.default_rng(1).exponential(0.6, (1500, 4))
GRAM = np.diag([1.0, 2, 3, 4]) + 0.5


@pytest.mark.parametrize("data", ["soap", "grid", "blobs"])
def test_every_lloyd_step_is_exact_whatever_bounds_skip(backend, monkeypatch, data):
    rows = {
        "soap": soap().reshape(-1, 21)[::2],
        "grid": np.random.default_rng(0).integers(25, size=(5000, 2)).astype(float),  # true ties
        "blobs": blobs(4000, 60, 40, spread=1.2)[0],
    }[data]
    real, steps = assigner.assign_partition, []

    def checked(part, step):
        result = real(part, step)
        assert_same([part.kept.assignments], [oracle.nearest(rows, step.metric.centers)[0][:, 0]])
        steps.append(step)
        return result

    monkeypatch.setattr(assigner, "assign_partition", checked)
    monkeypatch.setattr(distance_bounds, "is_small_pass", lambda *_: False)
    monkeypatch.setattr(distance_bounds, "SLOW_PASSES", np.inf)
    result = kmeans(rows, 64, init=rows[:64], tol=0)
    assert result.converged
    assert sum(step.drifts is not None for step in steps) >= 3
    means = [oracle.wide(rows[result.assignments == k]).mean(axis=0) for k in range(64)]
    np.testing.assert_allclose(result.centers, means, atol=1e-12)
    assert result.objective == pytest.approx(
        oracle.nearest(rows, result.centers)[1].sum(), rel=1e-12
    )


@pytest.mark.skipif(not HAS_NUMBA, reason="needs Numba")
def test_pruned_fits_reuse_their_routes_and_stay_exact(monkeypatch):
    from centroidal._backends.numba.planning import pivot_index

    rows, routes, real = soap().reshape(-1, 21), [], pivot_index.sort_by_pivot
    with centroidal.config(backend="numpy"):
        expected = kmeans(rows, 200, init=rows[:200], tol=0, max_iter=14)

    def counted(block, *args):
        routes.append(len(block) == len(rows))
        return real(block, *args)

    force_method(monkeypatch, "pruned32")
    monkeypatch.setattr(pivot_index, "sort_by_pivot", counted)
    monkeypatch.setattr(block_search, "SMALL_PASS_SECONDS", 0)  # on AVX-512 these rows are few
    monkeypatch.setattr(distance_bounds, "LEAST_CENTERS", np.inf)
    with centroidal.config(threads=1):
        found = kmeans(rows, 200, init=rows[:200], tol=0, max_iter=14)
    assert_same(vars(found).values(), vars(expected).values())
    assert 0 < sum(routes) < found.n_iterations / 2


def test_slow_bounds_are_dropped_until_fewer_rows_move():
    policy, still = distance_bounds.BoundsSchedule(10**6, Metric(np.zeros((64, 8)))), np.zeros(64)
    policy.record(1.0, kept=False, used=False)
    for seconds in (2.0, 0.5, 2.0, 2.0):
        assert policy.decide(still, 1000)
        policy.record(seconds, kept=True, used=True)
    assert [policy.decide(still, moved) for moved in (1000, 900, 200)] == [False, False, True]


@pytest.mark.parametrize("seed", range(8))
def test_a_strong_tilt_does_not_stop_on_one_short_step(seed):
    rng = np.random.default_rng(seed)
    rows = rng.exponential(1, (1500, 1)) + 2 * rng.integers(3, size=(1500, 1))
    fit = expectile_clustering(rows, 3, 0.99, random_state=seed)
    assert fit.converged
    fixed = ClusterSpecificIndexStrategy(fit.indices)
    further = expectile_clustering(
        rows, 3, 0.99, index_strategy=fixed, init=fit.centers, max_iter=1, tol=1e9
    )
    assert np.square(further.centers - fit.centers).sum() < 3e-4 * rows.var()


def test_long_sums(backend):
    rows = np.tile(np.float32([[1], [2]]), (10_000_000, 1))
    assert kmeans(rows, 1, init=[[0.0]], tol=0, max_iter=1).centers.tolist() == [[1.5]]


def test_a_huge_row_leaves_no_trace_in_the_cluster_it_left(backend):
    rows = np.array([[0.1], [0.2], [0.6], [1e17], [1.2e17], [1.3e17]])
    result = kmeans(rows, 2, init=[[0.0], [2.2e17]], tol=0)
    assert result.centers[0, 0] == pytest.approx(0.3)


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("least_runs", [2, 1000])
def test_one_seed_gives_the_same_bits_on_any_threads(backend, fit, least_runs, monkeypatch):
    monkeypatch.setattr(assigner, "RUN_PRODUCTS", 2**21)
    monkeypatch.setattr(assigner, "LEAST_RUNS", least_runs)
    monkeypatch.setattr("centroidal._clustering.residuals.RUN_VALUES", 2**14)
    rows, results = blobs(30_000, 12, 30, spread=1, dtype=np.float32)[0], []
    for threads, layout in [(1, rows), (2, rows), (7, np.asfortranarray(rows))]:
        with centroidal.config(threads=threads):
            results.append(vars(fit(layout, 20, max_iter=5, random_state=3)).values())
    assert_same(results[0], results[1])
    assert_same(results[0], results[2])


def test_runs_with_tallies_of_their_own_give_the_means(backend, monkeypatch):
    monkeypatch.setattr(assigner, "RUN_PRODUCTS", 1)
    rows = blobs(9000, 3, 4, spread=1)[0]
    result = kmeans(rows, 4, init=rows[:4], tol=0)
    means = [rows[result.assignments == k].mean(axis=0) for k in range(4)]
    np.testing.assert_allclose(result.centers, means, atol=1e-12)


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("init", ["k-means++", "random", "far"])
def test_empty_clusters(backend, fit, init):
    for rows, filled in [(SKEWED, 6), (np.tile(SKEWED[:3], (50, 1)), 3)]:
        start = 1e6 + np.arange(24).reshape(6, 4) if init == "far" else init
        result = fit(rows, 6, init=start, random_state=0)
        assert result.converged
        assert len(set(result.assignments)) == filled
        assert_same([result.assignments], [assign_expectile(rows, result.centers, result.indices)])


@pytest.mark.parametrize("fit", FITS)
def test_weights_are_repeats(backend, fit):
    weights = np.random.default_rng(0).integers(4, size=len(SKEWED))
    weighted = fit(SKEWED, 5, init=SKEWED[:5], sample_weight=weights)
    repeated = fit(np.repeat(SKEWED, weights, axis=0), 5, init=SKEWED[:5])
    np.testing.assert_allclose(weighted.centers, repeated.centers, atol=1e-9)
    assert weighted.objective == pytest.approx(repeated.objective)


@pytest.mark.parametrize("fit", FITS)
def test_units_do_not_matter(fit):
    usual, tiny = (fit(SKEWED * scale, 5, random_state=0) for scale in (1, 2.0**-90))
    assert_same(
        [usual.centers, usual.indices, usual.n_iterations],
        [tiny.centers * 2.0**90, tiny.indices, tiny.n_iterations],
    )


def test_cosine(backend):
    rows = SKEWED * np.random.default_rng(0).lognormal(0, 2, (1500, 1))
    result = kmeans(rows, 5, metric="cosine", tol=0, random_state=0)
    sums = [oracle.unit_rows(rows)[result.assignments == k].sum(axis=0) for k in range(5)]
    np.testing.assert_allclose(result.centers, oracle.unit_rows(sums))
    assert_same(
        [result.assignments], [centroidal.Labeller(result.centers, normalize=True).label(rows)]
    )


def test_seeding_finds_every_separate_cluster():
    rows, centers = blobs(20_000, 16, 100, spread=0.01)
    for seed in range(3):
        found = kmeans(rows, 100, max_iter=1, random_state=seed).centers
        assert oracle.nearest(centers, found)[1].max() < 0.01


@pytest.mark.parametrize("count", [300, 20_001])  # rows drawn directly, and through bins
def test_seeds_are_drawn_in_proportion_to_weight(count):
    rows, weights = np.arange(count)[:, None], np.zeros(count)
    heavy, shares = [0, 127, 128, 130, count - 1], [0.1, 0.2, 0.3, 0.15, 0.25]
    weights[heavy] = shares
    parts, rng = Partitions(rows, "X"), np.random.RandomState(0)
    parts.give("sample_weight", weights, np.asarray)
    drawn = np.ravel([seeding.random_rows(parts, Coordinates(), 1, rng) for _ in range(2000)])
    found, times = np.unique(drawn, return_counts=True)
    assert found.tolist() == heavy
    assert times / 2000 == pytest.approx(shares, abs=0.03)


def test_more_starts_keep_the_best_with_its_own_assignments():
    one, many = (kmeans(SKEWED, 12, n_init=n, init="random", random_state=0) for n in (1, 8))
    assert many.objective < one.objective
    assert_same([many.assignments], [oracle.nearest(SKEWED, many.centers)[0][:, 0]])


@pytest.mark.parametrize("fit", FITS)
def test_memory_mapped_rows_are_not_copied(tmp_path, fit, capsys):
    np.save(tmp_path / "rows.npy", blobs(100_000, 64, 20, dtype=np.float32)[0])
    rows = np.load(tmp_path / "rows.npy", mmap_mode="r")
    fit(rows, 20, max_iter=3, random_state=0)
    tracemalloc.start()
    with centroidal.config(threads=1):
        fit(rows, 20, max_iter=3, random_state=0, progress=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes
    assert "3/3" in capsys.readouterr().err


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"n_clusters": 0}, "n_clusters"),
        ({"n_clusters": 1501}, "more than the 1500 rows"),
        ({"init": "best"}, "init"),
        ({"init": SKEWED[:4]}, "init must have shape"),
        ({"tol": -1}, "tol"),
        ({"max_iter": 0}, "max_iter"),
        ({"random_state": "x"}, "random_state"),
        ({"sample_weight": np.ones(3)}, "sample_weight must have shape"),
        ({"sample_weight": -np.ones(1500)}, "negative"),
        ({"sample_weight": np.zeros(1500)}, "zero for every row"),
        ({"sample_weight": np.zeros(1500), "init": SKEWED[:5]}, "zero for every row"),
        *[
            ({"X": np.where(SKEWED[77, 1] == SKEWED, np.nan, SKEWED), "init": init}, "row 77")
            for init in ("random", "k-means++")
        ],
        ({"X": np.full((9, 2), np.inf)}, "row 0"),
    ],
)
def test_bad_arguments(fit, change, cause):
    with pytest.raises(ValueError, match=cause):
        fit(**{"X": SKEWED, "n_clusters": 5, **change})


@pytest.mark.parametrize("strategy", [None, GlobalIndexStrategy([1, -1, 0, 2])])
def test_the_objective_never_rises(backend, strategy):
    results = [
        expectile_clustering(
            SKEWED, 5, 0.8, index_strategy=strategy, max_iter=n, tol=0, random_state=0
        )
        for n in range(1, 12)
    ]
    for earlier, later in itertools.pairwise(results):
        assert later.objective <= earlier.objective * (1 + 1e-14)
        losses = oracle.expectile_losses(SKEWED, later.centers, later.indices)
        assert_same([later.assignments], [losses.argmin(axis=1)])
        assert later.objective == pytest.approx(losses.min(axis=1).mean(), rel=1e-12)


def test_radius_zero_is_kmeans(backend):
    plain = kmeans(SKEWED, 5, random_state=0)
    flat = expectile_clustering(SKEWED, 5, 0, random_state=0)
    assert_same([plain.centers, plain.assignments], [flat.centers, flat.assignments])
    assert flat.objective == pytest.approx(plain.objective / 3000)


@pytest.mark.parametrize("index", [-0.9, 0.3, 0.98])
def test_one_dimension_matches_scipy(backend, index):
    expectile, values = pytest.importorskip("scipy.stats").expectile, SKEWED[:, :1]
    result = expectile_clustering(
        values, 1, abs(index), index_strategy=GlobalIndexStrategy([index])
    )
    assert result.centers[0, 0] == pytest.approx(expectile(values, (1 + index) / 2), abs=1e-8)


class ForeignGeometry:
    def inner(self, a, b):
        return np.einsum("...i,ij,...j->...", a, GRAM, b)

    def norm(self, a):
        return np.sqrt(self.inner(a, a))


GEOMETRIES = [
    (None, np.eye(4)),
    (WeightedEuclideanGeometry([1, 2, 3, 4]), np.diag([1.0, 2, 3, 4])),
    (GramGeometry(GRAM), GRAM),
    (ForeignGeometry(), GRAM),
]


@pytest.mark.parametrize(("geometry", "gram"), GEOMETRIES)
def test_a_geometry_is_the_euclidean_fit_of_mapped_rows(backend, geometry, gram):
    factor = np.linalg.cholesky(gram)
    found = expectile_clustering(SKEWED, 5, geometry=geometry, random_state=0)
    expected = expectile_clustering(SKEWED @ factor, 5, random_state=0)
    assert_same([found.assignments], [expected.assignments])
    np.testing.assert_allclose(found.centers @ factor, expected.centers, atol=1e-8)
    np.testing.assert_allclose(found.indices @ factor, expected.indices, atol=1e-8)
    residuals = SKEWED - found.centers[found.assignments]
    losses = centroidal.expectile_loss(residuals, found.indices[found.assignments], geometry)
    assert losses.mean() == pytest.approx(found.objective)


@pytest.mark.parametrize(("geometry", "gram"), GEOMETRIES)
@pytest.mark.parametrize("scale", [1, 1e-8, 1e-100])
def test_best_response(backend, geometry, gram, scale):
    assignments = np.random.default_rng(0).integers(-1, 4, 1500)  # cluster 4 is empty
    centers, indices = SKEWED[:5], np.full((5, 4), 0.01)
    found = BestResponseIndexStrategy(geometry).update(
        SKEWED * scale, assignments, centers * scale, indices, 0.7
    )
    np.testing.assert_allclose(
        found, oracle.best_response(SKEWED, assignments, centers, indices, 0.7, gram)
    )
    assert (indices == 0.01).all()


def test_best_response_keeps_the_index_of_a_symmetric_cluster(backend):
    found = BestResponseIndexStrategy().update(
        [[0.1], [0.3], [0.2]], [0, 0, 0], [[0.2]], [[0.25]], 0.5
    )
    assert found.tolist() == [[0.25]]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        *[({"assignments": [0, bad]}, r"row 1 has an assignment") for bad in (1, -2, 2**32)],
        ({"assignments": [0.0, 0.5]}, "integers"),
        ({"assignments": [0]}, "shape"),
        ({"X": [[0.0], [np.nan]]}, "row 1 holds NaN"),
        ({"X": np.ones((2, 2))}, "columns"),
        ({"indices": [[np.inf]]}, "indices"),
        ({"index_radius": 1}, "index_radius"),
    ],
)
def test_best_response_errors(backend, change, cause):
    good = {
        "X": [[0.0], [1]],
        "assignments": [0, 0],
        "centers": [[0.0]],
        "indices": [[0.0]],
        "index_radius": 0.5,
    }
    with pytest.raises(ValueError, match=cause):
        BestResponseIndexStrategy().update(**good | change)


def test_fixed_strategies():
    weighted = WeightedEuclideanGeometry([4, 1])
    assert (
        GlobalIndexStrategy([1e-300, 0], weighted).initialize(2, 2, 0.5, None).tolist()
        == [[0.25, 0]] * 2
    )
    each = ClusterSpecificIndexStrategy([[0, 0], [3, 4]])
    indices = each.initialize(2, 2, 0.5, None)
    np.testing.assert_allclose(indices, [[0, 0], [0.3, 0.4]])
    kept = each.update(None, None, None, indices, 0.5)
    assert kept is not indices
    assert_same([kept], [indices])
    for call, cause in [
        (lambda: GlobalIndexStrategy([0, 0]), "not zero"),
        (lambda: GlobalIndexStrategy([1]).initialize(2, 2, 0.5, None), "1 columns, but 2"),
        (lambda: each.initialize(3, 2, 0.5, None), "2 rows"),
        (lambda: WeightedEuclideanGeometry([1, 0]), "positive"),
        (lambda: GramGeometry([[1, 2], [2, 1]]), "positive definite"),
        (lambda: GramGeometry([[1e-20, 1e-21], [0, 1e-20]]), "symmetric"),
        (lambda: expectile_clustering(SKEWED, 2, geometry=weighted), "2 dimensions"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()


def test_custom_strategies_see_the_users_coordinates():
    def update(X, assignments, centers, indices, radius):
        assert_same([X], [SKEWED])
        return oracle.best_response(X, assignments, centers, indices, radius, GRAM)

    options = {"geometry": GramGeometry(GRAM), "random_state": 0}
    custom = expectile_clustering(SKEWED, 5, index_strategy=CustomIndexStrategy(update), **options)
    np.testing.assert_allclose(custom.centers, expectile_clustering(SKEWED, 5, **options).centers)


@pytest.mark.parametrize(
    ("strategy", "cause"),
    [
        (CustomIndexStrategy(lambda *args: np.zeros(4)), "shape"),
        (CustomIndexStrategy(lambda *args: args[3], lambda k, d, *_: np.ones((k, d))), "norm"),
        (BestResponseIndexStrategy(centroidal.EuclideanGeometry()), "another geometry"),
    ],
)
def test_a_fit_refuses_bad_indices(strategy, cause):
    with pytest.raises(ValueError, match=cause):
        expectile_clustering(SKEWED, 5, index_strategy=strategy, geometry=GramGeometry(100 * GRAM))


def test_a_large_offset_does_not_hide_rows_from_reseeding(backend):
    rows = np.column_stack([np.full(1500, 1.7e12), SKEWED[:, 0]])
    assert len(set(kmeans(rows, 3, init=[[1.7e12, 0], [0, 0], [1, 1]]).assignments)) == 3


@pytest.mark.parametrize(
    "make", [BestResponseIndexStrategy, lambda: GlobalIndexStrategy([1, 0, 2, 0])]
)
def test_a_strategy_without_a_geometry_takes_the_fits(make):
    geometry, strategy = GramGeometry(GRAM / 100), make()
    fit = expectile_clustering(
        SKEWED, 3, geometry=geometry, index_strategy=strategy, random_state=0
    )
    np.testing.assert_allclose(geometry.norm(fit.indices), 0.5)
    assert isinstance(strategy.geometry, centroidal.EuclideanGeometry)


@pytest.mark.parametrize("radius", [0.9, 0.99])
@pytest.mark.parametrize("tol", [0, 1e-4])
@pytest.mark.parametrize("strategy", [None, GlobalIndexStrategy([1, -1, 0, 2])])
def test_repeated_and_zero_rows_take_no_more_passes_than_others(monkeypatch, radius, tol, strategy):
    passes, real = [], Partitions.each
    monkeypatch.setattr(Partitions, "each", lambda *a, **k: passes.append(1) or real(*a, **k))

    def count(rows):
        passes.clear()
        for seed in range(4):
            options = {
                "index_strategy": strategy,
                "tol": tol,
                "max_iter": 3000,
                "random_state": seed,
            }
            assert expectile_clustering(rows, 4, radius, init="k-means++", **options).converged
        return len(passes)

    usual = count(SKEWED)
    for rows in (
        np.vstack([SKEWED + 9, np.zeros((500, 4))]),
        np.tile(SKEWED[:4], (300, 1)),
        np.tile(np.eye(5, 4) / 3, (300, 1)),
        np.zeros((500, 4)),
    ):
        assert count(rows) < 2 * usual
