"""LDA with θ and φ integrated out, as plain functions of its two count tables."""

import numpy as np
from numpy.typing import ArrayLike

from stickbreak.processes.compiled import Array
from stickbreak.processes.dirichlet import dirichlet_multinomial_log_pmf


def log_joint(
    document_topic: ArrayLike, topic_word: ArrayLike, alpha: ArrayLike, eta: ArrayLike
) -> float:
    """Return log p(words, topics) for one assignment of every token to a topic.

    Each document's topics and each topic's words are a Dirichlet-multinomial sequence.

    Parameters
    ----------
    document_topic, topic_word
        The assignment's counts, shaped (document, topic) and (topic, word).
    alpha, eta
        The pseudo-count of each topic and of each word: numbers, or arrays that broadcast.
    """
    total = 0.0
    for table, prior in ((document_topic, alpha), (topic_word, eta)):
        counts = np.asarray(table)
        pseudo_counts = np.broadcast_to(prior, counts.shape)
        total += dirichlet_multinomial_log_pmf(counts, pseudo_counts, coefficient=False).sum()
    return float(total)


def token_conditional(
    document_counts: ArrayLike,
    word_counts: ArrayLike,
    topic_totals: ArrayLike,
    alpha: ArrayLike,
    eta: float,
    n_words: int,
) -> Array:
    """Return the probability of each topic for one token, given the topics of all the others.

        p(k) ∝ (n_dk + α_k) (n_wk + η) / (n_k + V η)

    Parameters
    ----------
    document_counts, word_counts, topic_totals
        For each topic, its tokens in this document, of this word, and in all. The token itself
        is left out.
    """
    in_document = np.add(document_counts, alpha)
    weights = in_document * np.add(word_counts, eta) / np.add(topic_totals, n_words * eta)
    return weights / weights.sum()
