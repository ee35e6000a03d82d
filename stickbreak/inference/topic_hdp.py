"""Direct-assignment Gibbs sampling for the HDP (Teh, Jordan, Beal & Blei 2006, section 5.3).

Given the corpus's weights β the HDP is LDA with α_k = α β_k, so it uses LDA's dense sweep. Slot
``OTHER`` holds the weight of all the topics that have no token, and a token that draws it breaks
a new topic off. Nothing is truncated: the rows grow when their free slots run short.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from stickbreak.data.corpus import Corpus
from stickbreak.inference.chains import Tick
from stickbreak.inference.kernels.topic_dense import BATCH, OTHER, Tables, sweep_dense
from stickbreak.inference.kernels.topic_updates import draw_tables
from stickbreak.inference.mcmc import Block
from stickbreak.inference.runner import Draws, Settings
from stickbreak.inference.topic_approximation import Approximation
from stickbreak.inference.topic_gibbs import Means, TopicSampler, TopicState, update
from stickbreak.limits import require_memory
from stickbreak.models.lda import LDA
from stickbreak.models.topic import typical
from stickbreak.processes.compiled import Array
from stickbreak.processes.lanes import padded, widened
from stickbreak.processes.priors import Gamma

#: What twice as many topics must gain at the start, in nats a token.
_WORTH_DOUBLING = 0.05
#: Tuning puts the topics in order of size this often, so that sweeps skip the free slots.
_TIDY_EVERY = 50


class HDPSampler(TopicSampler):
    """The HDP's sampler. ``n_topics`` is the most that a chain starts with."""

    def __init__(self, model: Any, corpus: Corpus, settings: Settings) -> None:
        # The search for a start gets about as long as the tuning.
        n_topics = int(np.clip(min(np.sqrt(corpus.lengths.sum()) / 2, 3 * settings.tune), 2, 256))
        super().__init__(model, corpus, settings, n_topics, sparse=False)
        self.bytes_per_draw *= 1.5

    def _finite_start(self, rng: np.random.Generator, tick: Tick) -> Approximation:
        """Return a variational fit of LDA with as many topics as pay their way.

        Gibbs sampling takes thousands of sweeps to open a large topic or to merge two copies of
        one. So the number of topics doubles until that no longer pays, and is then bisected.
        """

        def finite(n_topics: int) -> Approximation:
            model = LDA(n_topics, Gamma(1 / n_topics, 0.25), self.model.eta)
            return self.approximate(model, 1 + (self.tune >= 200), rng, tick)

        def worth(fit: Approximation) -> float:
            return fit.objective[-1] - _WORTH_DOUBLING * np.log2(len(fit.alpha))

        too_few, best = 0, finite(min(4, self.n_topics))
        while (size := len(best.alpha)) < self.n_topics and not tick(0):
            if worth(larger := finite(min(2 * size, self.n_topics))) <= worth(best):
                break
            too_few, best = size, larger
        else:
            return best
        while (middle := (too_few + len(best.alpha)) // 2) > too_few and not tick(0):
            if worth(smaller := finite(middle)) > worth(best):
                best = smaller
            else:
                too_few = middle
        return best

    def start(self, rng: np.random.Generator, tick: Tick) -> TopicState:
        start = self._finite_start(rng, tick)
        topics, width = self.first_topics(start, rng), padded(len(start.alpha) + 1 + BATCH)
        alpha = widened(np.append(0, start.alpha), width, np.float64)
        state = self.new_state(
            topics + np.uint32(1),
            alpha,
            alpha=start.alpha.sum() if isinstance(self.model.alpha, Gamma) else self.model.alpha,
            gamma=typical(self.model.gamma),
            eta=start.eta,
        )
        self._update_weights(state, rng)
        return state

    def sweep(self, state: TopicState, rng: np.random.Generator, index: int) -> TopicState:
        if index < self.tune and (self.tune - 1 - index) % _TIDY_EVERY == 0:
            tables, alpha = state.tables, state.priors.alpha
            order = np.append(OTHER, 1 + np.argsort(-alpha[1:], kind="stable"))
            tables.topics[:] = np.argsort(order)[tables.topics]
            for array in (alpha, *tables[1:]):
                array[:] = array[..., order]
        return super().sweep(state, rng, index)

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
        return max(int(weights.nonzero()[0][-1]) + 1, 2)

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

    def run(self, settings: Settings) -> Draws:
        """Sample, and give the kept draws every slot that a draw between them used."""
        draws = super().run(settings)
        values = dict(draws.values)
        if missing := draws.extras["alpha_mean"].shape[1] - values["weights"].shape[2]:
            for name, axis in (("theta", 3), ("phi", 2), ("weights", 2)):
                margins = [(0, missing * (i == axis)) for i in range(values[name].ndim)]
                values[name] = np.pad(values[name], margins)
        return replace(draws, values=values)
