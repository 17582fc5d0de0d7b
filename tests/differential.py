"""A seeded search for any bit that differs from the oracle.

    python tests/differential.py ROWS [SEED]

It draws sizes, scales, dtypes and planted ties, and runs each draw through every method.
"""

import sys

import numpy as np
import oracle
import pytest
from support import HAS_NUMBA, METHODS, assert_same, force_method

import centroidal

ENGINES = ["numpy"] + ["numba", *METHODS] * HAS_NUMBA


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


def search(wanted, seed, dtypes=("f4 f4", "f8 f8")):
    """Returns how many rows were checked; a row counts once for each engine."""
    rng, checked = np.random.default_rng(seed), 0
    while checked < wanted:
        rows, centers = draw(rng, dtypes)
        k = min(len(centers), rng.choice([1, 3, 9, 14, 100]))
        distances = oracle.squared_distances(rows, centers)
        neighbours = oracle.least(distances, max(k, 2))
        threshold = rng.choice(neighbours[1][:, 0]) or np.inf
        labels = oracle.rule(*neighbours, threshold)
        for engine in ENGINES:
            backend = "numpy" if engine == "numpy" else "numba"
            with (
                pytest.MonkeyPatch.context() as patch,
                centroidal.config(backend, rng.integers(1, 4)),
            ):
                if engine in METHODS:
                    force_method(patch, engine)
                model = centroidal.Labeller(centers, threshold)
                assert_same([model.label(rows)], labels[:1])
                if rng.random() < 0.7:
                    assert_same(model.label(rows, diagnostics=True), labels)
                else:
                    assert_same(
                        centroidal.nearest(rows, centers, k), [a[:, :k] for a in neighbours]
                    )
            checked += len(rows)
    return checked


if __name__ == "__main__":
    mixes = ["f4 f4", "f8 f8"] * 3 + ["f4 f8", "f8 f4", "f2 f4", "u1 f4", "i1 f4"]
    total = search(float(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0, mixes)
    print(f"{total:,} rows, no differing bit, on {centroidal.info()['instructions']}")
