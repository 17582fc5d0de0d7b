from ..cases import DTYPES, GRID
from ..timing import cells, fastest_peer, header, times_faster
from .grid import means, race_case


def table():
    yield header("case", *(f"{dtype}{more}" for dtype in DTYPES for more in ("", " diagnostics")))
    ratios = []
    for case in GRID:
        races = [times for dtype in DTYPES for times in race_case(case, dtype)[:2]]
        ratios += [fastest_peer(times)[1] / times["ours"] for times in races]
        yield cells(case, *map(times_faster, ratios[-4:]))
    yield f"\n{means(ratios)}"
