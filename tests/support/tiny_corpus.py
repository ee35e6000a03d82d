"""Exact posteriors of topic models on six tokens, with learned priors integrated on a grid."""

import itertools
import math

import numpy as np
from scipy import special, stats

import stickbreak as sb

COUNTS = np.array([[2, 1, 0], [0, 0, 2], [0, 1, 0]])
CORPUS = sb.Corpus(COUNTS, vocabulary=["a", "b", "c"])
DOCUMENTS, WORDS = (axis.repeat(COUNTS[COUNTS > 0]) for axis in COUNTS.nonzero())
_LEVELS = (np.arange(2000) + 0.5) / 2000


def grid(prior):
    """Return equally likely values of a concentration."""
    if isinstance(prior, sb.Gamma):
        return stats.gamma.ppf(_LEVELS, prior.shape, scale=1 / prior.rate)
    return np.array([prior], float)


def _table(rows, topics, n_topics):
    table = np.zeros((3, n_topics), int)
    np.add.at(table, (rows, topics), 1)
    return table


def _words(word_topic, eta, seeds=0):
    """Return p(words | topics, η) for each η, and E[φ | topics, η] as (η, word, topic)."""
    prior = eta[:, None, None] + seeds + 0 * word_topic
    rising = special.poch(prior, word_topic).prod(axis=1)
    chance = (rising / special.poch(prior.sum(axis=1), word_topic.sum(axis=0))).prod(axis=1)
    return chance, (prior + word_topic) / (prior + word_topic).sum(axis=1, keepdims=True)


def _average(terms):
    weights = np.array([weight for weight, _ in terms])
    return {
        name: np.average([values[name] for _, values in terms], axis=0, weights=weights)
        for name in terms[0][1]
    }


def _tables(document_topic):
    """Yield each way to count tables, by topic, with the number of seatings that give it."""
    seatings = [np.poly(-np.arange(n))[::-1] if n else [1] for n in document_topic.flat]
    for counts in itertools.product(*(np.flatnonzero(ways) for ways in seatings)):
        ways = math.prod(ways[m] for ways, m in zip(seatings, counts, strict=True))
        yield np.reshape(counts, document_topic.shape).sum(axis=0), ways


def _total(alpha, n_tables):
    return alpha**n_tables / special.poch(alpha[:, None], COUNTS.sum(axis=1)).prod(axis=1)


def lda_means(model):
    """Return posterior means for two topics under learned α: α, Σα, η and Σ_k φ_k,a φ_k,b."""
    model = model.resolve(CORPUS)
    totals = grid(sb.Gamma(2 * model.alpha.shape, model.alpha.rate))
    evenness, eta = model.alpha.shape + (model.pooling or 0), grid(model.eta)
    seeds = np.zeros((3, 2))
    seeds[0, 0] = model.seed_weight or 0
    terms = []
    for topics in itertools.product(range(2), repeat=len(WORDS)):
        word_topic = _table(WORDS, topics, 2)
        words, phi = _words(word_topic, eta, seeds)
        sizes = (eta[:, None, None] + seeds + word_topic).sum(axis=1)
        pair = (phi[:, 0] * phi[:, 1] * sizes / (sizes + 1)).sum(axis=1)
        for tables, ways in _tables(_table(DOCUMENTS, topics, 2)):
            total = _total(totals, tables.sum())
            shares = special.poch(evenness, tables).prod() / special.poch(2 * evenness, sum(tables))
            mean = np.average(totals, weights=total)
            means = {
                "alpha": mean * (evenness + tables) / (evenness + tables).sum(),
                "total": mean,
                "eta": np.average(eta, weights=words),
                "pair": np.average(pair, weights=words),
            }
            terms.append((ways * shares * total.mean() * words.mean(), means))
    return _average(terms)


def hdp_means(model):
    """Return the HDP's posterior means, by summing over its Chinese restaurant franchise."""
    model = model.resolve(CORPUS)
    alpha, gamma, eta = grid(model.alpha), grid(model.gamma), grid(model.eta)
    partitions = [[0]]
    for _ in WORDS[1:]:
        partitions = [[*start, k] for start in partitions for k in range(max(start) + 2)]
    terms = []
    for topics in np.array(partitions):
        n_topics = topics.max() + 1
        words = _words(_table(WORDS, topics, n_topics), eta)[0]
        for tables, ways in _tables(_table(DOCUMENTS, topics, n_topics)):
            total = _total(alpha, tables.sum())
            dishes = gamma**n_topics / special.poch(gamma, tables.sum())
            weight = ways * special.gamma(tables).prod() * total.mean() * dishes.mean()
            means = {
                "alpha": np.average(alpha, weights=total),
                "gamma": np.average(gamma, weights=dishes),
                "eta": np.average(eta, weights=words),
                "n_topics": n_topics,
                "together": topics[:, None] == topics,
            }
            terms.append((weight * words.mean(), means))
    return _average(terms)
