import os
import tempfile
import tracemalloc

import numpy as np

import centroidal

from ..cases import GRID, Case
from ..timing import burst, cells, duration, header, in_new_process

FIRST_CALL = """
    import time
    from benchmarks import datasets
    rows, centers = datasets.rows({0!r}, {1}, {3}, "float32"), datasets.centers({0!r}, {1}, {2})
    began = time.perf_counter()
    import centroidal
    centroidal.label_rows(rows, centers)
    print(time.perf_counter() - began)
"""


def table():
    yield header("import and first call", "empty compile cache", "warm cache")
    for case in [Case("soap", 21, 256, 1), GRID[2], GRID[4], GRID[6]]:
        with tempfile.TemporaryDirectory() as cache:
            env = {**os.environ, "NUMBA_CACHE_DIR": cache}
            cold, *warm = (in_new_process(FIRST_CALL.format(*case), env)[0] for _ in range(3))
        yield cells(case, duration(cold), duration(min(warm)))

    yield "\n" + header("SOAP by 21, K=256", "rows", "time", "memory beyond the labels")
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
