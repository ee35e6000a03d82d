"""Pictures of a mixture: its density, clusters, profiles, co-clustering and number of clusters."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import CenteredNorm, PowerNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Ellipse
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D

from stickbreak.plots.style import GREY, INK, PALETTE, colour, figure, label
from stickbreak.processes.compiled import Array

_ELLIPSE_MASS = 0.89
#: The ellipse of a smaller cluster would show little but the prior.
_ELLIPSE_ROWS = 5


def _colours(labels: Array) -> Array:
    return np.array([colour(k) for k in range(labels.max() + 1)])[labels]


def _legend(labels: Array) -> list[Line2D]:
    """Return a key to the largest clusters: as many as there are distinct colours."""
    return [
        Line2D([], [], marker="o", linestyle="", color=colour(k), label=f"cluster {k}")
        for k in np.unique(labels)[: len(PALETTE)]
    ]


def density(band: pd.DataFrame, values: pd.Series, labels: Array, ci_prob: float) -> Figure:
    """Draw a predictive ``band`` (mean, lower, upper by point) over a histogram of ``values``."""
    picture, axes = figure()
    seen = values.notna().to_numpy()
    points = values.to_numpy()[seen]
    bins = _bins(points)
    axes.hist(points, bins, density=True, histtype="step", color=GREY, label="data")
    interval = f"{ci_prob:.0%} credible band"
    axes.fill_between(
        band.index, band["lower"], band["upper"], color=INK, alpha=0.13, lw=0, label=interval
    )
    axes.plot(band.index, band["mean"], color=INK, label="predictive density")
    rug = axes.get_xaxis_transform()
    axes.scatter(
        points, np.full(len(points), 0.02), c=_colours(labels[seen]), marker="|", transform=rug
    )
    axes.set(xlabel=label(values.name), ylabel="density")
    axes.set_ylim(bottom=-0.05 * axes.get_ylim()[1])
    handles = axes.get_legend_handles_labels()[0] + _legend(labels)
    picture.legend(handles=handles, loc="outside right upper", frameon=False, fontsize=9)
    return picture


def _bins(points: Array) -> Any:
    """Return histogram bins that hold equally many of the values that rounded data can take."""
    wanted = int(np.clip(3 * np.sqrt(len(points)), 10, 60))
    distinct = np.unique(points)
    step = np.diff(distinct).min() if len(distinct) > 1 else 0
    if step < np.ptp(distinct) / (10 * wanted) or step == 0:
        return wanted
    width = step * max(1, round(np.ptp(distinct) / wanted / step))
    return np.arange(distinct[0] - step / 2, distinct[-1] + width, width)


def clusters(
    values: pd.DataFrame, labels: Array, uncertainty: Array, means: Array, covariances: Array
) -> Figure:
    """Scatter each pair of columns by cluster, with ellipses. Doubtful rows are drawn hollow."""
    pairs = list(combinations(range(values.shape[1]), 2))
    across = min(len(pairs), 3)
    down = -(-len(pairs) // across)
    size = (7, 5) if len(pairs) == 1 else (3.3 * across + 1.3, 3.2 * down + 0.3)
    picture, panels = figure(down, across, size, squeeze=False)
    edges = _colours(labels)
    faces = np.where(uncertainty > 0.2, "#FFFFFF", edges)
    area = float(np.clip(6000 / len(values), 3, 22))
    radius = np.sqrt(-2 * np.log1p(-_ELLIPSE_MASS))
    for axes, pair in zip(panels.flat, pairs, strict=True):
        x, y = (values.iloc[:, column] for column in pair)
        axes.scatter(x, y, s=area, c=faces, edgecolors=edges, linewidths=0.7, alpha=0.8)
        axes.set(xlabel=label(x.name), ylabel=label(y.name))
        axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
        for k in np.flatnonzero(np.bincount(labels)[: len(means)] >= _ELLIPSE_ROWS):
            covariance = covariances[k][np.ix_(pair, pair)]
            _draw_ellipse(axes, means[k, list(pair)], covariance, radius, colour(int(k)))
    key = _legend(labels)
    if (uncertainty > 0.2).any():
        key.append(
            Line2D([], [], marker="o", ls="", color=INK, mfc="white", label="under 80% sure")
        )
    picture.legend(handles=key, loc="outside right upper", frameon=False, fontsize=9)
    picture.suptitle(f"Ellipses hold {_ELLIPSE_MASS:.0%} of each cluster", fontsize=10)
    return picture


def _draw_ellipse(axes: Any, mean: Array, covariance: Array, radius: float, edge: str) -> None:
    """Draw the circle of this radius, mapped by the covariance's Cholesky factor."""
    x, y = np.sqrt(np.diag(covariance))
    correlation = np.clip(covariance[0, 1] / (x * y), -1, 1)
    mapping = Affine2D.from_values(x, y * correlation, 0, y * np.sqrt(1 - correlation**2), *mean)
    circle = Ellipse((0, 0), 2 * radius, 2 * radius, fill=False, edgecolor=edge, linewidth=1.5)
    circle.set_transform(mapping + axes.transData)
    axes.add_artist(circle)


def profiles(table: pd.DataFrame, weights: Array, quantity: str) -> Figure:
    """Draw a cluster by feature table as a heat map, with features grouped by where they peak."""
    values = table.to_numpy().T
    order = np.lexsort((-values.max(axis=1), values.argmax(axis=1)))
    picture, axes = figure(size=(max(6, 4.5 + 0.45 * len(table)), max(3, 1.3 + 0.23 * len(order))))
    is_signed = values.min() < 0
    image = axes.imshow(
        values[order],
        aspect="auto",
        cmap="PuOr" if is_signed else "Greys",
        norm=CenteredNorm() if is_signed else PowerNorm(0.5, vmin=0),
    )
    axes.set_yticks(range(len(order)), [label(feature) for feature in table.columns[order]])
    shares = [f"{weight:.0%}" if weight >= 0.01 else "<1%" for weight in weights]
    axes.set_xticks(range(len(table)), [f"{k}\n{share}" for k, share in enumerate(shares)])
    for k in range(len(table)):
        axes.axvspan(k - 0.5, k + 0.5, 1.005, 1.025, color=colour(k), lw=0, clip_on=False)
    axes.set(xlabel="cluster, and its weight")
    picture.colorbar(image, label=quantity, shrink=0.8)
    return picture


def coclustering(matrix: Array, labels: Array) -> Figure:
    """Draw row by row probabilities of sharing a cluster, for rows sorted by their ``labels``."""
    picture, axes = figure(size=(6, 5))
    image = axes.imshow(matrix, cmap="Greys", vmin=0, vmax=1, interpolation="nearest")
    numbers, starts, sizes = np.unique(labels, return_index=True, return_counts=True)
    for k, start, size in zip(numbers, starts - 0.5, sizes, strict=True):
        axes.fill_between([start, start + size], start, start + size, fc="none", ec=colour(k), lw=2)
    wide = sizes >= 0.03 * len(labels)
    middles = (starts + (sizes - 1) / 2)[wide]
    axes.set_xticks(middles, numbers[wide])
    axes.set_yticks(middles, numbers[wide])
    axes.set(xlabel="rows, by cluster", ylabel="rows, by cluster")
    picture.colorbar(image, label="probability of sharing a cluster", shrink=0.8)
    return picture


def cluster_count(table: pd.DataFrame) -> Figure:
    """Draw the ``posterior`` and ``prior`` probabilities of each number of occupied clusters."""
    picture, axes = figure(size=(6, 3.5))
    axes.bar(table.index, table["posterior"], color=INK, alpha=0.75, label="posterior")
    axes.plot(table.index, table["prior"], "o-", color=GREY, mfc="white", ms=4, label="prior")
    axes.set(xlabel="occupied clusters", ylabel="probability")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend(frameon=False)
    return picture
