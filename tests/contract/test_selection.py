"""Picks, representatives and near duplicates are those of their definitions."""

import numpy as np
import oracle
import pytest
from support import assert_same, blobs, near_ties, soap

from centroidal import Labeller, config, near_duplicates, nearest

SOAP = soap().reshape(-1, 21)[::2]


@pytest.fixture(autouse=True)
def _small_steps(monkeypatch):
    """So that a few rows take many rounds, leaves and stretches."""
    for name, value in {
        "farthest.SHORTLIST_VALUES": 0,
        "farthest.LEAST_SHORTLIST": 30,
        "representatives.FIRST_ROWS": 40,
        "leaves.LEAF_ROWS": 300,
    }.items():
        monkeypatch.setattr(f"centroidal._selection.{name}", value)


def models():
    rng = np.random.default_rng(0)
    grid = rng.integers(6, size=(1500, 3)).astype(float)  # full of ties and repeats
    axes, plain = np.linalg.qr(rng.standard_normal((21, 6)))[0], {"centers": SOAP[:900:75]}
    projected = {"centers": plain["centers"] @ axes, "embed_op": axes}
    return {
        "ties": (grid, {"centers": grid[:5]}),
        "scales": (SOAP, plain | {"scales": rng.uniform(0.3, 3, 12)}),
        "residual": (
            SOAP,
            projected | {"residual_origin": SOAP.mean(0), "factor": np.arange(1, 7)},
        ),
        "cosine": (SOAP, {"centers": oracle.unit_rows(plain["centers"]), "normalize": True}),
        "expectile": (SOAP, plain | {"indices": 0.6 * oracle.unit_rows(rng.random((12, 21)))}),
    }


@pytest.mark.parametrize("name", models())
def test_picks_and_representatives(backend, name):
    rows, fields = models()[name]
    rows = rows.astype(float)
    fields["lambda_open"] = np.median(oracle.model_nearest(rows, fields, 1)[1])
    model, picks = Labeller(**fields), oracle.picks(rows, fields, 150)
    assert picks[0] == model.label(rows, diagnostics=True)[1].argmax()
    for threads in (1, 3):
        with config(threads=threads):
            assert model.pick(rows, 150).tolist() == picks
            for n in (1, 7, 300):
                assert_same(model.representatives(rows, n), oracle.representatives(rows, fields, n))


def with_repeats(rows, seed=0):
    rng, rows = np.random.default_rng(seed), rows.copy()
    copies, originals = rng.integers(len(rows), size=(2, len(rows) // 3))
    noise = rng.choice([0, 1e-6, 0.02], (len(copies), 1)) * rng.standard_normal(rows[copies].shape)
    rows[copies] = rows[originals] + noise * rows.std()
    return rows


@pytest.mark.parametrize(
    "rows",
    [
        with_repeats(blobs(1400, 70, 9, spread=1)[0]),
        with_repeats(blobs(1400, 70, 9, spread=1, dtype=np.float32)[0]),
        np.random.default_rng(0).integers(14, size=(1400, 3)).astype(float),
        near_ties(1, 700, 24, 60, -500, 1e6, 1e-9, np.float64)[0],
        np.vstack([with_repeats(SOAP[:600].astype(float)), [[1e300] * 21] * 2]),
        np.ones((1400, 40)),
    ],
    ids=["wide", "float32", "grid", "tiny", "wild", "identical"],
)
def test_near_duplicates(backend, rows):
    squares = np.sort(oracle.nearest(rows, rows, 2)[1][:, 1])
    labels = np.random.default_rng(0).choice([-1, 0, 1, 2], len(rows), p=[0.1, 0.6, 0.299, 0.001])
    on = squares[len(rows) * 2 // 5]  # a pair lies right on this threshold
    for threshold in (0, on, np.nextafter(on, 0), 3 * squares[-50]):
        assert_same([near_duplicates(rows, threshold)], [oracle.near_duplicates(rows, threshold)])
    found = near_duplicates(rows, on, labels=labels)
    assert_same([found], [oracle.near_duplicates(rows, on, labels)])


def test_cosine(backend):
    rows = with_repeats(blobs(700, 30, 9)[0]) * np.random.default_rng(0).lognormal(0, 3, (700, 1))
    units = oracle.unit_rows(rows)
    found = near_duplicates(rows, 0.02, metric="cosine")
    assert_same([found], [oracle.near_duplicates(units, 0.02)])
    assert 0.1 < (found >= 0).mean() < 0.9
    assert_same(nearest(rows, rows[:40], 3, metric="cosine"), oracle.nearest(units, units[:40], 3))
