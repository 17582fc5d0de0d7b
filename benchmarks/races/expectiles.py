from functools import partial

import numpy as np

import centroidal

from .. import datasets
from ..cases import Case
from ..timing import burst, cells, comparison, comparison_header, header, race


def masked_update(rows, assignments, centers, indices, radius):
    indices = indices.copy()
    for k, center in enumerate(centers):
        t = rows[assignments == k] - center
        skew = (np.linalg.norm(t, axis=1)[:, None] * t).sum(axis=0)
        if skew.any():
            indices[k] = -radius * skew / np.linalg.norm(skew)
    return indices


def loss_matrix(rows, centers, indices):
    losses = np.empty((len(rows), len(centers)))
    for k, (center, index) in enumerate(zip(centers, indices, strict=True)):
        t = rows - center
        lengths = np.linalg.norm(t, axis=1)
        losses[:, k] = (lengths**2 + lengths * (t @ index)) / 2
    return losses


def baseline_fit(rows, centers, radius, iterations, tol=0):
    """The research method: two loss matrices and 50 gradient steps a cluster, each iteration."""
    centers, indices, objective = centers.copy(), np.zeros_like(centers), np.inf
    for _ in range(iterations):
        assignments = loss_matrix(rows, centers, indices).argmin(axis=1)
        for k in np.unique(assignments):
            members = rows[assignments == k]
            for _ in range(50):
                t = members - centers[k]
                lengths = np.maximum(np.linalg.norm(t, axis=1), 1e-300)[:, None]
                gradient = (
                    t + (t @ indices[k])[:, None] * t / (2 * lengths) + lengths * indices[k] / 2
                )
                centers[k] += 0.1 * gradient.mean(axis=0)
        indices = masked_update(rows, assignments, centers, indices, radius)
        before, losses = objective, loss_matrix(rows, centers, indices)
        objective = losses.min(axis=1).mean()
        if tol and (abs(before - objective) < tol or (losses.argmin(axis=1) == assignments).all()):
            break
    return objective


def fit_race(case):
    rows = datasets.rows(case.source, case.width, case.count)
    start, reached = rows[: case.clusters], []
    theirs = burst(lambda: reached.append(baseline_fit(rows, start, 0.5, 10)), 1)
    for iterations in range(1, 100):
        ours = partial(
            centroidal.expectile_clustering,
            rows,
            len(start),
            init=start,
            tol=0,
            max_iter=iterations,
        )
        if ours().objective <= reached[0]:
            times = race({"ours": ours}) | {"NumPy": theirs}
            return comparison(
                times,
                f"fit to the baseline's objective at 10 iterations (ours: {iterations})",
                case,
            )
    raise AssertionError("the baseline's objective was never reached")


def mixture(kind, seed):
    """Four clusters in the plane, with a tail of the given kind in the first column."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(4, size=4000)
    noise = 0.5 * rng.standard_normal((4000, 2))
    if kind != "none":
        tail = rng.exponential(1, 4000) if "exponential" in kind else rng.lognormal(0, 0.7, 4000)
        noise[:, 0] = tail * (np.array([1, -1, 1, -1])[labels] if "opposed" in kind else 1)
    return np.array([[0, 0], [6, 0], [0, 3], [6, 3]])[labels] / (
        1 if "opposed" in kind else [2, 1]
    ) + noise, labels


def curves(kind, seed):
    """Four shapes of 40 points, with lognormal or exponential skew."""
    rng, times = np.random.default_rng(seed), np.linspace(0, 1, 40)
    labels = rng.integers(4, size=3000)
    shapes, noise = np.sin(np.outer([3, 6, 9, 12], times))[labels], rng.standard_normal((3000, 40))
    return {
        "lognormal level": shapes + 0.7 * rng.lognormal(0, 1, (3000, 1)) + 0.2 * noise,
        "lognormal amplitude": shapes * rng.lognormal(0, 0.8, (3000, 1)) + 0.3 * noise,
        "exponential, along one direction": shapes
        + rng.exponential(1.5, (3000, 1)) * times
        + 0.2 * noise,
    }[kind], labels


def recovery():
    from sklearn.metrics import adjusted_rand_score

    tilted = partial(centroidal.expectile_clustering, index_radius=0.9)
    fits = {
        "k-means": centroidal.kmeans,
        "radius 0.9: one k-means++ start": partial(tilted, init="k-means++"),
        "ten such starts": partial(tilted, init="k-means++", n_init=10),
        "the default start": tilted,
    }
    yield "\n" + header("curves", *fits)
    for kind in ["lognormal level", "lognormal amplitude", "exponential, along one direction"]:
        samples = [(seed, *curves(kind, seed)) for seed in range(20, 30)]
        scores = [
            np.mean(
                [
                    adjusted_rand_score(y, fit(X, 4, random_state=s).assignments)
                    for s, X, y in samples
                ]
            )
            for fit in fits.values()
        ]
        yield cells(kind, *(f"{score:.3f}" for score in scores))


def table():
    from sklearn.metrics import adjusted_rand_score

    yield comparison_header("job", "case")
    case = Case("soap", 21, 32, 1_000_000)
    rows, centers = case.arrays("float64")
    args = (rows, centroidal.nearest(rows, centers)[0][:, 0], centers, 0 * centers, 0.5)
    ours = partial(centroidal.BestResponseIndexStrategy().update, *args)
    np.testing.assert_allclose(ours(), masked_update(*args), atol=1e-9)
    yield comparison(
        race({"ours": ours, "NumPy": partial(masked_update, *args)}), "best-response update", case
    )
    for case in [
        Case("soap", 21, 8, 1000),
        Case("soap", 21, 32, 100_000),
        Case("text", 384, 16, 10_000),
    ]:
        yield fit_race(case)

    yield "\n" + header("tail", "k-means", "best response", "index fixed along the first column")
    fixed = centroidal.GlobalIndexStrategy([-1, 0])
    fits = [
        centroidal.kmeans,
        centroidal.expectile_clustering,
        partial(centroidal.expectile_clustering, index_strategy=fixed),
    ]
    for kind in ["none", "exponential", "lognormal", "opposed exponential"]:
        samples = [mixture(kind, seed) for seed in range(10)]
        scores = [
            np.mean(
                [
                    adjusted_rand_score(y, fit(X, 4, n_init=3, random_state=0).assignments)
                    for X, y in samples
                ]
            )
            for fit in fits
        ]
        yield cells(kind, *(f"{score:.3f}" for score in scores))
    yield from recovery()
