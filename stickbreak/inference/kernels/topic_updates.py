"""What a topic sampler does between sweeps: count for the priors' updates, and keep means."""

import numpy as np

from stickbreak.inference.kernels.topic_dense import Priors, Tables, Tokens, single
from stickbreak.processes.compiled import Array, kernel, pick
from stickbreak.processes.concentration import set_term
from stickbreak.processes.lanes import LANES, load, store

#: Cells with equal counts below this share one term of a likelihood.
_POOLED = 256


@kernel
def rising_terms(counts: Array, n_tokens: int) -> Array:
    """Return Π a^(n) over a vector of counts that sum to ``n_tokens``, as a table of terms."""
    terms, frequency = np.empty((_POOLED + n_tokens // _POOLED, 4)), np.zeros(_POOLED, np.int64)
    n_terms = 0
    for count in counts:
        if count >= _POOLED:
            set_term(terms, n_terms, 1.0, 1.0, 0.0, float(count))
            n_terms += 1
        else:
            frequency[np.uint32(count)] += 1
    for count in range(1, _POOLED):
        if frequency[count]:
            set_term(terms, n_terms, float(frequency[count]), 1.0, 0.0, float(count))
            n_terms += 1
    return terms[:n_terms]


@kernel
def draw_tables(rng: np.random.Generator, document_topic: Array, alpha: Array) -> Array:
    """Return each topic's tables in all documents: n_dk customers at a concentration of α_k.

    A customer joins the j already seated with probability j / (α_k + j). A uniform that passes
    that test, divided by the probability, is a new uniform for the next.
    """
    tables, uniform = np.zeros(len(alpha), np.int64), rng.random()
    for d in range(len(document_topic)):
        for k in range(len(alpha)):
            tables[k] += document_topic[d, k] > 0
            for seated in range(1, document_topic[d, k]):
                uniform *= 1 + alpha[k] / seated
                if uniform >= 1:
                    tables[k] += 1
                    uniform = rng.random()
    return tables


@kernel
def draw_topics(rng: np.random.Generator, tokens: Tokens, theta: Array, phi: Array) -> Array:
    """Draw each token's topic with probability ∝ θ_dk φ_wk."""
    topics, weights = np.empty(len(tokens.words), np.uint32), np.empty(theta.shape[1])
    for i in range(len(topics)):
        document, word = tokens.documents[i], tokens.words[i]
        for k in range(len(weights)):
            weights[k] = theta[document, k] * phi[word, k]
        topics[i] = pick(weights, len(weights), rng.random())
    return topics


@kernel
def move_means(
    tables: Tables,
    priors: Priors,
    lengths: Array,
    theta: Array,
    step: float,
    phi: Array,
    steps: Array,
) -> None:
    """Move θ's running mean a ``step`` towards E[θ | z], and each φ_k's by its own of ``steps``."""
    alpha, eta, eta_totals = single(priors.alpha), single(priors.eta), single(priors.eta_totals)
    total = 0.0
    for value in priors.alpha:
        total += value
    for d in range(len(theta)):
        scale = 1 / (lengths[d] + total)
        for k in range(0, len(alpha), LANES):
            mean = (load(tables.document_topic, (d, k)) + load(alpha, (k,))) * scale
            store(theta, (d, k), load(theta, (d, k)) + (mean - load(theta, (d, k))) * step)
    for w in range(len(phi)):
        for k in range(0, len(alpha), LANES):
            mean = load(tables.word_topic, (w, k)) + load(eta, (priors.eta_row[w], k))
            mean = mean / (load(tables.totals, (k,)) + load(eta_totals, (k,)))
            store(phi, (w, k), load(phi, (w, k)) + (mean - load(phi, (w, k))) * load(steps, (k,)))
