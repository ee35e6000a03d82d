"""Pictures of overdispersed counts: effects, shrinkage and the predictive check."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from stickbreak.plots.style import GREY, INK, colour, figure, label
from stickbreak.processes.compiled import Array

_MOST_PANELS = 6


def plot_forest(effects: pd.DataFrame, out_of: int) -> Figure:
    """Plot changes in share, indexed by (effect, category), with a panel for each effect."""
    panels = list(effects.groupby(level="effect", sort=False))[:_MOST_PANELS]
    lines = [len(table) for _, table in panels]
    picture, axes = figure(
        len(panels),
        size=(7, 0.9 + 0.5 * len(panels) + 0.22 * sum(lines)),
        sharex=True,
        squeeze=False,
        height_ratios=lines,
    )
    for panel, (name, table) in zip(axes[:, 0], panels, strict=True):
        points = 100 * table.sort_values("mean")
        heights = np.arange(len(points))
        colours = np.where(points["lower"] * points["upper"] > 0, colour(0), GREY)
        panel.axvline(0, color=INK, linewidth=0.6)
        panel.hlines(heights, points["lower"], points["upper"], colors=colours)
        panel.scatter(points["mean"], heights, s=16, c=colours, zorder=3)
        panel.set_yticks(heights, [label(category) for _, category in points.index])
        panel.set_ylim(-0.6, len(points) - 0.4)
        panel.set_title(label(name), loc="left", fontsize=10)
    shown = f"; the clearest {sum(lines)} of {out_of:,}" if out_of > sum(lines) else ""
    axes[-1, 0].set_xlabel(f"change in share, in percentage points (89% intervals{shown})")
    return picture


def plot_shrinkage(shrunken: pd.DataFrame, totals: Array, category: object) -> Figure:
    """Plot each row's observed share and its shrunken estimate, against the row's total."""
    picture, axes = figure()
    sizes = np.maximum(totals, 1)
    interval = axes.vlines(sizes, shrunken["lower"], shrunken["upper"], color=colour(0), alpha=0.3)
    interval.set_label("89% interval")
    axes.vlines(sizes, shrunken["observed"], shrunken["mean"], color=INK, linewidth=0.5)
    axes.plot(sizes, shrunken["observed"], "o", color=INK, mfc="none", ms=5, label="observed")
    axes.plot(sizes, shrunken["mean"], "o", color=colour(0), ms=3, label="shrunken")
    axes.set(xscale="log", xlabel="observations in the row", ylabel=f"share of {label(category)}")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    picture.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    return picture


def plot_dispersion(table: pd.DataFrame) -> Figure:
    """Plot each category's observed dispersion beside its intervals under two models."""
    picture, axes = figure(size=(7, 1.6 + 0.26 * len(table)))
    heights = np.arange(len(table))
    for prefix, shade, name in (
        ("pooled_", GREY, "one shared vector"),
        ("", colour(0), "this fit"),
    ):
        bounds = table[f"{prefix}lower"], table[f"{prefix}upper"]
        axes.hlines(heights, *bounds, color=shade, linewidth=6, alpha=0.7, label=name)
    axes.plot(table["observed"], heights, "o", color=INK, markersize=4, label="observed")
    axes.set_yticks(heights, [label(name) for name in table.index])
    axes.set_xscale("symlog", linthresh=1, linscale=0.3)
    axes.set(xlim=(0, None), ylim=(len(table) - 0.5, -0.5))
    axes.set_xlabel("variance between rows, as a multiple of the multinomial's (89% intervals)")
    picture.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    return picture
