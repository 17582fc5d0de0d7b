import tracemalloc
from functools import partial

import numpy as np

import centroidal

from .. import datasets, peers
from ..cases import GRID, Case
from ..timing import burst, cells, comparison, comparison_header, duration, header, race


def picks(case, n):
    """Every row is flagged, as the peers pick among all rows."""
    import fpsample
    from skmatter.sample_selection import FPS

    rows, centers = case.arrays("float32")
    ours = partial(centroidal.Labeller(centers, 1e-30).pick, rows, n)
    chosen, costs = ours(), centroidal.nearest(rows, centers)[1][:, 0]
    for position in chosen[:20]:
        assert position == costs.argmax()
        costs = np.minimum(costs, np.square(rows - rows[position].astype(float)).sum(axis=1))
    calls = {
        "ours": ours,
        "fpsample": partial(fpsample.fps_sampling, rows, n, start_idx=int(chosen[0])),
        "skmatter": lambda: FPS(n_to_select=n, initialize=int(chosen[0])).fit(rows),
    }
    if case.width <= 8:  # its trees take no more
        calls["fpsample's tree"] = partial(fpsample.bucket_fps_kdline_sampling, rows, n, 7)
    return comparison(race(calls, 1), f"`pick`, {n:,} rows", case)


def with_repeats(source, width, count):
    """Distinct rows, a tenth of which are then made noisy copies of others."""
    rows, rng = datasets.rows(source, width, count, np.float32), np.random.default_rng(0)
    copies, originals = rng.integers(count, size=(2, count // 10))
    noise = 0.1 * rows.std(axis=0) * rng.standard_normal((len(copies), width))
    rows[copies] = rows[originals] + noise
    return rows


def check_duplicates(firsts, rows, threshold):
    for row in range(1, len(rows), len(rows) // 40):
        near = np.square(rows[:row] - rows[row].astype(float)).sum(axis=1) <= threshold
        assert firsts[row] == (near.argmax() if near.any() else -1), row


def duplicates(name, rows, threshold):
    from scipy.spatial import cKDTree

    ours = partial(centroidal.near_duplicates, rows, threshold)
    check_duplicates(firsts := ours(), rows, threshold)
    calls = {"ours": ours}
    if rows.shape[1] <= 8:
        calls["cKDTree"] = lambda: cKDTree(rows).query_pairs(threshold**0.5, output_type="ndarray")
    else:
        calls["faiss"] = lambda: peers.faiss_index(rows).range_search(rows, threshold)
    case = f"{name}, {len(rows):,} by {rows.shape[1]}, {(firsts >= 0).mean():.0%} repeats"
    return comparison(race(calls, 1), "`near_duplicates`", case)


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def table():
    yield comparison_header("call", "case")
    yield picks(Case("soap", 21, 32, 1_000_000), 1000)
    yield picks(Case("tokens", 384, 100, 50_000), 300)
    yield picks(Case("pixels", 3, 16, 2_000_000), 1000)
    yield picks(Case("soap", 21, 32, 1000), 50)
    text = unit(with_repeats("tokens", 384, 100_000))
    yield duplicates("tokens at cosine 0.95", text, 0.1)
    yield duplicates("tokens at cosine 0.8", text[:40_000], 0.4)
    yield duplicates("tokens at cosine 0.95", text[:1000], 0.1)
    yield duplicates("patch_axes", with_repeats("patch_axes", 21, 50_000), 0.001)
    yield duplicates("noise", np.random.default_rng(0).random((1_000_000, 3), np.float32), 1e-5)

    yield "\n" + header("`near_duplicates`", "time", "heap beyond the rows")
    many = unit(with_repeats("tokens", 384, 1_000_000))
    labels = centroidal.label_rows(many, many[:1000])
    for name, rows, options in [
        ("100,000 distinct rows by 384", text, {}),
        ("100,000 identical ones", np.repeat(text[:1], len(text), axis=0), {}),
        ("1,000,000 in 1,000 clusters", many, {"labels": labels}),
        ("the same, by cosine", many, {"labels": labels, "metric": "cosine"}),
    ]:
        call = partial(centroidal.near_duplicates, rows, 0.1, **options)
        tracemalloc.start()
        call()
        heap = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield cells(name, duration(burst(call, 0)), f"{heap / 1e6:.0f} MB")

    yield "\n" + header(
        "time over `label` with diagnostics", "`representatives`", "n=10", "`report`"
    )
    for case in [*GRID[:7:2], Case("soap", 21, 32, 1000)]:
        rows, centers = case.arrays("float32")
        model = centroidal.Labeller(centers).calibrate(rows[:20_000])
        winners, squares = (values[:, 0] for values in model.nearest(rows))
        for k, position in enumerate(model.representatives(rows)[:20, 0]):
            own = np.where((winners == k) & (squares <= model.lambda_open), squares, np.inf)
            assert position == (own.argmin() if own.min() < np.inf else -1)
        labelling, *others = race(
            {
                "our labels": partial(model.label, rows, diagnostics=True),
                "our one": partial(model.representatives, rows),
                "our ten": partial(model.representatives, rows, 10),
                "our report": partial(centroidal.report, model, rows),
            }
        ).values()
        yield cells(case, *(f"{seconds / labelling:.2f}" for seconds in others))
