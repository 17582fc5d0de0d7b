from functools import partial

import numpy as np

import centroidal

from .. import peers
from ..cases import Case
from ..timing import cells, duration, header, race, times_faster


def table():
    from scipy.cluster.vq import vq
    from sklearn import cluster, metrics

    import centroidal.sklearn as ours

    yield header(
        "SOAP by 21, K=256, float32",
        "rows",
        "ours",
        "replaced",
        "ratio",
        "time over the core call's",
    )
    every_row, centers = Case("soap", 21, 256, 1_000_000).arrays("float32")
    models = [peers.fitted(cls, centers) for cls in (ours.KMeans, cluster.KMeans)]
    jobs = {"KMeans.predict": (*(model.predict for model in models), centroidal.label_rows)}
    for name, core in [
        ("pairwise_distances_argmin", centroidal.label_rows),
        ("pairwise_distances_argmin_min", centroidal.nearest),
    ]:
        jobs[name] = (
            *(partial(getattr(module, name), Y=centers) for module in (ours, metrics)),
            core,
        )
    jobs["vq"] = (
        partial(centroidal.vq, code_book=centers),
        partial(vq, code_book=centers),
        centroidal.nearest,
    )
    for name, (mine, theirs, core) in jobs.items():
        for count in (1, 1000, 1_000_000):
            rows = every_row[:count]
            assert np.array_equal(
                np.atleast_2d(mine(rows))[0], centroidal.label_rows(rows, centers)
            )
            calls = {"ours": partial(mine, rows), "our core": partial(core, rows, centers)}
            times = race(calls | {"theirs": partial(theirs, rows)}, seconds=0.2)
            yield cells(
                *(f"`{name}`", f"{count:,}", duration(times["ours"]), duration(times["theirs"])),
                times_faster(times["theirs"] / times["ours"]),
                f"{times['ours'] / times['our core']:.2f}",
            )
