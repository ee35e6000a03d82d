"""Direct-assignment Gibbs sampling for the HDP (Teh, Jordan, Beal & Blei 2006, section 5.3).

Given the corpus's weights β the HDP is LDA with α_k = α β_k, so it uses LDA's dense sweep. Slot
``OTHER`` holds the weight of all the topics that have no token, and a token that draws it breaks
a new topic off. Nothing is truncated: the rows grow when their free slots run short.
"""

from typing import Any

import numpy as np

from stickbreak.data.corpus import Corpus
from stickbreak.inference.chains import Tick
from stickbreak.inference.kernels.lanes import padded, widened
from stickbreak.inference.kernels.topic_dense import BATCH, OTHER, Tables, sweep_dense
from stickbreak.inference.kernels.topic_updates import draw_tables
from stickbreak.inference.mcmc import Block
from stickbreak.inference.runner import Settings
from stickbreak.inference.topic_approximation import Problem
from stickbreak.inference.topic_gibbs import Means, TopicSampler, TopicState, update
from stickbreak.limits import require_memory
from stickbreak.models.lda import LDA
from stickbreak.models.topic import typical
from stickbreak.processes.compiled import Array
from stickbreak.processes.priors import Gamma


class HDPSampler(TopicSampler):
    """The HDP's sampler."""

    def __init__(self, model: Any, corpus: Corpus, settings: Settings) -> None:
        # Surplus topics empty far sooner than missing ones form, so the start has plenty.
        n_topics = int(np.clip(np.sqrt(corpus.lengths.sum()) / 8, 2, 127))
        super().__init__(model, corpus, settings, n_topics, sparse=False)

    def start(self, rng: np.random.Generator, tick: Tick) -> TopicState:
        finite = LDA(self.n_topics, eta=self.model.eta, pooling=0).resolve(self.corpus)
        start, topics = self.first_topics(Problem.of(finite, self.corpus), rng, tick)
        alpha = widened(np.append(0, start.alpha), padded(self.n_topics + 1 + BATCH), np.float64)
        state = self.new_state(
            topics + np.uint32(1),
            alpha,
            alpha=start.alpha.sum() if isinstance(self.model.alpha, Gamma) else self.model.alpha,
            gamma=typical(self.model.gamma),
            eta=start.eta,
        )
        self._update_weights(state, rng)
        return state

    def move(self, state: TopicState, rng: np.random.Generator, update_priors: bool) -> None:
        gamma, batch, n_batches = state.concentrations["gamma"], 0, len(self.tokens.starts) - 1
        while (
            batch := sweep_dense(rng, self.tokens, state.tables, state.priors, gamma, batch)
        ) < n_batches:
            self._add_slots(state)
        if update_priors:
            self._update_weights(state, rng)

    def _add_slots(self, state: TopicState) -> None:
        tables, means = state.tables, state.means
        width = padded(len(tables.totals) * 9 // 8 + BATCH // 2)
        require_memory(
            16.0 * width * sum(self.corpus.matrix.shape),
            f"An HDP that has grown to {width:,} topics",
            "Lower gamma, or raise eta.",
        )

        def grown(*arrays: Array) -> list[Array]:
            return [widened(array, width, array.dtype.type) for array in arrays]

        state.tables = Tables(tables.topics, *grown(*tables[1:]))
        theta, phi, alpha, tokens = grown(means.theta, means.phi, means.alpha, means.tokens)
        state.means = Means(theta, phi, alpha, tokens, means.n_draws)
        state.priors = self.word_prior.priors(
            grown(state.priors.alpha)[0], state.concentrations["eta"]
        )

    def _update_weights(self, state: TopicState, rng: np.random.Generator) -> None:
        """Seat the tokens at tables, m_k for topic k and m in all, and redraw γ, α and β.

        γ has the likelihood γ^K / γ^(m), and β ~ Dirichlet(γ, m_1, …, m_K) frees empty slots.
        """
        alpha = state.priors.alpha
        tables = draw_tables(rng, state.tables.document_topic, alpha)
        occupied, n_tables = tables.nonzero()[0], float(tables.sum())
        if isinstance(self.model.gamma, Gamma):
            terms = np.array([[len(occupied), 1, 0, 1], [-1, 1, 0, n_tables]])
            update(state, "gamma", self.model.gamma, terms, rng)
        shapes = np.append(state.concentrations["gamma"], tables[occupied])
        alpha[:] = 0
        alpha[np.append(OTHER, occupied)] = self.draw_alpha(
            state, self.model.alpha, n_tables, shapes, rng
        )

    def phi_steps(self, state: TopicState) -> Array:
        """Weigh a draw by the slot's share in it, since a slot may stand empty for a time."""
        so_far = state.means.alpha * state.means.n_draws
        return np.divide(state.priors.alpha, so_far, out=np.zeros_like(so_far), where=so_far > 0)

    def n_slots(self, weights: Array) -> int:
        return int(weights.nonzero()[0][-1]) + 1

    def record(self, state: TopicState) -> Block:
        return super().record(state) | {
            "n_topics": np.asarray(np.count_nonzero(state.tables.totals))
        }

    def snapshot(self, state: TopicState) -> Block:
        alpha = state.priors.alpha[: self.n_slots(state.priors.alpha)]
        drawn = super().snapshot(state)
        drawn["phi"][alpha == 0] = 0
        drawn["phi"][OTHER] = 1 / drawn["phi"].shape[1]
        return drawn | {"weights": alpha / alpha.sum()}
