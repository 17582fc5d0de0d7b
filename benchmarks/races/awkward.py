from functools import partial

import numpy as np

import centroidal

from .. import peers
from ..cases import GRID, check, check_neighbours
from ..timing import comparison, comparison_header, race


def awkward_cases():
    """Rows, centres and the number of neighbours."""
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((36_384, 128))
    rows, centers = noise[:20_000], noise[-1000:]
    unit = noise / np.linalg.norm(noise, axis=1)[:, None]
    padded = unit[:20_000] * (rng.random((20_000, 1)) > 0.01)
    dominant, levelled = np.r_[1e4, np.ones(127)], noise.copy()
    levelled[:, 0] = 1e4 * rng.integers(4, size=len(noise))
    apart = noise + 1e4 * rng.integers(2, size=(len(noise), 1))
    hot = np.eye(128)[rng.integers(128, size=(21_000, 2))]
    city = [48.85, 2.35] + 0.02 * rng.standard_normal((500_256, 2))
    return {
        "plain noise": (rows, centers, 1),
        "zero rows, unit centres": (0 * rows, unit[-1000:], 1),
        "half of the rows zero": (unit[:20_000] * (rows[:, :1] > 0), unit[-1000:], 1),
        "1% of them, K=16,384": (padded, unit[20_000:], 1),
        "one column with four far levels": (levelled[:20_000], levelled[-1000:], 1),
        "two far populations": (apart[:20_000], apart[-1000:], 1),
        "a dominant column": (rows * dominant, centers * dominant, 1),
        "one-hot rows, k=8": (hot[:20_000, 0], hot[20_000:].mean(axis=1), 8),
        "two-hot rows, k=8": (hot[:20_000].sum(axis=1), hot[20_000:].sum(axis=1), 8),
        "each centre 10 times, k=4": (rows, np.tile(centers[:100], (10, 1)), 4),
        "one centre 1,000 times, k=4": (rows, np.repeat(centers[:1], 1000, axis=0), 4),
        "one far centre": (rows, np.vstack([centers[:1] * 1e9, centers[1:]]), 1),
        "heavy tails": (*np.split(rng.standard_cauchy((21_000, 128)), [20_000]), 1),
        "identical rows": (np.repeat(rows[:1], 20_000, axis=0), centers, 1),
        "tiny distinct rows, unit centres": (1e-9 * rows, unit[-1000:], 1),
        "half of them tiny, k=4": (rows * np.where(rows[:, :1] > 0, 1e-7, 0.1), unit[-1000:], 4),
        "rows within 1e-4 of the centres' middle": (1e-5 * rows + 1, unit[-1000:] + 1, 1),
        "coordinates in one city (500,000 by 2, K=256)": (city[256:], city[:256], 1),
    }


def line(name, rows, centers, k):
    rows, centers = np.float32(rows), np.float32(centers)
    if k == 1:
        check((ours := partial(centroidal.label_rows, rows, centers))(), rows, centers)
    else:
        check_neighbours((ours := partial(centroidal.nearest, rows, centers, k))(), rows, centers)
    faiss = partial(peers.faiss_index(centers).search, rows, k)
    return comparison(race({"ours": ours, "faiss": faiss}, 2), name)


def table():
    yield comparison_header("20,000 by 128, K=1,000, float32")
    yield from (line(name, *case) for name, case in awkward_cases().items())
    yield "\n" + comparison_header("many neighbours")
    for case in GRID[4:7]:
        rows, centers = (case := case._replace(count=10_000)).arrays("float32")
        yield from (line(f"{case}, k={k:,}", rows, centers, k) for k in (16, 65, 256, 1024))
