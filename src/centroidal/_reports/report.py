"""The report: a summary of all rows, and a 2-D view of some."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._files.shards import Shards
from .._files.writers import Labelled
from .._labelling.labeller import Labeller
from .._rows.mapped import LinearMap, RowMap, UnitLength, apply_maps
from .figures import draw_view
from .summarizer import Summarizer
from .summary import Summary, summary_figure

VIEW_ROWS, VIEW_VALUES = 6000, 2**22


def build_report(
    model: Labeller, shards: Shards, batches: Iterable[Labelled], embedded: bool, title: str
) -> tuple[Summary, Any]:
    count = min(VIEW_ROWS, VIEW_VALUES // shards.width, shards.count)
    # At random: a stride could land on the same atom of every frame.
    shown = np.sort(np.random.default_rng(0).choice(shards.count, count, replace=False))
    summarizer, points, margins = Summarizer(shards.shape), [], []
    for batch, results in batches:
        a, b = shown.searchsorted([summarizer.done, summarizer.done + len(batch.rows)])
        points.append(batch.rows[shown[a:b] - summarizer.done])
        margins.append(results[1][shown[a:b] - summarizer.done])
        summarizer.add(*results)
    summary, margin = summarizer.finish(), np.concatenate(margins)
    maps: list[RowMap] = [] if embedded or model.embed_op is None else [LinearMap(model.embed_op)]
    valid = ~np.isnan(margin)
    rows = np.concatenate(points, dtype=np.float64)[valid]
    rows = apply_maps(rows, maps + [UnitLength()] * model.normalize)
    figure, panels = summary_figure(summary, title, with_view=True)
    centers = model.centers[:: -(-len(model.centers) // 1000)]
    draw_view(panels["view"], rows, margin[valid] > 0, centers)
    return summary, figure
