"""Community types, fitted by EM and grown one split at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.special import gammaln

from stickbreak.components.overdispersed_mode import (
    SharePrior,
    find_mode,
    log_likelihood_and_bends,
    term_weights,
)
from stickbreak.components.overdispersed_terms import Terms, collect_terms
from stickbreak.inference.chains import Tick
from stickbreak.inference.kernels.overdispersed_em import em_step
from stickbreak.processes.compiled import Array, draw_log_dirichlet, draw_log_gamma, log_sum_exp

#: The change in log likelihood at which EM stops, while searching and at the end.
ROUGH, FINE = 0.05, 1e-5


class Cluster(NamedTuple):
    """One type's log shares and log concentration."""

    log_shares: Array
    log_total: float


class Gammas(NamedTuple):
    """A law for one type: normalised Gamma(shapes, rates) shares, and a Gamma concentration.

    The prior has this form, and so has `approximate`.
    """

    shapes: Array
    log_rates: Array
    shape: float
    rate: float

    @classmethod
    def of_prior(cls, prior: SharePrior, n_categories: int) -> Self:
        """Return the prior."""
        return cls(np.full(n_categories, prior.alpha), np.zeros(n_categories), *prior[1:])

    def draw(self, rng: np.random.Generator) -> Cluster:
        """Draw one type."""
        log_shares = np.empty(len(self.shapes))
        draw_log_dirichlet(rng, self.shapes, log_shares)
        log_shares -= self.log_rates
        log_total = draw_log_gamma(rng, self.shape) - np.log(self.rate)
        return Cluster(log_shares - log_sum_exp(log_shares), log_total)

    def log_density(self, cluster: Cluster) -> float:
        """Return the log density of the log ratios of the shares, and of log c."""
        scaled, total = cluster.log_shares + self.log_rates, cluster.log_total + np.log(self.rate)
        shares = self.shapes @ (scaled - log_sum_exp(scaled))
        shares += gammaln(self.shapes.sum()) - gammaln(self.shapes).sum()
        return shares + self.shape * total - np.exp(total) - gammaln(self.shape)


@dataclass(frozen=True, eq=False)
class Types:
    """A point fit. EM moves its arrays in place. ``membership`` is (type, row)."""

    weights: Array
    log_shares: Array
    log_totals: Array
    membership: Array
    log_likelihood: float = -np.inf
    converged: bool = False

    @classmethod
    def of(cls, weights: Array, clusters: list[Cluster], n_rows: int) -> Self:
        """Return a starting point."""
        log_shares, log_totals = map(np.array, zip(*clusters, strict=True))
        return cls(
            weights / weights.sum(), log_shares, log_totals, np.empty((len(weights), n_rows))
        )

    @property
    def arrays(self) -> tuple[Array, Array, Array, Array]:
        """What `em_step` moves."""
        return self.weights, self.log_shares, self.log_totals, self.membership

    @property
    def clusters(self) -> list[Cluster]:
        """Each type's parameters."""
        return list(map(Cluster, self.log_shares, self.log_totals, strict=True))


class Rows:
    """Some rows of a table, with the ways to fit types to them. Weights are by row."""

    def __init__(self, matrix: csr_array, prior: SharePrior) -> None:
        self.matrix, self.prior = matrix, prior
        self.terms: Terms = collect_terms(matrix)
        self.n_rows, self.n_categories = matrix.shape
        self.law = Gammas.of_prior(prior, self.n_categories)

    def take(self, positions: Array) -> Self:
        """Return some of the rows."""
        return type(self)(self.matrix[positions], self.prior)

    def mode(self, weights: Array, steps: int = 30) -> Cluster:
        """Return about the best single type for the weighted rows."""
        log_shares, own = np.empty(self.n_categories), term_weights(self.terms, weights)
        return Cluster(log_shares, find_mode(self.terms, own, self.prior, steps, log_shares))

    def approximate(self, weights: Array, mode: Cluster) -> Gammas:
        """Return the law with this mode and the posterior's curvature there."""
        bends, own = np.empty(self.n_categories), term_weights(self.terms, weights)
        curvature = log_likelihood_and_bends(self.terms, own, *mode, bends)[1]
        shapes, shape = bends + self.prior.alpha, self.prior.shape + max(curvature, 0.0)
        return Gammas(
            shapes, np.log(shapes) - mode.log_shares, shape, shape / np.exp(mode.log_total)
        )

    def log_joint(self, weights: Array, cluster: Cluster) -> float:
        """Return log p(type) + log p(weighted rows | type), without multinomial coefficients."""
        bends, own = np.empty(self.n_categories), term_weights(self.terms, weights)
        value = log_likelihood_and_bends(self.terms, own, *cluster, bends)[0]
        return self.law.log_density(cluster) + value

    def log_posterior(self, types: Types) -> float:
        """Return what EM maximises: the log likelihood plus each type's log prior."""
        return types.log_likelihood + sum(map(self.law.log_density, types.clusters))

    def log_evidence(self, types: Types, log_partition_prior: Callable[[Array], float]) -> float:
        """Return a Laplace-type estimate of the log marginal likelihood, around this fit."""
        sizes = np.bincount(types.membership.argmax(axis=0))
        sizes = sizes[sizes > 0]
        seating = log_partition_prior(sizes) - sizes @ np.log(sizes / self.n_rows)
        peaks = sum(
            self.approximate(weights, cluster).log_density(cluster)
            for weights, cluster in zip(types.membership, types.clusters, strict=True)
        )
        return self.log_posterior(types) - peaks + seating

    def settle(self, types: Types, steps: int, tolerance: float, tick: Tick | None = None) -> Types:
        """Run EM until the log likelihood has twice changed by less than ``tolerance``."""
        fit, calm = -np.inf, 0
        for _ in range(max(steps, 1)):
            earlier, fit = fit, em_step(self.terms, self.prior, 1.0, *types.arrays)
            calm = calm + 1 if abs(fit - earlier) < tolerance + 1e-11 * abs(fit) else 0
            if calm == 2 or (tick is not None and tick()):
                break
        return Types(*types.arrays, fit, calm == 2)

    def bisect(self, anchors: Array, steps: int) -> Types:
        """Fit two types, each starting halfway between all the rows and one anchor row."""
        halves = []
        for anchor in anchors:
            weights = np.full(self.n_rows, 0.5)
            weights[anchor] += self.n_rows / 4
            halves.append(self.mode(weights, steps=3))
        return self.settle(Types.of(np.ones(2), halves, self.n_rows), steps, ROUGH)


def _split_best(rows: Rows, types: Types, rng: np.random.Generator) -> Types | None:
    """Return the fit after the most promising split, or None if no type has two rows."""
    labels, best, most = types.membership.argmax(axis=0), None, -np.inf
    for k, cluster in enumerate(types.clusters):
        if len(members := np.flatnonzero(labels == k)) < 2:
            continue
        own = rows.take(members)
        before = own.log_joint(np.ones(len(members)), cluster) + own.terms.log_coefficient.sum()
        for _ in range(2):
            halves = own.bisect(rng.choice(len(members), 2, replace=False), steps=15)
            if (gain := own.log_posterior(halves) - before) > most:
                best, most = (k, halves), gain
    if best is None:
        return None
    k, halves = best
    weights = np.append(np.delete(types.weights, k), types.weights[k] * halves.weights)
    clusters = [*types.clusters[:k], *types.clusters[k + 1 :], *halves.clusters]
    return rows.settle(Types.of(weights, clusters, rows.n_rows), 100, ROUGH)


def _replace_one(rows: Rows, types: Types, k: int, rng: np.random.Generator) -> Types:
    """Drop type k and split another, if that gives a better fit."""
    clusters = [*types.clusters[:k], *types.clusters[k + 1 :]]
    fewer = rows.settle(Types.of(np.delete(types.weights, k), clusters, rows.n_rows), 10, ROUGH)
    return max(types, _split_best(rows, fewer, rng) or types, key=rows.log_posterior)


def _anneal(rows: Rows, types: Types) -> Types:
    """Blur the memberships and sharpen them again, if that gives a better fit.

    It frees rows that hold themselves in a type through rare categories that they alone bring.
    """
    warm = Types.of(types.weights, types.clusters, rows.n_rows)
    for sharpness in np.geomspace(0.2, 1, 50):
        em_step(rows.terms, rows.prior, sharpness, *warm.arrays)
    return max(types, rows.settle(warm, 100, ROUGH), key=rows.log_posterior)


def search(
    rows: Rows, most: int, worth: Callable[[Types], float], rng: np.random.Generator, tick: Tick
) -> Types:
    """Return a rough fit with up to ``most`` types, of the greatest ``worth`` that was found.

    Types are added until two in a row bring nothing. Then each of the smallest is offered a place
    elsewhere, since a split that was best early on need not be in the end.
    """
    whole = Types.of(np.ones(1), [rows.mode(np.ones(rows.n_rows))], rows.n_rows)
    best = types = rows.settle(whole, 100, ROUGH)
    while len(types.weights) < min(most, rows.n_rows, len(best.weights) + 2) and not tick(0):
        if (grown := _split_best(rows, types, rng)) is None:
            break
        types = grown
        # A type that holds no rows costs next to nothing, so a tie must not count as a gain.
        if worth(types) > worth(best) + 1 / 2:
            best = types
    if (count := len(best.weights)) == 1:
        return best
    best = _anneal(rows, best)
    for rank in range(min(count, 8)):
        if not tick(0):
            best = _replace_one(rows, best, int(np.argsort(best.weights)[rank]), rng)
    return _anneal(rows, best)
