"""Coordinate ascent on a mixture's variational bound, with birth, merge and delete moves.

The family is q(z) q(v) q(θ) on the stick-breaking model, with every row on the first K sticks, so
that fits with different K have comparable bounds (Hughes & Sudderth 2013). A move is kept only if
it raises the bound. α and a learned prior are set to their best values.
"""

import copy
from typing import Any, NamedTuple

import numpy as np

from stickbreak.components.operations import for_state
from stickbreak.inference.chains import Tick
from stickbreak.inference.kernels.mixture_vi import deal_in_two, merge_gains, reassign
from stickbreak.models.mixture import MAX_COMPONENTS, Mixture
from stickbreak.processes.compiled import Array
from stickbreak.processes.priors import Gamma

#: The search starts on at most this many rows, and takes in eight times as many at each stage.
FIRST_STAGE_ROWS = 4000
#: A split is first dealt on at most this many of its cluster's rows.
DEALT_ROWS = 400
#: Merges are tried, most overlap first, for pairs that hold about this many statistics in all.
MERGE_CELLS = 10**6
#: The gain in the bound, for each row, below which passes stop: in the search, and at the end.
ROUGH, FINE = 1e-3, 1e-5
#: The values of α that are tried, as multiples of its prior mean, 2% apart.
ALPHA_GRID = np.exp(np.arange(-12, 9, 0.02))


class Clusters(NamedTuple):
    """Each cluster's expected statistics, size and score, and each row's likeliest cluster."""

    stats: Array
    sizes: Array
    scores: Array
    labels: Array
    #: The entropy that merging clusters a < b would lose, if it was asked for.
    overlap: Array

    def take(self, kept: Array) -> Clusters:
        """Return some clusters, as the start of another pass."""
        return self._replace(
            stats=self.stats[kept], sizes=self.sizes[kept], scores=self.scores[kept]
        )


def most_clusters(model: Mixture) -> int:
    """Return the most clusters that a variational fit may have."""
    limit = model.process["n_components"] or getattr(model, "truncation", None)
    return min(limit or MAX_COMPONENTS, MAX_COMPONENTS)


def stick_shapes(model: Mixture, sizes: Array, alpha: Any) -> tuple[Array, Array]:
    """Return the Beta parameters of q(v_k): 1 − d + N_k, and α + k d + Σ_{j>k} N_j.

    Weights Dir(α/L) have α/L + N_k and d = −α/L, and their last stick takes all that is left.
    """
    limit = model.process["n_components"]
    discount = -alpha / limit if limit else model.process["discount"]
    own = -discount if limit else 1 - discount
    later = np.maximum(sizes.sum() - sizes.cumsum(), 0)
    breaks = np.arange(1, len(sizes) + (len(sizes) != limit))
    return own + sizes[: len(breaks)], alpha + breaks * discount + later[: len(breaks)]


def expected_log_weights(model: Mixture, sizes: Array, alpha: float) -> Array:
    """Return E log w_k = E log v_k + Σ_{j<k} E log(1 − v_j)."""
    from scipy.special import digamma

    broken, rest = stick_shapes(model, sizes, alpha)
    whole = digamma(broken + rest)
    logs = np.cumulative_sum(digamma(rest) - whole, include_initial=True)
    logs[:-1] += digamma(broken) - whole
    return logs[: len(sizes)]


def weights_term(model: Mixture, sizes: Array, alpha: Any) -> Any:
    """Return the bound's term for the weights and log α, with the largest cluster first.

    ``alpha`` is a number, or a column of numbers.
    """
    from scipy.special import betaln

    after = betaln(*stick_shapes(model, np.sort(sizes)[::-1], alpha))
    term = after - betaln(*stick_shapes(model, np.zeros(len(sizes)), alpha))
    prior = model.concentration
    log_prior = prior.shape * np.log(alpha) - prior.rate * alpha if isinstance(prior, Gamma) else 0
    return term.sum(axis=-1) + np.squeeze(log_prior)


class Ascent:
    """One run of the optimiser. ``bounds`` has the bound after each accepted move on all rows."""

    def __init__(
        self, model: Mixture, data: Any, rng: np.random.Generator, tick: Tick, max_passes: int
    ) -> None:
        self.model, self.rng, self.tick, self.passes_left = model, rng, tick, max_passes
        self.data, self.state = data, model.component.new_state(data, 32)
        self.n_rows, self.rows = len(data), np.arange(len(data))
        prior = model.concentration
        self.alpha = prior.mean if isinstance(prior, Gamma) else prior
        self.prior_term = 0.0
        self.bounds: list[float] = []

    def load(self, stats: Array) -> Any:
        """Put statistics in the state's first slots, keeping one more to spare."""
        if len(stats) >= len(self.state.stats):
            self.state = self.model.component.widen(self.state, 2 * len(stats))
        self.state.stats[: len(stats)] = stats
        return self.state

    def bound(self, clusters: Clusters) -> float:
        """Return the bound, up to a constant if anything is learned."""
        weights = weights_term(self.model, clusters.sizes, self.alpha)
        return float(clusters.scores.sum() + weights + self.prior_term)

    def _reassign(
        self, stats: Array, log_weights: Array, rows: Array, *, full: bool = False
    ) -> Clusters:
        """Make one pass. A full one also learns the prior and measures the overlaps."""
        state, k = self.load(stats), len(stats)
        labels, sizes, scores = np.empty(len(rows), np.int64), np.zeros(k), np.zeros(k)
        overlap = np.zeros((k, k) if full else (0, 0))
        self.prior_term = for_state(reassign, state)(
            state, rows, log_weights, full, labels, sizes, scores, overlap
        )
        return Clusters(state.stats[:k].copy(), sizes, scores, labels, overlap)

    def _one_cluster(self, rows: Array, stats: Array | None = None) -> Clusters:
        stats = np.zeros_like(self.state.stats[:1]) if stats is None else stats
        return self._reassign(stats, np.zeros(1), rows)

    def step(self, clusters: Clusters, *, full: bool = False) -> Clusters:
        """Order the clusters by size, drop the empty ones, and make a pass over the rows."""
        order = np.argsort(-clusters.sizes, kind="stable")
        clusters = clusters.take(order[clusters.sizes[order] > 1e-3])
        self.passes_left = 0 if self.tick() else self.passes_left - 1
        log_weights = expected_log_weights(self.model, clusters.sizes, self.alpha)
        return self._reassign(clusters.stats, log_weights, self.rows, full=full)

    def _settle(self, clusters: Clusters, most: int, gain: float, target: float) -> Clusters:
        """Make passes until each gains less than ``gain`` a row, or ``target`` is out of reach."""
        before = -np.inf
        for left in range(most, 0, -1):
            clusters = self.step(clusters)
            after = self.bound(clusters)
            settled = after > target and after - before < gain * len(self.rows)
            if settled or after + left * (after - before) < target or self.passes_left <= 0:
                break
            before = after
        return clusters

    def _learn(self, clusters: Clusters) -> Clusters:
        """Make a full pass, update α, and merge."""
        clusters = self.step(clusters, full=True)
        if isinstance(prior := self.model.concentration, Gamma):
            alphas = np.append(prior.mean * ALPHA_GRID[::5], self.alpha)
            self.alpha = alphas[weights_term(self.model, clusters.sizes, alphas[:, None]).argmax()]
        clusters = self._merge(clusters)
        if len(self.rows) == self.n_rows:
            self.bounds.append(self.bound(clusters))
        return clusters

    def _merge(self, clusters: Clusters) -> Clusters:
        """Merge disjoint pairs, best first, for as long as that raises the bound."""
        from scipy.special import gammaln

        stats, sizes, scores, labels, overlap = clusters
        pairs = np.argwhere(np.triu(np.ones(overlap.shape, bool), 1))
        most = max(4 * len(sizes), MERGE_CELLS // stats.shape[1])
        pairs = pairs[np.lexsort((self.rng.random(len(pairs)), -overlap[*pairs.T]))[:most]]
        gains, state = np.empty(len(pairs)), self.load(stats)
        for_state(merge_gains, state)(state, np.ascontiguousarray(pairs), len(stats), gains)
        gains -= overlap[tuple(pairs.T)]
        # The weights favour a merge by at most about this much, so other pairs need no trial.
        favour = gammaln(sizes[pairs].sum(axis=1) + 1) - gammaln(sizes[pairs] + 1).sum(axis=1)
        hopes = gains + favour + 2 * np.log1p(len(self.rows)) - np.log(min(self.alpha, 1))
        target, free = np.arange(len(sizes)), np.ones(len(sizes), bool)
        for index in np.argsort(-hopes)[: np.count_nonzero(hopes > 0)]:
            a, b = pairs[index]
            if not (free[a] and free[b]):
                continue
            merged = sizes.copy()
            merged[a], merged[b] = sizes[a] + sizes[b], 0
            old, new = (weights_term(self.model, s[s > 0], self.alpha) for s in (sizes, merged))
            if gains[index] + new > old:
                stats[a] += stats[b]
                scores[a] += scores[b] + gains[index]
                sizes, target[b], free[a], free[b] = merged, a, False, False
        kept = np.flatnonzero(sizes > 0)
        labels = np.searchsorted(kept, target)[labels]
        return Clusters(stats, sizes, scores, labels, overlap).take(kept)

    def _split(self, clusters: Clusters, k: int, rows: Array) -> tuple[float, Clusters]:
        """Fit two clusters to the rows of cluster k, and return them with their gain."""
        members = self.rng.choice(rows, min(len(rows), DEALT_ROWS), replace=False)
        sizes = for_state(deal_in_two, self.state)(self.state, self.rng, members).astype(float)
        stats = self.state.stats[:2].copy()
        others = np.delete(clusters.sizes, k)

        def value(parts: Clusters) -> float:
            weights = weights_term(self.model, np.append(others, parts.sizes), self.alpha)
            return parts.scores.sum() + weights

        whole, before = value(self._one_cluster(rows, clusters.stats[k : k + 1])), -np.inf
        for left in range(15, 0, -1):
            halves = self._reassign(stats, np.log(sizes), rows)
            stats, sizes, gain = halves.stats, halves.sizes, value(halves) - whole
            if sizes.min() < 0.5:
                return -np.inf, halves
            if gain > left * (gain - before) or gain + left * (gain - before) < 0:
                break
            before = gain
        return gain, halves

    def _give_birth(self, clusters: Clusters) -> Clusters | None:
        """Split every cluster that gains by it. If that fails as a whole, try the better splits."""
        room, splits = most_clusters(self.model) - len(clusters.sizes), []
        for k in range(len(clusters.sizes) if room else 0):
            rows = self.rows[clusters.labels == k]
            if len(rows) > 1 and not self.tick(0):
                splits.append((*self._split(clusters, k, rows), k))
        splits = sorted((s for s in splits if s[0] > 0), key=lambda s: -s[0])[:room]
        target = self.bound(clusters) + 0.01
        while splits and self.passes_left > 0:
            kept = np.delete(np.arange(len(clusters.sizes)), [k for *_, k in splits])
            parts = [clusters.take(kept), *(halves for _, halves, _ in splits)]
            trial = self._settle(_joined(parts), 6, 10 * ROUGH, target)
            if self.bound(trial) > target:
                return trial
            splits = splits[: len(splits) // 2]
        return None

    def _delete(self, clusters: Clusters) -> Clusters | None:
        """Hand the rows of one of the smallest clusters to the others, if that gains."""
        target, everyone = self.bound(clusters) + 0.01, np.arange(len(clusters.sizes))
        for k in np.argsort(clusters.sizes)[:-1][:3]:
            if self.passes_left > 0:
                trial = self._settle(clusters.take(np.delete(everyone, k)), 15, ROUGH, target)
                if self.bound(trial) > target:
                    return trial
        return None

    def _search(self, clusters: Clusters, patience: int) -> Clusters:
        """Make moves until ``patience`` rounds in a row have gained next to nothing."""
        clusters = self._learn(self._settle(clusters, 5, ROUGH, -np.inf))
        failures = 0
        while failures < patience and self.passes_left > 0:
            before = self.bound(clusters)
            moved = self._give_birth(clusters) or self._delete(clusters)
            clusters = self._learn(moved or clusters)
            gain = self.bound(clusters) - before
            failures = 0 if gain > max(ROUGH * len(self.rows), 0.1) else failures + 1
        return clusters

    def _scattered(self) -> Clusters:
        """Return clusters that each hold one random row."""
        count = min(1 + len(self.rows) // 10, most_clusters(self.model), 20)
        seeds = self.rng.choice(self.rows, (count, 1), replace=False)
        return _joined([self._one_cluster(seed) for seed in seeds])

    def run(self) -> Clusters:
        """Search on ever more rows, and then converge on them all.

        On few rows a first split may not pay although later ones would, so the first stage is
        searched both from one cluster and from many. It may take half the passes at most.
        """
        stages = [self.n_rows]
        while stages[0] > FIRST_STAGE_ROWS:
            stages.insert(0, stages[0] // 8)
        order = self.rng.permutation(self.n_rows)
        self.rows = np.sort(order[: stages[0]])
        reserved = self.passes_left // 2 if len(stages) > 1 else 0
        self.passes_left -= reserved
        rival = copy.copy(self)
        rival.state, rival.bounds = self.model.component.new_state(self.data, 32), []
        patience = 3 if len(stages) == 1 else 1
        clusters = self._search(self._one_cluster(self.rows), patience)
        rival.passes_left = self.passes_left
        scattered = rival._search(rival._scattered(), patience)
        self.passes_left = rival.passes_left
        if rival.bound(scattered) > self.bound(clusters):
            clusters = scattered
            vars(self).update(vars(rival))
        self.passes_left += reserved
        for size in stages[1:]:
            self.rows = np.sort(order[:size])
            clusters = self._search(clusters, 2)
        while self.passes_left > 0:
            before = self.bounds[-1]
            clusters = self._learn(clusters)
            if self.bounds[-1] - before < FINE * self.n_rows:
                break
        return clusters


def _joined(parts: list[Clusters]) -> Clusters:
    """Return the clusters of several sets together, as the start of a pass."""
    stats, sizes, scores = (np.concatenate([part[i] for part in parts]) for i in range(3))
    return parts[0]._replace(stats=stats, sizes=sizes, scores=scores)
