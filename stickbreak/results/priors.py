"""The results of ``sb.prior_predictive`` and ``sb.sensitivity``."""

from __future__ import annotations

from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from stickbreak.results.base import Fit
from stickbreak.results.summaries import CI_PROB, interval_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: A statistic surprises the prior if the share of simulations that reach as far is under this,
#: divided by the number of statistics.
SURPRISING = 0.05
#: A prior matters to a quantity if it moves the posterior mean by more posterior sd than this.
MATTERS = 0.5


class _Shown:
    """A sentence and a table, printed or in a notebook."""

    if TYPE_CHECKING:

        @property
        def headline(self) -> str: ...
        def summary(self) -> pd.DataFrame: ...

    def __repr__(self) -> str:
        return f"{self.headline}\n\n{self.summary().to_string(float_format='{:.4g}'.format)}"

    def _repr_html_(self) -> str:
        table = self.summary().to_html(float_format="{:.4g}".format)
        return f'<div class="tex2jax_ignore mathjax_ignore">{escape(self.headline)}{table}</div>'


@dataclass(frozen=True, eq=False, repr=False)
class PriorPredictive(_Shown):
    """Data sets drawn from the prior, beside the real one.

    Attributes
    ----------
    model
        The model, with every prior explicit.
    idata
        ``prior``, ``prior_predictive`` and ``observed_data``, as ArviZ takes them.
    simulated, observed
        Statistics of each simulated data set, and of the real one.
    """

    model: Any
    idata: xr.DataTree
    simulated: pd.DataFrame
    observed: pd.Series

    def summary(self, ci_prob: float = CI_PROB) -> pd.DataFrame:
        """Return each statistic beside its prior interval.

        ``tail`` is the share of simulations that reach as far as the data, on the nearer side.
        """
        table = interval_table(self.simulated.to_numpy(), self.observed.index, ci_prob)
        tied = np.isclose(self.simulated, self.observed, rtol=1e-9, atol=0)
        sides = [self.simulated.lt(self.observed) | tied, self.simulated.gt(self.observed) | tied]
        columns = {
            "observed": self.observed,
            "median": self.simulated.median(),
            "lower": table["lower"],
            "upper": table["upper"],
            "tail": np.minimum(*(side.mean() for side in sides)),
        }
        return pd.DataFrame(columns).rename_axis("statistic")

    @property
    def _least_tail(self) -> float:
        return SURPRISING / len(self.observed)

    @property
    def headline(self) -> str:
        """Whether the prior allows for data like this, in a sentence."""
        table = self.summary()
        surprising = table[table["tail"] < self._least_tail].sort_values("tail", kind="stable")
        if surprising.empty:
            return (
                f"The prior allows for data like this: all {len(table)} statistics lie among "
                f"those of {len(self.simulated):,} simulated data sets."
            )
        worst = surprising.iloc[0]
        return (
            f"The data surprises the prior in {len(surprising)} of {len(table)} statistics. For "
            f"“{worst.name}” it has {worst['observed']:.4g}, where {CI_PROB:.0%} of simulations "
            f"give {worst['lower']:.4g} to {worst['upper']:.4g}."
        )

    def plot(self) -> Figure:
        """Return each statistic's prior distribution, with the data's value marked."""
        from stickbreak.plots.priors import plot_statistics

        return plot_statistics(
            self.simulated, self.observed, self.summary()["tail"], self._least_tail
        )


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(_Shown):
    """One model fitted under several values of a prior setting.

    Attributes
    ----------
    parameter
        The setting's name.
    fits
        The fit under each value, and under ``"as given"`` that of the model itself.
    table
        For each value and quantity: the posterior ``mean``, ``sd``, ``lower`` and ``upper``, and
        ``shift_in_sd``, the move from the model as given in units of its posterior sd.
    """

    parameter: str
    fits: dict[Any, Fit]
    table: pd.DataFrame

    def summary(self) -> pd.DataFrame:
        """Return, for each value, the posterior means, the largest shift and the fit's check."""
        by_value = [self.table.xs(value) for value in self.table.index.unique(0)]
        means = pd.DataFrame([part["mean"] for part in by_value], self.table.index.unique(0))
        return means.rename_axis(columns=None).assign(
            largest_shift_in_sd=[part["shift_in_sd"].abs().max() for part in by_value],
            check=[fit.verdict.status for fit in self.fits.values()],
        )

    @property
    def headline(self) -> str:
        """Whether the setting matters, in a sentence."""
        shifts = self.table["shift_in_sd"].abs()
        (value, quantity), largest = self.table.index[shifts.argmax()], shifts.max()
        if largest <= MATTERS:
            return (
                f"These results hardly depend on {self.parameter}: no posterior mean moves by "
                f"more than {largest:.2f} posterior sd."
            )
        means = self.table["mean"].xs(quantity, level=1)
        size = f", which is {largest:.1f} posterior sd" if np.isfinite(largest) else ""
        return (
            f"These results depend on {self.parameter}. At {value}, the {quantity} moves from "
            f"{means.iloc[0]:.4g} to {self.table['mean'].iloc[shifts.argmax()]:.4g}{size}."
        )

    def plot(self) -> Figure:
        """Return each quantity's interval under each value, over that of the model as given."""
        from stickbreak.plots.priors import plot_sensitivity

        return plot_sensitivity(self.table, self.parameter)
