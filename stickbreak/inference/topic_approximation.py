"""What both forms of LDA's variational fit share: problem, answer and the priors' update."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import digamma

from stickbreak.inference.kernels.topic_cvb0 import prior_gradient
from stickbreak.inference.kernels.topic_dense import Priors
from stickbreak.inference.topic_priors import WordPrior, pseudo_counts
from stickbreak.models.lda import LDA
from stickbreak.models.topic import LEAST, MOST, typical
from stickbreak.processes.compiled import Array
from stickbreak.processes.lanes import aligned_zeros, padded, widened
from stickbreak.processes.priors import Gamma


class Problem(NamedTuple):
    """A resolved model with its corpus."""

    model: LDA
    corpus: Any
    word_prior: WordPrior
    lengths: Array

    @classmethod
    def of(cls, model: LDA, corpus: Any) -> Self:
        """Return the problem of fitting ``model`` to ``corpus``."""
        return cls(model, corpus, WordPrior.of(model, corpus.vocabulary), corpus.lengths)


def _log_rising_gradient(pseudo_count: Any, counts: Array) -> float:
    return (digamma(counts + pseudo_count) - digamma(pseudo_count)).sum()


def alpha_gradients(document_topic: Array, lengths: Array, alpha: Array) -> Array:
    """Return the sums over documents that update α: one for each topic, and one for the total."""
    rows = np.zeros(len(lengths), np.uint32)
    gains = prior_gradient(document_topic, alpha[None], rows)
    return np.append(gains, _log_rising_gradient(alpha.sum(), lengths))


def log_predictive(sums: Array, counts: Array) -> float:
    """Return Σ log over tokens of the cells' sums of weights."""
    return float((np.log(sums) * counts.astype(np.float32)).sum(dtype=float))


def log_normaliser(lengths: Array, alpha: Array) -> float:
    """Return what to take from `log_predictive` to get a leave-one-out log likelihood."""
    return float((lengths * np.log(np.maximum(lengths - 1, 0) + alpha.sum())).sum())


@dataclass
class Approximation:
    """Expected counts in padded rows, with point estimates of α and η.

    ``objective`` is the leave-one-out log likelihood per token, at each check.
    """

    word_prior: WordPrior
    alpha: Array
    eta: float
    document_topic: Array
    word_topic: Array
    objective: list[float] = field(default_factory=list)
    converged: bool = False
    #: Passes over the corpus, where not every one is checked.
    passes: int = 0

    @classmethod
    def blank(cls, problem: Problem) -> Self:
        """Return no counts, and learned priors small enough beside them to let the topics part."""
        model, width = problem.model, padded(problem.model.n_topics)
        per_cell = problem.lengths.sum() / (model.n_topics * len(problem.word_prior.rows))
        alpha, eta = (
            min(x.mean, 0.1, most) if isinstance(x, Gamma) else typical(x)
            for x, most in ((model.alpha, 2 / model.n_topics), (model.eta, 1e-3 + per_cell / 10))
        )
        tables = (
            aligned_zeros((len(rows), width)) for rows in (problem.lengths, problem.word_prior.rows)
        )
        return cls(
            problem.word_prior, np.full(model.n_topics, alpha), eta, next(tables), next(tables)
        )

    def first_topics(self, rng: np.random.Generator) -> Array:
        """Return word weights that barely differ between topics, but for seed words.

        From there the topics part along the corpus's strongest differences first, and reach a
        good optimum far more often than from a bolder guess.
        """
        weights = rng.gamma(100, size=(len(self.word_topic), len(self.alpha)))
        seeded = self.word_prior.added[1:] > 0
        weights[self.word_prior.words, : seeded.shape[1]] *= 1 + 100 * seeded
        return widened(weights, self.word_topic.shape[1])

    def priors(self) -> Priors:
        """Return the priors in single precision."""
        alpha = widened(self.alpha, self.word_topic.shape[1])
        return self.word_prior.priors(alpha, self.eta, np.float32)

    def pseudo_counts(self) -> tuple[Array, Array]:
        """Return the Dirichlet parameters of θ (document, topic) and φ (topic, word)."""
        np.maximum(self.word_topic, 0, out=self.word_topic)
        return pseudo_counts(self.document_topic, self.word_topic, self.priors(), len(self.alpha))

    def learn_alpha(self, model: LDA, gradients: Array) -> None:
        """Take one fixed-point step (Minka 2000): the Gibbs update of α, with means for draws."""
        prior, evenness = model.alpha_prior
        tables = self.alpha * gradients[:-1]
        total = (prior.shape + tables.sum()) / (prior.rate + gradients[-1])
        shares = (evenness + tables) / (evenness + tables).sum()
        self.alpha = np.clip(total * shares, LEAST, MOST)

    def learn_eta(self, prior: Gamma, word_topic: Array) -> None:
        """Take one fixed-point step for η, given expected counts of the whole corpus."""
        n_words, n_topics = len(word_topic), len(self.alpha)
        priors = self.word_prior.priors(np.zeros(n_topics), self.eta)
        gain = prior_gradient(word_topic, priors.eta, priors.eta_row).sum()
        totals = np.maximum(word_topic.sum(axis=0)[:n_topics], 0)
        loss = n_words * _log_rising_gradient(priors.eta_totals, totals)
        self.eta = float(
            np.clip((prior.shape + self.eta * gain) / (prior.rate + loss), LEAST, MOST)
        )
