"""The command's figure: a summary of all rows, and a 2-D view of some."""

from typing import Any

import numpy as np

from .._backends.protocol import Array
from .._labelling.labeller import Labeller
from .._rows.mapped import LinearMap, RowMap, UnitLength, apply_maps
from .figures import draw_view
from .summary import Summary, summary_figure

VIEW_ROWS, VIEW_VALUES = 6000, 2**22
MOST_CENTERS, MOST_NAMED = 1000, 64


class View:
    """Keeps a sample of the `count` rows that it is shown."""

    def __init__(self, count: int, width: int) -> None:
        # At random: a stride could land on the same atom of every frame.
        size = min(VIEW_ROWS, VIEW_VALUES // width, count)
        self._shown = np.sort(np.random.default_rng(0).choice(count, size, replace=False))
        self._done, self._rows, self._margins = 0, list[Array](), list[Array]()

    def add(self, rows: Array, margins: Array) -> None:
        a, b = self._shown.searchsorted([self._done, self._done + len(rows)])
        self._rows.append(rows[self._shown[a:b] - self._done])
        self._margins.append(margins[self._shown[a:b] - self._done])
        self._done += len(rows)

    def figure(self, model: Labeller, summary: Summary, title: str) -> Any:
        margins = np.concatenate(self._margins)
        valid = ~np.isnan(margins)
        maps: list[RowMap] = [] if model.embed_op is None else [LinearMap(model.embed_op)]
        rows = np.concatenate(self._rows, dtype=np.float64)[valid]
        rows = apply_maps(rows, maps + [UnitLength()] * model.normalize)
        figure, panels = summary_figure(summary, title, with_view=True)
        assert summary.clusters is not None
        largest = (-summary.clusters["count"]).argsort(kind="stable")[:MOST_CENTERS]
        centers = model.centers[model.local_of_old.argsort()[largest]]
        names = summary.clusters["label"][largest[:MOST_NAMED]]
        draw_view(panels["view"], rows, margins[valid] > 0, centers, names)
        return figure
