"""How well topics predict held-out words, and how well their top words go together."""

import zlib

import numpy as np
import scipy.sparse as sp

from stickbreak.inference.topic_fold_in import fold_in, word_log_likelihood
from stickbreak.processes.compiled import Array

#: Documents scored at a time, which bounds the memory that their shares take.
_CHUNK = 20_000


def split_documents(matrix: sp.csr_array, seed: int) -> tuple[sp.csr_array, sp.csr_array]:
    """Return a random half of each document's tokens, and the rest, which gets any odd one.

    A document's split depends only on its own counts and the seed.
    """
    seen = matrix.copy()
    for start, end in zip(matrix.indptr[:-1], matrix.indptr[1:], strict=True):
        if start < end:
            words, counts = matrix.indices[start:end], matrix.data[start:end]
            rng = np.random.default_rng([seed, zlib.crc32(words), zlib.crc32(counts)])
            seen.data[start:end] = rng.multivariate_hypergeometric(counts, counts.sum() // 2)
    seen.eliminate_zeros()
    return seen, matrix - seen


def complete_documents(
    seen: sp.csr_array, held_out: sp.csr_array, phi: Array, alpha: Array, cores: int
) -> Array:
    """Return Σ_w n_dw log[mean over chains c of θ_cd · φ_cw] over each document's held-out words.

    Each chain's shares θ_cd come from the ``seen`` words alone. ``phi`` is (chain, topic, word)
    and ``alpha`` (chain, topic), with zero for a topic that a chain lacks.
    """
    live = (alpha > 0) & phi.any(axis=2)
    chains = [(topics[on], prior[on]) for topics, prior, on in zip(phi, alpha, live, strict=True)]
    all_topics, scores = phi[live], []
    for start in range(0, seen.shape[0], _CHUNK):
        rows = slice(start, start + _CHUNK)
        theta = np.hstack([fold_in(seen[rows], *chain, cores=cores) for chain in chains])
        scores.append(word_log_likelihood(held_out[rows], theta / len(chains), all_topics))
    return np.concatenate(scores)


def perplexity(log_probabilities: Array, tokens: Array) -> tuple[float, float]:
    """Return exp(−Σ log probability / Σ tokens) and its standard error over documents.

    The error is the delta method's for a ratio of sums, and NaN for a single document.
    """
    per_token = log_probabilities.sum() / tokens.sum()
    residuals = (log_probabilities - per_token * tokens)[tokens > 0]
    n = len(residuals)
    error = np.sqrt(n / (n - 1) * residuals @ residuals) / tokens.sum() if n > 1 else np.nan
    return float(np.exp(-per_token)), float(np.exp(-per_token) * error)


def npmi(matrix: sp.csr_array, top_words: Array) -> Array:
    """Return each topic's mean NPMI over the pairs of its ``top_words`` (topic, rank).

    NPMI is log[p(ab) / (p(a) p(b))] / −log p(ab), where p is a share of the documents that are
    not empty. A pair that is in no document scores −1, and one that is in all of them scores 1.
    """
    n_documents = max(np.count_nonzero(np.diff(matrix.indptr)), 1)
    needed, columns = np.unique(top_words, return_inverse=True)
    present = (matrix[:, needed] > 0).astype(np.int32).tocsc()
    first, second = np.triu_indices(top_words.shape[1], 1)
    scores = np.empty(len(top_words))
    for topic, words in enumerate(columns):
        shares = (present[:, words].T @ present[:, words]).toarray() / n_documents
        joint, alone = shares[first, second], shares.diagonal()
        pairs = np.where(joint > 0, 1.0, -1.0)
        some = (joint > 0) & (joint < 1)
        lift = joint[some] / (alone[first] * alone[second])[some]
        pairs[some] = np.log(lift) / -np.log(joint[some])
        scores[topic] = pairs.mean()
    return scores
