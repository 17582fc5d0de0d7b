from functools import partial
from unittest import mock

import numpy as np

import centroidal

from ..cases import check
from ..timing import cells, duration, header, race, times_faster


def awkward_cases():
    rng = np.random.default_rng(0)
    rows, centers = np.split(rng.standard_normal((21_000, 128)), [20_000])
    dominant = np.r_[1e4, np.ones(127)]
    city = np.float32([48.85, 2.35] + 0.02 * rng.standard_normal((500_256, 2)))
    return {
        "plain noise": (rows, centers),
        "each centre 10 times": (rows, np.tile(centers[:100], (10, 1))),
        "one centre 1,000 times": (rows, np.repeat(centers[:1], 1000, axis=0)),
        "one far centre": (rows, np.vstack([centers[:1] * 1e9, centers[1:]])),
        "a dominant column": (rows * dominant, centers * dominant),
        "heavy tails": tuple(np.split(rng.standard_cauchy((21_000, 128)), [20_000])),
        "identical rows": (np.repeat(rows[:1], 20_000, axis=0), centers),
        "zero rows, unit centres": (0 * rows, centers / np.linalg.norm(centers, axis=1)[:, None]),
        "float32 coordinates in one city (500,000 by 2, K=256)": (city[256:], city[:256]),
    }


def table():
    from centroidal._backends.numba.search import SCAN, Search

    def scan(rows, centers):
        with mock.patch.object(Search, "ladder", return_value=[SCAN]):
            centroidal.label_rows(rows, centers)

    yield header("20,000 by 128, K=1,000", "ours", "plain scan", "ratio")
    for name, (rows, centers) in awkward_cases().items():
        ours = partial(centroidal.label_rows, rows, centers)
        check(ours(), rows, centers)
        times = race({"ours": ours, "scan": partial(scan, rows, centers)})
        ratio = times_faster(times["scan"] / times["ours"])
        yield cells(name, duration(times["ours"]), duration(times["scan"]), ratio)
