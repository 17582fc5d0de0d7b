"""The report: a summary of all rows, and a 2-D view of some."""

import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from .._backends.contract import Array
from .._labelling.labeller import Labeller
from .._labelling.plots import INSIDE, OUTSIDE, summary_figure
from .._labelling.summary import Summary, summarize
from .._rows.mapped import UnitLength, apply_maps
from .inputs import Inputs
from .writers import Labelled, appending

VIEW_ROWS, VIEW_VALUES = 6000, 2**22


def build_report(
    model: Labeller, inputs: Inputs, batches: Iterable[Labelled], embedded: bool, title: str
) -> tuple[Summary, Any]:
    count = min(VIEW_ROWS, VIEW_VALUES // inputs.width, inputs.count)
    # At random: a stride could land on the same atom of every frame.
    shown = np.sort(np.random.default_rng(0).choice(inputs.count, count, replace=False))
    points, done = [], 0
    with ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(3)]
        for batch in batches:
            appending(files)(batch)
            a, b = shown.searchsorted([done, done + len(batch.block)])
            points.append(batch.block[shown[a:b] - done])
            done += len(batch.block)
        for file in files:
            file.flush()
        pairs = zip(files, batch.results, strict=True)
        labels, margins, gaps = (
            np.memmap(file, last.dtype, "r", shape=inputs.shape) for file, last in pairs
        )
        summary, margin = summarize(labels, margins, gaps), margins.reshape(-1)[shown]
    valid = ~np.isnan(margin)
    rows = np.concatenate(points, dtype=np.float64)[valid]
    rows = rows if embedded or model.embed_op is None else rows @ model.embed_op
    rows = apply_maps(rows, [UnitLength()] * model.normalize)
    centers = model.centers[:: -(-len(model.centers) // 1000)]
    return summary, summary_figure(
        summary, title, partial(_draw_view, rows, margin[valid] > 0, centers)
    )


def _draw_view(rows: Array, outside: Array, centers: Array, axes: Any) -> None:
    basis = np.vstack([centers, rows[~outside][:: max(len(rows) // 500, 1)]])
    origin, plane = basis.mean(axis=0), np.zeros((2, basis.shape[1]))
    leading = np.linalg.svd(basis - origin, full_matrices=False)[2][:2]
    plane[: len(leading)] = leading
    for points, label, style in [
        (rows[~outside], "inside", {"color": INSIDE, "s": 3, "alpha": 0.4, "linewidths": 0}),
        (rows[outside], "outside", {"color": OUTSIDE, "s": 4, "alpha": 0.7, "linewidths": 0}),
        (centers, "centres", {"color": "black", "s": 16, "marker": "+", "linewidths": 0.8}),
    ]:
        axes.scatter(*(plane @ (points - origin).T), label=label, rasterized=True, **style)
    axes.set(
        title=f"{len(rows):,} of the rows",
        xlabel="first principal axis",
        ylabel="second principal axis",
    )
    axes.legend(markerscale=2, fontsize=8)
