"""`centroidal.geomexp`."""

import numpy as np
import oracle
import pytest
from support import assert_same, blobs

from centroidal import geomexp
from centroidal.geomexp import GeometricExpectileClustering as Estimator

ROWS = blobs(600, 3, 4, spread=0.5)[0]


def losses_of(result, rows=ROWS):
    return oracle.expectile_losses(rows, result.centers, result.metadata["indices"])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tie_break_rule": geomexp.RandomTieBreak()},
        {"empty_cluster_rule": geomexp.FarthestPointRule()},
        {"tie_break_rule": lambda costs, rng: costs.argmin(axis=1), "n_init": 2},
    ],
)
def test_a_result_is_that_of_its_centres_and_indices(options):
    result = Estimator(4, random_state=42, **options).fit(ROWS)
    assert_same([result.assignments], [losses_of(result).argmin(axis=1)])
    assert result.objective == pytest.approx(losses_of(result).min(axis=1).mean())
    assert result.converged
    np.testing.assert_allclose(np.linalg.norm(result.metadata["indices"], axis=1), 0.5)
    same = Estimator(4, random_state=42, center_lr=5, center_steps=1, **options).fit(ROWS)
    assert_same([same.centers], [result.centers])


def test_kmeans_sums_squared_distances():
    result = geomexp.KMeans(4, random_state=0).fit(ROWS.tolist())
    order, squares = oracle.nearest(ROWS, result.centers)
    assert_same([result.assignments], [order[:, 0]])
    assert result.objective == pytest.approx(squares.sum())


def test_tol_and_max_iter():
    def fit(**options):
        rule = geomexp.FarthestPointRule()
        return Estimator(9, empty_cluster_rule=rule, n_init=1, random_state=0, **options).fit(ROWS)

    assert fit(tol=1e9).n_iterations == 2 < fit().n_iterations
    assert (fit(max_iter=2).converged, fit(max_iter=2).n_iterations) == (False, 2)


def test_a_tie_rule_decides_and_sees_blocks_of_true_losses(monkeypatch):
    monkeypatch.setattr("centroidal._clustering.rules.BLOCK_VALUES", 700)
    seen, geometry = [], geomexp.WeightedEuclideanGeometry([1.0, 4.0, 9.0])

    def never_the_last(costs, rng):
        seen.append(costs)
        return costs[:, :-1].argmin(axis=1)

    def leave_empty(X, assignments, centers, indices, rng):
        assert_same([X], [ROWS])
        return centers, indices

    rules = {"tie_break_rule": never_the_last, "empty_cluster_rule": leave_empty}
    result = Estimator(4, geometry=geometry, n_init=1, random_state=0, **rules).fit(ROWS)
    assert set(result.assignments) == {0, 1, 2}
    scaled = (a * [1, 2, 3] for a in (ROWS, result.centers, result.metadata["indices"]))
    np.testing.assert_allclose(np.vstack(seen[-6:]), oracle.expectile_losses(*scaled))


def test_the_built_in_rules():
    rng, costs = np.random.RandomState(0), np.tile([2.0, 1, 3, 1], (2000, 1))
    assert set(geomexp.LowestIndexTieBreak()(costs, rng)) == {1}
    shares = np.bincount(geomexp.RandomTieBreak()(costs, rng)) / 2000
    np.testing.assert_allclose(shares, [0, 0.5, 0, 0.5], atol=0.04)
    X, centers, indices = np.arange(5.0)[:, None], np.zeros((3, 1)), np.full((3, 1), 0.5)
    args = (X, np.ones(5, int), centers, indices, rng)
    assert_same(geomexp.FarthestPointRule()(*args), [[[4], [0], [3]], [[0], [0.5], [0]]])
    moved, tilts = geomexp.RandomReinitRule()(*args)
    assert (np.isin(moved, X).all(), tilts.ravel().tolist()) == (True, [0, 0.5, 0])
    assert_same([centers, indices], [np.zeros((3, 1)), np.full((3, 1), 0.5)])


def test_repeated_rows_and_random_ties():
    rows = np.repeat([[0.0], [1.0]], 50, axis=0)
    for options in ({}, {"tie_break_rule": geomexp.RandomTieBreak()}):
        assert Estimator(3, random_state=0, **options).fit(rows).objective == 0


def test_bad_input():
    for options, cause in [
        ({"tie_break_rule": lambda costs, rng: costs.argmin(axis=1) + 9}, "from 0 to 3"),
        ({"index_radius": 1}, "index_radius"),
        ({"tol": -1}, "tol"),
    ]:
        with pytest.raises(ValueError, match=cause):
            Estimator(4, **options).fit(ROWS)
    with pytest.raises(ValueError, match="row 0 holds NaN"):
        Estimator(4).fit(ROWS * np.nan)
