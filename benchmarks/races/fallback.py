from functools import partial

import centroidal

from ..cases import DTYPES, GRID, check
from ..timing import cells, header, race, times_faster


def table():
    from scipy.cluster.vq import vq

    yield header("case", *DTYPES)
    with centroidal.config(backend="numpy"):
        for case in GRID:
            ratios = []
            for dtype in DTYPES:
                rows, centers = case.arrays(dtype)
                ours = partial(centroidal.label_rows, rows, centers)
                check(ours(), rows, centers)
                times = race({"ours": ours, "vq": partial(vq, rows, centers)}, 2)
                ratios.append(times["vq"] / times["ours"])
            yield cells(case, *map(times_faster, ratios))
