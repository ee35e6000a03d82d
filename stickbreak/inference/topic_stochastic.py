"""CVB0 in bounded memory: a part of the corpus at a time, with no γ kept between visits.

Each round sends the topics to wherever the documents are, fits one part of them afresh, and gets
back only sufficient statistics. So one procedure serves a corpus in memory, on disk or on Dask's
workers, and a round that is lost can be run again.

The topics of a round are the counts of the three parts before it, scaled up to the whole corpus.
They never include the part's own tokens, which is how this form leaves a token out without
knowing its last γ. Parts start small, which moves quickly, and grow to a quarter of the corpus.
"""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from stickbreak.data.stream import StreamedCorpus
from stickbreak.data.stream_shards import BUCKETS, Job, Piece, pack, sum_over
from stickbreak.inference.chains import Tick
from stickbreak.inference.kernels.fixed_point import TOKEN, add_cells_exactly
from stickbreak.inference.kernels.topic_cvb0 import Expected, fold_documents, update_documents
from stickbreak.inference.kernels.topic_dense import Priors
from stickbreak.inference.topic_approximation import (
    Approximation,
    Problem,
    alpha_gradients,
    log_normaliser,
    log_predictive,
)
from stickbreak.inference.topic_fold_in import as_cells, blocks
from stickbreak.processes.compiled import Array
from stickbreak.processes.lanes import aligned_zeros, padded, widened
from stickbreak.processes.priors import Gamma

#: Parts grow until there are this many. A round's topics come from one fewer.
_FEWEST_PARTS = 4
#: A visit fits each document for this many steps, or until its shares move by less than this.
_DOCUMENT_STEPS, _DOCUMENT_TOLERANCE = 20, 3e-3
#: Large priors keep the topics from parting, so α and η are at most this for so many rounds.
_FIRST_PRIOR, _PARTING = 0.02, 48
#: Gains in a pass, in nats a token, below which parts grow, and below which the fit has converged.
_GROWTH_TOLERANCE, _TOLERANCE = 2e-2, 1e-3
#: Steps that η takes after each pass.
_ETA_STEPS = 4


@dataclass(frozen=True)
class Statistics:
    """What some documents contribute to a round. Those of other documents add to them."""

    #: n_wk in units of 1 / `TOKEN`, so that its sum is the same however the work was shared out.
    word_topic: Array
    alpha_gradients: Array
    log_likelihood: float
    n_tokens: int
    #: Positions in the corpus with their n_dk, and only in the last pass.
    documents: list[tuple[Array, Array]]

    def __add__(self, other: Statistics) -> Statistics:
        return Statistics(*(mine + vars(other)[name] for name, mine in vars(self).items()))


def statistics(
    topics: Array, alpha: Array, keep_documents: bool, pieces: Iterable[Piece]
) -> Statistics:
    """Fit documents under fixed ``topics`` (word, topic), and count what they add."""
    (n_words, n_topics), width = topics.shape, padded(len(alpha))
    phi, wide_alpha = widened(topics, width), widened(alpha, width)
    # With no counts and φ as the prior, an update is one more step of the fold that gives its sums.
    no_counts = aligned_zeros(phi.shape), np.zeros_like(wide_alpha)
    fixed = Priors(wide_alpha, phi, np.arange(n_words, dtype=np.uint32), np.ones_like(wide_alpha))
    word_topic, gradients = np.zeros(topics.shape, np.int64), np.zeros(n_topics + 1)
    log_likelihood, n_tokens, documents = 0.0, 0, []
    for rows, matrix in pieces:
        cells, counts = as_cells(matrix), aligned_zeros((len(rows), width))
        for first, end, gamma in blocks(cells, width):
            limits = _DOCUMENT_STEPS, _DOCUMENT_TOLERANCE
            fold_documents(cells, first, end, phi, wide_alpha, gamma, counts, *limits)
            expected = Expected(counts, *no_counts)
            sums = update_documents(cells, first, end, gamma, expected, fixed, False, 1.0)
            add_cells_exactly(cells, first, end, gamma, word_topic)
            log_likelihood += log_predictive(sums, matrix.data[slice(*cells.starts[[first, end]])])
        lengths = matrix.sum(axis=1)
        gradients += alpha_gradients(counts, lengths, alpha)
        log_likelihood -= log_normaliser(lengths, alpha)
        n_tokens += int(lengths.sum())
        if keep_documents:
            documents.append((rows, np.ascontiguousarray(counts[:, :n_topics])))
    return Statistics(word_topic, gradients, log_likelihood, n_tokens, documents)


class _Ascent:
    """A fit in progress, with the counts of the parts that it visited last."""

    def __init__(self, problem: Problem, rng: np.random.Generator, cores: int) -> None:
        self.model, corpus = problem.model, problem.corpus
        self.n_tokens, self.rounds = max(int(problem.lengths.sum()), 1), 0
        self.sum_over: Callable[..., Statistics] = (
            partial(corpus.sum_over, cores=cores)
            if isinstance(corpus, StreamedCorpus)
            else partial(sum_over, shards=[pack(corpus.matrix)], cores=cores)
        )
        self.recent: deque[tuple[Array, int]] = deque(maxlen=_FEWEST_PARTS - 1)
        self.fit = fit = Approximation.blank(problem)
        # Documents forget their topics between visits, so topics that start alike never part.
        shares = fit.first_topics(rng)[:, : len(fit.alpha)]
        shares = shares * rng.standard_gamma(2, shares.shape, np.float32)
        self.counts = shares * (corpus.word_counts / shares.sum(axis=1)).astype(np.float32)[:, None]

    def _job(self, last: bool) -> Job[Statistics]:
        """Return the work of a round, which holds all that has to travel."""
        fit, most = self.fit, np.inf if self.parted or last else _FIRST_PRIOR
        priors = fit.word_prior.priors(fit.alpha, min(fit.eta, most), np.float32)
        topics = self.counts + priors.eta[priors.eta_row]
        topics /= topics.sum(axis=0)
        return partial(statistics, topics, np.minimum(fit.alpha, most), last)

    def _round(self, part: range, last: bool) -> tuple[Array, float]:
        """Visit a part, and return its n_wk and its log likelihood."""
        fit, learning = self.fit, self.parted and not last
        found = self.sum_over(self._job(last), part=part)
        for rows, counts in found.documents:
            fit.document_topic[rows, : len(fit.alpha)] = counts
        word_topic = np.multiply(found.word_topic, 1 / TOKEN, dtype=np.float32, casting="unsafe")
        self.rounds += 1
        self.recent.append((word_topic, found.n_tokens))
        if tokens := sum(n_tokens for _, n_tokens in self.recent):
            self.counts = sum(table for table, _ in self.recent) * np.float32(
                self.n_tokens / tokens
            )
        if found.n_tokens and learning and isinstance(self.model.alpha, Gamma):
            # Single precision hides the order in which the documents' terms were added.
            gradients = found.alpha_gradients.astype(np.float32).astype(float)
            fit.learn_alpha(self.model, gradients * (self.n_tokens / found.n_tokens))
        return word_topic, found.log_likelihood

    @property
    def parted(self) -> bool:
        """Whether the topics have had time to part, so that α and η may move."""
        return self.rounds >= _PARTING

    def make_pass(self, n_parts: int, tick: Tick | None) -> None:
        """Visit every part, unless told to stop. The last pass has no ``tick``, and keeps n_dk."""
        fit, size = self.fit, BUCKETS // n_parts
        whole, log_likelihood = np.zeros_like(self.counts), 0.0
        for start in range(0, BUCKETS, size):
            word_topic, term = self._round(range(start, start + size), last=tick is None)
            whole += word_topic
            log_likelihood += term
            if tick and tick(0):
                return
        fit.word_topic[:, : len(fit.alpha)] = whole
        fit.objective.append(float(np.float32(log_likelihood / self.n_tokens)))
        if tick and self.parted and isinstance(self.model.eta, Gamma):
            for _ in range(_ETA_STEPS):
                fit.learn_eta(self.model.eta, fit.word_topic)


def _first_parts(problem: Problem) -> int:
    """Return as many parts as leave each with 2 tokens for a word and 2 documents for a topic."""
    most = min(
        problem.lengths.sum() / (2 * len(problem.corpus.vocabulary)),
        len(problem.lengths) / max(2 * problem.model.n_topics, 32),
    )
    return 2 ** int(np.log2(np.clip(most, _FEWEST_PARTS, BUCKETS)))


def optimise_in_parts(
    problem: Problem,
    passes: int,
    slack: float,
    rng: np.random.Generator,
    tick: Tick,
    cores: int = 1,
) -> Approximation:
    """Make at most ``passes`` passes, and then one more that keeps each document's counts.

    The result is the same wherever the corpus is, however it is cut up, and for any ``cores``.
    """
    ascent, n_parts = _Ascent(problem, rng, cores), _first_parts(problem)
    fit, gains = ascent.fit, [np.inf]
    for _ in range(passes):
        parted = ascent.parted
        ascent.make_pass(n_parts, tick)
        if tick():
            break
        if not parted:
            continue
        gains.append(abs(fit.objective[-1] - fit.objective[-2]))
        if n_parts > _FEWEST_PARTS:
            n_parts //= 2 if gains[-1] < slack * _GROWTH_TOLERANCE else 1
        elif max(gains[-2:]) < slack * _TOLERANCE:
            fit.converged = True
            break
    ascent.make_pass(_FEWEST_PARTS, None)
    return fit
