import statistics
import time
from functools import partial
from itertools import product

import numpy as np

import centroidal

from .. import datasets, peers
from ..cases import Case
from ..timing import PAUSE, cells, duration, header, times_faster
from .expectiles import baseline_fit

CASES = [
    Case("soap", 21, 256, 300_000),
    Case("patches", 128, 500, 100_000),
    Case("tokens", 384, 100, 100_000),
    Case("tokens", 768, 500, 50_000),
    Case("pixels", 3, 16, 300_000),
    Case("soap", 21, 8, 1000),
]


def over_seeds(fit, rows, seeds):
    """The median time, and the mean exact error of the centres that it returns."""
    time.sleep(PAUSE)
    times, errors = [], []
    for seed in range(seeds):
        began = time.perf_counter()
        centers = fit(seed)
        times.append(time.perf_counter() - began)
        errors.append(centroidal.nearest(rows, centers)[1].mean())
    return statistics.median(times), statistics.mean(errors)


def line(name, case, rows, fit, classes, seeds=3):
    fit(classes[0], 0)  # compile
    ours, theirs = (over_seeds(partial(fit, cls), rows, seeds) for cls in classes)
    ratio, excess = times_faster(theirs[0] / ours[0]), f"{ours[1] / theirs[1] - 1:+.1%}"
    return cells(name, case, duration(ours[0]), duration(theirs[0]), ratio, excess)


def mini_batches(case, rows):
    from sklearn import cluster

    from centroidal.sklearn import MiniBatchKMeans

    def fit(size, cls, seed):
        return cls(case.clusters, batch_size=size, random_state=seed).fit(rows).cluster_centers_

    def partial_fit(size, cls, seed):
        model = cls(case.clusters, batch_size=size, random_state=seed)
        for start in range(0, min(len(rows), 100 * size), size):
            model.partial_fit(rows[start : start + size])
        return model.cluster_centers_

    classes = MiniBatchKMeans, cluster.MiniBatchKMeans
    for call in (fit, partial_fit):
        for size in (1024, 10_000)[: 1 + (case.count > 10_000)]:
            name = f"`MiniBatchKMeans.{call.__name__}`, {size:,}"
            yield line(name, case, rows, partial(call, size), classes)


def faiss_fits(case, rows):
    import faiss

    from centroidal.faiss import Kmeans

    def train(options, cls, seed):
        fit = cls(case.width, case.clusters, seed=seed, min_points_per_centroid=1, **options)
        fit.train(rows)
        return fit.centroids

    for options in ({}, {"niter": 10}, {"niter": 5}):
        name = "`faiss.Kmeans`" + "".join(f", {key}={value}" for key, value in options.items())
        yield line(name, case, rows, partial(train, options), (Kmeans, faiss.Kmeans))


def recall(case):
    """Of the nearest row, by a real index with 4 probes, as a mean of three seeds."""
    import faiss

    from centroidal.faiss import Kmeans

    drawn = datasets.rows(case.source, case.width, case.count + 5000, np.float32)
    queries, rows, results = drawn[:5000], drawn[5000:], []
    truth = centroidal.nearest(queries, rows)[0]
    for cls, seed in product((Kmeans, faiss.Kmeans), range(3)):
        (fit := cls(case.width, case.clusters, seed=seed)).train(rows)
        quantiser = peers.faiss_index(fit.centroids)
        (index := faiss.IndexIVFFlat(quantiser, case.width, case.clusters)).add(rows)
        index.nprobe = 4
        faiss.cvar.indexIVF_stats.reset()
        found = (index.search(queries, 1)[1] == truth).mean()
        results.append((found, faiss.cvar.indexIVF_stats.ndis / len(queries)))
    means = np.reshape(results, (2, 3, 2)).mean(axis=1)
    return cells(case, *(f"{found:.1%} ({scanned:,.0f})" for found, scanned in means))


def geomexp_fit(case):
    """The baseline is geomexp's default: ten starts, each until its objective changes by 1e-7."""
    from centroidal.geomexp import GeometricExpectileClustering

    rows, rng = datasets.rows(case.source, case.width, case.count), np.random.default_rng(0)
    fits = [GeometricExpectileClustering(case.clusters, random_state=s).fit for s in range(4)]
    runs = [(time.perf_counter(), fit(rows).objective, time.perf_counter()) for fit in fits][1:]
    ours, objective = statistics.median(c - a for a, _, c in runs), np.mean([r[1] for r in runs])
    began, starts = time.perf_counter(), (rng.choice(rows, case.clusters, False) for _ in range(10))
    least = min(baseline_fit(rows, start, 0.5, 100, 1e-7) for start in starts)
    theirs = time.perf_counter() - began
    results = duration(ours), duration(theirs), times_faster(theirs / ours)
    return cells("`geomexp`", case, *results, f"{objective / least - 1:+.1%}")


def table():
    yield header("fit", "case", "ours", "replaced", "ratio", "our error over theirs")
    for fits in (mini_batches, faiss_fits):
        for case in CASES:
            yield from fits(case, datasets.rows(case.source, case.width, case.count, np.float32))
    yield from map(geomexp_fit, [Case("pixels", 3, 3, 10_000), Case("soap", 21, 8, 10_000)])
    yield "\n" + header("`IndexIVFFlat`: recall (rows scanned)", "our centroids", "faiss's")
    yield from map(recall, [case._replace(count=50_000) for case in CASES[:3]])
