"""Community types: clusters of count rows that each have their own probabilities."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from scipy.special import gammaincinv, logsumexp

from stickbreak.components import operations as op
from stickbreak.components.base import Component, Parameters, completed
from stickbreak.components.overdispersed_graph import sparse_log_pmf
from stickbreak.components.overdispersed_mode import SharePrior, term_weights
from stickbreak.components.overdispersed_terms import (
    VALUE,
    Terms,
    collect_terms,
    draw_rows,
    fill_table,
    log_pmf,
    row_log_pmf,
)
from stickbreak.components.overdispersed_update import update_cluster
from stickbreak.data.cells import as_pandas
from stickbreak.data.counts import Counts, as_counts
from stickbreak.errors import InputError
from stickbreak.limits import positive_number
from stickbreak.processes.compiled import Array, draw_log_dirichlet, draw_log_gamma, kernel
from stickbreak.processes.dirichlet import draw_dirichlet
from stickbreak.processes.priors import Gamma

#: The concentrations over which a row's density in a new cluster is averaged.
_PRIOR_QUANTILES = 32


class OverdispersedState(NamedTuple):
    """Each slot's log shares and log concentration, and the table's terms under them."""

    terms: Terms
    prior: SharePrior
    scratch: Array
    log_shares: Array
    log_totals: Array
    values: Array
    #: The quick rounds of each sweep, which a chain fixes at its start.
    rounds: int = 0


@kernel
def tabulate(state: OverdispersedState, slot: int) -> None:
    """Bring a slot's terms up to date with its parameters."""
    fill_table(state.terms, state.log_shares[slot], state.log_totals[slot], state.scratch)
    for t in range(len(state.scratch)):
        state.values[slot, t, VALUE] = state.scratch[t, VALUE]


@op.implements(op.draw_cluster, OverdispersedState, allocates=True)
def _draw_cluster(state: OverdispersedState, rng: np.random.Generator, slot: int) -> None:
    log_shares, prior = state.log_shares[slot], state.prior
    draw_log_dirichlet(rng, np.full(len(log_shares), prior.alpha), log_shares)
    state.log_totals[slot] = draw_log_gamma(rng, prior.shape) - math.log(prior.rate)
    tabulate(state, slot)


@op.implements(op.log_densities, OverdispersedState)
def _log_densities(state: OverdispersedState, rows: Array, slots: Array, out: Array) -> None:
    for slot in slots:
        for b in range(len(rows)):
            out[slot, b] = row_log_pmf(state.terms, rows[b], state.values[slot])


@op.implements(op.update, OverdispersedState, allocates=True)
def _update(
    state: OverdispersedState, rng: np.random.Generator, assignments: Array, slots: Array
) -> None:
    is_member = np.empty(len(assignments))
    for slot in slots:
        for row in range(len(assignments)):
            is_member[row] = assignments[row] == slot
        weights = term_weights(state.terms, is_member)
        state.log_totals[slot] = update_cluster(
            rng, state.terms, weights, state.prior, state.log_shares[slot], state.log_totals[slot]
        )
        tabulate(state, slot)


@dataclass(frozen=True)
class OverdispersedMultinomial(Component):
    """Rows of counts that are Dirichlet-multinomial within each cluster.

    ::

        proportions[k] ~ Dirichlet(alpha, ..., alpha)
        concentration[k] ~ Gamma(shape, rate)
        counts[row] ~ DirichletMultinomial(total[row], concentration[k] × proportions[k])

    Methods: ``"gibbs"``, ``"map"``, ``"nuts"`` and ``"advi"``.

    Parameters
    ----------
    alpha
        The pseudo-count of each category. By default it is 0.1, or 20 / categories if less.
    concentration
        The prior of each cluster's total concentration. By default it is exponential, with a mean
        of the median row total or 100, whichever is more.

    References
    ----------
    Holmes, Harris and Quince (2012), Dirichlet multinomial mixtures: generative models for
    microbial metagenomics. PLoS ONE 7(2).

    Examples
    --------
    >>> import stickbreak as sb
    >>> model = sb.FiniteMixture(2, sb.OverdispersedMultinomial())
    >>> fit = sb.fit(model, sb.datasets.florida(), method="map", random_seed=1)
    """

    alpha: float | None = None
    concentration: Gamma | None = None
    conjugate: ClassVar[bool] = False
    slot_fields: ClassVar[tuple[str, ...]] = ("log_totals", "log_shares", "values")

    def __post_init__(self) -> None:
        if self.alpha is not None:
            object.__setattr__(self, "alpha", positive_number("alpha", self.alpha))
        if not isinstance(self.concentration, Gamma | None):
            raise InputError(
                "Each cluster's concentration is learned, so concentration must be a prior such "
                f"as sb.Gamma(2, 0.1), or None, not {self.concentration!r}."
            )

    def prepare(self, data: Any) -> Counts:
        if not isinstance(data, Counts) and not issparse(data):
            data = as_pandas(data)
            first, *others = pd.DataFrame(data).infer_objects().dtypes
            if not others and first.kind not in "iuf":
                raise InputError(
                    "OverdispersedMultinomial clusters rows of counts, not a vector of labels. "
                    "Tally them by row with sb.Counts.from_long, or use sb.Multinomial() for texts."
                )
        return as_counts(data)

    def resolve(self, data: Counts) -> Self:
        if len(data.categories) < 2:
            raise InputError("The counts have one category, so there are no shares to cluster by.")
        usual_total = max(float(np.median(data.matrix.sum(axis=1))), 100.0)
        return replace(
            self,
            alpha=self.alpha or min(0.1, 20 / len(data.categories)),
            concentration=self.concentration or Gamma(1, 1 / usual_total),
        )

    @property
    def prior(self) -> SharePrior:
        """The resolved priors, as the kernels take them."""
        if self.alpha is None or self.concentration is None:
            raise InputError("This component's priors adapt to data. Resolve it first.")
        return SharePrior(self.alpha, self.concentration.shape, self.concentration.rate)

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        return {"proportions": ("category",), "concentration": ()}

    def coords(self, data: Counts) -> dict[str, Any]:
        return {"category": data.categories}

    def pymc_term(self, data: Counts) -> Any:
        import pymc as pm

        from stickbreak.processes.dirichlet_block import log_dirichlet

        prior, dims = self.prior, ("cluster", "category")
        alpha = np.full(len(data.categories), prior.alpha)
        log_shares = log_dirichlet("log_proportions", alpha, dims=dims)
        pm.Deterministic("proportions", pm.math.exp(log_shares), dims=dims)
        concentration = pm.Gamma("concentration", prior.shape, prior.rate, dims="cluster")
        log_alpha = (pm.math.log(concentration) + log_shares.T)[None]
        return sparse_log_pmf(log_alpha, data.matrix, np.zeros(len(data), int))

    def blank(self, n_rows: int, *shape: int) -> tuple[Self, Counts]:
        n_categories, total = completed(shape, (5, 100))
        table = np.zeros((n_rows, n_categories))
        table[:, 0] = total
        like = self.prepare(table)
        return self.resolve(like), like

    def draw_prior(
        self, rng: np.random.Generator, n_clusters: int, like: Counts, shared: Parameters
    ) -> Parameters:
        alpha, shape, rate = self.prior
        proportions = draw_dirichlet(
            np.full(len(like.categories), alpha), n_clusters, random_seed=rng
        )
        concentration = np.maximum(rng.gamma(shape, 1 / rate, n_clusters), 1e-100)
        return {"proportions": proportions, "concentration": concentration}

    def draw_rows(
        self, rng: np.random.Generator, parameters: Parameters, assignments: Array, like: Counts
    ) -> Array:
        alpha = parameters["concentration"][:, None] * parameters["proportions"]
        return draw_rows(rng, alpha[assignments], like.matrix.sum(axis=1))

    def frame(self, rows: Array, like: Counts) -> pd.DataFrame:
        return pd.DataFrame(rows, columns=like.categories)

    def new_state(self, data: Counts, n_slots: int) -> OverdispersedState:
        terms = collect_terms(data.matrix)
        return OverdispersedState(
            terms,
            self.prior,
            scratch=np.zeros((len(terms.counts), 3)),
            log_shares=np.zeros((n_slots, len(data.categories))),
            log_totals=np.zeros(n_slots),
            values=np.zeros((n_slots, len(terms.counts), 1)),
        )

    def parameters(self, state: OverdispersedState, slots: Array) -> Parameters:
        return {
            "proportions": np.exp(state.log_shares[slots]),
            "concentration": np.exp(state.log_totals[slots]),
        }

    def load(self, state: OverdispersedState, parameters: Parameters) -> None:
        log_shares = np.log(np.maximum(parameters["proportions"], np.finfo(float).tiny))
        for slot, concentration in enumerate(parameters["concentration"]):
            put(state, slot, log_shares[slot], math.log(concentration))

    def log_density(self, data: Counts, parameters: Parameters) -> Array:
        return log_pmf(data.matrix, parameters["proportions"], parameters["concentration"]).T

    def log_unoccupied(self, data: Counts, shared: Parameters) -> Array:
        """Approximate the integral, which has no closed form.

        Given c, two observations of a row are tied with probability ρ = 1 − c / (c + 1) · A /
        (A + 1), where A is the total of ``alpha``. The Dirichlet-multinomial with that ρ has the
        right mean and covariance, and is exact if either level dominates. It is averaged over c.
        """
        alpha, shape, rate = self.prior
        n_categories = len(data.categories)
        levels = (np.arange(_PRIOR_QUANTILES) + 0.5) / _PRIOR_QUANTILES
        totals = np.maximum(gammaincinv(shape, levels) / rate, 1e-100)
        matched = totals * alpha * n_categories / (totals + alpha * n_categories + 1)
        uniform = np.full((len(levels), n_categories), 1 / n_categories)
        return logsumexp(log_pmf(data.matrix, uniform, matched), axis=1, b=1 / len(levels))[None]


def put(state: OverdispersedState, slot: int, log_shares: Array, log_total: float) -> None:
    """Set the parameters of a slot."""
    state.log_shares[slot], state.log_totals[slot] = log_shares, log_total
    tabulate(state, slot)
