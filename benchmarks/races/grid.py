from functools import partial

import numpy as np

import centroidal

from .. import peers
from ..cases import DTYPES, GRID, check, threshold
from ..timing import (
    cells,
    duration,
    fastest_peer,
    geometric_mean,
    header,
    race,
    times_faster,
)

ROUNDS = 6  # one slow moment must not decide a cell of the headline


def race_case(case, dtype):
    """Times for bare labels, times with diagnostics, and each peer's wrong labels."""
    rows, centers = case.arrays(dtype)
    lambda_open = threshold(rows, centers)
    ours = partial(centroidal.label_rows, rows, centers, lambda_open)
    check(ours(), rows, centers, lambda_open)
    check(ours(diagnostics=True), rows, centers, lambda_open)
    calls = {name: partial(call, rows) for name, call in peers.labellers(centers).items()}
    exact = centroidal.label_rows(rows, centers)
    wrong = {name: int((call() != exact).sum()) for name, call in calls.items()}
    two = partial(peers.faiss_index(centers).search, rows, 2)
    diagnostics = race({"ours": partial(ours, diagnostics=True), "faiss": two}, ROUNDS)
    return race({"ours": ours, **calls}, ROUNDS), diagnostics, wrong


def means(ratios):
    """`ratios` alternates between bare labels and diagnostics."""
    return " ".join(
        f"{name}: geometric mean **{geometric_mean(some)}**, least {times_faster(min(some))}."
        for name, some in [("Labels", ratios[::2]), ("With diagnostics", ratios[1::2])]
    )


def share_of_limit(case, dtype, seconds, method, peaks):
    """The least time that screening every centre, or reading the rows, could take over ours."""
    values = case.count * case.width
    arithmetic = values * case.clusters / peaks[method.bits]
    memory = values * np.dtype(dtype).itemsize / peaks["memory"]
    name = f"{'float' if method.bits == 32 else 'int'}{method.bits}{', pruned' * method.pruned}"
    limit = "memory" if memory > arithmetic else "arithmetic"
    return name, f"{max(arithmetic, memory) / seconds:.0%} of {limit}"


def table():
    from centroidal._backends.metrics import Metric
    from centroidal._backends.numba.search import Search, Workload

    from .. import limits

    results, peaks = [], dict.fromkeys([32, 16, 8, "memory"], 0)
    for case in GRID:
        for dtype in DTYPES:
            rows, centers = case.arrays(dtype)
            method = Search(Metric(centers)).ladder(
                Workload(len(rows), *centers.shape), rows[:8].copy
            )[0]
            results.append((case, dtype, method, *race_case(case, dtype)))
        # Measured all through the run, so that one slow moment cannot flatter the shares.
        peaks = {name: max(peak, limits.per_second(name)) for name, peak in peaks.items()}

    yield header(
        *("case", "dtype", "ours", "fastest peer", "ratio", "with diagnostics"),
        *(
            "screen",
            "share of limit",
            "wrong labels: faiss / scikit-learn / intelex / SciPy / cKDTree",
        ),
    )
    ratios = []
    for case, dtype, method, bare, diagnostics, wrong in results:
        peer, seconds = fastest_peer(bare)
        ratios += [seconds / bare["ours"], diagnostics["faiss"] / diagnostics["ours"]]
        yield cells(
            *(case, dtype, duration(bare["ours"]), f"{peer}, {duration(seconds)}"),
            *map(times_faster, ratios[-2:]),
            *share_of_limit(case, dtype, bare["ours"], method, peaks),
            " / ".join(map(str, wrong.values())),
        )
    products = ", ".join(f"{peaks[bits] / 1e9:,.0f} at {bits} bits" for bits in (32, 16, 8))
    yield (
        f"\n{means(ratios)}\n\nLimits measured in the same run: "
        f"memory {peaks['memory'] / 1e9:.0f} GB/s; "
        f"billions of multiply-adds a second, {products}."
    )
