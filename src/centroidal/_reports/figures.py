"""The panels of a figure. They use no pyplot, so they need no display and leave no state."""

from typing import Any

import numpy as np

from .._backends.forking import no_fork
from .._backends.protocol import Array
from .._runtime.extras import require

INSIDE, OUTSIDE = "#3b75af", "#d1402f"
MOST_BARS, MOST_TICKS = 2000, 40


def new_figure(heading: str, layout: list[list[str]]) -> tuple[Any, dict[str, Any]]:
    """A figure, and its panels by name."""
    size = (4 + 3 * len(layout[0]), 7)
    figure = require("matplotlib.figure", "plot").Figure(size, layout="constrained")
    figure.suptitle(heading, parse_math=False)
    panels = figure.subplot_mosaic(layout)
    for axes in panels.values():
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def draw_ood_shares(axes: Any, edges: Array, shares: Array, unit: str) -> None:
    if len(shares):
        axes.stairs(100 * shares, edges, fill=True, color=OUTSIDE)
        axes.set_xlim(edges[0], edges[-1])
    axes.set(title="Out of distribution", xlabel=unit, ylabel="% of rows", ylim=(0, None))


def draw_populations(axes: Any, counts: dict[int, int]) -> None:
    if len(counts) <= MOST_TICKS:
        names, xlabel = [str(label) for label in counts], "label"
        axes.bar(names, list(counts.values()), color=INSIDE)
        size = 8 if len(names) <= 24 else 5.5
        axes.tick_params("x", labelsize=size, labelrotation=90 * (len("".join(names)) > 30))
    else:
        labels = sorted(counts, key=lambda label: -counts[label])
        ranks = np.arange(0, len(labels), -(-len(labels) // MOST_BARS))
        sizes = [counts[labels[rank]] for rank in ranks]
        axes.stairs(sizes, np.append(ranks, len(labels)), fill=True, color=INSIDE)
        xlabel = f"clusters, largest first: {', '.join(map(str, labels[:4]))}, ..."
    axes.set(title="Populations", xlabel=xlabel, ylabel="rows")


def draw_margins(axes: Any, edges: Array, counts: Array) -> None:
    colours = np.where(edges[:-1] + edges[1:] > 0, OUTSIDE, INSIDE)
    _draw_histogram(axes, edges, counts, colours, "Margins", "q_margin; above 0 is outside")
    axes.axvline(0, color="black", linewidth=0.8)


def draw_gaps(axes: Any, edges: Array, counts: Array) -> None:
    xlabel = "gap to the second centre; near 0 is ambiguous"
    _draw_histogram(axes, edges, counts, INSIDE, "Gaps", xlabel)


def _draw_histogram(
    axes: Any, edges: Array, counts: Array, colours: Any, title: str, xlabel: str
) -> None:
    axes.bar(edges[:-1], counts, np.diff(edges), align="edge", color=colours)
    axes.set(title=f"{title} (the last bar holds the tail)", xlabel=xlabel, ylabel="rows")


def draw_view(axes: Any, rows: Array, outside: Array, centers: Array, names: Array) -> None:
    """Rows and centres on two principal axes. The first centres have `names`."""
    basis = np.vstack([centers, rows[~outside][:: max(len(rows) // 500, 1)]])
    origin, plane = basis.mean(axis=0), np.zeros((2, basis.shape[1]))
    with no_fork():
        leading = np.linalg.svd(basis - origin, full_matrices=False)[2][:2]
    plane[: len(leading)] = leading
    for points, label, style in [
        (rows[~outside], "inside", {"color": INSIDE, "s": 3, "alpha": 0.4, "linewidths": 0}),
        (rows[outside], "outside", {"color": OUTSIDE, "s": 4, "alpha": 0.7, "linewidths": 0}),
        (centers, "centres", {"color": "black", "s": 16, "marker": "+", "linewidths": 0.8}),
    ]:
        axes.scatter(*(plane @ (points - origin).T), label=label, rasterized=True, **style)
    for name, point in zip(names, (centers - origin) @ plane.T, strict=False):
        axes.annotate(str(name), point, xytext=(2, 2), textcoords="offset points", fontsize=6)
    axes.set(
        title=f"{len(rows):,} of the rows",
        xlabel="first principal axis",
        ylabel="second principal axis",
    )
    axes.legend(markerscale=2, fontsize=8)
