"""Fits with a warm-up keep every promise of plain ones."""

import numpy as np
import oracle
import pytest
from support import HAS_NUMBA, assert_same, blobs, soap

import centroidal
from centroidal import expectile_clustering, kmeans
from centroidal._clustering import groups
from centroidal._rows.partitions import Partitions

EFFORTS = ["quick", "normal", "thorough"]
ROWS = blobs(40_000, 12, 40, spread=0.6, dtype=np.float32)[0]
WEIGHTS = np.random.default_rng(0).integers(4, size=len(ROWS)) / 2


@pytest.fixture
def grouped(monkeypatch):
    monkeypatch.setattr(groups, "GROUP_SIZE", 5)
    monkeypatch.setattr(groups, "LEAST_GROUPED", 0)


def check_exact(fit, rows, weights=1):
    order, squares = oracle.nearest(rows, fit.centers)
    assert_same([fit.assignments], [order[:, 0]])
    assert fit.objective == pytest.approx((squares[:, 0] * weights).sum(), rel=1e-11)


@pytest.mark.parametrize("effort", EFFORTS)
@pytest.mark.parametrize(
    "init", ["auto", "k-means++", "random", ROWS[:24]], ids=lambda i: str(i)[:6]
)
def test_results_are_exact_on_all_rows(effort, init):
    fit = kmeans(ROWS, 24, effort=effort, init=init, sample_weight=WEIGHTS, random_state=0)
    check_exact(fit, ROWS, WEIGHTS)
    assert fit.converged
    assert len(set(fit.assignments)) == 24


@pytest.mark.parametrize("effort", EFFORTS)
def test_expectile_results_are_exact_on_all_rows(effort):
    geometry = centroidal.WeightedEuclideanGeometry(np.full(12, 4.0))
    fit = expectile_clustering(ROWS[:9000], 3, effort=effort, geometry=geometry, random_state=0)
    losses = oracle.expectile_losses(2 * ROWS[:9000], 2 * fit.centers, 2 * fit.indices)
    assert_same([fit.assignments], [losses.argmin(axis=1)])
    assert fit.objective == pytest.approx(losses.min(axis=1).mean(), rel=1e-11)
    np.testing.assert_allclose(geometry.norm(fit.indices), 0.5)


@pytest.mark.parametrize("two_levels", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"effort": "quick", "metric": "cosine"}, {"sample_weight": WEIGHTS}]
)
def test_one_seed_gives_the_same_bits_everywhere(request, monkeypatch, two_levels, options):
    if two_levels:
        request.getfixturevalue("grouped")
    monkeypatch.setattr("centroidal._rows.rows.COPY_BYTES", 2**20)
    fits = []
    for backend, threads, rows in [
        ("numpy", 2, ROWS),
        ("numba" if HAS_NUMBA else "numpy", 1, ROWS),
        ("numba" if HAS_NUMBA else "numpy", 7, np.asfortranarray(ROWS, np.float64)),
    ]:
        with centroidal.config(backend, threads):
            fits.append(kmeans(rows, 32, random_state=3, **options))
    for fit in fits[1:]:
        assert_same(vars(fit).values(), vars(fits[0]).values())
    unit = oracle.unit_rows(ROWS) if "metric" in options else ROWS
    check_exact(fits[0], unit, options.get("sample_weight", 1))


@pytest.mark.parametrize("two_levels", [False, True])
def test_more_effort_gives_less_error(request, two_levels):
    if two_levels:
        request.getfixturevalue("grouped")
    rows = np.tile(soap().reshape(-1, 21), (4, 1))
    rows = rows + 0.01 * np.random.default_rng(0).standard_normal(rows.shape)
    plain, quick, normal, thorough = (
        np.mean([kmeans(rows, 40, random_state=seed, **options).objective for seed in range(3)])
        for options in [{"init": "k-means++"}, *({"effort": effort} for effort in EFFORTS)]
    )
    assert thorough < normal < quick < 1.05 * plain
    assert normal < 1.005 * plain


@pytest.mark.parametrize("fit", [kmeans, expectile_clustering])
@pytest.mark.parametrize("effort", ["quick", "normal"])
def test_a_dozen_far_rows_among_half_a_million_get_a_centre(fit, effort):
    rows = blobs(500_000, 8, 6, spread=1, dtype=np.float32)[0]
    far = np.random.default_rng(0).choice(len(rows), (2, 12), replace=False)
    rows[far[0], 0] += 200
    rows[far[1], 1] -= 200
    for seed in range(3):
        labels = fit(rows, 10, effort=effort, random_state=seed).assignments
        for members in far:
            assert set(np.flatnonzero(labels == labels[members[0]])) == set(members)


@pytest.mark.parametrize("effort", ["quick", "normal"])
def test_sorted_rows_fit_as_well_as_shuffled_ones(effort):
    rows = blobs(200_000, 6, 20, spread=0.1)[0]
    ordered = rows[np.argsort(rows[:, 0])]
    errors = [kmeans(X, 20, effort=effort, random_state=0).objective for X in (rows, ordered)]
    assert errors == pytest.approx([0.06 * len(rows)] * 2, rel=0.02)


@pytest.mark.parametrize("effort", EFFORTS)
def test_few_distinct_rows_and_concentrated_weight(effort):
    rows = np.tile(ROWS[:5], (20_000, 1))
    fit = kmeans(rows, 8, effort=effort, random_state=0)
    assert (len(set(fit.assignments)), fit.objective) == (5, pytest.approx(0, abs=1e-15))
    weights = np.r_[1e12, np.ones(len(ROWS) - 1)]
    fit = kmeans(ROWS, 40, effort=effort, sample_weight=weights, random_state=0)
    plain = kmeans(ROWS, 40, init="k-means++", sample_weight=weights, random_state=0)
    check_exact(fit, ROWS, weights)
    assert fit.objective < 1.1 * plain.objective


@pytest.mark.parametrize("row", [0, 17_777])
@pytest.mark.parametrize(
    ("value", "metric", "cause"),
    [
        (np.nan, "euclidean", "holds NaN"),
        (1e200, "euclidean", "is out of range"),
        (0, "cosine", "has zero"),
    ],
)
def test_a_bad_row_is_named_by_its_place_in_the_input(row, value, metric, cause):
    rows = ROWS.astype(float)
    rows[row] = value
    for seed in range(8):
        with pytest.raises(ValueError, match=f"X: row {row} {cause}"):
            kmeans(rows, 24, metric=metric, random_state=seed)


def test_units_do_not_matter():
    usual, tiny = (kmeans(np.float64(ROWS) * scale, 24, random_state=0) for scale in (1, 2.0**-90))
    assert_same([usual.centers], [tiny.centers * 2.0**90])


def test_tol_and_max_iter_keep_their_meaning():
    fit = kmeans(ROWS, 24, tol=0, random_state=0)
    means = [oracle.wide(ROWS[fit.assignments == k]).mean(axis=0) for k in range(24)]
    np.testing.assert_allclose(fit.centers, means, atol=1e-12)
    for call in (kmeans, expectile_clustering):
        fit = call(ROWS, 150, max_iter=1, random_state=0)
        assert (fit.n_iterations, fit.converged) == (1, False)
    with pytest.raises(ValueError, match="effort must be"):
        kmeans(ROWS, 3, effort="fast")


def test_many_rows_are_read_only_a_few_times(monkeypatch):
    rows, passes, real = blobs(600_000, 4, 8)[0], [], Partitions.each

    def counted(partitions, *args, **options):
        passes.append(partitions.count == len(rows))
        return real(partitions, *args, **options)

    monkeypatch.setattr(Partitions, "each", counted)
    kmeans(rows, 8, random_state=0)
    assert sum(passes) <= 3  # the sample, the assignments, and a look at the worst rows


def test_one_expectile_start_finds_what_ten_plain_ones_do():
    gains = []
    for seed in range(4):
        rng, times = np.random.default_rng(seed), np.linspace(0, 1, 20)
        rows = np.sin(np.outer([3, 6, 9, 12], times))[rng.integers(4, size=1500)]
        rows += rng.lognormal(0, 1, (1500, 1)) * 0.7 + 0.2 * rng.standard_normal(rows.shape)
        ten = expectile_clustering(rows, 4, 0.9, init="k-means++", n_init=10, random_state=seed)
        gains.append(
            ten.objective / expectile_clustering(rows, 4, 0.9, random_state=seed).objective
        )
    assert np.mean(gains) > 0.99


@pytest.mark.parametrize("effort", ["quick", "normal"])
@pytest.mark.parametrize("two_levels", [False, True])
@pytest.mark.parametrize("count", [20_000, 100_000])
def test_every_separate_cluster_is_found(request, effort, two_levels, count):
    if two_levels:
        request.getfixturevalue("grouped")
    rng, centers = np.random.default_rng(0), blobs(1, 16, 200)[1]
    shares = rng.lognormal(0, 1, 200)
    rows = centers[rng.choice(200, count, p=shares / shares.sum())] + 0.01 * rng.standard_normal(
        (count, 16)
    )
    for seed in range(3):
        found = kmeans(rows, 200, effort=effort, random_state=seed).centers
        assert oracle.nearest(centers, found)[1].max() < 0.01


def test_one_iteration_leaves_no_cluster_empty():
    far = 1e3 + np.arange(600).reshape(50, 12)
    assert len(set(kmeans(ROWS, 50, init=far, effort="quick", max_iter=1).assignments)) == 50


@pytest.mark.usefixtures("grouped")
@pytest.mark.parametrize("repeats", [1, 3])
def test_few_rows_for_each_centre_leave_none_empty(repeats):
    rows = np.repeat(ROWS[:6000], repeats, axis=0)
    fit = kmeans(rows, 1500, effort="quick", random_state=0)
    assert len(set(fit.assignments)) == 1500
    check_exact(fit, rows)
