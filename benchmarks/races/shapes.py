import os
from functools import partial

import numpy as np

import centroidal

from .. import peers
from ..cases import DTYPES, check
from ..timing import cells, duration, fastest_peer, geometric_mean, header, race, times_faster


def random_case(rng):
    """Log-uniform sizes, up to about a second for a peer; few or many effective dimensions."""
    while True:
        count, width, clusters = np.exp(
            rng.uniform(np.log([100, 1, 1]), np.log([1e8, 2049, 65_537]))
        )
        count, width, clusters = int(count), int(width), int(clusters)
        if count * (width + 16) * (clusters + 16) < 1.5e11 and count * (width + 8) < 3e8:
            break
    decay = np.arange(1, width + 1, dtype=np.float32) ** -rng.choice([0, 0.5, 1.5]).item()
    centers = rng.standard_normal((clusters, width), np.float32) * decay
    rows = rng.standard_normal((count, width), np.float32)
    rows *= decay * rng.choice([0.1, 1]).item()
    rows += centers[rng.integers(clusters, size=count)]
    dtype = rng.choice(DTYPES)
    return rows.astype(dtype, copy=False), centers.astype(dtype)


def table():
    yield header("rows", "d", "K", "dtype", "fastest peer", "`Labeller.label`", "`label_rows`")
    rng = np.random.default_rng(int(os.environ.get("SEED", "2027")))
    prepared = []
    one_shot = []
    for _ in range(40):
        rows, centers = random_case(rng)
        calls = {
            "ours": partial(centroidal.Labeller(centers).label, rows),
            "ours, one shot": partial(centroidal.label_rows, rows, centers),
        }
        for call in calls.values():
            check(call(), rows, centers)
        rivals = peers.labellers(centers)
        if len(centers) > 4096 or len(centers) == 1:
            rivals.pop("intelex", None)
        if len(rows) * len(centers) > 2e8:
            rivals.pop("SciPy", None)
        times = race(calls | {name: partial(call, rows) for name, call in rivals.items()}, 2, 0.05)
        peer, seconds = fastest_peer(times)
        prepared.append(seconds / times["ours"])
        one_shot.append(seconds / times["ours, one shot"])
        sizes = (f"{size:,}" for size in (*rows.shape, len(centers)))
        ratios = map(times_faster, (prepared[-1], one_shot[-1]))
        yield cells(*sizes, rows.dtype, f"{peer}, {duration(seconds)}", *ratios)
    for name, ratios in [("Labeller.label", prepared), ("label_rows", one_shot)]:
        least = times_faster(min(ratios))
        yield f"\n`{name}`: geometric mean {geometric_mean(ratios)}, least {least}."
