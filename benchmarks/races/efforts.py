from functools import partial
from importlib.util import find_spec

import numpy as np

import centroidal

from .. import datasets
from ..cases import Case
from ..timing import burst, cells, duration, header, race, times_faster
from .fits import PLAIN, ours, theirs, warm

THOROUGH = [
    Case("soap", 21, 100, 100_000),
    Case("patches", 128, 50, 100_000),
    Case("pixels", 3, 64, 100_000),
    Case("tokens", 384, 32, 30_000),
]


def rows_of(case):
    rows = datasets.rows(case.source, case.width, case.count, np.float32)
    warm(rows, case.clusters)
    return rows


def thorough(case):
    from sklearn.cluster import KMeans

    rows, count = rows_of(case), case.clusters
    seconds, error = ours(rows, count, effort="thorough")
    starts = [
        theirs(
            rows, lambda _, s=seed: KMeans(count, random_state=s).fit(rows).cluster_centers_, 1e-9
        )
        for seed in range(10)
    ]
    one_start, best = np.median([s for s, _ in starts]), min(e for _, e in starts)
    breathing = ""
    if find_spec("bkmeans"):
        from bkmeans import BKMeans

        took, least = theirs(
            rows,
            lambda seed: BKMeans(n_clusters=count, random_state=seed).fit(rows).cluster_centers_,
        )
        breathing = f"{error / least - 1:+.2%} ({duration(took)})"
    return cells(
        case, duration(seconds), duration(one_start), f"{error / best - 1:+.2%}", breathing
    )


def table():
    yield header(
        "thorough",
        "time",
        "one scikit-learn start",
        "error over its best of ten",
        "over bkmeans (its time)",
    )
    yield from map(thorough, THOROUGH)

    yield "\n" + header("fit", "time", "compared with", "ratio")
    case = Case("tokens", 384, 65_536, 250_000)
    rows = rows_of(case)
    fits = []
    seconds = burst(lambda: fits.append(centroidal.kmeans(rows, case.clusters, effort="quick")), 0)
    one_pass = burst(partial(centroidal.label_rows, rows, fits[0].centers), 0)
    yield cells(
        f"quick, {case}",
        duration(seconds),
        f"labelling, {duration(one_pass)}",
        f"{seconds / one_pass:.1f} times as long",
    )

    case = Case("patch_axes", 21, 100_000, 200_000)
    rows = rows_of(case)
    (seconds, error), plain = ours(rows, case.clusters), ours(rows, case.clusters, init="k-means++")
    yield cells(
        f"normal, {case}",
        duration(seconds),
        f"{PLAIN}, {duration(plain[0])}",
        f"{times_faster(plain[0] / seconds)}, error {error / plain[1] - 1:+.1%}",
    )

    many = datasets.rows("soap", 21, 10_000_000, np.float32)
    few, all_of_them = (ours(many[:count], 256)[0] for count in (1_000_000, len(many)))
    yield cells(
        "normal, soap 10,000,000 by 21, K=256",
        duration(all_of_them),
        f"a tenth of the rows, {duration(few)}",
        f"{all_of_them / few:.1f} times as long",
    )

    for case in [Case("soap", 21, 8, 1000), Case("text", 384, 64, 1000)]:
        fit = partial(centroidal.kmeans, rows_of(case), case.clusters, random_state=0)
        times = race({"ours": fit, "our plain": partial(fit, init="k-means++")})
        ratio = times_faster(times["our plain"] / times["ours"])
        yield cells(
            f"normal, {case}",
            duration(times["ours"]),
            f"{PLAIN}, {duration(times['our plain'])}",
            ratio,
        )
