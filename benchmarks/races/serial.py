"""How much of a call could not be shared among many cores."""

import ctypes
import signal
from functools import partial
from unittest.mock import patch

import numba
import numpy as np

import centroidal

from ..cases import Case
from ..timing import cells, header

THREADS = 64
CASES = [
    Case("soap", 21, 32, 10_000_000),
    Case("soap", 21, 256, 5_000_000),
    Case("text", 384, 1024, 250_000),
]
SERIAL, SHARED, DEPTH = range(3)
STATE = np.zeros(3, np.int64)  # two counts of ticks, and how many tasks the thread is inside
ADDRESS = STATE.ctypes.data
holds_gil = ctypes.CFUNCTYPE(ctypes.c_int)(("PyGILState_Check", ctypes.pythonapi))
# memset returns its argument, and Numba has no other cast from an integer to a pointer.
POINTER, SIZE = ctypes.POINTER(ctypes.c_int64), ctypes.c_size_t
as_pointer = ctypes.CFUNCTYPE(POINTER, SIZE, SIZE, SIZE)(("memset", ctypes.CDLL(None)))


@numba.cfunc("void(int32)")
def tick(_):
    state = as_pointer(ADDRESS, 0, 0)
    state[SHARED if state[DEPTH] and not holds_gil() else SERIAL] += 1


def one_at_a_time(task, count, size, merge):
    for start in range(0, count, size):
        STATE[DEPTH] += 1
        result = task(start, min(start + size, count))
        STATE[DEPTH] -= 1
        if merge:
            merge(result)


def serial_share(call):
    """Samples a call that is planned for many threads, but runs on this one."""
    ctypes.CDLL(None).signal(signal.SIGALRM, ctypes.c_void_p(tick.address))
    with (
        centroidal.config(threads=THREADS),
        patch("centroidal._runtime.pool._share_out", one_at_a_time),
    ):
        call()
        STATE[:] = 0
        signal.setitimer(signal.ITIMER_REAL, 2e-4, 2e-4)
        while STATE.sum() < 10_000:
            call()
        signal.setitimer(signal.ITIMER_REAL, 0)
    return STATE[SERIAL] / STATE.sum()


def table():
    yield header("serial, or holding the GIL", "labels", "20 iterations", "default fit")
    for case in CASES:
        rows, centers = case.arrays("float32")
        fit = partial(centroidal.kmeans, rows, case.clusters, random_state=0)
        calls = [
            partial(centroidal.label_rows, rows, centers),
            partial(fit, init=rows[: case.clusters], max_iter=20),
            fit,
        ]
        yield cells(case, *(f"{serial_share(call):.1%}" for call in calls))
