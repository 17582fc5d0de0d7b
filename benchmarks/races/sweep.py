import os

import centroidal

from .. import jobs
from ..timing import cells, header, race, times_faster


def on_numpy(call):
    def run():
        with centroidal.config(backend="numpy"):
            return call()

    return run


def table():
    yield header(
        f"by {jobs.WIDTH}, K={jobs.CLUSTERS}: Numba (NumPy)", *(f"n={n:,}" for n in jobs.COUNTS)
    )
    for name in (name for name in jobs.JOBS if os.environ.get("JOB", "") in name):
        row = []
        for count in jobs.COUNTS:
            if not (calls := jobs.build(name, count)):
                row.append("")
                continue
            ours, theirs = calls
            for call in (ours, on_numpy(ours)):
                jobs.verify(name, count, call())
            numba, numpy, peer = race(
                {"ours": ours, "ours, NumPy": on_numpy(ours), "peer": theirs}, 2
            ).values()
            row.append(f"{times_faster(peer / numba)} ({times_faster(peer / numpy)})")
        yield cells(name, *row)
