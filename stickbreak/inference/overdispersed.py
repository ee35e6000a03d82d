"""The runners of a mixture of `OverdispersedMultinomial` components."""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import betaln, gammaln, logsumexp

from stickbreak.components.overdispersed import put
from stickbreak.data.counts import Counts
from stickbreak.inference.chains import Tick, run_chains
from stickbreak.inference.mcmc import sample
from stickbreak.inference.mixture_gibbs import MixtureSampler, MixtureState, label_type
from stickbreak.inference.overdispersed_types import FINE, Cluster, Rows, Types, search
from stickbreak.inference.runner import Draws, Runner, Settings
from stickbreak.models.mixture import MAX_COMPONENTS, Mixture
from stickbreak.processes.compiled import Array
from stickbreak.processes.priors import Gamma
from stickbreak.processes.restaurant import partition_log_probability

#: Sweeps from one split-merge attempt to the next.
_SPLIT_EVERY = 4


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
    """The mixture sampler, started from a point fit and given a split-merge move.

    A type drawn from the prior hardly ever suits a row with many categories, so without that move
    the number of types would stay where it started.
    """

    def __init__(self, model: Mixture, data: Counts) -> None:
        super().__init__(model, data)
        self.plan = self.plan._replace(rounds=min(self.plan.rounds, 2))
        self.table = Rows(data.matrix, self.component.prior)  # type: ignore[attr-defined]

    def start(self, rng: np.random.Generator, tick: Tick) -> MixtureState:
        most = self.model.process["n_components"] or MAX_COMPONENTS
        types = search(self.table, most, partial(_log_evidence, self.model, self.table), rng, tick)
        component = self.component.new_state(self.data, len(types.weights))
        for slot, cluster in enumerate(types.clusters):
            put(component, slot, *cluster)
        return self.seated(component, types.membership.argmax(axis=0))

    def sweep(self, state: MixtureState, rng: np.random.Generator, index: int) -> MixtureState:
        if index % _SPLIT_EVERY == 0 and len(self.rows) > 1:
            state = self.split_or_merge(state, rng)
        return super().sweep(state, rng, index)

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
        members = np.flatnonzero((seating.assignments == first) | (seating.assignments == second))
        rows = Rows(self.data.matrix[members], self.table.prior)
        present = None if splitting else seating.assignments[members] == second
        moved, log_chance = _allocate(rng, rows, np.searchsorted(members, anchors), present)
        if splitting:
            second = seating.slots[seating.count[0]]

        def weigh(side: Array, slot: int, is_new: bool) -> tuple[float, Cluster]:
            weights = side.astype(float)
            proposal = rows.approximate(weights, rows.mode(weights))
            cluster = Cluster(component.log_shares[slot], component.log_totals[slot])
            cluster = proposal.draw(rng) if is_new else cluster
            return rows.log_joint(weights, cluster) - proposal.log_density(cluster), cluster

        log_whole, whole = weigh(np.ones_like(moved), first, not splitting)
        log_kept, kept = weigh(~moved, first, splitting)
        log_new, new = weigh(moved, second, splitting)
        others = np.delete(seating.sizes, [first, second])
        log_split, log_merged = (
            partition_log_probability(
                np.append(others[others > 0], sizes), seating.alpha[0], **self.model.process
            )
            for sizes in ([(~moved).sum(), moved.sum()], len(members))
        )
        for_split = log_split + log_kept + log_new - log_chance - log_merged - log_whole
        if not (for_split if splitting else -for_split) > -rng.standard_exponential():
            return state
        assignments = seating.assignments.copy()
        assignments[members[moved]] = second if splitting else first
        put(component, first, *(kept if splitting else whole))
        put(component, second, *new)
        return self.seated(component, assignments, seating.alpha[0])


def _allocate(
    rng: np.random.Generator, rows: Rows, anchors: Array, present: Array | None
) -> tuple[Array, float]:
    """Return which rows go with the second anchor, and the log probability of proposing that.

    ``present`` gives the allocation instead of drawing it. Half the time the proposal follows a
    two-type fit, which finds real splits. Otherwise it ignores the counts, which suits small
    types and lets two that are alike merge.
    """
    free = np.delete(np.arange(rows.n_rows), anchors)
    chance = np.full(rows.n_rows, rng.random())
    if guided := rng.random() < 0.5 and len(free) > 0:
        membership = rows.bisect(anchors, steps=10).membership
        chance = 1e-3 + (1 - 2e-3) * membership[np.argmax(np.diff(membership[:, anchors]))]
    moved = rng.random(rows.n_rows) < chance if present is None else present
    moved[anchors] = False, True
    if guided:
        return moved, np.log(np.where(moved, chance, 1 - chance)[free]).sum()
    return moved, betaln(moved.sum(), (~moved).sum())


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
    rows = Rows(data.matrix, model.component.prior)  # type: ignore[attr-defined]
    fits, complete = run_chains(partial(_restart, model, rows, settings.tune), settings)
    evidence = partial(_log_evidence, model, rows)
    best = max(fits, key=rows.log_posterior if model.process["n_components"] else evidence)
    assignments = best.membership.argmax(axis=0).astype(label_type(len(best.weights)))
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


RUNNERS = {
    "gibbs": Runner(_gibbs, lambda *_: {"draws": 1000, "tune": 250, "thin": 1, "chains": 4}),
    "map": Runner(_map, lambda *_: {"tune": 2000, "chains": 4}),
}
