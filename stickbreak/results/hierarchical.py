"""The fit of a hierarchical Dirichlet-multinomial."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.sparse import csr_array
from scipy.special import logsumexp

from stickbreak.data.cells import show, show_all
from stickbreak.data.counts import Counts, as_counts
from stickbreak.data.covariates import as_covariates, pair_with_covariates, parse_formula
from stickbreak.diagnostics.convergence import check_convergence
from stickbreak.diagnostics.dispersion import dispersion_index, dispersion_table
from stickbreak.diagnostics.report import Check
from stickbreak.errors import InputError
from stickbreak.inference.stacking import budget_stride
from stickbreak.limits import require_memory
from stickbreak.models.hierarchical import counts_of
from stickbreak.processes.compiled import Array
from stickbreak.processes.dirichlet import draw_dirichlet
from stickbreak.results.base import Fit
from stickbreak.results.dirichlet import counts_group
from stickbreak.results.hierarchical_draws import ShareDraws, effect_draws
from stickbreak.results.summaries import CI_PROB, SUMMARY_ROWS, interval_table, tails

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: The most cells for which `HierarchicalFit.shrunken` gives intervals in one call.
MAX_SHRUNKEN_CELLS = 1_000_000
#: Entries of each array, those that look worst, that the check examines in full.
_EXAMINED = 8
#: The most categories, or effects, in one plot or predictive check.
_SHOWN = 15


@dataclass(frozen=True, eq=False, repr=False)
class HierarchicalFit(Fit):
    """A fitted `HierarchicalDirichletMultinomial`.

    ``idata.posterior`` holds ``proportions`` and ``concentration``. With a formula it also holds
    ``coefficients``, in the covariates' own units, and ``proportions`` apply at their mean.
    """

    @property
    def _counts(self) -> Counts:
        return counts_of(self.data)

    @cached_property
    def _posterior(self) -> ShareDraws:
        flat = {
            name: values.to_numpy().reshape(-1, *values.shape[2:])
            for name, values in self.idata["posterior"].items()
        }
        none = np.zeros((len(flat["concentration"]), 0, len(self._counts.categories)))
        return ShareDraws(
            flat["proportions"], flat["concentration"], flat.get("coefficients", none)
        )

    def _rows(self, new: Any, covariates: Any = None) -> tuple[Counts, Array]:
        """Return counts over the fitted categories, and their rows of the design matrix."""
        if self.model.formula is None:
            if covariates is not None:
                self._require_formula()
            counts = as_counts(counts_of(new)).align(self._counts.categories)
            return counts, np.zeros((len(counts), 0))
        counts, table = pair_with_covariates(new, covariates, self.model.formula)
        return counts.align(self._counts.categories), self.data.design.centred(table)

    def _unobserved(self, covariates: Any) -> tuple[Counts, Array]:
        """Return rows that have covariates but no counts yet."""
        self._require_formula()
        table = as_covariates(covariates, self.model.formula)
        categories = self._counts.categories
        blank = Counts(csr_array((len(table), len(categories)), dtype=int), table.index, categories)
        return blank, self.data.design.centred(table)

    def _require_formula(self) -> None:
        if self.model.formula is None:
            raise InputError("This model has no formula, so it has no covariates and no effects.")

    def _largest(self, count: int) -> Array:
        return np.argsort(-self._posterior.proportions.mean(axis=0), kind="stable")[:count]

    def _diagnose(self) -> Check:
        if self.approximate:
            return Check()
        posterior = self.idata["posterior"].to_dataset()
        quantities = {"concentration": posterior["concentration"].to_numpy()}
        for name in sorted({"proportions", "coefficients"}.intersection(posterior)):
            quantities |= _most_suspect(name, posterior[name])
        entries = sum(values[0, 0].size for values in posterior.values())
        return check_convergence(quantities, comparisons=entries)

    def highlights(self) -> list[str]:
        """Return the size of the data, its overdispersion, and the largest shares or effects."""
        counts, concentration = self._counts, self._posterior.concentration
        lower, median, upper = np.quantile(concentration, np.insert(tails(CI_PROB), 1, 0.5))
        total = max(np.median(counts.matrix.sum(axis=1)), 1)
        lines = [
            f"{len(counts):,} rows of {len(counts.categories):,} categories.",
            f"The concentration is {median:,.4g} ({CI_PROB:.0%} interval {lower:,.4g} to "
            f"{upper:,.4g}), so a row of {total:,.0f} observations has "
            f"{(total + median) / (1 + median):,.1f} times the variance of a multinomial.",
        ]
        if self.model.formula is None:
            return lines + [
                f"{name}: {row['mean']:.3g} ({row.lower:.3g} to {row.upper:.3g})"
                for name, row in self._proportions(CI_PROB, 3).iterrows()
            ]
        return lines + [
            f"{effect}: the share of {category} changes by {100 * row.mean:+.2g} percentage "
            f"points ({100 * row.lower:+.2g} to {100 * row.upper:+.2g})"
            for row in self._main_effects(3).itertuples()
            for effect, category in [row.Index]
        ]

    def _proportions(self, ci_prob: float, count: int) -> pd.DataFrame:
        shown = self._largest(count)
        draws = self._posterior.proportions[:, shown]
        return interval_table(draws, self._counts.categories[shown], ci_prob)

    def summary(self, ci_prob: float = CI_PROB) -> pd.DataFrame:
        """Return the concentration, the largest proportions and the clearest coefficients."""
        posterior, categories = self._posterior, self._counts.categories
        room = (SUMMARY_ROWS - 1) // (2 if self.model.formula else 1)
        parts = [
            interval_table(posterior.concentration, ["concentration"], ci_prob),
            self._proportions(ci_prob, room).rename(index=lambda name: f"proportions[{name}]"),
        ]
        if self.model.formula is not None:
            flat = posterior.coefficients.reshape(len(posterior), -1)
            clarity = np.abs(flat.mean(axis=0)) / np.maximum(flat.std(axis=0), 1e-300)
            shown = np.sort(np.argsort(-clarity)[:room])
            names = [
                f"coefficients[{self.data.design.names[term]}, {categories[category]}]"
                for term, category in zip(*np.divmod(shown, len(categories)), strict=True)
            ]
            parts.append(interval_table(flat[:, shown], names, ci_prob))
        return pd.concat(parts)

    def effects(self, ci_prob: float = CI_PROB) -> pd.DataFrame:
        """Return how each covariate changes each category's expected share.

        A level is compared with the first level, and a number with two values with the lower one.
        Any other number moves from half a standard deviation below its value to half above.
        The change is averaged over the fitted rows, whose other covariates keep their values.
        It is on the scale of shares (0.01 is one percentage point), and sums to zero over
        the categories. ``p_increase`` is the posterior probability that it is positive.
        """
        self._require_formula()
        tables = {
            name: interval_table(change, self._counts.categories, ci_prob).assign(
                p_increase=(change > 0).mean(axis=0)
            )
            for name, change in effect_draws(self._posterior, self.data)
        }
        return _stacked(list(tables.values()), list(tables), "effect")

    @cached_property
    def _effects(self) -> pd.DataFrame:
        return self.effects()

    def _main_effects(self, count: int) -> pd.DataFrame:
        """Return the effects whose intervals lie furthest from zero, and then the largest."""
        table = self._effects
        clear = np.maximum(table["lower"], -table["upper"]).clip(lower=0)
        return table.iloc[np.lexsort([-table["mean"].abs(), -clear])[:count]]

    def expected_shares(self, covariates: Any, ci_prob: float = CI_PROB) -> pd.DataFrame:
        """Return each category's expected share, with its interval, for rows of new covariates."""
        blank, x = self._unobserved(covariates)
        tables: dict[int, pd.DataFrame] = {}
        for rows, shares in self._posterior.by_pattern(x):
            tables |= dict.fromkeys(rows, interval_table(shares, blank.categories, ci_prob))
        return _stacked([tables[row] for row in range(len(blank))], blank.rows, "row")

    def shrunken(
        self, rows: Any = None, categories: Any = None, ci_prob: float = CI_PROB
    ) -> pd.DataFrame:
        """Return the fitted rows' own probabilities, shrunk towards what the model expects.

        There is one line for each of the ``rows`` and ``categories`` named (by default all), with
        the ``observed`` share, the posterior ``mean`` and ``sd``, and an interval.
        """
        chosen = _find(self._counts.rows, rows, "row")
        shown = _find(self._counts.categories, categories, "category")
        return self._shrunken(chosen, shown, ci_prob)

    def _shrunken(self, chosen: Array, shown: Array, ci_prob: float) -> pd.DataFrame:
        counts, x = self._rows(self.data)
        if (cells := len(chosen) * len(shown)) > MAX_SHRUNKEN_CELLS:
            raise InputError(
                f"Intervals for {cells:,} cells are past the limit of {MAX_SHRUNKEN_CELLS:,}. "
                "Name some rows or categories, or take the means alone from predict()."
            )
        matrix, x = counts.matrix[chosen], x[chosen]
        some = self._posterior.spread(int(np.clip(2e7 / cells, 400, 4000)))
        sd, lower, upper = np.empty((3, len(chosen), len(shown)))
        for row, draws in some.row_draws(self.settings.rng("shrunken"), matrix, x, shown):
            sd[row] = draws.std(axis=0)
            lower[row], upper[row] = np.quantile(draws, tails(ci_prob), axis=0)
        totals = matrix.sum(axis=1)[:, None]
        columns = {
            "observed": matrix[:, shown].toarray() / np.where(totals > 0, totals, np.nan),
            "mean": self._posterior.row_means(matrix, x, shown),
            "sd": sd,
            "lower": lower,
            "upper": upper,
        }
        index = _pairs(counts.rows[chosen], counts.categories[shown], "row")
        return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)

    def overdispersion(self, ci_prob: float = CI_PROB) -> pd.DataFrame:
        """Check by replication whether the largest categories vary between rows as the model says.

        ``observed`` is a category's variance as a multiple of the multinomial's. ``lower`` and
        ``upper`` bound it in tables replicated from this fit, and ``pooled_lower`` and
        ``pooled_upper`` in tables whose rows share one probability vector.
        """
        counts, x = self._rows(self.data)
        shown, totals = self._largest(_SHOWN), counts.matrix.sum(axis=1)
        observed = counts.matrix[:, shown].toarray()
        observed = np.column_stack([observed, totals - observed.sum(axis=1)])
        rng = self.settings.rng("overdispersion")
        some = self._posterior.spread(int(np.clip(2e6 / observed.size, 40, 400)))
        replicated = dispersion_index(some.replicate(rng, totals, x, shown))
        shares = draw_dirichlet(observed.sum(axis=0) + 1e-9, (len(some), 1), random_seed=rng)
        pooled = dispersion_index(rng.multinomial(totals, shares))
        return dispersion_table(
            dispersion_index(observed)[:-1],
            replicated[:, :-1],
            pooled[:, :-1],
            counts.categories[shown],
            tails(ci_prob),
        )

    def score(self, new: Any, covariates: Any = None) -> pd.Series:
        """Return the log posterior predictive of each new row, given its total and covariates."""
        counts, x = self._rows(new, covariates)
        scores = np.empty(len(counts))
        for rows, by_draw in self._posterior.log_likelihoods(counts.matrix, x):
            scores[rows] = logsumexp(by_draw, axis=1) - np.log(len(self._posterior))
        return pd.Series(scores, counts.rows, name="score")

    def predict(self, new: Any = None, covariates: Any = None) -> pd.DataFrame:
        """Return the probabilities of each row's next observation.

        For rows of counts (by default the fitted ones), they are the rows' own shares, shrunk
        towards what the model expects. For covariates with no counts, they are that expectation.
        """
        if covariates is None and self._holds_only_covariates(new):
            new, covariates = None, new
        if new is None and covariates is not None:
            counts, x = self._unobserved(covariates)
        else:
            counts, x = self._rows(self.data if new is None else new, covariates)
        categories = counts.categories
        require_memory(24 * len(counts) * len(categories), "This table", "Predict fewer rows.")
        means = self._posterior.row_means(counts.matrix, x, np.arange(len(categories)))
        return pd.DataFrame(means, counts.rows, categories)

    def _holds_only_covariates(self, table: Any) -> bool:
        return (
            self.model.formula is not None
            and isinstance(table, pd.DataFrame)
            and set(parse_formula(self.model.formula).columns) <= set(table.columns)
            and not table.columns.isin(self._counts.categories).any()
        )

    def plot(self) -> Figure:
        """Return the forest of effects if there is a formula, and otherwise the proportions."""
        return self.plot_proportions() if self.model.formula is None else self.plot_effects()

    def plot_proportions(self) -> Figure:
        """Return violins of the largest proportions, against their prior."""
        from stickbreak.plots.dirichlet import plot_violins

        shown, total = self._largest(_SHOWN), len(self._counts.categories)
        alpha, rng = self.model.alpha, self.settings.rng("prior")
        return plot_violins(
            self._posterior.proportions[:, shown],
            rng.beta(alpha, (total - 1) * alpha, (20_000, len(shown))),
            list(self._counts.categories[shown]),
            title=f"The {len(shown)} largest of {total:,} categories" if total > len(shown) else "",
        )

    def plot_effects(self) -> Figure:
        """Return a forest of the clearest changes in share, with their intervals."""
        from stickbreak.plots.hierarchical import plot_forest

        return plot_forest(self._main_effects(2 * _SHOWN), len(self._effects))

    def plot_shrinkage(self, category: Any = None) -> Figure:
        """Return each row's observed and shrunken share of a category, by default the largest."""
        from stickbreak.plots.hierarchical import plot_shrinkage

        counts = self._counts
        name = counts.categories[self._largest(1)[0]] if category is None else category
        totals = counts.matrix.sum(axis=1)
        ranks = np.unique(np.linspace(0, len(counts) - 1, 150).round().astype(int))
        chosen = np.argsort(totals, kind="stable")[ranks]
        shown = _find(counts.categories, [name], "category")
        return plot_shrinkage(self._shrunken(chosen, shown, CI_PROB), totals[chosen], name)

    def plot_overdispersion(self) -> Figure:
        """Return the picture of `overdispersion`."""
        from stickbreak.plots.hierarchical import plot_dispersion

        return plot_dispersion(self.overdispersion())

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the summary, the clearest effects and the check of overdispersion."""
        effects = (
            {"Changes in share": self._main_effects(SUMMARY_ROWS)} if self.model.formula else {}
        )
        return {"Summary": self.summary(), **effects, "Overdispersion": self.overdispersion()}

    def figures(self) -> dict[str, Figure]:
        """Return every plot, by title."""
        return ({"Changes in share": self.plot_effects()} if self.model.formula else {}) | {
            "Proportions": self.plot_proportions(),
            "Overdispersion": self.plot_overdispersion(),
            "Shrinkage": self.plot_shrinkage(),
        }

    def log_likelihood(self, rows: Any = None) -> xr.DataArray:
        """Return log p(row | draw) for every draw, and for all rows or those at some positions."""
        counts, x = self._rows(self.data.take(self._positions(rows)))
        self._require_memory_by_row(len(counts))
        values = np.empty((len(self._posterior), len(counts)))
        for some, by_draw in self._posterior.log_likelihoods(counts.matrix, x):
            values[:, some] = by_draw.T
        by_chain = values.reshape(*self.idata["posterior"]["concentration"].shape, -1)
        return counts_group(by_chain, counts, "row")["counts"]

    def _posterior_predictive(self, rng: np.random.Generator) -> xr.Dataset:
        """Replicate the table at every draw, or at evenly spaced draws if that is too large."""
        counts, x = self._rows(self.data)
        chains, draws = self.idata["posterior"]["concentration"].shape
        stride = budget_stride(chains, draws, 8.0 * np.prod(counts.matrix.shape))
        some = self._posterior.take(
            np.arange(chains * draws).reshape(chains, -1)[:, ::stride].ravel()
        )
        tables = some.replicate(
            rng, counts.matrix.sum(axis=1), x, np.arange(len(counts.categories))
        )
        by_chain = tables[..., :-1].reshape(chains, -1, *counts.matrix.shape)
        group = counts_group(by_chain, counts, "row", "category")
        return group.assign_coords(draw=np.arange(0, draws, stride))


def _most_suspect(name: str, values: xr.DataArray) -> dict[str, Array]:
    """Return the entries whose half-chains differ most, and those that move most slowly."""
    chains, draws, *shape = values.shape
    flat = values.to_numpy().reshape(chains, draws, -1)
    apart, moves, variance = np.zeros((3, flat.shape[-1]))
    mean = flat.mean(axis=(0, 1))
    for chain in flat:
        variance += ((chain - mean) ** 2).sum(axis=0)
        moves += (np.diff(chain, axis=0) ** 2).sum(axis=0)
        for half in np.array_split(chain, min(2, draws)):
            apart += (half.mean(axis=0) - mean) ** 2
    variance = np.maximum(variance, 1e-300)
    worst = np.union1d(*(np.argsort(x / variance)[:_EXAMINED] for x in (-apart, moves)))
    labels = [values[dim].to_numpy() for dim in values.dims[2:]]
    return {
        f"{name}[{', '.join(str(axis[i]) for axis, i in zip(labels, place, strict=True))}]": flat[
            ..., entry
        ]
        for entry, *place in zip(worst, *np.unravel_index(worst, shape), strict=True)
    }


def _find(labels: pd.Index, wanted: Any, what: str) -> Array:
    """Return the positions of one label, of a list of them, or of all for None."""
    if wanted is None:
        return np.arange(len(labels))
    names = list(wanted) if isinstance(wanted, list | range | pd.Index | np.ndarray) else [wanted]
    for name in names or [None]:
        if name not in labels:
            raise InputError(f"There is no {what} {show(name)}. The fit has {show_all(labels)}.")
    return np.concatenate([np.atleast_1d(np.arange(len(labels))[labels.get_loc(x)]) for x in names])


def _pairs(outer: Any, categories: pd.Index, name: str) -> pd.MultiIndex:
    """Return the index of a long table, which runs through the categories for each outer label."""
    levels = [pd.Index(outer).to_flat_index(), categories.to_flat_index()]
    return pd.MultiIndex.from_product(levels, names=[name, "category"])


def _stacked(tables: list[pd.DataFrame], outer: Any, name: str) -> pd.DataFrame:
    """Return tables that are each indexed by category, one below another."""
    return pd.concat(tables).set_axis(_pairs(outer, tables[0].index, name))
