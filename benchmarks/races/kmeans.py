from functools import partial
from importlib.util import find_spec

import numpy as np

import centroidal
from centroidal._clustering.coordinates import Coordinates
from centroidal._clustering.seeding import kmeans_plus_plus
from centroidal._rows.partitions import Partitions

from .. import datasets, peers
from ..cases import Case, check
from ..timing import cells, comparison, comparison_header, duration, header, race, times_faster

LARGE = [
    Case("soap", 21, 256, 500_000),
    Case("text", 384, 512, 100_000),
    Case("text", 768, 1024, 50_000),
]
SMALL = [Case("soap", 21, 8, 1000), Case("soap", 21, 64, 1000), Case("text", 384, 16, 1000)]
FEW_CENTERS = [Case("pixels", 3, 8, 1_000_000), Case("patches", 128, 20, 50_000)]  # not tuned to


def faiss_fit(rows, start, iterations):
    """It never stops early, so it is given only as many iterations as we took."""
    import faiss

    options = {"niter": iterations, "max_points_per_centroid": 10**9, "min_points_per_centroid": 1}
    faiss.Kmeans(rows.shape[1], len(start), **options).train(rows, init_centroids=start)


def super_fit(rows, clusters):
    from superkmeans import SuperKMeans

    options = {
        "sampling_fraction": 1.0,
        "max_points_per_cluster": 10**6,
        "early_termination": False,
    }
    SuperKMeans(clusters, rows.shape[1], hierarchical=False, iters=20, **options).train(rows)


def seeds(rows, clusters, seed):
    return kmeans_plus_plus(
        Partitions(rows, "X"), Coordinates(), clusters, np.random.RandomState(seed)
    )


def table():
    from sklearn.cluster import kmeans_plusplus

    yield comparison_header("up to 20 iterations from one start", "against")
    for case in LARGE + SMALL:
        rows = datasets.rows(case.source, case.width, case.count, np.float32)
        options = {"init": rows[: case.clusters].copy(), "n_init": 1, "max_iter": 20, "tol": 0}
        ours = partial(centroidal.kmeans, rows, case.clusters, **options)
        result = ours()
        check(result.assignments, rows, result.centers)
        calls = {
            n: partial(cls(case.clusters, **options).fit, rows)
            for n, cls in peers.kmeans_classes().items()
        }
        calls["faiss"] = partial(faiss_fit, rows, options["init"], result.n_iterations)
        if case in SMALL:
            yield comparison(race({"ours": ours, **calls}), case, "exact peers")
            continue
        if find_spec("superkmeans"):
            calls["superkmeans"] = partial(super_fit, rows, case.clusters)
        times = race({"ours": ours, **calls}, 2)
        approximate = {"ours": times["ours"], "superkmeans": times.pop("superkmeans", None)}
        yield comparison(times, case, "exact peers")
        if approximate["superkmeans"]:
            yield comparison(approximate, case, "approximate, its own start")

    yield "\n" + header(
        "k-means++", "ours", "scikit-learn", "ratio", "mean inertia, ours over theirs (seeds)"
    )
    for case in LARGE + SMALL + FEW_CENTERS:
        rows = datasets.rows(case.source, case.width, case.count, np.float32)
        theirs = partial(kmeans_plusplus, rows, case.clusters)
        found = {"ours": [], "theirs": []}

        def seed(name, call, found=found):
            found[name].append(call(len(found[name])))

        times = race(
            {
                "ours": partial(seed, "ours", partial(seeds, rows, case.clusters)),
                "theirs": partial(
                    seed, "theirs", lambda s, theirs=theirs: theirs(random_state=s)[0]
                ),
            },
            rounds=1 if case in LARGE[1:] else 5,  # scikit-learn takes a minute on those
        )
        count = min(map(len, found.values()))
        inertia = [
            sum(centroidal.nearest(rows, c)[1].sum() for c in found[n][:count]) for n in found
        ]
        ratio = times_faster(times["theirs"] / times["ours"])
        yield cells(
            case, *map(duration, times.values()), ratio, f"{inertia[0] / inertia[1]:.4f} ({count})"
        )
