"""Draws the charts from the tables on the benchmark page, so that the two cannot disagree."""

import numpy as np

from . import page


def draw_speed(table):
    from matplotlib.figure import Figure

    rows = [row for row in table if row[1].startswith("float")]  # float32, then float64
    names, ratios = [row[0] for row in rows[::2]], [float(row[4][:-1]) for row in rows]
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
    return figure


def draw_fits(table):
    from matplotlib.figure import Figure

    rows = [row for row in table if ", K=" in row[0]]
    cases, fits = (list(dict.fromkeys(row[j] for row in rows)) for j in (0, 1))
    styles = dict(zip(fits, ["ks", "C0o", "C0D", "C1^", "C2v", "C3P"], strict=False))
    figure = Figure((12, 6), layout="constrained")
    panels = dict(zip(cases, figure.subplots(2, len(cases) // 2).ravel(), strict=True))
    for case, fit, time, error in rows:
        number, unit = time.split()
        seconds = float(number) * {"s": 1, "ms": 1e-3}[unit]
        panels[case].semilogx(seconds, float(error[:-1]), styles[fit], label=fit)
    for case, axes in panels.items():
        axes.axhline(0, color="black", linewidth=0.5)
        axes.set_title(case, fontsize=9)
        axes.tick_params(which="minor", labelbottom=False)
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("seconds to fit and label all rows")
    figure.supylabel(f"% more error than {fits[0]}")
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False
    )
    return figure


CHARTS = {"grid": ("speed.svg", draw_speed), "fits": ("fits.svg", draw_fits)}


def redraw(race):
    from matplotlib import rc_context

    name, draw = CHARTS[race]
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "centroidal"}):
        figure = draw(page.read(race))
        figure.savefig(page.PAGE.with_name(name), metadata={"Date": None})
