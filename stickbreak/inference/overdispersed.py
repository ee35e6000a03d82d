"""The runners of a mixture of `OverdispersedMultinomial` components."""

import math
from functools import partial
from typing import Any, cast

import numpy as np
from scipy.special import betaln, gammaln, logsumexp

from stickbreak.components.overdispersed import OverdispersedMultinomial, put
from stickbreak.data.counts import Counts
from stickbreak.inference.chains import Tick, run_chains
from stickbreak.inference.kernels.mixture_seating import discount_of
from stickbreak.inference.kernels.overdispersed_rounds import quick_rounds
from stickbreak.inference.mcmc import sample
from stickbreak.inference.mixture_gibbs import MixtureSampler, MixtureState, label_type
from stickbreak.inference.overdispersed_types import FINE, Cluster, Rows, Types, search
from stickbreak.inference.runner import Draws, Runner, Settings, doubled
from stickbreak.limits import require_memory
from stickbreak.models.mixture import MAX_COMPONENTS, Mixture
from stickbreak.processes.compiled import Array, log_sum_exp
from stickbreak.processes.priors import Gamma
from stickbreak.processes.restaurant import partition_log_probability

#: Sweeps from one split-merge attempt to the next.
_SPLIT_EVERY = 4
#: The types for which a mixture with no bound must have room.
_USUAL_TYPES = 10
#: The most quick rounds in a sweep, and the most terms that they may evaluate together.
_MOST_ROUNDS, _MOST_TERMS = 16, 300_000


def _rows_of(model: Mixture, data: Counts) -> Rows:
    """Return the table ready to fit, unless its types could not be held."""
    n_types = min(model.process["n_components"] or _USUAL_TYPES, len(data))
    require_memory(
        256.0 * n_types * (len(data.categories) + len(data)),
        f"Fitting {n_types:,} types to {len(data):,} rows of {len(data.categories):,} categories",
        "Use fewer components, or merge rare categories.",
    )
    return Rows(data.matrix, cast(OverdispersedMultinomial, model.component).prior)


def _weigh_alphas(model: Mixture, sizes: Array) -> tuple[Array, Array]:
    """Return a grid of α, and log p(α's cell of the grid, a partition with these sizes)."""
    prior = model.concentration
    alphas, masses = np.array([prior]), np.zeros(1)
    if isinstance(prior, Gamma):
        logs, step = np.linspace(-6, 4, 101, retstep=True)
        scaled = prior.shape * np.exp(logs / np.sqrt(max(prior.shape, 1)))
        alphas = scaled / prior.rate
        masses = prior.shape * np.log(scaled) - scaled - gammaln(prior.shape)
        masses += np.log(step / np.sqrt(max(prior.shape, 1)))
    return alphas, masses + [partition_log_probability(sizes, a, **model.process) for a in alphas]


def _log_evidence(model: Mixture, rows: Rows, types: Types) -> float:
    return rows.log_evidence(types, lambda sizes: logsumexp(_weigh_alphas(model, sizes)[1]))


class OverdispersedSampler(MixtureSampler):
    """The mixture sampler, started from a point fit and given two more moves.

    A type drawn from the prior hardly ever suits a row with many categories, so without
    split-merge the number of types would stay where it started. Quick rounds carry groups of rows
    between types that overlap.
    """

    def __init__(self, model: Mixture, data: Counts) -> None:
        super().__init__(model, data)
        self.plan = self.plan._replace(rounds=1)
        self.table = _rows_of(model, data)

    def start(self, rng: np.random.Generator, tick: Tick) -> MixtureState:
        most = self.model.process["n_components"] or MAX_COMPONENTS
        types = search(self.table, most, partial(_log_evidence, self.model, self.table), rng, tick)
        component = self.component.new_state(self.data, len(types.weights))
        for slot, cluster in enumerate(types.clusters):
            put(component, slot, *cluster)
        state = self.seated(component, types.membership.argmax(axis=0))
        terms = len(component.terms.counts) + self.data.matrix.nnz / 10
        rounds = min(_MOST_ROUNDS, int(_MOST_TERMS / (terms * len(types.weights))))
        # The more rows a trial finds in doubt, the more rounds are worth their time.
        rounds = min(rounds, math.ceil(2 * self.move_quickly(state, rng, rounds) / max(rounds, 1)))
        return state._replace(component=state.component._replace(rounds=rounds))

    def sweep(self, state: MixtureState, rng: np.random.Generator, index: int) -> MixtureState:
        if index % _SPLIT_EVERY == 0 and len(self.rows) > 1:
            state = self.split_or_merge(state, rng)
        self.move_quickly(state, rng, state.component.rounds)
        return super().sweep(state, rng, index)

    def move_quickly(self, state: MixtureState, rng: np.random.Generator, rounds: int) -> int:
        """Make quick rounds in place, and return how often a row changed its type."""
        if rounds == 0:
            return 0
        component, seating = state.component, state.seating
        slots, labels, sizes = np.unique(
            seating.assignments, return_inverse=True, return_counts=True
        )
        log_alpha = component.log_shares[slots] + component.log_totals[slots, None]
        priors = component.prior, float(discount_of(seating))
        moves = quick_rounds(rng, component.terms, *priors, labels, sizes, log_alpha, rounds)
        seating.assignments[:], seating.sizes[slots] = slots[labels], sizes
        for slot, own in zip(slots, log_alpha, strict=True):
            log_total = log_sum_exp(own)
            put(component, slot, own - log_total, log_total)
        return moves

    def split_or_merge(self, state: MixtureState, rng: np.random.Generator) -> MixtureState:
        """Propose to split the type of two random rows, or to merge their two types.

        New parameters come from an approximation of their posterior that depends only on the
        rows. So each type enters the Metropolis-Hastings ratio by p(θ) p(rows | θ) / q(θ), where
        a conjugate one would enter by its marginal likelihood.
        """
        component, seating = state.component, state.seating
        anchors = rng.choice(len(self.rows), 2, replace=False)
        first, second = seating.assignments[anchors]
        if (splitting := first == second) and seating.count[0] == seating.limit:
            return state
        both = (seating.assignments == first) | (seating.assignments == second)
        if splitting:
            moved, log_chance = self._allocate(rng, both, anchors)
            second = seating.slots[seating.count[0]]
        else:
            moved, log_chance = seating.assignments == second, 0.0
        rows, stayed = self.table, both & ~moved

        def weigh(side: Array, slot: int, is_new: bool) -> tuple[float, Cluster]:
            weights = side.astype(float)
            proposal = rows.approximate(weights, rows.mode(weights))
            cluster = Cluster(component.log_shares[slot], component.log_totals[slot])
            cluster = proposal.draw(rng) if is_new else cluster
            return rows.log_joint(weights, cluster) - proposal.log_density(cluster), cluster

        log_whole, whole = weigh(both, first, not splitting)
        log_kept, kept = weigh(stayed, first, splitting)
        log_new, new = weigh(moved, second, splitting)
        others = np.delete(seating.sizes, [first, second])
        log_split, log_merged = (
            partition_log_probability(
                np.append(others[others > 0], sizes), seating.alpha[0], **self.model.process
            )
            for sizes in ([stayed.sum(), moved.sum()], both.sum())
        )
        for_split = log_split + log_kept + log_new - log_chance - log_merged - log_whole
        threshold = -rng.standard_exponential()
        # Most merges would fail even if the split that undoes them were certain.
        if not splitting and -for_split > threshold:
            for_split -= self._allocate(rng, both, anchors, moved)[1]
        if not (for_split if splitting else -for_split) > threshold:
            return state
        assignments = seating.assignments.copy()
        assignments[moved] = second if splitting else first
        put(component, first, *(kept if splitting else whole))
        put(component, second, *new)
        return self.seated(component, assignments, seating.alpha[0])

    def _allocate(
        self, rng: np.random.Generator, both: Array, anchors: Array, present: Array | None = None
    ) -> tuple[Array, float]:
        """Return which rows go with the second anchor, and the log probability of proposing that.

        ``present`` gives the allocation instead of drawing it. Half the time the proposal follows
        a two-type fit, which finds real splits. Otherwise it ignores the counts, which suits small
        types and lets two that are alike merge.
        """
        members = np.flatnonzero(both)
        free = np.setdiff1d(members, anchors)
        chance = np.full(len(both), rng.random())
        if guided := rng.random() < 0.5 and len(free) > 0:
            places = np.searchsorted(members, anchors)
            membership = self.table.take(members).bisect(places, steps=10).membership
            second = np.argmax(np.diff(membership[:, places]))
            chance[members] = 1e-3 + (1 - 2e-3) * membership[second]
        moved = both & (rng.random(len(both)) < chance) if present is None else present
        moved[anchors] = False, True
        if guided:
            return moved, np.log(np.where(moved, chance, 1 - chance)[free]).sum()
        return moved, betaln(moved.sum(), len(members) - moved.sum())


def _gibbs(model: Mixture, data: Counts, settings: Settings) -> Draws:
    return sample(OverdispersedSampler(model, data), settings)


def _n_types(types: Types) -> float:
    return len(types.weights)


def _restart(model: Mixture, rows: Rows, steps: int, rng: np.random.Generator, tick: Tick) -> Types:
    """Fit all of a finite mixture's components, or as many as the evidence supports."""
    if n_components := model.process["n_components"]:
        types = search(rows, n_components, _n_types, rng, tick)
    else:
        most = getattr(model, "truncation", None) or MAX_COMPONENTS
        types = search(rows, most, partial(_log_evidence, model, rows), rng, tick)
    return rows.settle(types, steps, FINE, tick)


def _map(model: Mixture, data: Counts, settings: Settings) -> Draws:
    rows = _rows_of(model, data)
    fits, complete = run_chains(partial(_restart, model, rows, settings.tune), settings)
    evidence = partial(_log_evidence, model, rows)
    best = max(fits, key=rows.log_posterior if model.process["n_components"] else evidence)
    assignments: Array = best.membership.argmax(axis=0).astype(label_type(len(best.weights)))
    sizes = np.bincount(assignments, minlength=len(best.weights))
    small: dict[str, Any] = {"n_clusters": np.count_nonzero(sizes)}
    if isinstance(model.concentration, Gamma):
        alphas, log_masses = _weigh_alphas(model, sizes[sizes > 0])
        small["alpha"] = alphas[log_masses.argmax()]
    point = small | {
        "assignments": assignments,
        "sizes": sizes,
        "weights": best.weights / best.weights.sum(),
        "rest": 0.0,
        "proportions": np.exp(best.log_shares),
        "concentration": np.exp(best.log_totals),
    }
    values = {name: np.asarray(value)[None, None] for name, value in point.items()}
    extras = {"log_likelihood": float(best.log_likelihood), "log_evidence": float(evidence(best))}
    if truncation := getattr(model, "truncation", None):
        extras |= {"truncation": truncation, "truncation_binds": len(sizes) == truncation}
    traces = {name: values[name] for name in small}
    return Draws(values, traces, complete=complete, converged=best.converged, extras=extras)


_DRAWS = 1000
RUNNERS = {
    "gibbs": Runner(
        _gibbs,
        lambda *_: {"draws": _DRAWS, "tune": 100, "thin": 1, "chains": 4},
        lambda _, data: doubled(_DRAWS, 2 if data.matrix.nnz <= 100_000 else 0),
    ),
    "map": Runner(_map, lambda *_: {"tune": 2000, "chains": 4}),
}
