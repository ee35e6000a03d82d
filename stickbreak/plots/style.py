"""The one look that all plots share."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from stickbreak.plots.palette import GREY, INK, PALETTE, colour

__all__ = ["GREY", "INK", "PALETTE", "colour", "figure", "label"]

_LONGEST_LABEL = 40


class _ShownOnce(Figure):
    """A pyplot figure that a notebook shows once, even when a cell also returns it."""

    def _ipython_display_(self) -> None:
        from IPython.core.pylabtools import print_figure
        from IPython.display import display

        plt.close(self)
        picture = {"image/png": print_figure(self, "png", base64=True), "text/plain": repr(self)}
        display(picture, raw=True)

    def __repr__(self) -> str:
        return f"<Figure with {len(self.axes)} Axes>"


def figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (7, 4), **options: Any
) -> tuple[Figure, Any]:
    """Return a figure and its axes, as ``plt.subplots`` does, in the house style."""
    picture, axes = plt.subplots(
        rows, columns, figsize=size, layout="constrained", FigureClass=_ShownOnce, **options
    )
    for panel in np.ravel(axes):
        panel.spines[["top", "right"]].set_visible(False)
        panel.set_prop_cycle(color=PALETTE)
        panel.tick_params(labelsize=9)
    return picture, axes


def label(text: object) -> str:
    """Return a user's label as Matplotlib must be given it to show it as it is, cut if long."""
    line = " ".join(str(text).split())
    if len(line) > _LONGEST_LABEL:
        line = line[: _LONGEST_LABEL - 1] + "…"
    # A legend leaves out labels that start with an underscore, unless a space comes first.
    return (" " if line.startswith("_") else "") + line.replace("$", r"\$")
