"""A fitted mixture's tables by row and by cluster."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from stickbreak.components.gaussian import Gaussian
from stickbreak.data.cells import show_all
from stickbreak.diagnostics.partitions import coclustering
from stickbreak.errors import InputError
from stickbreak.limits import require_memory, whole_number
from stickbreak.processes.compiled import Array
from stickbreak.processes.table_count import table_count_pmf
from stickbreak.results.base import Fit
from stickbreak.results.mixture_clusters import Clusters
from stickbreak.results.mixture_draws import Mixtures
from stickbreak.results.summaries import CI_PROB, SUMMARY_ROWS, interval_table


@dataclass(frozen=True, eq=False, repr=False)
class MixtureTables(Fit):
    """The part of `MixtureFit` that describes the fitted rows and the clusters."""

    partition: Clusters

    @cached_property
    def _mixtures(self) -> Mixtures:
        return Mixtures.of(self.model.component, self.draws.values)

    @property
    def _usual(self) -> Array:
        return self._mixtures.usual(len(self.data))

    def _membership(self, data: Any, new: bool) -> pd.DataFrame:
        count = self.partition.n_clusters
        chances = self._mixtures.take(self._usual).membership(
            data, self.partition.cluster_of[self._usual], count + 1, new
        )
        names = [*range(count), "other"][: self.idata["posterior"].sizes["cluster"]]
        columns = pd.Index(names, name="cluster")
        return pd.DataFrame(chances[:, : len(names)], data.rows, columns, copy=False)

    @property
    def labels(self) -> pd.Series:
        """The cluster of each row, in the partition of least expected variation of information."""
        return pd.Series(self.partition.labels, self.data.rows, name="cluster")

    @cached_property
    def _fitted_membership(self) -> pd.DataFrame:
        return self._membership(self.data, new=False)

    @property
    def membership(self) -> pd.DataFrame:
        """The probability that each row belongs to each cluster."""
        return self._fitted_membership.copy(deep=False)

    @property
    def uncertainty(self) -> pd.Series:
        """The probability that each row does not belong to the cluster in `labels`."""
        own = self.membership.to_numpy()[np.arange(len(self.data)), self.partition.labels]
        return pd.Series(1 - own, self.data.rows, name="uncertainty")

    def coclustering(self, rows: Any = None) -> pd.DataFrame:
        """Return the probability that two rows share a cluster, for all or for some positions."""
        positions = self._positions(rows)
        require_memory(
            12 * len(positions) ** 2,
            f"Co-clustering {len(positions):,} rows",
            "Pass the positions of fewer, as in coclustering(rows=range(2000)).",
        )
        matrix = coclustering(self._mixtures.values["assignments"][:, positions])
        return pd.DataFrame(
            matrix, self.data.rows[positions], self.data.rows[positions], copy=False
        )

    def cluster_count(self) -> pd.DataFrame:
        """Return the ``posterior`` and ``prior`` chance of each number of occupied clusters."""
        counts = self.draws.traces["n_clusters"].astype(int).ravel()
        n_rows, process = len(self.data), self.model.process
        most = min(n_rows, process["n_components"] or n_rows, max(10, counts.max() + 3))
        prior = table_count_pmf(n_rows, self.model.alpha, max_tables=most, **process)
        columns = {
            "posterior": np.bincount(counts, minlength=most + 1) / len(counts),
            "prior": prior,
        }
        return pd.DataFrame(columns).rename_axis("n_clusters").iloc[1:]

    def _by_cluster(self, name: str) -> xr.DataArray:
        """Return a variable's draws for the numbered clusters."""
        return self.idata["posterior"].dataset[name].isel(cluster=slice(self.partition.n_clusters))

    def parameters(self, name: str | None = None, ci_prob: float = CI_PROB) -> pd.DataFrame:
        """Return the mean, sd and interval of one parameter of each cluster, in the data's units.

        ``name`` is ``"weights"`` or a component's parameter, by default its first.
        """
        names = [*self.model.component.dims, "weights"]
        if (name := name or names[0]) not in names:
            raise InputError(f"There is no parameter {name!r}. There are {show_all(names)}.")
        draws = self._by_cluster(name)
        levels = [range(self.partition.n_clusters), *(draws.indexes[d] for d in draws.dims[3:])]
        index = pd.MultiIndex.from_product(levels, names=draws.dims[2:])
        return interval_table(
            draws.to_numpy(), index if len(levels) > 1 else index.get_level_values(0), ci_prob
        )

    @property
    def _first(self) -> str:
        """The name of the parameter that says where a cluster lies."""
        return next(iter(self.model.component.dims))

    @property
    def _is_gaussian(self) -> bool:
        return isinstance(self.model.component, Gaussian)

    @cached_property
    def _variances(self) -> Array:
        """The variance of each column of measurements, or 1 where it has none."""
        return self.data.to_frame().var(ddof=0).where(lambda v: v > 0, 1).to_numpy()

    @cached_property
    def _profiles(self) -> pd.DataFrame:
        draws = self._by_cluster(self._first)
        means = draws.to_numpy().mean(axis=(0, 1), dtype=float).reshape(draws.shape[2], -1)
        columns = draws.indexes[draws.dims[3]] if draws.ndim == 4 else None
        return pd.DataFrame(means, columns=columns).rename_axis("cluster")

    @property
    def profiles(self) -> pd.DataFrame:
        """Each cluster's posterior mean ``mean``, ``rate`` or ``probabilities``, a row for each."""
        return self._profiles.copy(deep=False)

    def _telling(self, most: int) -> Array:
        """Return the positions of the features that best tell the clusters apart, the best first.

        A feature's variance between clusters is set against its column's, or for counts its mean.
        """
        means = self.profiles.to_numpy()
        weights = self._by_cluster("weights").to_numpy().mean(axis=(0, 1))
        centre = np.average(means, axis=0, weights=weights)
        between = np.average((means - centre) ** 2, axis=0, weights=weights)
        scale = self._variances if self._is_gaussian else np.where(centre > 0, centre, 1)
        return np.argsort(-between / scale, kind="stable")[:most]

    def drivers(self, n: int = 10, ci_prob: float = CI_PROB) -> pd.DataFrame:
        """Return the ``n`` features in which each cluster differs most from the other clusters.

        ``profile`` is the cluster's own value. The other columns describe its difference from the
        others' average by weight. Measurements are ranked in standard deviations of their column.
        """
        n = whole_number("n", n)
        if self.partition.n_clusters == 1:
            raise InputError("There is one cluster, so there are no others to differ from.")
        weights = self._by_cluster("weights").to_numpy() + np.finfo(float).tiny
        values = self._by_cluster(self._first).to_numpy().reshape(*weights.shape, -1)
        scale = np.sqrt(self._variances) if self._is_gaussian else 1
        tables = {}
        for k, profile in self.profiles.iterrows():
            others = np.where(np.arange(weights.shape[-1]) == k, 0, weights)
            others = (others / others.sum(axis=-1, keepdims=True)).astype(values.dtype)
            gaps = values[:, :, k] - (others[:, :, None] @ values)[:, :, 0]
            top = np.argsort(-np.abs(gaps.mean(axis=(0, 1)) / scale), kind="stable")[:n]
            tables[k] = interval_table(gaps[..., top], profile.index[top].to_flat_index(), ci_prob)
            tables[k].insert(0, "profile", profile.to_numpy()[top])
        return pd.concat(tables, names=["cluster", "feature"])

    def summary(self, ci_prob: float = CI_PROB) -> pd.DataFrame:
        """Return the cluster count, α, the weights, and the parameters that differ most.

        `parameters` gives any parameter in full.
        """
        posterior = self.idata["posterior"].dataset
        rows = {
            name: posterior[name].values for name in ("n_clusters", "alpha") if name in posterior
        }
        scalars = [
            "weights",
            *(name for name, dims in self.model.component.dims.items() if not dims),
        ]
        shown = range(min(self.partition.n_clusters, (SUMMARY_ROWS - 3) // (len(scalars) + 1)))
        for name in scalars:
            rows |= {f"{name}[{k}]": posterior[name].values[..., k] for k in shown}
        if posterior["cluster"][-1] == "other":
            rows["weights[other]"] = posterior["weights"].values[..., -1]
        if self._first not in scalars:
            values = posterior[self._first].values.reshape(*posterior["weights"].shape, -1)
            features = np.sort(self._telling((SUMMARY_ROWS - len(rows)) // len(shown)))
            for k, feature in product(shown, features):
                name = f"{self._first}[{k}, {self.profiles.columns[feature]}]"
                rows[name] = values[:, :, k, feature]
        return interval_table(np.stack(list(rows.values()), axis=-1), list(rows), ci_prob)
