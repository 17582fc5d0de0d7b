"""What a labelling looks like as a whole."""

from dataclasses import dataclass, field
from typing import Any

from .._backends.protocol import Array
from . import figures


@dataclass(frozen=True, eq=False)
class Summary:
    """What `report` or `summarize` found.

    Attributes
    ----------
    n_rows, n_ood, n_invalid : int
        All rows, those labelled -1, and those of the latter with NaN diagnostics.
    counts : dict
        The rows of each label that has any.
    ood_share_per_frame : array or None
        Along the first axis of labels with several axes.
    margin_quantiles, gap_quantiles : dict
        At 1, 5, 25, 50, 75, 95 and 99% of the valid rows.
    most_novel, most_ambiguous : list
        Rows by falling `q_margin`, and members of clusters by rising `gap`. Positions are integers
        for 1-D labels, and else tuples.
    ood_along, margin_histogram, gap_histogram : (edges, values)
        What `plot` draws. A histogram's last bin holds the tail.
    clusters : structured array, from `report` only
        For each cluster, its "label", the "count" of its members and their mean "distance". Of all
        the rows that are nearest to it, the "flagged_share" and their mean "silhouette".
    silhouette : float, from `report` only
        The mean of `1 - d1 / d2` over valid rows, for the distances from the two nearest centres.
    """

    n_rows: int
    n_ood: int
    n_invalid: int
    counts: dict[int, int]
    ood_share_per_frame: Array | None = field(repr=False)
    margin_quantiles: dict[float, float]
    gap_quantiles: dict[float, float]
    most_novel: list[Any]
    most_ambiguous: list[Any]
    ood_along: tuple[Array, Array] = field(repr=False)
    margin_histogram: tuple[Array, Array] = field(repr=False)
    gap_histogram: tuple[Array, Array] = field(repr=False)
    clusters: Array | None = field(default=None, repr=False)
    silhouette: float | None = None

    @property
    def ood_share(self) -> float:
        """The share of rows that are labelled -1."""
        return self.n_ood / max(self.n_rows, 1)

    def plot(self) -> Any:
        """A Matplotlib figure: populations, OOD share along the rows, margins and gaps."""
        return summary_figure(self)[0]


def summary_figure(
    summary: Summary, title: str = "", *, with_view: bool = False
) -> tuple[Any, Any]:
    """The figure and its panels. `with_view` adds an empty one, called "view"."""
    heading = f"{summary.n_rows:,} rows, {summary.ood_share:.2%} outside every cluster"
    heading += f" ({summary.n_invalid:,} invalid)" if summary.n_invalid else ""
    layout = [["along", "groups"], ["margin", "gap"]]
    if with_view:
        layout = [["along", "along", "view"], ["groups", "margin", "gap"]]
    figure, panels = figures.new_figure(f"{title}: {heading}" if title else heading, layout)
    unit = "row" if summary.ood_share_per_frame is None else "frame"
    figures.draw_ood_shares(panels["along"], *summary.ood_along, unit)
    figures.draw_populations(panels["groups"], summary.counts)
    figures.draw_margins(panels["margin"], *summary.margin_histogram)
    figures.draw_gaps(panels["gap"], *summary.gap_histogram)
    return figure, panels
