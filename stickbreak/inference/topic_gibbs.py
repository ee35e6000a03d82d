"""Collapsed Gibbs sampling for LDA, and what the HDP's sampler shares with it."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from stickbreak.data.corpus import Corpus
from stickbreak.inference.chains import Tick
from stickbreak.inference.kernels import topic_dense, topic_sparse, topic_updates
from stickbreak.inference.kernels.topic_dense import LEAST_WEIGHT, Priors, Tables, Tokens
from stickbreak.inference.kernels.topic_sparse import WordLists
from stickbreak.inference.mcmc import Block, Sampler, sample
from stickbreak.inference.runner import Draws, Longer, Settings, doubled
from stickbreak.inference.stacking import stack
from stickbreak.inference.topic_approximation import Approximation, Problem
from stickbreak.inference.topic_priors import WordPrior, draw_rows, pseudo_counts
from stickbreak.inference.topic_variational import Effort, optimise
from stickbreak.limits import require_memory
from stickbreak.models.lda import LDA
from stickbreak.processes.compiled import Array, draw_log_dirichlet
from stickbreak.processes.concentration import log_terms, update_concentration
from stickbreak.processes.lanes import aligned_zeros, padded, widened
from stickbreak.processes.priors import Gamma

#: From this many topics on, the sparse sweep is the faster.
SPARSE_FROM = 200
#: Up to this many tokens, chains that mix slowly can afford to run until they pass the check.
FEW_TOKENS = 50_000
#: The dense sweep goes word by word within groups of this many documents, whose rows stay cached.
_GROUP = 2048
#: Enough of a variational fit to start a chain, of which several run at once.
_START = Effort(passes=150, slack=5.0, memory=3 * 2**26)


@dataclass
class Means:
    """Running means over a chain's draws, in padded rows. ``phi`` is words by topics."""

    theta: Array
    phi: Array
    alpha: Array
    tokens: Array
    n_draws: int = 0


@dataclass
class TopicState:
    """One chain: each token's topic with its counts, the priors, and the means so far."""

    tables: Tables
    priors: Priors
    means: Means
    #: ``eta``, the total ``alpha``, and the HDP's ``gamma``.
    concentrations: dict[str, float]
    lists: WordLists | None = None
    #: Fixes the draw of θ and φ at this sweep, so that keeping it or not changes nothing else.
    seed: int = 0


def by_document(matrix: sp.csr_array) -> Tokens:
    """Return the tokens document by document, with ``starts`` marking documents."""
    lengths = matrix.sum(axis=1)
    documents = np.arange(len(lengths), dtype=np.uint32).repeat(lengths)
    words = matrix.indices.astype(np.uint32).repeat(matrix.data)
    return Tokens(
        documents, words, np.cumulative_sum(lengths, dtype=np.int64, include_initial=True)
    )


def in_batches(matrix: sp.csr_array) -> Tokens:
    """Return the tokens in the dense sweep's batches."""
    cells, (n_documents, n_words) = matrix.tocoo(), matrix.shape
    order = np.argsort(cells.row // _GROUP * np.int64(n_words) + cells.col, kind="stable")
    documents, words = (
        axis[order].astype(np.uint32).repeat(cells.data[order]) for axis in cells.coords
    )
    dealt = topic_dense.deal_tokens(documents, words, n_documents, n_words)
    return dealt._replace(starts=dealt.starts.copy())


def updates_every(corpus: Corpus) -> int:
    """Return the sweeps between updates of the priors, which are a large part of a sweep's cost."""
    return 1 if corpus.lengths.sum() <= 300_000 else 2


def update(
    state: TopicState, name: str, prior: Gamma, terms: Array, rng: np.random.Generator
) -> None:
    """Update a learned concentration, given its likelihood as a table of terms."""
    now = float(state.concentrations[name])
    state.concentrations[name] = update_concentration(rng, now, terms, prior.shape, prior.rate)


class TopicSampler(Sampler[TopicState]):
    """A collapsed sampler that starts from a variational fit with ``n_topics`` topics."""

    def __init__(
        self, model: Any, corpus: Corpus, settings: Settings, n_topics: int, sparse: bool
    ) -> None:
        self.model, self.corpus, self.n_topics = model, corpus, n_topics
        self.tune, self.thin, self.period = settings.tune, settings.thin, updates_every(corpus)
        self.lengths = corpus.lengths.astype(np.int64)
        self.bytes_per_draw = 4.0 * n_topics * sum(corpus.matrix.shape)
        require_memory(
            (32 + 8 * settings.chains) * float(self.lengths.sum())
            + 6.0 * settings.chains * padded(n_topics) / n_topics * self.bytes_per_draw,
            f"Gibbs sampling with {n_topics:,} topics and {settings.chains} chains",
            "Use fewer topics or chains, a smaller vocabulary, or method='vi'.",
        )
        self.word_prior = WordPrior.of(model, corpus.vocabulary)
        lengths, frequency = np.unique(self.lengths, return_counts=True)
        self.length_terms = np.column_stack([-frequency, 1 + 0 * lengths, 0 * lengths, lengths])
        self.tokens = by_document(corpus.matrix) if sparse else in_batches(corpus.matrix)

    @abstractmethod
    def move(self, state: TopicState, rng: np.random.Generator, update_priors: bool) -> None:
        """Redraw every token's topic, and then the documents' prior."""

    @abstractmethod
    def phi_steps(self, state: TopicState) -> Array:
        """Return the weight of this draw in the running mean of each topic."""

    @abstractmethod
    def n_slots(self, weights: Array) -> int:
        """Return how many of a padded row's topics to report, given their prior weights."""

    def approximate(
        self, model: Any, tries: int, rng: np.random.Generator, tick: Tick
    ) -> Approximation:
        """Return a short variational fit of an LDA ``model``, the best of at most ``tries``."""
        problem, effort = Problem.of(model, self.corpus), _START._replace(tries=tries)
        return optimise(problem, effort, rng, lambda steps=0: tick(0))

    def first_topics(self, start: Approximation, rng: np.random.Generator) -> Array:
        """Return each token's topic, drawn from a variational fit."""
        theta, phi = start.pseudo_counts()
        phi = np.ascontiguousarray(phi.T / phi.sum(axis=1))
        return topic_updates.draw_topics(rng, self.tokens, theta, phi)

    def new_state(self, topics: Array, alpha: Array, /, **concentrations: float) -> TopicState:
        """Return the state in which the tokens have ``topics``, under a padded ``alpha``."""
        shapes = [(rows, len(alpha)) for rows in self.corpus.matrix.shape]
        counts = (aligned_zeros(shape, np.int32) for shape in (*shapes, alpha.shape))
        tables = Tables(topics, *counts)
        topic_dense.count_tokens(self.tokens, tables)
        means = Means(aligned_zeros(shapes[0]), aligned_zeros(shapes[1]), 0 * alpha, 0 * alpha)
        priors = self.word_prior.priors(alpha, concentrations["eta"])
        return TopicState(tables, priors, means, concentrations)

    def _word_terms(self, tables: Tables) -> Array:
        """Return p(words | topics, η) = Π_k Π_w η_wk^(n_wk) / (Σ_w η_wk)^(n_k), as terms."""
        word_topic, added = tables.word_topic, self.word_prior.added
        pooled = topic_updates.rising_terms(word_topic.ravel(), len(tables.topics))
        totals = np.zeros((len(tables.totals), 4))
        totals[:, :2], totals[:, 3] = (-1, len(word_topic)), tables.totals
        if not added.size:
            return np.concatenate([pooled, totals])
        totals[: added.shape[1], 2] = added.sum(axis=0)
        # A seed word's term replaces the one that was pooled with the rest.
        rows, topics = added.nonzero()
        counts, ones = word_topic[self.word_prior.words[rows - 1], topics], np.ones(len(rows))
        seeded = np.column_stack([ones, ones, added[rows, topics], counts])
        return np.concatenate([pooled, totals, seeded, seeded * (-1, 1, 0, 1)])

    def draw_alpha(
        self,
        state: TopicState,
        prior: Any,
        n_tables: float,
        shapes: Array,
        rng: np.random.Generator,
    ) -> Array:
        """Return new α_k = A β_k, once each document's tokens are seated at tables, m in all.

        The total A has the likelihood A^m / Π_d A^(N_d), and β ~ Dirichlet(``shapes``).
        """
        if isinstance(prior, Gamma):
            update(state, "alpha", prior, np.vstack([self.length_terms, [n_tables, 1, 0, 1]]), rng)
        log_shares = np.empty(len(shapes))
        draw_log_dirichlet(rng, shapes, log_shares)
        return np.maximum(state.concentrations["alpha"] * np.exp(log_shares), LEAST_WEIGHT)

    def sweep(self, state: TopicState, rng: np.random.Generator, index: int) -> TopicState:
        update_priors = (index + 1) % self.period == 0
        self.move(state, rng, update_priors)
        if update_priors and isinstance(self.model.eta, Gamma):
            update(state, "eta", self.model.eta, self._word_terms(state.tables), rng)
            state.priors = self.word_prior.priors(state.priors.alpha, state.concentrations["eta"])
        state.seed = int(rng.random() * 2**53)
        if index >= self.tune and (index + 1 - self.tune) % self.thin == 0:
            self._move_means(state)
        return state

    def _move_means(self, state: TopicState) -> None:
        means = state.means
        means.n_draws += 1
        step = 1 / means.n_draws
        means.alpha += step * (state.priors.alpha - means.alpha)
        means.tokens += step * (state.tables.totals - means.tokens)
        steps = self.phi_steps(state).astype(np.float32)
        topic_updates.move_means(
            state.tables, state.priors, self.lengths, means.theta, step, means.phi, steps
        )

    def record(self, state: TopicState) -> Block:
        concentrations = state.concentrations
        learned = {
            n: x for n, x in concentrations.items() if isinstance(getattr(self.model, n), Gamma)
        }
        fit = log_terms(concentrations["eta"], self._word_terms(state.tables))
        return {name: np.asarray(x) for name, x in (learned | {"log_likelihood": fit}).items()}

    def snapshot(self, state: TopicState) -> Block:
        tables, n_topics = state.tables, self.n_slots(state.priors.alpha)
        theta, phi = pseudo_counts(tables.document_topic, tables.word_topic, state.priors, n_topics)
        rng = np.random.default_rng(state.seed)
        return {"theta": draw_rows(rng, theta), "phi": draw_rows(rng, phi)}

    def run(self, settings: Settings) -> Draws:
        """Sample, and add each chain's means, and the traces at the kept draws."""
        if (earlier := settings.earlier) is not None:
            own = {name: x for name, x in earlier.values.items() if name not in earlier.traces}
            settings = replace(settings, earlier=replace(earlier, values=own))
        draws = sample(self, settings)
        kept = {name: trace[:, :: draws.stride] for name, trace in draws.traces.items()}
        means = [chain.state.means for chain in draws.chains]
        n_slots = max(self.n_slots(mean.alpha) for mean in means)
        extras = stack(
            [
                {
                    "theta_mean": mean.theta[:, :n_slots],
                    "phi_mean": mean.phi[:, :n_slots].T,
                    "alpha_mean": mean.alpha[:n_slots],
                    "topic_tokens": mean.tokens[:n_slots],
                }
                for mean in means
            ]
        )
        return replace(draws, values=draws.values | kept, extras=extras)


class LDASampler(TopicSampler):
    """LDA's sampler. ``sparse`` picks the sweep, by default the faster of the two."""

    def __init__(
        self, model: Any, corpus: Corpus, settings: Settings, sparse: bool | None = None
    ) -> None:
        if sparse is None:
            sparse = model.n_topics >= SPARSE_FROM and not model.seed_words
        self.sparse = sparse
        super().__init__(model, corpus, settings, model.n_topics, sparse)

    def start(self, rng: np.random.Generator, tick: Tick) -> TopicState:
        # A chain rarely leaves a poor mode, so the search gets about as long as the tuning.
        start = self.approximate(self.model, min(1 + self.tune // 64, 8), rng, tick)
        return self.state_of(self.first_topics(start, rng), start.alpha, start.eta)

    def state_of(self, topics: Array, alpha: Array, eta: float) -> TopicState:
        """Return the state in which ``self.tokens`` have ``topics``."""
        width = padded(self.n_topics)
        state = self.new_state(
            topics, widened(alpha, width, np.float64), alpha=alpha.sum(), eta=eta
        )
        if self.sparse:
            room = padded(np.minimum(self.corpus.word_counts, self.n_topics).astype(np.int64))
            listed, counts = (aligned_zeros((room.sum(),), np.int32) for _ in range(2))
            listed += width
            state.lists = WordLists(
                room.cumsum() - room, np.zeros(len(room), np.int32), listed, counts
            )
            topic_sparse.fill_lists(state.tables.word_topic, state.lists)
        return state

    def move(self, state: TopicState, rng: np.random.Generator, update_priors: bool) -> None:
        if state.lists is None:
            topic_dense.sweep_dense(rng, self.tokens, state.tables, state.priors, 0.0, 0)
        else:
            topic_sparse.sweep_sparse(rng, self.tokens, state.tables, state.priors, state.lists)
        if update_priors and isinstance(self.model.alpha, Gamma):
            alpha, (total, evenness) = state.priors.alpha[: self.n_topics], self.model.alpha_prior
            tables = topic_updates.draw_tables(rng, state.tables.document_topic, alpha)
            alpha[:] = self.draw_alpha(state, total, float(tables.sum()), evenness + tables, rng)

    def phi_steps(self, state: TopicState) -> Array:
        return np.full(len(state.priors.alpha), 1 / state.means.n_draws)

    def n_slots(self, weights: Array) -> int:
        return self.n_topics

    def record(self, state: TopicState) -> Block:
        learned = isinstance(self.model.alpha, Gamma)
        alpha = {"alpha": state.priors.alpha[: self.n_topics].copy()} if learned else {}
        return super().record(state) | alpha


def gibbs_defaults(model: Any, corpus: Corpus) -> dict[str, int]:
    """Return 1,500 sweeps for a small corpus, falling to 300 for a large one.

    A draw of θ and φ costs several sweeps, so only a small corpus makes one at every sweep.
    """
    steps = ((5_000, 500, 1000, 1), (FEW_TOKENS, 500, 250, 4), (300_000, 200, 200, 3))
    tokens = corpus.lengths.sum()
    tune, draws, thin = next((run for most, *run in steps if tokens <= most), (100, 100, 2))
    return {"draws": draws, "tune": tune, "thin": thin, "chains": 4}


def gibbs_longer(model: Any, corpus: Corpus) -> list[Longer]:
    """Return the runs to try while a default one fails. An HDP's topic count mixes slowly."""
    times = (2 if isinstance(model, LDA) else 3) if corpus.lengths.sum() <= FEW_TOKENS else 0
    return doubled(gibbs_defaults(model, corpus)["draws"], times)
