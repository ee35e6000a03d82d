"""A fitted mixture."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from stickbreak.data.cells import show, show_all
from stickbreak.data.measurements import Measurements
from stickbreak.diagnostics.mixture import check_chains, check_truncation
from stickbreak.diagnostics.partitions import spaced
from stickbreak.diagnostics.report import Check
from stickbreak.errors import InputError
from stickbreak.limits import require_memory
from stickbreak.processes.compiled import Array
from stickbreak.results.mixture_data import OBSERVED, conform, observed
from stickbreak.results.mixture_tables import MixtureTables
from stickbreak.results.summaries import CI_PROB, SUMMARY_ROWS, interval_table, tails
from stickbreak.results.tree import build_group

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_POINTS = 5_000
_MOST_DRAWN_CLUSTERS = 30
#: With fewer draws kept, a low ESS would reflect the thinning and not the chains.
_FEWEST_THINNED_DRAWS = 1_000


def _grid(values: Array) -> Array:
    """Return points that span the values with a margin, closer together where they crowd."""
    low, high = np.nanmin(values), np.nanmax(values)
    margin = 0.15 * (high - low or max(abs(low), 1))
    even = np.linspace(low - margin, high + margin, 200)
    return np.union1d(even, np.nanquantile(values, np.linspace(0, 1, 60)))


@dataclass(frozen=True, eq=False, repr=False)
class MixtureFit(MixtureTables):
    """A fitted `FiniteMixture` or `DPMixture`.

    Clusters are those of one representative partition, numbered from 0 by size. ``other`` takes
    the mass of clusters that hold no rows. Tables by cluster describe that partition, while
    `density`, `score` and the log likelihood use every component of the raw draws.
    """

    def predict(self, new: Any) -> pd.DataFrame:
        """Return the probability that each new row belongs to each cluster, or starts another."""
        data, attrs = conform(new, self.data, self.model.component)
        chances = self._membership(data, new=True)
        chances.attrs = attrs
        return chances

    def score(self, new: Any) -> pd.Series:
        """Return the log posterior predictive density of each new row, gaps integrated out."""
        data, attrs = conform(new, self.data, self.model.component)
        scores = pd.Series(self._mixtures.take(self._usual).score(data), data.rows, name="score")
        scores.attrs = attrs
        return scores

    def _column(self, column: Hashable) -> int:
        if not self._is_gaussian:
            raise InputError("This needs Gaussian components. See plot_profiles() and score().")
        if column is None and len(self.data.columns) == 1:
            return 0
        if column not in self.data.columns:
            raise InputError(
                f"Name one of the columns {show_all(self.data.columns)}, not {show(column)}."
            )
        return int(self.data.columns.get_loc(column))

    def density(
        self, points: Any = None, column: Hashable = None, ci_prob: float = CI_PROB
    ) -> pd.DataFrame:
        """Return the predictive density of one Gaussian column, with a pointwise credible band.

        Parameters
        ----------
        points
            Where to evaluate it, by default on a grid that spans the data.
        column
            The column, if there are several. The others are integrated out.
        """
        tails(ci_prob)
        position = self._column(column)
        if points is None:
            points = _grid(self.data.values[:, position])
        name = self.data.columns[position]
        grid = pd.Index(self.model.prepare(points).values.ravel(), name=name)
        values = np.full((len(grid), len(self.data.columns)), np.nan)
        values[:, position] = grid
        mixtures = self._mixtures.take(self._mixtures.usual(len(self.data) // 100 + 1))
        require_memory(24 * len(mixtures) * len(grid), "This band", "Pass fewer points.")
        log_density = mixtures.log_likelihood(Measurements(values, grid, self.data.columns))
        return interval_table(np.exp(log_density), grid, ci_prob)

    def log_likelihood(self, rows: Any = None) -> xr.DataArray:
        """Return log p(row | draw) for every draw, and for all rows or those at some positions."""
        data = self.data.take(self._positions(rows))
        self._require_memory_by_row(len(data))
        values = self._mixtures.log_likelihood(data).reshape(*self._shape, -1)
        return build_group({OBSERVED: values}, {OBSERVED: ["row"]}, {"row": data.rows})[OBSERVED]

    @property
    def _shape(self) -> tuple[int, ...]:
        return self.draws.values["weights"].shape[:2]

    def _posterior_predictive(self, rng: np.random.Generator) -> xr.Dataset:
        table = observed(self.data)
        shape = [len(table.coords[dim]) for dim in table.dims[OBSERVED]]
        n_bytes = 16.0 * len(self._mixtures) * np.prod(shape)
        require_memory(n_bytes, "Replicating the data for every draw", "Fit with fewer draws.")
        tables = np.stack(list(self._mixtures.replicate(self.data, rng)))
        return build_group(
            {OBSERVED: tables.reshape(*self._shape, *shape)}, table.dims, table.coords
        )

    @cached_property
    def _findings(self) -> Check:
        check = Check()
        if not self.approximate:
            traces = self.draws.traces
            names = ("alpha", "n_clusters", "log_likelihood")
            quantities = {name: traces[name] for name in names if name in traces}
            if self.draws.stride == 1 or len(self._mixtures) >= _FEWEST_THINNED_DRAWS:
                quantities["distance from labels"] = self.partition.distance.reshape(self._shape)
            advice = "Run longer with sb.resume(fit), or sb.resume(fit, until_ok=seconds)."
            if self.method != "gibbs":
                advice = "NUTS often mixes badly on mixtures. Try method='gibbs'."
            check += check_chains(quantities, advice)
        if "truncation" in (extras := self.draws.extras):
            check += check_truncation(extras["truncation"], extras["truncation_binds"])
        for note in self.model.component.notes(self.data):
            check += Check.of("ok", note)
        return check

    def _diagnose(self) -> Check:
        return self._findings

    def highlights(self) -> list[str]:
        """Return the partition's sizes and the number of occupied clusters, in words."""
        sizes = np.bincount(self.partition.labels)
        listed = ", ".join(f"{size:,}" for size in sizes[:12]) + (", …" if len(sizes) > 12 else "")
        if len(sizes) == 1:
            lines = [f"The representative partition keeps the rows ({listed}) in one cluster."]
        else:
            lines = [f"The representative partition has {len(sizes)} clusters, of {listed} rows."]
        counts = self.draws.traces["n_clusters"].astype(int).ravel()
        low, high = np.quantile(counts, tails(CI_PROB), method="inverted_cdf")
        spread = f" ({CI_PROB:.0%} interval {low} to {high})" if high > low else ""
        usual = np.bincount(counts).argmax()
        lines.append(f"The number of occupied clusters is most often {usual}{spread}.")
        if self.partition.n_clusters > len(sizes):
            lines.append(
                f"Components numbered {len(sizes)} or higher are too "
                "small or overlap others too much to get rows of their own. See fit.membership."
            )
        if "log_evidence" in self.draws.extras:
            evidence = self.draws.extras["log_evidence"]
            lines.append(f"The log evidence is about {evidence:,.1f}, by Laplace's approximation.")
        return lines

    def plot(self) -> Figure:
        """Draw the density of one measurement, the clusters of several, or else the profiles."""
        if not self._is_gaussian:
            return self.plot_profiles()
        return self.plot_density() if len(self.data.columns) == 1 else self.plot_clusters()

    def _some_rows(self, most: int) -> Array:
        """Return up to ``most`` rows, sorted by cluster, with each cluster in proportion."""
        return np.argsort(self.partition.labels, kind="stable")[spaced(len(self.data), most)]

    def plot_density(self, column: Hashable = None, ci_prob: float = CI_PROB) -> Figure:
        """Draw one column's predictive density and its credible band over the data."""
        from stickbreak.plots.mixture import density

        band = self.density(column=column, ci_prob=ci_prob)
        rows = self._some_rows(4 * _MOST_POINTS)
        values = self.data.take(rows).to_frame().iloc[:, self._column(column)]
        return density(band, values, self.partition.labels[rows], ci_prob)

    def plot_clusters(self, columns: Sequence[Hashable] | None = None) -> Figure:
        """Scatter two to four ``columns`` by cluster, by default the three that differ most."""
        from stickbreak.plots.mixture import clusters

        names = self.profiles.columns[np.sort(self._telling(3))] if columns is None else columns
        shown = [self._column(name) for name in ([names] if isinstance(names, str) else names)]
        if not 2 <= len(shown) <= 4:
            raise InputError("plot_clusters draws two to four columns. For one, use plot_density.")
        rows = self._some_rows(_MOST_POINTS)
        data, labels = self.data.take(rows), self.partition.labels[rows]
        own = self._membership(data, new=False).to_numpy()[np.arange(len(rows)), labels]
        means, spreads = (
            self._by_cluster(name).to_numpy().mean(axis=(0, 1))[:_MOST_DRAWN_CLUSTERS, shown]
            for name in self.model.component.dims
        )
        covariances = (
            spreads[..., shown] if spreads.ndim == 3 else spreads[:, None] * np.eye(len(shown))
        )
        return clusters(data.to_frame().iloc[:, shown], labels, 1 - own, means, covariances)

    def plot_profiles(self) -> Figure:
        """Draw a heat map of the `profiles`, for the features in which the clusters differ most."""
        from stickbreak.plots.mixture import profiles

        table, quantity = self.profiles, self._first
        weights = self._by_cluster("weights").to_numpy().mean(axis=(0, 1))
        if self._is_gaussian:
            table = (table - np.average(table, axis=0, weights=weights)) / np.sqrt(self._variances)
            quantity = "mean, in standard deviations"
        shown = slice(_MOST_DRAWN_CLUSTERS)
        return profiles(table.iloc[shown, self._telling(30)], weights[shown], quantity)

    def plot_coclustering(self) -> Figure:
        """Draw the probability that two rows share a cluster, for up to 400 rows."""
        from stickbreak.plots.mixture import coclustering

        rows = self._some_rows(400)
        matrix, labels = self.coclustering(rows).to_numpy(), self.partition.labels[rows]
        # Within a cluster, rows that lean towards the same other clusters go side by side.
        order = np.lexsort((matrix @ labels / matrix.sum(axis=1), labels))
        return coclustering(matrix[np.ix_(order, order)], labels[order])

    def plot_cluster_count(self) -> Figure:
        """Draw the posterior of the number of occupied clusters against its prior."""
        from stickbreak.plots.mixture import cluster_count

        return cluster_count(self.cluster_count())

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables of the report, by title."""
        counts = self.cluster_count().query("posterior > 0").head(SUMMARY_ROWS)
        tables = {"Summary": self.summary(), "Number of occupied clusters": counts}
        if self.partition.n_clusters > 1 and self.profiles.shape[1] > 1:
            tables["What sets each cluster apart"] = self.drivers(5).head(SUMMARY_ROWS)
        return tables

    def figures(self) -> dict[str, Figure]:
        """Return the pictures of the report, by title."""
        return {
            "Clusters": self.plot(),
            "Number of occupied clusters": self.plot_cluster_count(),
            "Which rows go together": self.plot_coclustering(),
        }
