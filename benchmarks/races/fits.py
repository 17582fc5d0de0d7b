import statistics
import time
import warnings
from functools import partial
from importlib.util import find_spec

import numpy as np

import centroidal

from .. import datasets
from ..cases import Case, check
from ..timing import PAUSE, cells, duration, geometric_mean, header, times_faster

CASES = [
    Case("soap", 21, 256, 2_000_000),
    Case("tokens", 384, 100, 250_000),
    Case("tokens", 384, 4096, 250_000),
    Case("patches", 128, 500, 100_000),
    # These were chosen after tuning.
    Case("pixels", 3, 16, 10_000_000),
    Case("soap", 10, 64, 5_000_000),
    Case("tokens", 768, 300, 119_000),
    Case("patch_axes", 21, 16_384, 150_000),
]
PLAIN = "k-means++ and Lloyd"
MINI_BATCH_ROWS = 2_000_000  # past this, one MiniBatchKMeans fit takes minutes


def timed(fit, seconds=3):
    """The median time and the results of five seeds, or of as many as start within `seconds`."""
    time.sleep(PAUSE)
    runs = []
    while len(runs) < 5 and sum(run[0] for run in runs) < seconds:
        began = time.perf_counter()
        result = fit(len(runs))
        runs.append((time.perf_counter() - began, result))
    return statistics.median(run[0] for run in runs), [run[1] for run in runs]


def ours(rows, clusters, seconds=3, **options):
    """The median time, and the mean of the checked errors."""
    fit = partial(centroidal.kmeans, rows, clusters, **options)
    took, results = timed(lambda seed: fit(random_state=seed), seconds)
    check(results[0].assignments, rows, results[0].centers)
    return took, statistics.mean(result.objective for result in results)


def theirs(rows, fit, seconds=3):
    """`fit` labels all rows and returns its centres, whose error is then measured exactly."""
    with warnings.catch_warnings(action="ignore"):
        took, results = timed(fit, seconds)
    return took, statistics.mean(centroidal.nearest(rows, c)[1].sum() for c in results)


def peer_fits(rows, clusters):
    import faiss
    from sklearn.cluster import MiniBatchKMeans

    def with_faiss(seed):
        fit = faiss.Kmeans(
            rows.shape[1], clusters, seed=seed, min_points_per_centroid=1
        )  # no warning
        fit.train(rows)
        fit.assign(rows)
        return fit.centroids

    def with_superkmeans(seed):
        from superkmeans import SuperKMeans

        fit = SuperKMeans(clusters, rows.shape[1], seed=seed)
        centers = fit.train(rows)
        fit.assign_training_points(rows, centers)  # its fastest way
        return centers

    def with_mini_batches(seed):
        return MiniBatchKMeans(clusters, random_state=seed).fit(rows).cluster_centers_

    return {
        "faiss": with_faiss,
        **({"MiniBatchKMeans": with_mini_batches} if len(rows) <= MINI_BATCH_ROWS else {}),
        **({"superkmeans": with_superkmeans} if find_spec("superkmeans") else {}),
    }


def warm(rows, clusters):
    """Load the kernels, outside the timing."""
    for options in ({"effort": "quick"}, {"init": "k-means++", "max_iter": 5}):
        centroidal.kmeans(rows[:30_000], min(clusters, 1024), random_state=0, **options)


def table():
    results = {}
    yield header("case", "fit", "time", f"error over that of {PLAIN}")
    for case in CASES:
        rows = datasets.rows(case.source, case.width, case.count, np.float32)
        warm(rows, case.clusters)
        found = results[case] = {PLAIN: ours(rows, case.clusters, 12, init="k-means++", tol=1e-4)}
        found |= {
            effort: ours(rows, case.clusters, effort=effort) for effort in ("normal", "quick")
        }
        found |= {name: theirs(rows, fit) for name, fit in peer_fits(rows, case.clusters).items()}
        for name, (seconds, error) in found.items():
            yield cells(case, name, duration(seconds), f"{error / found[PLAIN][1] - 1:+.2%}")

    yield "\n" + header(
        "ours", "against", "times faster", "least", "our error over theirs", "worst"
    )
    for effort, other in [("normal", PLAIN), *(("quick", peer) for peer in list(found)[3:])]:
        raced = [fits for fits in results.values() if other in fits]
        ratios = [fits[other][0] / fits[effort][0] for fits in raced]
        errors = [fits[effort][1] / fits[other][1] - 1 for fits in raced]
        speed = geometric_mean(ratios), times_faster(min(ratios))
        yield cells(effort, other, *speed, f"{statistics.mean(errors):+.2%}", f"{max(errors):+.2%}")
