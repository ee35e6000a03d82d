"""The result of ``sb.calibrate``."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

from stickbreak.diagnostics.ranks import FEWEST_KEPT, check_ranks
from stickbreak.diagnostics.report import Check
from stickbreak.inference.runner import APPROXIMATE
from stickbreak.results.summaries import CI_PROB

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: The share of slow chains from which they are worth a mention.
_MANY_SLOW = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """Where the truth ranked among a sampler's draws, over many simulated data sets.

    Attributes
    ----------
    model
        The model that was simulated and fitted, with every prior explicit.
    method
        The sampler's name.
    ranks, ess
        Simulation by quantity: the truth's rank as a share from 0 to 1, and the draws' ESS.
    diverged
        The number of simulations in which NUTS diverged.
    priors_fixed_for
        What the component's default priors were fixed for, if it had any.
    seed
        The seed of the whole experiment.
    """

    model: Any
    method: str
    ranks: pd.DataFrame
    ess: pd.DataFrame
    diverged: int
    priors_fixed_for: str | None
    seed: int

    @cached_property
    def verdict(self) -> Check:
        """The check, which reading never warns of."""
        notes = []
        slow = (self.ess.min(axis=1) < 2 * FEWEST_KEPT).mean()
        if slow >= _MANY_SLOW:
            notes.append(
                f"In {slow:.0%} of simulations an ESS was under {2 * FEWEST_KEPT}, which can make "
                "a right sampler look too narrow. Raise draws or thin to tell."
            )
        if self.diverged:
            notes.append(f"NUTS diverged in {self.diverged:,} of {len(self.ranks):,} simulations.")
        if self.priors_fixed_for:
            notes.append(
                f"The component's default priors were fixed for {self.priors_fixed_for}, and not "
                "adapted to each simulation. .model shows them."
            )
        check = check_ranks(self.ranks, CI_PROB)
        if self.method in APPROXIMATE:
            message = f"method={self.method!r} is an approximation, so it need not be calibrated."
            check += Check.of("approximate", message)
        return sum((Check.of("ok", note) for note in notes), check)

    @property
    def status(self) -> str:
        """The status of the verdict."""
        return self.verdict.status

    @property
    def ok(self) -> bool:
        """Whether the sampler is exact, as far as these simulations can tell."""
        return self.verdict.ok

    def check(self) -> Check:
        """Say whether the ranks are uniform. If not, also issue a ``CheckWarning``."""
        self.verdict.warn()
        return self.verdict

    def summary(self) -> pd.DataFrame:
        """Return each quantity's errors, the coverage of its 89% intervals, and its test.

        ``shift_in_sd`` is how far the draws lie above the truth, in posterior sd. ``error_ratio``
        is the truth's distance from the draws over the distance that they claim, so it is above 1
        for draws that are too narrow.
        """
        return self.verdict.tables["calibration"].assign(median_ess=self.ess.median())

    @property
    def idata(self) -> xr.DataTree:
        """The ranks in the group ``prior_sbc``, as ``az.plot_ecdf_pit`` takes them."""
        # A DataTree reads a slash in a name as a path.
        ranks = {
            str(name).replace("/", "∕"): (("chain", "draw"), column.to_numpy()[None])
            for name, column in self.ranks.items()
        }
        return xr.DataTree.from_dict({"prior_sbc": xr.Dataset(ranks)})

    def plot(self) -> Figure:
        """Return ArviZ's rank plots. A right sampler's curves stay near zero."""
        from stickbreak.plots.calibration import plot_ranks

        return plot_ranks(self.ranks, self.summary()["p_value"], self.summary()["passed"])

    def _describe(self) -> str:
        return (
            f"Calibration of {type(self.model).__name__} by {self.method}, "
            f"{len(self.ranks):,} simulations, random_seed={self.seed}"
        )

    def __repr__(self) -> str:
        return f"{self.verdict!r}\n\n{self._describe()}"

    def _repr_html_(self) -> str:
        return self.verdict._repr_html_() + self.summary().to_html(float_format="{:.3g}".format)
