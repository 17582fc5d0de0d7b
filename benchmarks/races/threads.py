import time
from functools import partial

import numpy as np

import centroidal

from ..cases import GRID
from ..timing import cells, header


def cpu_seconds(call, threads):
    times = []
    with centroidal.config(threads=threads):
        for _ in range(3):
            began = time.process_time()
            call()
            times.append(time.process_time() - began)
    return min(times)


def table():
    yield header("case", "labels", "by cosine", "in Fortran order", "quick fit")
    for case in GRID[2:7:2]:
        rows, centers = case.arrays("float32")
        calls = [
            partial(centroidal.label_rows, rows, centers),
            partial(centroidal.Labeller(centers, normalize=True).label, rows),
            partial(centroidal.label_rows, np.asfortranarray(rows), centers),
            partial(centroidal.kmeans, rows, case.clusters, effort="quick", random_state=0),
        ]
        yield cells(
            case, *(f"{cpu_seconds(call, 64) / cpu_seconds(call, 2):.2f}" for call in calls)
        )
