"""The result of ``sb.compare``."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Held-out scores of several models on one split.

    Attributes
    ----------
    models
        The candidates, by name.
    scores
        The log posterior predictive of each held-out row under each model.
    fits
        The status of each model's ``check`` on the rows that it was fitted to, and a topic
        model's held-out ``perplexity``.
    seed
        The seed of the split and of every fit.
    """

    models: dict[Any, Any]
    scores: pd.DataFrame
    fits: pd.DataFrame
    seed: int

    @cached_property
    def table(self) -> pd.DataFrame:
        """Mean ``score`` per held-out row, and its ``difference`` from the best, best first.

        Differences are taken row by row, so ``difference_se`` is the error to judge them by.
        """
        means = self.scores.mean()
        differences = self.scores.sub(self.scores[means.idxmax()], axis=0)
        columns = {
            "score": means,
            "se": self.scores.sem(),
            "difference": differences.mean(),
            "difference_se": differences.sem(),
            **dict(self.fits.items()),
        }
        return pd.DataFrame(columns).sort_values("score", ascending=False, kind="stable")

    @property
    def best(self) -> Any:
        """The model with the highest score. Fit it again to use all the rows."""
        return self.models[self.table.index[0]]

    def plot(self) -> Figure:
        """Draw each model's difference from the best, in the order that they were given."""
        from stickbreak.plots.comparison import differences

        return differences(self.table.loc[self.scores.columns])

    def _headline(self) -> str:
        best, others = self.table.index[0], self.table.iloc[1:]
        close = others.index[-others["difference"] <= 2 * others["difference_se"]]
        rivals = ", ".join(map(str, close)) or "none"
        return (
            f"Best on {len(self.scores):,} held-out rows: {best}. "
            f"Within two standard errors of it: {rivals}."
        )

    def __repr__(self) -> str:
        return f"{self._headline()}\n{self.table.to_string(float_format='{:.3f}'.format)}"

    def _repr_html_(self) -> str:
        table = self.table.to_html(float_format="{:.3f}".format, border=0)
        return f'<div class="tex2jax_ignore mathjax_ignore">{escape(self._headline())}{table}</div>'
