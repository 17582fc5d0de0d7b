from functools import partial

import centroidal

from .. import peers
from ..cases import DTYPES, GRID, Case, check
from ..timing import comparison, comparison_header, race


def table():
    yield comparison_header("call", "case")
    for dtype in DTYPES:
        case = Case("soap", 21, 65_536, 200_000)
        rows, centers = case.arrays(dtype)
        ours = partial(centroidal.label_rows, rows, centers)
        check(ours(), rows, centers)
        rivals = peers.labellers(centers)
        rivals.pop("intelex", None)  # it cannot be handed centres without a fit of minutes
        calls = {name: partial(call, rows) for name, call in rivals.items()}
        yield comparison(race({"ours": ours, **calls}, 1, 0.5), "`label_rows`", f"{case}, {dtype}")
    for case in GRID:
        rows, centers = case.arrays("float32")
        ours = partial(centroidal.nearest, rows, centers, 8)
        check(ours()[0][:, 0], rows, centers)
        faiss = partial(peers.faiss_index(centers).search, rows, 8)
        yield comparison(race({"ours": ours, "faiss": faiss}), "`nearest(k=8)`", case)
    rows, centers = Case("soap", 21, 256, 1).arrays("float32")
    ours, faiss = centroidal.Labeller(centers).label, peers.faiss_index(centers).search
    times = race({"ours": lambda: ours(rows), "faiss": lambda: faiss(rows, 1)})
    yield comparison(times, "`Labeller.label`", "one row by 21, K=256")
