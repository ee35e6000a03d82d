"""CVB0 in bounded memory: a part of the corpus at a time, with no γ kept between visits.

Each step sends n_wk to wherever the documents are, fits a part of them afresh, and gets back only
their sufficient statistics. So one procedure serves a corpus in memory, on disk or on Dask
workers, and a step that is lost can simply be run again. The first pass takes many small steps.
Later ones take fewer and larger steps, which averages the noise away.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from stickbreak.data.stream import ShardedCorpus
from stickbreak.inference.chains import Tick
from stickbreak.inference.kernels import topic_cvb0
from stickbreak.inference.kernels.lanes import aligned_zeros
from stickbreak.inference.kernels.topic_cvb0 import Expected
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
from stickbreak.processes.priors import Gamma

#: The first pass has at most this many parts, each with at least this many documents.
_MOST_PARTS, _LEAST_DOCUMENTS = 64, 200
#: Halving stops at this many parts.
_FEWEST_PARTS = 4
#: The share of the way that a step moves n_wk towards what its part implies.
_RATE = 0.5
#: A visit fits each document for this many steps, or until its shares move by less than this.
_DOCUMENT_STEPS, _DOCUMENT_TOLERANCE = 10, 1e-2
#: Steps before α and η first move, and before the fit may be said to have converged.
_PARTING, _LEAST_STEPS = 15, 40
#: The gain in a pass, in nats a token, below which the fit has converged.
_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Statistics:
    """What some documents contribute to a step. Those of consecutive shards add up."""

    word_topic: Array
    alpha_gradients: Array
    log_likelihood: float
    n_tokens: int
    #: n_dk, shard by shard, and only from the last pass.
    document_topic: tuple[Array, ...]

    def __add__(self, other: Statistics) -> Statistics:
        return Statistics(*(mine + vars(other)[name] for name, mine in vars(self).items()))


def statistics(
    word_topic: Array, priors: Priors, keep_documents: bool, matrix: sp.csr_array
) -> Statistics:
    """Fit documents under the topics that ``word_topic`` implies, and count what they add."""
    cells, width, totals = as_cells(matrix), len(priors.alpha), word_topic.sum(axis=0)
    phi = (word_topic + priors.eta[priors.eta_row]) / (totals + priors.eta_totals)
    expected = Expected(aligned_zeros((matrix.shape[0], width)), word_topic, totals)
    added, log_likelihood = aligned_zeros(word_topic.shape), 0.0
    for first, end, gamma in blocks(cells, width):
        topic_cvb0.fold_documents(
            cells,
            first,
            end,
            phi,
            priors.alpha,
            gamma,
            expected.document_topic,
            _DOCUMENT_STEPS,
            _DOCUMENT_TOLERANCE,
        )
        sums = topic_cvb0.update_documents(cells, first, end, gamma, expected, priors, False)
        topic_cvb0.add_cells(cells, first, end, gamma, added)
        log_likelihood += log_predictive(
            sums, cells.counts[cells.starts[first] : cells.starts[end]]
        )
    lengths, alpha = matrix.sum(axis=1), priors.alpha[priors.alpha > 0].astype(float)
    return Statistics(
        added,
        alpha_gradients(expected.document_topic, lengths, alpha),
        log_likelihood - log_normaliser(lengths, alpha),
        int(lengths.sum()),
        (expected.document_topic,) if keep_documents else (),
    )


def _visit(
    corpus: Any, fit: Approximation, part: int, n_parts: int, last: bool = False
) -> Statistics:
    job = partial(statistics, fit.word_topic, fit.priors(), last)
    if isinstance(corpus, ShardedCorpus):
        return corpus.sum_over(job, part, n_parts)
    return job(corpus.matrix[part::n_parts])


def _one_pass(
    problem: Problem, fit: Approximation, parts: Array, learning: bool, tick: Tick
) -> Statistics | None:
    """Step through the parts, and return the sum of their statistics unless told to stop."""
    whole, rate = None, np.float32(_RATE if len(parts) > 1 else 1)
    for part in parts.tolist():
        found = _visit(problem.corpus, fit, part, len(parts))
        whole = found if whole is None else whole + found
        if found.n_tokens:
            scale = float(problem.lengths.sum() / found.n_tokens)
            fit.word_topic = fit.word_topic + rate * (scale * found.word_topic - fit.word_topic)
            if learning and isinstance(problem.model.alpha, Gamma):
                fit.learn_alpha(problem.model, scale * found.alpha_gradients)
        if tick(0):
            return None
    return whole


def optimise_in_parts(
    problem: Problem, passes: int, slack: float, rng: np.random.Generator, tick: Tick
) -> Approximation:
    """Make at most ``passes`` passes, and then one more that keeps each document's counts."""
    model, corpus, fit = problem.model, problem.corpus, Approximation.blank(problem)
    shares = fit.first_topics(rng)
    fit.word_topic[:] = shares * (corpus.word_counts / shares.sum(axis=1))[:, None]
    n_parts = int(np.clip(len(corpus) // _LEAST_DOCUMENTS, 1, _MOST_PARTS))
    parts, steps, n_tokens = rng.permutation(n_parts), 0, max(problem.lengths.sum(), 1)
    for done in range(1, passes + 1):
        whole = _one_pass(problem, fit, parts, steps >= _PARTING, tick)
        if whole is None:
            break
        steps += len(parts)
        if steps >= _PARTING and isinstance(model.eta, Gamma):
            for _ in range(min(len(parts), 4)):
                fit.learn_eta(model.eta, whole.word_topic)
        fit.objective.append(whole.log_likelihood / n_tokens)
        settled = done > 1 and abs(fit.objective[-1] - fit.objective[-2]) < slack * _TOLERANCE
        fit.converged = bool(settled and steps >= _LEAST_STEPS and len(parts) <= _FEWEST_PARTS)
        if tick() or fit.converged or done == passes:
            fit.word_topic = whole.word_topic
            break
        if len(parts) > _FEWEST_PARTS and steps >= _LEAST_STEPS:
            parts = rng.permutation(max(len(parts) // 2, _FEWEST_PARTS))
    last = _visit(corpus, fit, 0, 1, last=True)
    fit.word_topic, fit.document_topic = last.word_topic, np.concatenate(last.document_topic)
    fit.objective.append(last.log_likelihood / n_tokens)
    return fit
