"""How much of a call could not be shared among many cores."""

import time
from collections import Counter
from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

import centroidal

from ..cases import GRID, Case
from ..timing import cells, header

THREADS = 64


def serial_share(call):
    """Runs a call as planned for `THREADS` threads, but one task at a time.

    Only the time inside kernels, in tasks that would have run side by side, counts as shared.
    """
    from centroidal._backends.numba.jit import Kernel

    seconds, depth = Counter(), 0

    def share_out(task, count, size, merge):
        nonlocal depth
        for start in range(0, count, size):
            depth += 1
            result = task(start, min(start + size, count))
            depth -= 1
            if merge:
                merge(result)

    def timed(kernel, *args):
        began = time.perf_counter()
        result = kernel(*args)
        seconds[depth > 0] += time.perf_counter() - began
        return result

    def look_up(kernels, variant):
        return partial(timed, dict.__getitem__(kernels, variant))

    with ExitStack() as stack:
        stack.enter_context(centroidal.config(threads=THREADS))
        stack.enter_context(patch("centroidal._runtime.pool._share_out", share_out))
        call()
        stack.enter_context(patch.object(Kernel, "__getitem__", look_up, create=True))
        began = time.perf_counter()
        call()
        return 1 - seconds[True] / (time.perf_counter() - began)


def table():
    yield header("serial or in Python", "labels", "40 iterations", "default fit")
    for case in (Case("soap", 21, 32, 10_000_000), Case("soap", 21, 256, 5_000_000), GRID[6]):
        rows, centers = case.arrays("float32")
        fit = partial(centroidal.kmeans, rows, case.clusters, random_state=0)
        calls = [
            partial(centroidal.label_rows, rows, centers),
            partial(fit, init=rows[: case.clusters], max_iter=40),
            fit,
        ]
        yield cells(case, *(f"{serial_share(call):.1%}" for call in calls))
