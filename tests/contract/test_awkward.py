"""Inputs that defeat the screens take other ways to the definition's bits."""

import numpy as np
import oracle
import pytest
from support import assert_same

import centroidal


def inputs():
    rng = np.random.default_rng(0)
    rows, centers = np.split(rng.standard_normal((2300, 40)), [1500])
    levels = rng.integers(4, size=(2300, 2)) * [1e5, 1e9]
    levels[::50, 0] += 5e4  # between two regions
    levelled = np.hstack([levels, np.vstack([rows, centers])])
    hot = np.eye(40)[rng.integers(40, size=(2300, 3))].max(axis=1)
    ring = np.float32(oracle.unit_rows(centers))
    return {
        "RepeatedRows": (rows * (rng.random((1500, 1)) < 0.5), oracle.unit_rows(centers)),
        "one-hot": (np.eye(40)[rng.integers(40, size=1500)], hot[1500:]),
        "without_spare_centers": (rows, centers[rng.integers(5, size=800)]),
        "magnified": (
            rows * rng.choice([0, 1e-18, 1e-9, 1], (1500, 1), p=[0.1, 0.1, 0.7, 0.1]),
            ring,
        ),
        "by_regions": (levelled[:1500], levelled[1500:][levels[1500:, 0] % 1e5 == 0]),
    }


@pytest.mark.parametrize("name", inputs())
def test_remedies(backend, name, monkeypatch):
    (rows, centers), used = inputs()[name], []
    if backend == "numba":
        from centroidal._backends.numba.planning.back_off import Plan

        seek = Plan._seek_remedy
        monkeypatch.setattr(Plan, "_seek_remedy", lambda *a: used.append(seek(*a)) or used[-1])
    monkeypatch.setattr("centroidal._rows.rows.range_size", lambda *_: 300)
    order, squares = oracle.nearest(rows, centers, 40)
    for k in (1, 4, 8, 40):
        assert_same(centroidal.nearest(rows, centers, k), [order[:, :k], squares[:, :k]])
    scales = np.random.default_rng(0).choice(squares[:, 0] + 1e-9, len(centers))
    model = centroidal.Labeller(centers, 1.0, scales=scales)
    expected = oracle.rule(order, squares, scales[order[:, 0]])
    assert_same([model.label(rows), *model.label(rows, diagnostics=True)], [expected[0], *expected])
    rows[1234, 3] = np.nan
    with pytest.raises(ValueError, match="row 1234 holds NaN"):
        model.label(rows)
    assert backend == "numpy" or name == "one-hot" or name in repr(used)


@pytest.mark.parametrize("far", [1e4, 1e200])
def test_all_neighbours_with_one_far_centre(backend, far):
    rows, centers = np.split(np.random.default_rng(0).standard_normal((3020, 4)).round(1), [20])
    centers[7] = far
    assert_same(centroidal.nearest(rows, centers, 3000), oracle.nearest(rows, centers, 3000))
