"""The fit of a Dirichlet-multinomial."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import betaincinv

from stickbreak.data.counts import as_counts
from stickbreak.diagnostics.exact import check_dirichlet
from stickbreak.diagnostics.report import Check
from stickbreak.limits import DRAW_BUDGET, require_memory, whole_number
from stickbreak.processes.compiled import Array
from stickbreak.processes.dirichlet import (
    dirichlet_mean,
    dirichlet_multinomial_log_pmf,
    dirichlet_sd,
    draw_dirichlet,
)
from stickbreak.processes.multinomial import log_coefficients
from stickbreak.results.base import Fit
from stickbreak.results.summaries import CI_PROB, SUMMARY_ROWS, interval_table, tails
from stickbreak.results.tree import build_group

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from stickbreak.data.counts import Counts


def observed_counts(counts: Counts) -> dict[str, Array]:
    """Return the ``observed_data`` of a count table, which is left out if too large to be dense."""
    is_small = 8 * len(counts) * len(counts.categories) <= DRAW_BUDGET / 8
    return {"counts": counts.matrix.toarray()} if is_small else {}


def counts_group(values: Array, counts: Counts, *dims: str) -> xr.Dataset:
    """Label draws that have an axis for a table's rows, its categories or both."""
    coords = {"row": counts.rows, "category": counts.categories}
    return build_group({"counts": values}, {"counts": dims}, coords)


def without_lone_row(group: xr.Dataset) -> xr.Dataset:
    """Return a group with one row as plain vectors, which all of ArviZ's predictive plots take."""
    return group.squeeze("row", drop=True) if group.sizes.get("row") == 1 else group


@dataclass(frozen=True, eq=False, repr=False)
class DirichletFit(Fit):
    """A fitted `DirichletMultinomial`, with ``p`` and ``log_p`` in ``idata.posterior``."""

    @property
    def exact_posterior(self) -> pd.Series:
        """The parameters of the exact posterior, alpha + n."""
        return self.model.posterior(self.data)

    @property
    def log_marginal_likelihood(self) -> float:
        """The exact log probability of the data under the prior."""
        return self.model.log_marginal_likelihood(self.data)

    def _draws_of(self, name: str) -> Array:
        return self.idata["posterior"][name].to_numpy()

    def _largest(self, count: int) -> Array:
        """Return the positions of all categories in order, or of the largest if there are more."""
        by_size = np.argsort(-self.exact_posterior.to_numpy(), kind="stable")
        return by_size[:count] if len(by_size) > count else np.sort(by_size)

    def _exact_table(self, shown: Array, ci_prob: float = CI_PROB) -> pd.DataFrame:
        """Return some categories' closed forms, from p_k ~ Beta(α_k, Σα − α_k)."""
        alpha = self.exact_posterior.to_numpy()
        rest = np.maximum(alpha.sum() - alpha[shown], 1e-300)
        lower, upper = (betaincinv(alpha[shown], rest, level) for level in tails(ci_prob))
        mean, sd = dirichlet_mean(alpha)[shown], dirichlet_sd(alpha)[shown]
        columns = {"mean": mean, "sd": sd, "lower": lower, "upper": upper}
        return pd.DataFrame(columns, self.data.categories[shown])

    def _diagnose(self) -> Check:
        alpha = self.exact_posterior.to_numpy()
        return check_dirichlet(
            self._draws_of("log_p"), alpha, self.data.categories, self.approximate
        )

    def highlights(self) -> list[str]:
        """Return the size of the data, and the three most probable categories."""
        total, categories = self.data.matrix.sum(), len(self.data.categories)
        return [f"Observations: {total:,}. Categories: {categories:,}."] + [
            f"{top.Index}: {top.mean:.3g} "
            f"({CI_PROB:.0%} interval {top.lower:.3g} to {top.upper:.3g})"
            for top in self.summary(rows=3).itertuples()
        ]

    def summary(self, ci_prob: float = CI_PROB, rows: int = SUMMARY_ROWS) -> pd.DataFrame:
        """Return each category's probability, or that of the ``rows`` largest if there are more.

        An exact fit gives closed forms. Any other gives its draws' figures beside the exact ones.
        """
        shown = self._largest(whole_number("rows", rows))
        table = exact = self._exact_table(shown, ci_prob)
        if self.method != "exact":
            table = interval_table(self._draws_of("p")[..., shown], exact.index, ci_prob)
            table = table.assign(exact_mean=exact["mean"], exact_sd=exact["sd"])
        return table.assign(count=self.data.matrix.sum(axis=0)[shown])

    def plot(self) -> Figure:
        """Return violins of the largest categories' draws, with the prior and the exact answer."""
        from stickbreak.plots.dirichlet import MOST_VIOLINS, plot_violins

        shown, total = self._largest(MOST_VIOLINS), len(self.data.categories)
        prior = self.model.prior(self.data).to_numpy()
        merged = np.r_[prior[shown], np.delete(prior, shown).sum()][:total]
        return plot_violins(
            self._draws_of("p")[..., shown].reshape(-1, len(shown)),
            draw_dirichlet(merged, 20_000, random_seed=self.settings.rng("prior")),
            list(self.data.categories[shown]),
            exact=self._exact_table(shown)[["lower", "mean", "upper"]].to_numpy().T,
            title=f"The {len(shown)} largest of {total:,} categories" if total > len(shown) else "",
        )

    def score(self, new: Any) -> pd.Series:
        """Return each new row's exact log posterior predictive, given its total."""
        counts = as_counts(new).align(self.data.categories)
        scores = dirichlet_multinomial_log_pmf(counts.matrix, self.exact_posterior.to_numpy())
        return pd.Series(scores, counts.rows, name="score")

    def predict(self, new: Any = None) -> pd.DataFrame:
        """Return the exact probabilities of the next observation, once for each row of ``new``.

        All rows share one p, so they all get (alpha + n) / Σ(alpha + n).
        """
        categories = self.data.categories
        rows = pd.RangeIndex(1) if new is None else as_counts(new).align(categories).rows
        mean = dirichlet_mean(self.exact_posterior.to_numpy())
        return pd.DataFrame(np.tile(mean, (len(rows), 1)), rows, categories)

    def log_likelihood(self, rows: Any = None) -> xr.DataArray:
        """Return log p(row | draw) for every draw, and for all rows or those at some positions."""
        counts = self.data.take(self._positions(rows))
        self._require_memory_by_row(len(counts))
        by_chain = np.array([(counts.matrix @ chain.T).T for chain in self._draws_of("log_p")])
        by_chain += log_coefficients(counts.matrix)
        return counts_group(by_chain, counts, "row")["counts"]

    def _posterior_predictive(self, rng: np.random.Generator) -> xr.Dataset:
        p = self._draws_of("p")
        require_memory(
            8 * p.size * len(self.data), "Replicating the table", "Fit with fewer draws."
        )
        p = p / p.sum(axis=-1, keepdims=True)
        replicated = rng.multinomial(self.data.matrix.sum(axis=1), p[:, :, None])
        return without_lone_row(counts_group(replicated, self.data, "row", "category"))
