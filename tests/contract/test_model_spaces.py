"""Scales, residuals, factors and indices give the definition's bits."""

import itertools

import numpy as np
import oracle
import pytest
from support import assert_same, blobs, near_ties, soap

from centroidal import Labeller


def check_model(rows, fields):
    model, expected = Labeller(**fields), oracle.model_label(rows, fields)
    for count in (1, 40, len(rows)):
        assert_same(model.label(rows[:count], diagnostics=True), [a[:count] for a in expected])
        assert_same([model.label(rows[:count])], [expected[0][:count]])
    return model, expected[0]


@pytest.mark.parametrize("data", ["soap", "ties", "many"])
def test_a_scale_for_each_centre(engine, data):
    rows, centers = {
        "soap": (soap().reshape(-1, 21)[::3], soap().reshape(-1, 21)[1::29]),
        "ties": near_ties(1, 900, 24, 60, 0, 0, 1e-9, np.float64),
        "many": blobs(300, 17, 1100),
    }[data]
    (order, s), rng = oracle.nearest(rows, centers), np.random.default_rng(0)
    scales = np.median(s[s > 0]) * rng.lognormal(0, 2, len(centers))
    # Some rows lie on their threshold, or one float to either side.
    on = np.flatnonzero(s[:90, 0])
    scales[order[on, 0]] = np.nextafter(s[on, 0], s[on, 0] * rng.choice([0, 1, 2], len(on)))
    labels = check_model(rows, {"centers": centers, "lambda_open": 1.0, "scales": scales})[1]
    assert 0.1 < (labels < 0).mean() < 0.9
    extreme = rng.choice([1e-300, 1, 1e300], len(centers))
    check_model(rows, {"centers": centers, "lambda_open": np.median(scales), "scales": extreme})


@pytest.mark.parametrize(
    ("residual", "normalize", "axes", "tilted"),
    list(itertools.product([False, True], [False, True], [0, 1, 2], [False, True])),
)
def test_every_combination(backend, tmp_path, residual, normalize, axes, tilted):
    rng, rows = np.random.default_rng(0), blobs(2500, 150, 12)[0]
    matrix = np.linalg.qr(rng.standard_normal((150, 7)))[0]
    fields = {"centers": (rows[:12] @ matrix) / (3 if normalize else 1), "embed_op": matrix}
    fields |= {"normalize": normalize, "scales": rng.uniform(0.5, 2, 12)}
    if residual:
        fields |= {"residual_origin": rows.mean(axis=0), "residual_weight": 0.25 if axes else 1.0}
    if axes:
        fields["factor"] = rng.uniform(0.2, 0.5, (7,) * axes)
    if tilted:
        fields["indices"] = 0.1 * oracle.unit_rows(rng.standard_normal((12, 7)))
    neighbours = oracle.model_nearest(rows, fields, 3)
    fields["lambda_open"] = np.median(neighbours[1][:, 0])
    model, labels = check_model(rows, fields)
    assert_same(model.nearest(rows, 3), neighbours)
    model.save(tmp_path / "model")
    loaded = Labeller.load(tmp_path / "model")
    assert_same([loaded.label(rows), loaded.identity], [labels, model.identity])
