from functools import partial

import centroidal

from .. import datasets, peers
from ..cases import DTYPES, GRID, Case, check, check_neighbours
from ..timing import comparison, comparison_header, race


def table():
    from scipy.spatial import cKDTree

    yield comparison_header("call", "case")
    for dtype in DTYPES:
        case = Case("patch_axes", 21, 65_536, 200_000)
        drawn = datasets.rows(case.source, case.width, case.count + case.clusters, dtype)
        rows, centers = drawn[: case.count], drawn[case.count :]  # no row is also a centre
        ours = partial(centroidal.label_rows, rows, centers)
        check(ours(), rows, centers)
        rivals = peers.labellers(centers)
        rivals.pop("intelex", None)  # it cannot be handed centres without a fit of minutes
        calls = {name: partial(call, rows) for name, call in rivals.items()}
        yield comparison(race({"ours": ours, **calls}, 1, 0.5), "`label_rows`", f"{case}, {dtype}")
    for case in GRID:
        rows, centers = case.arrays("float32")
        ours = partial(centroidal.nearest, rows, centers, 8)
        check_neighbours(ours(), rows, centers)
        calls = {"ours": ours, "faiss": partial(peers.faiss_index(centers).search, rows, 8)}
        if case.width <= 32:
            calls["cKDTree"] = partial(cKDTree(centers).query, rows, 8, workers=-1)
        yield comparison(race(calls), "`nearest(k=8)`", case)
    rows, centers = Case("soap", 21, 256, 1).arrays("float32")
    ours, faiss = centroidal.Labeller(centers).label, peers.faiss_index(centers).search
    check(ours(rows), rows, centers)
    times = race({"ours": lambda: ours(rows), "faiss": lambda: faiss(rows, 1)})
    yield comparison(times, "`Labeller.label`", "one row by 21, K=256")
