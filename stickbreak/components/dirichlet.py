"""What `Categorical` and `Multinomial` share: counts of outcomes under symmetric Dirichlets.

The outcomes fall into groups, each with probabilities p ~ Dir(η, …, η). A row is stored as sparse
counts of *features*: the outcomes, and then each group's total. With rising factorials x^(n), the
marginal likelihood Π_v η^(n_v) / Π_g (L_g η)^(n_g) is then one product over features, in which an
outcome has width 1 and sign +1, and a total has width L_g and sign −1.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse

from stickbreak.components import operations as op
from stickbreak.components.base import Component, Parameters
from stickbreak.components.operations import implements
from stickbreak.limits import require_memory
from stickbreak.processes.compiled import Array, digamma, draw_log_dirichlet, kernel, log_rising
from stickbreak.processes.concentration import set_term, update_concentration
from stickbreak.processes.dirichlet import draw_dirichlet
from stickbreak.processes.priors import Concentration, Gamma, as_concentration

#: Counts below this share one term each in the update of η.
_TALLIED = 64


class DirichletState(NamedTuple):
    """The rows as a CSR matrix of features, the prior, and each slot's counts and log p."""

    indptr: Array
    features: Array
    counts: Array
    #: Each row's log multinomial coefficient. Its sum is a slot's last statistic.
    constants: Array
    #: Where each group's outcomes begin, and last the number of outcomes.
    starts: Array
    widths: Array
    eta: Array
    #: η's Gamma prior. A shape of 0 means that η is fixed.
    shape: float
    rate: float
    stats: Array
    #: 0 for the totals, so that they drop out of a row's log density.
    log_p: Array


@dataclass(frozen=True)
class DirichletComponent(Component):
    """A component whose parameters are ``probabilities``, with the pseudo-count ``eta`` each."""

    eta: Concentration = None

    slot_fields: ClassVar = ("stats", "log_p")

    def __post_init__(self) -> None:
        object.__setattr__(self, "eta", as_concentration("eta", self.eta))

    @abstractmethod
    def _group_sizes(self, data: Any) -> Array:
        """Return the number of outcomes in each group."""

    @abstractmethod
    def _outcomes(self, data: Any) -> tuple[sparse.csr_array, Array]:
        """Return the (row, outcome) counts, and each row's log multinomial coefficient."""

    def resolve(self, data: Any) -> Self:
        return replace(self, eta=self.eta or Gamma(1, 1))

    @property
    def shared_dims(self) -> dict[str, tuple[str, ...]]:
        return {"eta": ()} if isinstance(self.eta, Gamma) else {}

    def has_latent_values(self, data: Any) -> bool:
        return False

    def pymc_term(self, data: Any) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        from stickbreak.processes.dirichlet_block import log_dirichlet

        eta = self.eta
        if isinstance(eta, Gamma):
            eta = pm.Gamma("eta", eta.shape, eta.rate)
        n_clusters = len(pm.modelcontext(None).coords["cluster"])
        sizes = self._group_sizes(data)
        # Groups of one size share a variable, which keeps the graph small.
        distinct, numbers = np.unique(sizes, return_counts=True)
        name = "log_probabilities" if len(distinct) == 1 else "log_probabilities_of_{}"
        parts = [
            log_dirichlet(name.format(size), eta * np.ones((n_clusters, number, size)))
            for size, number in zip(distinct, numbers, strict=True)
        ]
        places = np.argsort(np.argsort(np.repeat(sizes, sizes), kind="stable"))
        log_p = pt.concatenate([part.reshape((n_clusters, -1)) for part in parts], 1)[:, places]
        pm.Deterministic(
            "probabilities", pt.exp(log_p), dims=("cluster", *self.dims["probabilities"])
        )
        outcomes, constants = self._outcomes(data)
        cells = outcomes.tocoo()
        terms = cells.data[:, None] * log_p.T[cells.col]
        return pt.as_tensor(np.outer(constants, np.ones(n_clusters)))[cells.row].inc(terms)

    def draw_shared(self, rng: np.random.Generator) -> Parameters:
        if not isinstance(self.eta, Gamma):
            return {}
        return {"eta": np.maximum(rng.gamma(self.eta.shape, 1 / self.eta.rate), 1e-100)}

    def draw_prior(
        self, rng: np.random.Generator, n_clusters: int, like: Any, shared: Parameters
    ) -> Parameters:
        eta = shared.get("eta", self.eta)
        groups = [
            draw_dirichlet(np.full(size, eta), n_clusters, random_seed=rng)
            for size in self._group_sizes(like)
        ]
        return {"probabilities": np.concatenate(groups, axis=1)}

    def new_state(self, data: Any, n_slots: int) -> DirichletState:
        sizes = self._group_sizes(data)
        outcomes, constants = self._outcomes(data)
        starts = np.cumulative_sum(sizes, include_initial=True)
        n_outcomes = starts[-1]
        require_memory(
            16.0 * n_slots * n_outcomes,
            f"Holding {n_slots:,} clusters over {n_outcomes:,} categories",
            "Drop the rarest categories.",
        )
        grouping = sparse.csc_array((np.ones(n_outcomes), np.arange(n_outcomes), starts))
        rows = sparse.hstack([outcomes, outcomes @ grouping.tocsr()], format="csr")
        widths = np.append(np.ones(n_outcomes), sizes)
        prior = self.eta if isinstance(self.eta, Gamma) else None
        return DirichletState(
            indptr=rows.indptr.astype(np.int64),
            features=rows.indices.astype(np.int64),
            counts=rows.data.astype(float),
            constants=constants,
            starts=starts,
            widths=widths,
            eta=np.array([prior.mean if prior else self.eta]),
            shape=prior.shape if prior else 0.0,
            rate=prior.rate if prior else 0.0,
            stats=np.zeros((n_slots, len(widths) + 1)),
            log_p=np.zeros((n_slots, len(widths))),
        )

    def parameters(self, state: DirichletState, slots: Array) -> Parameters:
        return {"probabilities": np.exp(state.log_p[slots, : state.starts[-1]])}

    def shared(self, state: DirichletState) -> Parameters:
        return {"eta": state.eta[0]} if state.shape else {}

    def load(self, state: DirichletState, parameters: Parameters) -> None:
        probabilities = np.maximum(parameters["probabilities"], 1e-300, dtype=float)
        np.log(probabilities, out=state.log_p[:, : state.starts[-1]])

    def log_unoccupied(self, data: Any, shared: Parameters) -> Array:
        """Rows of a new cluster are Dirichlet-multinomial. Equal counts share their terms."""
        if not shared:
            return super().log_unoccupied(data, shared)
        state = self.new_state(data, 0)
        signs = np.where(state.features < state.starts[-1], 1.0, -1.0)
        terms, term = np.unique(
            state.widths[state.features] + 1j * state.counts, return_inverse=True
        )
        powers = sparse.csr_array((signs, term, state.indptr), (len(data), len(terms)))
        powers.sum_duplicates()
        logs = _log_risings(np.outer(terms.real, shared["eta"]), terms.imag.copy())
        return (powers @ logs).T + state.constants


@kernel
def _log_risings(bases: Array, counts: Array) -> Array:
    for term in range(len(counts)):
        for draw in range(bases.shape[1]):
            bases[term, draw] = log_rising(bases[term, draw], counts[term])
    return bases


@implements(op.add_row, DirichletState)
def _add_row(state: DirichletState, slot: int, row: int, weight: float) -> None:
    for cell in range(state.indptr[row], state.indptr[row + 1]):
        state.stats[slot, state.features[cell]] += weight * state.counts[cell]
    state.stats[slot, -1] += weight * state.constants[row]


@implements(op.log_predictives, DirichletState)
def _log_predictives(state: DirichletState, row: int, own: int, slots: Array, out: Array) -> None:
    """Π_v (η + n_v)^(x_v) / Π_g (L_g η + n_g)^(x_g). Counts of 1 need no logarithm each."""
    eta, n_outcomes = state.eta[0], state.starts[-1]
    for slot in slots:
        value, product = state.constants[row], 1.0
        for cell in range(state.indptr[row], state.indptr[row + 1]):
            feature, count = state.features[cell], state.counts[cell]
            base = eta * state.widths[feature] + (
                state.stats[slot, feature] - (slot == own) * count
            )
            if count > 2 or base < 1e-30:
                value += log_rising(base, count) * (1 if feature < n_outcomes else -1)
                continue
            factor = base * (base + 1) if count == 2 else base
            product *= factor if feature < n_outcomes else 1 / factor
            if not 1e-200 < product < 1e200:
                value += math.log(product)
                product = 1.0
        out[slot] = value + math.log(product)


@implements(op.log_marginal, DirichletState)
def _log_marginal(state: DirichletState, slot: int) -> float:
    value = state.stats[slot, -1]
    for feature in range(len(state.widths)):
        term = log_rising(state.eta[0] * state.widths[feature], state.stats[slot, feature])
        value += term if feature < state.starts[-1] else -term
    return value


@implements(op.draw_cluster, DirichletState)
def _draw_cluster(state: DirichletState, rng: np.random.Generator, slot: int) -> None:
    for group in range(len(state.starts) - 1):
        first, end = state.starts[group], state.starts[group + 1]
        shapes = state.log_p[slot, first:end]
        for outcome in range(end - first):
            shapes[outcome] = state.eta[0] + state.stats[slot, first + outcome]
        draw_log_dirichlet(rng, shapes, shapes)


@implements(op.log_densities, DirichletState)
def _log_densities(state: DirichletState, rows: Array, slots: Array, out: Array) -> None:
    for slot in slots:
        for b in range(len(rows)):
            value = state.constants[rows[b]]
            for cell in range(state.indptr[rows[b]], state.indptr[rows[b] + 1]):
                value += state.counts[cell] * state.log_p[slot, state.features[cell]]
            out[slot, b] = value


@implements(op.update, DirichletState, allocates=True)
def _update(
    state: DirichletState, rng: np.random.Generator, assignments: Array, slots: Array
) -> None:
    """Update η with the probabilities integrated out. They are drawn again before any use."""
    if state.shape == 0:
        return
    terms = np.empty((len(slots) * len(state.widths) + _TALLIED, 4))
    tally = np.zeros(_TALLIED)
    used: Any = np.int64(0)
    for slot in slots:
        for feature in range(len(state.widths)):
            count, is_outcome = state.stats[slot, feature], feature < state.starts[-1]
            if is_outcome and count < _TALLIED:
                tally[int(count)] += 1
            elif count > 0:
                set_term(terms, used, 2.0 * is_outcome - 1, state.widths[feature], 0.0, count)
                used += 1
    for small in range(1, _TALLIED):
        if tally[small] > 0:
            set_term(terms, used, tally[small], 1.0, 0.0, float(small))
            used += 1
    if used > 0:
        state.eta[0] = update_concentration(
            rng, state.eta[0], terms[:used], state.shape, state.rate
        )


@implements(op.expect_cluster, DirichletState)
def _expect_cluster(state: DirichletState, slot: int) -> None:
    """E log p_v = ψ(η + n_v) − ψ(L_g η + n_g)."""
    eta = state.eta[0]
    unseen = digamma(eta)
    for group in range(len(state.starts) - 1):
        total = state.starts[-1] + group
        whole = digamma(eta * state.widths[total] + state.stats[slot, total])
        for outcome in range(state.starts[group], state.starts[group + 1]):
            count = state.stats[slot, outcome]
            state.log_p[slot, outcome] = (digamma(eta + count) if count else unseen) - whole


@implements(op.fit_prior, DirichletState)
def _fit_prior(state: DirichletState, slots: Array) -> None:
    """One step of Minka's fixed point, with the prior's density on log η."""
    if state.shape == 0:
        return
    eta = state.eta[0]
    gain, loss, unseen = 0.0, state.rate, digamma(eta)
    for slot in slots:
        for feature in range(len(state.widths)):
            count, width = state.stats[slot, feature], state.widths[feature]
            if feature >= state.starts[-1]:
                loss += width * (digamma(width * eta + count) - digamma(width * eta))
            elif count > 0:
                gain += digamma(eta + count) - unseen
    state.eta[0] = (state.shape + eta * gain) / loss


@implements(op.log_hyperprior, DirichletState)
def _log_hyperprior(state: DirichletState) -> float:
    return state.shape * math.log(state.eta[0]) - state.rate * state.eta[0]
