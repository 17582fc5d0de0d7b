"""The rows that jobs run on, and the table of jobs."""

from collections import namedtuple

import numpy as np

WIDTH, CLUSTERS, COUNTS = 37, 50, [1, 1000, 1_000_000]
JOBS = {}
Job = namedtuple("Job", "make verify least_rows most_rows")


def job(name, verify, least_rows=1, most_rows=COUNTS[-1]):
    def register(build):
        JOBS[name] = Job(build, verify, least_rows, most_rows)
        return build

    return register


def arrays(count):
    rng = np.random.default_rng(8)
    centers = rng.standard_normal((CLUSTERS, WIDTH), np.float32)
    rows = rng.standard_normal((count, WIDTH), np.float32)
    return rows + centers[rng.integers(CLUSTERS, size=count)], centers


def build(name, count):
    """The two calls, or None where the job makes no sense at this size."""
    make, _, least, most = JOBS[name]
    return make(*arrays(min(count, most))) if count >= least else None


def verify(name, count, result):
    JOBS[name].verify(result, *arrays(min(count, JOBS[name].most_rows)))


def close_to(expected, tolerance=1e-9):
    """A check against `expected(rows, centers)`, worked out in float64."""

    def verify(result, rows, centers):
        wanted = expected(np.float64(rows), np.float64(centers))
        np.testing.assert_allclose(result, wanted, tolerance, tolerance)

    return verify


def distances(rows, centers):
    from scipy.spatial.distance import cdist

    return cdist(rows, centers)


def unit(rows):
    return rows / np.sqrt(np.square(rows, dtype=np.float64).sum(axis=1, keepdims=True))
