from functools import partial

import numpy as np

from ..timing import burst, cells, duration, header

SHAPES = [(64, 8), (256, 32), (512, 128), (1024, 512)]  # centres, columns


def table():
    from centroidal._backends.metrics import Metric
    from centroidal._backends.numba.planning import cost_model as model
    from centroidal._backends.numba.planning.methods import Methods
    from centroidal._backends.numba.screens import screens_for
    from centroidal._backends.protocol import Results, winners_query

    yield header("K", "d", "bits", "a row", "over the model's", "preparing", "over the model's")
    rng = np.random.default_rng(0)
    for count, width in SHAPES:
        centers = rng.standard_normal((count, width), np.float32)
        rows = centers[rng.integers(count, size=2048)] + rng.random((2048, width), np.float32)
        query, results = winners_query(count), Results(np.empty(len(rows), np.int32))
        for method in [model.SCAN, *map(model.Method, screens_for(width, False, coarse=True))]:
            run = partial(Methods(Metric(centers)).run, method, rows, query, results)
            run()
            each = burst(run, 0.2) / len(rows)
            found = [
                duration(each),
                f"{each / model.row_seconds(method, count, width, 1):.1f}",
                "",
                "",
            ]
            if method is not model.SCAN:
                seconds = burst(lambda c=centers, m=method: Methods(Metric(c)).prepare(m), 0.1)
                found[2:] = (
                    duration(seconds),
                    f"{seconds / model.prepare_seconds(method, count, width):.1f}",
                )
            yield cells(count, width, method.bits, *found)
