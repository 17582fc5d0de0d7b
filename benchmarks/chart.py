"""Draws docs/speed.svg from the grid's ratios."""

import numpy as np


def draw(path, names, ratios):
    """`ratios` holds, for each case, float32 and then float64."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure((8, 4.6), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(names))
    for shift, column, dtype, colour in [
        (-0.2, 0, "float32", "#3b75af"),
        (0.2, 1, "float64", "#9dbfdd"),
    ]:
        bars = axes.barh(places + shift, ratios[column::2], 0.4, color=colour, label=dtype)
        axes.bar_label(bars, fmt="%.1fx", padding=2, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(places, names)
    axes.set_xlabel("label_rows: times faster than the fastest peer (1 is a tie)")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "centroidal"}):
        figure.savefig(path, metadata={"Date": None})


def redraw(page):
    """From the table on the benchmark page, so that the two cannot disagree."""
    section = page.read_text("utf-8").split("<!-- grid -->")[1].split("<!-- end")[0]
    rows = [
        [cell.strip() for cell in line.split("|")]
        for line in section.splitlines()
        if "| float" in line
    ]
    draw(
        page.with_name("speed.svg"),
        [row[1] for row in rows[::2]],
        [float(row[5][:-1]) for row in rows],
    )
