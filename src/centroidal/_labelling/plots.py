"""Figures of a labelling. They use no pyplot, so they need no display and leave no state."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._runtime.extras import require

if TYPE_CHECKING:
    from .summary import Summary

INSIDE, OUTSIDE = "#3b75af", "#d1402f"
MOST_BARS = 2000


def summary_figure(
    summary: "Summary", title: str = "", view: Callable[[Any], None] | None = None
) -> Any:
    """`view`, if given, draws on a fifth panel."""
    figure = require("matplotlib.figure", "plot").Figure(
        (13 if view else 10, 7), layout="constrained"
    )
    layout = [["along", "along", "view"], ["groups", "margin", "gap"]]
    axes = figure.subplot_mosaic(layout if view else [["along", "groups"], ["margin", "gap"]])
    heading = f"{summary.n_rows:,} rows, {summary.ood_share:.2%} outside every cluster"
    heading += f" ({summary.n_invalid:,} invalid)" if summary.n_invalid else ""
    figure.suptitle(f"{title}: {heading}" if title else heading, parse_math=False)

    edges, shares = summary.ood_along
    if len(shares):
        axes["along"].stairs(100 * shares, edges, fill=True, color=OUTSIDE)
        axes["along"].set_xlim(edges[0], edges[-1])
    unit = "row" if summary.ood_share_per_frame is None else "frame"
    axes["along"].set(title="Out of distribution", xlabel=unit, ylabel="% of rows", ylim=(0, None))

    sizes = np.sort(list(summary.counts.values()))[::-1]
    if len(sizes) <= 24:
        names = [str(label) for label in summary.counts]
        axes["groups"].bar(names, list(summary.counts.values()), color=INSIDE)
        axes["groups"].tick_params("x", labelsize=8, labelrotation=90 * (len("".join(names)) > 30))
    else:
        ranks = np.arange(0, len(sizes), -(-len(sizes) // MOST_BARS))
        axes["groups"].stairs(sizes[ranks], np.append(ranks, len(sizes)), fill=True, color=INSIDE)
    axes["groups"].set(
        title="Populations",
        xlabel="label" if len(sizes) <= 24 else "groups, largest first",
        ylabel="rows",
    )

    for name, (edges, counts), label in [
        ("margin", summary.margin_histogram, "q_margin; above 0 is outside"),
        ("gap", summary.gap_histogram, "gap to the second centre; near 0 is ambiguous"),
    ]:
        colours = np.where((edges[:-1] + edges[1:] > 0) & (name == "margin"), OUTSIDE, INSIDE)
        axes[name].bar(edges[:-1], counts, np.diff(edges), align="edge", color=colours)
        axes[name].set(
            title=f"{name.title()}s (the last bar holds the tail)", xlabel=label, ylabel="rows"
        )
    axes["margin"].axvline(0, color="black", linewidth=0.8)
    if view:
        view(axes["view"])
    for panel in axes.values():
        panel.spines[["top", "right"]].set_visible(False)
    return figure
