"""Rank plots of a calibration."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from stickbreak.plots.style import INK, PALETTE, figure, label

#: With more quantities than this, those with the smallest p-values are shown.
MOST_PANELS = 12
FAULT = "#D55E00"


def panels(count: int, most_columns: int = 4) -> tuple[Figure, np.ndarray]:
    """Return a figure with ``count`` small panels, in rows that are about equally full."""
    rows = -(-count // most_columns)
    columns = -(-count // rows)
    picture, axes = figure(rows, columns, (2.6 * columns + 0.4, 2.1 * rows + 0.5), squeeze=False)
    for unused in axes.flat[count:]:
        unused.remove()
    return picture, axes.ravel()[:count]


def title(text: str) -> str:
    """Return a quantity's name, which holds users' labels, on up to two lines."""
    return "\n".join(map(label, textwrap.wrap(text, 30, max_lines=2, placeholder="…")))


def plot_ranks(ranks: pd.DataFrame, p_values: pd.Series, passed: pd.Series) -> Figure:
    """Draw each column's ECDF less the uniform's, by ArviZ, marked with our joint test."""
    import arviz_plots

    shown = ranks.columns[ranks.columns.isin(p_values.nsmallest(MOST_PANELS).index)]
    picture, axes = panels(len(shown))
    for panel, name in zip(axes, shown, strict=True):
        data = xr.Dataset({"rank": (("chain", "draw"), ranks[name].to_numpy()[None])})
        places = xr.DataTree(xr.Dataset({"figure": _boxed(picture), "plot": _boxed(panel)}))
        hidden = ("suspicious_points", "p_value_text", "title", "xlabel", "ylabel")
        visuals: Any = dict.fromkeys(hidden, False)
        visuals["ecdf_lines"] = {"color": PALETTE[0] if passed[name] else FAULT}
        arviz_plots.plot_ecdf_pit(
            xr.DataTree.from_dict({"prior_sbc": data}),
            plot_collection=arviz_plots.PlotCollection(data, places, backend="matplotlib"),
            visuals=visuals,
        )
        verdict = "" if passed[name] else f"\nnot uniform: p = {p_values[name]:.1g}"
        panel.set_title(title(name) + verdict, fontsize=9, color=INK if passed[name] else FAULT)
    # Dvoretzky, Kiefer and Wolfowitz: all the curves stay within this with probability 0.99.
    limit = np.sqrt(np.log(200 * ranks.shape[1]) / (2 * len(ranks)))
    reach = max(1.2 * limit, *(panel.get_ylim()[1] for panel in axes))
    for panel in axes:
        panel.axhspan(-limit, limit, color=INK, alpha=0.06, linewidth=0)
        panel.set_ylim(-1.05 * reach, 1.05 * reach)
    picture.supxlabel("Rank of the truth among the draws", fontsize=10)
    picture.supylabel("ECDF − uniform", fontsize=10)
    return picture


def _boxed(artist: object) -> xr.DataArray:
    return xr.DataArray(np.array(artist, dtype=object))
