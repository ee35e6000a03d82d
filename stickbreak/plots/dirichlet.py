"""Violins of each category's probability, against its prior."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from stickbreak.plots.style import GREY, INK, colour, figure, label
from stickbreak.processes.compiled import Array

#: The most categories that one plot shows.
MOST_VIOLINS = 20
_HALF_WIDTH = 0.42


def _violin(axes: Axes, position: int, draws: Array, right: float, **style: Any) -> None:
    """Draw a smoothed histogram of the draws below ``right``, mirrored about ``position``."""
    from scipy.ndimage import gaussian_filter1d

    low, high = np.minimum(np.quantile(draws, [0.001, 0.999]), right)
    heights, edges = np.histogram(draws, 80, (low, max(high, low + right / 500)))
    width = gaussian_filter1d(heights.astype(float), 3)
    width *= _HALF_WIDTH / max(width.max(), 1e-9)
    axes.fill_between((edges[1:] + edges[:-1]) / 2, position - width, position + width, **style)


def plot_violins(
    posterior: Array,
    prior: Array,
    categories: Sequence[object],
    *,
    exact: Array | None = None,
    title: str = "",
) -> Figure:
    """Plot draws shaped (draw, category), with the prior's behind them.

    ``exact`` holds each category's exact lower bound, mean and upper bound, as three rows.
    """
    picture, axes = figure(size=(7, 1.5 + min(0.7 * len(categories), 0.28 * len(categories) + 2)))
    right = min(1.0, 1.2 * np.quantile(posterior, 0.999, axis=0).max())
    for k in range(len(categories)):
        _violin(axes, k, prior[:, k], right, color=GREY, alpha=0.25, linewidth=0)
        _violin(axes, k, posterior[:, k], right, color=colour(0), alpha=0.8, linewidth=0.5)
    handles: list[Patch | Line2D] = [
        Patch(color=colour(0), alpha=0.8, label="posterior draws"),
        Patch(color=GREY, alpha=0.25, label="prior"),
    ]
    if exact is not None:
        positions = np.arange(len(categories))
        axes.hlines(positions, exact[0], exact[2], color=INK, linewidth=1.2)
        axes.plot(exact[1], positions, "o", color=INK, markersize=3)
        mark = "exact mean and 89% interval"
        handles.append(Line2D([], [], color=INK, marker="o", markersize=3, label=mark))
    axes.set_yticks(range(len(categories)), [label(name) for name in categories])
    axes.set(xlim=(0, right), ylim=(len(categories) - 0.5, -0.5), xlabel="probability", title=title)
    picture.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    return picture
