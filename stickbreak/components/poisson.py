"""Clusters of independent Poisson counts."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse

from stickbreak.components import operations as op
from stickbreak.components.base import (
    Component,
    Parameters,
    as_setting,
    blank_table,
    completed,
    gaps_note,
    per_column,
)
from stickbreak.components.operations import implements
from stickbreak.data.counts import Counts, as_counts, count_matrix
from stickbreak.data.measurements import Measurements, as_measurements
from stickbreak.errors import InputError
from stickbreak.limits import require_memory
from stickbreak.processes.compiled import Array, digamma, draw_log_gamma, log_rising


class PoissonState(NamedTuple):
    """The rows, the prior, and each slot's statistics and rates."""

    #: (row, d): the counts, 0 in a gap; and 1 where a cell was seen, 0 in a gap.
    counts: Array
    seen: Array
    #: −Σ log x! of each row.
    constants: Array
    prior_shape: Array
    prior_rate: Array
    #: For each slot: d sums of counts, d numbers of cells seen, and the sum of the constants.
    stats: Array
    rate: Array
    log_rate: Array


@dataclass(frozen=True)
class Poisson(Component):
    """Within a cluster, each column's count is Poisson(λ), with λ ~ Gamma(shape, rate).

    The data is a vector or table of counts, with one row for each observation. Gaps (NaN) are
    integrated out.

    Parameters
    ----------
    shape, rate
        A number, or one for each column. By default the shape is 1, and the rate puts the prior
        mean at the column's mean.

    Examples
    --------
    >>> import stickbreak as sb
    >>> fit = sb.fit(sb.DPMixture(sb.Poisson()), [0, 2, 1, 1, 19, 23, 17], random_seed=1)
    """

    shape: Any = 1.0
    rate: Any = None

    slot_fields: ClassVar = ("stats", "rate", "log_rate")

    def __post_init__(self) -> None:
        for name in ("shape",) if self.rate is None else ("shape", "rate"):
            value = as_setting(name, getattr(self, name))
            if np.min(value) <= 0:
                raise InputError(f"{name} must be positive, not {value}.")
            object.__setattr__(self, name, value)

    def prepare(self, data: Any) -> Measurements:
        if sparse.issparse(data) or isinstance(data, Counts):
            counts = as_counts(data)
            advice = "sb.Multinomial() keeps a table sparse."
            require_memory(40.0 * np.prod(counts.matrix.shape), "A dense table", advice)
            data = counts.to_frame()
        table = as_measurements(data)
        count_matrix(np.nan_to_num(table.values), table.rows, table.columns)
        return table

    def resolve(self, data: Measurements) -> Self:
        d = len(data.columns)
        shape, rate = per_column("shape", self.shape, d), self.rate
        if rate is None:
            # One more cell, holding 1, keeps the mean of an empty or all-zero column positive.
            seen = np.count_nonzero(~np.isnan(data.values), axis=0)
            rate = shape * (seen + 1) / (np.nansum(data.values, axis=0) + 1)
        return replace(self, shape=shape, rate=per_column("rate", rate, d))

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        return {"rate": ("column",)}

    def coords(self, data: Measurements) -> dict[str, Any]:
        return {"column": data.columns}

    def notes(self, data: Measurements) -> list[str]:
        return gaps_note(np.isnan(data.values))

    def has_latent_values(self, data: Measurements) -> bool:
        return False

    def pymc_term(self, data: Measurements) -> Any:
        import pymc as pm

        rows = self.new_state(data, 0)
        rate = pm.Gamma("rate", rows.prior_shape, rows.prior_rate, dims=("cluster", "column"))
        terms = pm.math.dot(rows.counts, pm.math.log(rate).T) - pm.math.dot(rows.seen, rate.T)
        return terms + rows.constants[:, None]

    def blank(self, n_rows: int, *shape: int) -> tuple[Self, Measurements]:
        (d,) = completed(shape, (max(np.size(self.shape), np.size(self.rate)),))
        like = blank_table(n_rows, d)
        return replace(self, rate=self.rate or np.divide(self.shape, 10)).resolve(like), like

    def draw_prior(
        self, rng: np.random.Generator, n_clusters: int, like: Any, shared: Parameters
    ) -> Parameters:
        return {"rate": rng.standard_gamma(self.shape, (n_clusters, len(self.shape))) / self.rate}

    def draw_rows(
        self, rng: np.random.Generator, parameters: Parameters, assignments: Array, like: Any
    ) -> Array:
        return rng.poisson(parameters["rate"][assignments])

    def new_state(self, data: Measurements, n_slots: int) -> PoissonState:
        from scipy.special import gammaln

        counts, d = np.nan_to_num(data.values), len(data.columns)
        return PoissonState(
            counts=counts,
            seen=1.0 - np.isnan(data.values),
            constants=-gammaln(counts + 1).sum(axis=1),
            prior_shape=np.array(self.shape),
            prior_rate=np.array(self.rate),
            stats=np.zeros((n_slots, 2 * d + 1)),
            rate=np.zeros((n_slots, d)),
            log_rate=np.zeros((n_slots, d)),
        )

    def parameters(self, state: PoissonState, slots: Array) -> Parameters:
        return {"rate": state.rate[slots]}

    def load(self, state: PoissonState, parameters: Parameters) -> None:
        state.rate[:] = parameters["rate"]
        state.log_rate[:] = np.log(np.maximum(state.rate, 1e-300))


@op.inner
def _posterior(state: PoissonState, slot: int, j: int) -> tuple[float, float]:
    """Return the shape and rate of λ_j given a slot's rows: a + Σx and b + n."""
    seen = state.stats[slot, len(state.prior_rate) + j]
    return state.prior_shape[j] + state.stats[slot, j], state.prior_rate[j] + seen


@implements(op.add_row, PoissonState)
def _add_row(state: PoissonState, slot: int, row: int, weight: float) -> None:
    d = len(state.prior_rate)
    for j in range(d):
        state.stats[slot, j] += weight * state.counts[row, j]
        state.stats[slot, d + j] += weight * state.seen[row, j]
    state.stats[slot, -1] += weight * state.constants[row]


@op.inner
def _log_evidence(shape: float, rate: float, total: float, n: float) -> float:
    """Return log ∫ λ^total exp(−nλ) Gamma(λ | shape, rate) dλ."""
    return log_rising(shape, total) - shape * math.log1p(n / rate) - total * math.log(rate + n)


@implements(op.log_predictives, PoissonState)
def _log_predictives(state: PoissonState, row: int, own: int, slots: Array, out: Array) -> None:
    d = len(state.prior_rate)
    for slot in slots:
        out[slot] = state.constants[row]
        for j in range(d):
            count, seen = state.counts[row, j], state.seen[row, j]
            shape = state.prior_shape[j] + (state.stats[slot, j] - (slot == own) * count)
            rate = state.prior_rate[j] + (state.stats[slot, d + j] - (slot == own) * seen)
            out[slot] += _log_evidence(shape, rate, count, seen)


@implements(op.log_marginal, PoissonState)
def _log_marginal(state: PoissonState, slot: int) -> float:
    stats, d = state.stats[slot], len(state.prior_rate)
    value = stats[-1]
    for j in range(d):
        value += _log_evidence(state.prior_shape[j], state.prior_rate[j], stats[j], stats[d + j])
    return value


@implements(op.draw_cluster, PoissonState)
def _draw_cluster(state: PoissonState, rng: np.random.Generator, slot: int) -> None:
    for j in range(len(state.prior_rate)):
        shape, rate = _posterior(state, slot, j)
        state.log_rate[slot, j] = draw_log_gamma(rng, shape) - math.log(rate)
        state.rate[slot, j] = math.exp(state.log_rate[slot, j])


@implements(op.expect_cluster, PoissonState)
def _expect_cluster(state: PoissonState, slot: int) -> None:
    for j in range(len(state.prior_rate)):
        shape, rate = _posterior(state, slot, j)
        state.log_rate[slot, j] = digamma(shape) - math.log(rate)
        state.rate[slot, j] = shape / rate


@implements(op.log_densities, PoissonState)
def _log_densities(state: PoissonState, rows: Array, slots: Array, out: Array) -> None:
    for slot in slots:
        for b in range(len(rows)):
            value = state.constants[rows[b]]
            for j in range(len(state.prior_rate)):
                value += state.counts[rows[b], j] * state.log_rate[slot, j]
                value -= state.seen[rows[b], j] * state.rate[slot, j]
            out[slot, b] = value
