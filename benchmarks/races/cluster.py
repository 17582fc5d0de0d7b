from functools import partial

import numpy as np

import centroidal

from ..cases import Case, check
from ..timing import cells, duration, header, race, times_faster


def per_iteration(fit):
    """Seconds an iteration, without the fixed cost of a fit."""
    times = race({"ours, 2": partial(fit, 2), "ours, 8": partial(fit, 8)}, rounds=1)
    return (times["ours, 8"] - times["ours, 2"]) / 6


def table():
    import dask.array as da
    from dask_ml.cluster import KMeans
    from distributed import Client, LocalCluster, wait

    yield header("job, in chunks of 128 MB", "Dask", "compared with", "ratio")
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=centroidal.info()["threads"], **options) as local,
        Client(local) as client,
    ):
        for case in [Case("soap", 21, 256, 1_523_809), Case("text", 384, 1024, 83_333)]:
            chunk, centers = case.arrays("float32")
            copies = [
                client.scatter(chunk, hash=False, workers=[w]) for w in list(client.nthreads()) * 4
            ]
            lazy = da.concatenate(
                [da.from_delayed(copy, chunk.shape, chunk.dtype) for copy in copies]
            ).persist()
            wait(lazy)
            rows, model = np.tile(chunk, (len(copies), 1)), centroidal.Labeller(centers)
            name = case._replace(count=len(rows))
            assert np.array_equal(model.label(lazy).compute(), model.label(rows))
            calls = {
                "ours, Dask": lambda m=model, x=lazy: wait(m.label(x).persist()),
                "ours": partial(model.label, rows),
            }
            on_dask, in_memory = race(calls, rounds=4).values()
            yield cells(
                f"label {name}",
                duration(on_dask),
                f"in memory, {duration(in_memory)}",
                f"{on_dask / in_memory:.2f} times as long",
            )

            some = lazy[: 2 * len(chunk)]
            start = {"n_clusters": case.clusters, "init": chunk[: case.clusters], "tol": 0}
            found, expected = (
                centroidal.kmeans(x, max_iter=2, **start) for x in (some, rows[: len(some)])
            )
            np.testing.assert_allclose(found.centers, expected.centers, atol=1e-9)
            check(found.assignments.compute(), rows[: len(some)], found.centers)
            ours = per_iteration(lambda n, x=some, s=start: centroidal.kmeans(x, max_iter=n, **s))
            theirs = per_iteration(lambda n, x=some, s=start: KMeans(max_iter=n, **s).fit(x))
            job = f"one k-means iteration, {case._replace(count=len(some))}"
            yield cells(
                job, duration(ours), f"dask-ml, {duration(theirs)}", times_faster(theirs / ours)
            )
