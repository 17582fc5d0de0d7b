"""A seeded search for any bit that differs from the oracle.

    python tests/differential.py ROWS [SEED]

It draws sizes, scales, dtypes, planted ties, awkward inputs and whole models. Each draw runs
through every method, and through a switch from one back end to the other in mid-job.
"""

import itertools
import sys
from collections import Counter

import numpy as np
import oracle
import pytest
from support import HAS_NUMBA, METHODS, assert_same, force_method

import centroidal

ENGINES = ["numpy"] + ["numba", "switch", *METHODS] * HAS_NUMBA
UNTILTED = METHODS.keys() - {"scan", "float32"}  # expectile loss is never given to these


def draw(rng, dtypes):
    width, clusters = np.exp(rng.uniform(0, np.log([600, 3000])) * rng.random() ** 0.5).astype(int)
    count = int(min(3e6 / (width * clusters), 1e5) * rng.random()) + 1
    noise = rng.standard_cauchy if rng.random() < 0.2 else rng.standard_normal
    centers = noise((clusters, width)) * rng.lognormal(0, rng.choice([0, 2]), width)
    twins = rng.integers(clusters, size=(2, clusters // 4))
    centers[twins[0]] = centers[twins[1]] * (1 + rng.choice([0, 1e-15, 1e-7, 1e-3]))
    own = rng.integers(clusters, size=count)
    rival = oracle.nearest(centers[own[:50]], centers, 3)[0][:, -1]
    own = np.where(rng.random(count) < 0.5, own, np.resize(own[:50], count))
    a, b = centers[own], centers[np.resize(rival, count)]  # half are close neighbours
    rows = a + rng.choice([0, 1e-6, 0.01, 1], (count, 1)) * noise((count, width))
    bisected = rng.random(count) < 0.4
    rows[bisected] = ((a + b) / 2 + (b - a) * 10 ** rng.uniform(-17, -2, (count, 1)))[bisected]
    dtype, of_centers = rng.choice(dtypes).split()
    shift = rng.choice([0, 0, 10, 1e5])
    exponents = {"f8": (-520, 400), "f4": (-150, 128)}.get(min(dtype, of_centers), (0, 4))
    scale = 2.0 ** rng.integers(*exponents if dtype[0] == "f" else (0, 4))
    if "f4" in (dtype, of_centers):  # up to the very end of float32's range
        scale = min(scale, 3e38 / (max(np.abs(rows).max(), np.abs(centers).max()) + shift + 1))
    if rng.random() < 0.15 or dtype[0] != "f":  # a lattice, full of true ties
        rows, centers = rows.round(), centers.round()
    if dtype in ("f2", "u1", "i1"):
        rows, shift = np.clip(rows * scale, -100 * (dtype != "u1"), 100) / scale, 0
    return ((rows + shift) * scale).astype(dtype), ((centers + shift) * scale).astype(of_centers)


def draw_awkward(rng):
    """Rows and centres that call for a remedy, or that press on the limits of short sums."""
    width, clusters, count = rng.integers(20, 140), rng.integers(300, 700), rng.integers(300, 700)
    rows, centers = np.split(rng.standard_normal((count + clusters, width)), [count])
    kind = rng.integers(4)
    if kind == 0:  # a huddle
        centers = oracle.unit_rows(centers) * (1 + rng.choice([0, 1e-12, 1e-7]) * centers[:, :1])
        rows *= rng.choice([0, 1, 10 ** rng.uniform(-18, -4)], (count, 1), p=[0.1, 0.1, 0.8])
    elif kind == 1:  # a column with far levels
        for array in (rows, centers):
            array[:, 0] += 10.0 ** rng.integers(2, 9) * rng.integers(3, size=len(array))
    elif kind == 2:
        centers = centers[rng.integers(rng.integers(1, 30), size=clusters)]
    else:  # equal magnitudes in a few columns, so that products do not cancel
        signs = rng.choice([-1, 1], width) * (rng.random(width) < rng.random())
        for array in (rows, centers):
            array[:] = array * rng.choice([0, 0.01]) + signs * rng.standard_normal((len(array), 1))
    dtype, shift = rng.choice(["f4", "f8"]), rng.choice([0, 0, 3])
    return (rows + shift).astype(dtype), (centers + shift).astype(dtype)


def draw_model(rng, rows, centers):
    """Raw rows, and a model's fields. Each step of the definition is there half of the time."""
    largest = float(np.abs(centers).max()) or 1
    rows, centers = (array.astype(np.float64) / largest for array in (rows, centers))
    (count, width), fields = centers.shape, {"centers": centers}
    if rng.random() < 0.5:
        raw = width + rng.integers(1, 30)
        axes = fields["embed_op"] = np.linalg.qr(rng.standard_normal((raw, width)))[0]
        rows = rows @ axes.T + rng.choice([0, 1e-8, 0.01]) * rng.standard_normal((len(rows), raw))
        if rng.random() < 0.7:
            fields |= {"residual_origin": rng.standard_normal(raw) * rng.choice([0.01, 1])}
            fields |= {"residual_weight": rng.choice([1, 0.25, 9])}
    fields["normalize"] = rng.random() < 0.3
    if rng.random() < 0.3:
        fields["factor"] = rng.uniform(-1, 1, (width,) * rng.integers(1, 3)) / width**0.5
        fields["factor"] = abs(fields["factor"]) if fields["factor"].ndim == 1 else fields["factor"]
    elif rng.random() < 0.5:
        radius = rng.choice([0, 1e-9, 0.5, 0.999])
        fields["indices"] = radius * oracle.unit_rows(rng.standard_normal((count, width)))
    if rng.random() < 0.6:
        fields["scales"] = rng.lognormal(0, rng.choice([1e-15, 1]), count)
    rows = rows.astype(rng.choice(["f4", "f8"]))
    with np.errstate(all="ignore"):
        return rows[np.isfinite(oracle.in_model_space(rows, fields)[0]).all(axis=1)], fields


def use(engine, patch, rng):
    """The back end to ask for."""
    if engine in METHODS:
        force_method(patch, engine)
    if engine != "switch":
        return "numpy" if engine == "numpy" else "numba"
    looks, last = itertools.count(), rng.integers(12)
    patch.setattr("centroidal._runtime.settings.is_repaid", lambda *_: next(looks) > last)
    patch.setattr("centroidal._rows.rows.range_size", lambda count, *_: count // 5 + 1)
    return "auto"


def check(rng, rows, fields):
    """Returns how many engines ran."""
    engines = [e for e in ENGINES if "indices" not in fields or e not in UNTILTED]
    k = min(len(fields["centers"]), rng.choice([1, 3, 9, 14, 100]))
    order, least = oracle.model_nearest(rows, fields, max(k, 2))
    scales, edge = fields.get("scales", np.ones(len(fields["centers"]))), rng.integers(len(rows))
    threshold = least[edge, 0] / scales[order[edge, 0]] or np.inf
    labels = oracle.rule(order, least, threshold * scales[order[:, 0]])
    for engine in engines:
        with (
            pytest.MonkeyPatch.context() as patch,
            centroidal.config(use(engine, patch, rng), rng.integers(1, 4)),
        ):
            model = centroidal.Labeller(**fields, lambda_open=threshold)
            assert_same([model.label(rows)], labels[:1])
            if rng.random() < 0.7:
                assert_same(model.label(rows, diagnostics=True), labels)
            else:
                assert_same(model.nearest(rows, k), [order[:, :k], least[:, :k]])
    return len(engines)


def search(wanted, seed, dtypes=("f4 f4", "f8 f8")):
    """How many rows were checked, by kind of draw. A row counts once for each engine."""
    rng, checked = np.random.default_rng(seed), Counter()
    while checked.total() < wanted:
        kind = rng.choice(["plain", "model", "awkward"], p=[0.45, 0.4, 0.15])
        rows, centers = draw_awkward(rng) if kind == "awkward" else draw(rng, dtypes)
        fields = {"centers": centers}
        if kind == "model":
            rows, fields = draw_model(rng, rows, centers)
        if len(rows):
            checked[str(kind)] += len(rows) * check(rng, rows, fields)
    return checked


if __name__ == "__main__":
    mixes = ["f4 f4", "f8 f8"] * 3 + ["f4 f8", "f8 f4", "f2 f4", "u1 f4", "i1 f4"]
    counts = search(float(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0, mixes)
    print(f"No differing bit on {centroidal.info()['instructions']}, in rows: {dict(counts)}")
