"""LDA with θ and φ integrated out, as a plain function of its two count tables."""

import numpy as np
from numpy.typing import ArrayLike

from stickbreak.processes.compiled import Array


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
