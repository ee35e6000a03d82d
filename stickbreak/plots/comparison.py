"""The picture of a comparison between models."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from stickbreak.plots.style import GREY, INK, colour, figure, label


def differences(table: pd.DataFrame) -> Figure:
    """Draw each model's ``difference`` from the best, with two of its ``difference_se``."""
    picture, axes = figure(size=(7, 1.4 + 0.35 * len(table)))
    positions = np.arange(len(table))
    axes.axvline(0, color=GREY, linestyle="--", linewidth=1)
    axes.errorbar(table["difference"], positions, xerr=2 * table["difference_se"], fmt="o", c=INK)
    axes.plot(0, table["difference"].argmax(), "o", color=colour(0), markersize=10, zorder=3)
    names = [
        label(name) + (" (check failed)" if status == "failed" else "")
        for name, status in table["check"].items()
    ]
    axes.set_yticks(positions, names)
    axes.set_ylim(len(table) - 0.5, -0.5)
    axes.set_xlabel("held-out log score per row, less the best's (± 2 standard errors)")
    return picture
