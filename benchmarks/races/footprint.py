import tracemalloc

import numpy as np

import centroidal

from ..cases import GRID
from ..timing import burst, cells, duration, header


def table():
    yield header("SOAP by 21, K=256", "rows", "time", "memory beyond the labels")
    rows, centers = GRID[3].arrays("float32")
    for dtype in ("float16", "float32", "int64"):
        for repeats in (2, 20):
            many = np.tile((rows * 1000).astype(dtype), (repeats, 1))
            labeller = centroidal.Labeller(centers * 1000)
            labeller.label(many)
            seconds = burst(lambda: labeller.label(many), 1)  # noqa: B023
            tracemalloc.start()
            extra = -labeller.label(many).nbytes + tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            yield cells(dtype, f"{len(many):,}", duration(seconds), f"{extra / 1e6:.1f} MB")
