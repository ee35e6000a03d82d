"""Pictures of what a prior expects, and of how much it matters."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from stickbreak.plots.calibration import FAULT, MOST_PANELS, panels, title
from stickbreak.plots.style import GREY, INK, PALETTE, label


def plot_statistics(
    simulated: pd.DataFrame, observed: pd.Series, tails: pd.Series, surprising: float
) -> Figure:
    """Draw a histogram of each simulated statistic, with a line at the observed one."""
    shown = observed.index[observed.index.isin(tails.nsmallest(MOST_PANELS).index)]
    picture, axes = panels(len(shown), 3 if len(shown) % 3 == 0 else 4)
    for panel, name in zip(axes, shown, strict=True):
        values = simulated[name].to_numpy()
        # A heavy tail would squeeze everything else into one bar.
        low, high = np.quantile(values, [0.02, 0.98], method="nearest")
        is_few = (values == values.round()).all() and high - low < 25
        bins = np.arange(low - 0.5, high + 1) if is_few else np.histogram_bin_edges([low, high], 24)
        panel.hist(values, list(bins), color=PALETTE[0], alpha=0.55)
        panel.axvline(observed[name], color=FAULT if tails[name] < surprising else INK)
        panel.set_title(title(name), fontsize=9)
        panel.set_yticks([])
        panel.locator_params(axis="x", nbins=4, integer=is_few)
        panel.spines["left"].set_visible(False)
    picture.suptitle("Data simulated from the prior (bars), and the real data (line)", fontsize=10)
    return picture


def plot_sensitivity(table: pd.DataFrame, parameter: str) -> Figure:
    """Draw each quantity's mean and interval by value. The first value is drawn as a band."""
    quantities = table.index.unique(1)
    picture, axes = panels(len(quantities))
    for panel, name in zip(axes, quantities, strict=True):
        rows = table.xs(name, level=1)
        given, others = rows.iloc[0], rows.iloc[1:]
        places = np.arange(len(others))
        panel.axhspan(given["lower"], given["upper"], color=GREY, alpha=0.25, linewidth=0)
        panel.axhline(given["mean"], color=GREY)
        panel.vlines(places, others["lower"], others["upper"], color=PALETTE[0])
        panel.plot(places, others["mean"], "o", color=PALETTE[0])
        ticks = [label(value) for value in others.index]
        is_crowded = sum(map(len, ticks)) > 24
        panel.set_xticks(
            places, ticks, rotation=45 * is_crowded, ha="right" if is_crowded else "center"
        )
        panel.set_xlim(-0.5, len(others) - 0.5)
        panel.set_title(title(name), fontsize=9)
    picture.supxlabel(f"{parameter} (grey: the model as given)", fontsize=10)
    return picture
