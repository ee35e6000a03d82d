"""The collapsed samplers of LDA and the HDP, against exact answers."""

import numpy as np
import pytest
from scipy import special
from support import tiny_corpus as tiny
from support.monte_carlo import assert_mean, assert_same_mean

import stickbreak as sb
from stickbreak.inference.enumeration_topics import enumerate_topics
from stickbreak.inference.kernels.topic_dense import BATCH
from stickbreak.inference.runner import Settings
from stickbreak.inference.topic_gibbs import LDASampler
from stickbreak.inference.topic_hdp import HDPSampler

SWEEPS = pytest.mark.parametrize("sparse", [False, True], ids=["dense", "sparse"])
FOUR_DOCUMENTS = ["ipad apple itunes", "apple mirror queen", "queen joker ladygaga"]
FOUR_DOCUMENTS = sb.Corpus([text.split() for text in [*FOUR_DOCUMENTS, "queen ladygaga mirror"]])


def chain(model, corpus, sweeps, **options):
    """Yield the sampler and its state after each sweep, from sweep 100 on."""
    kind = HDPSampler if isinstance(model, sb.HDP) else LDASampler
    sampler = kind(
        model.resolve(corpus), corpus, Settings("gibbs", 0, tune=100, thin=10**9), **options
    )
    rng = np.random.default_rng(1)
    state = sampler.start(rng, lambda steps=1: False)
    for index in range(100 + sweeps):
        state = sampler.sweep(state, rng, index)
        if index >= 100:
            yield sampler, state


def assignments(model, corpus, sweeps, **options):
    """Return each token's topic as (1, draw, token), ordered by document and then word."""
    steps = chain(model, corpus, sweeps, **options)
    tokens = next(steps)[0].tokens
    order = np.lexsort((tokens.words, tokens.documents))
    return np.array([[state.tables.topics[order] for _, state in steps]])


def pairs(topics):
    first, second = np.triu_indices(topics.shape[-1], 1)
    return topics[..., first] == topics[..., second]


def assert_enumerated(model, corpus, sweeps, sparse):
    exact, drawn = (
        enumerate_topics(model, corpus),
        assignments(model, corpus, sweeps, sparse=sparse),
    )
    labels = np.arange(model.n_topics)
    assert_mean(pairs(drawn), exact.probabilities @ pairs(exact.states))
    marginals = np.tensordot(exact.probabilities, exact.states[..., None] == labels, 1)
    assert_mean(drawn[..., None] == labels, marginals)


@SWEEPS
@pytest.mark.parametrize(("alpha", "eta", "together"), [(1, 1, 0.47726), (0.5, 0.1, 0.56578)])
def test_the_four_small_documents(sparse, alpha, eta, together):
    drawn = assignments(sb.LDA(3, alpha, eta), FOUR_DOCUMENTS, 10_000, sparse=sparse)
    assert_mean(drawn[..., 1] == drawn[..., 2], together)


@SWEEPS
@pytest.mark.parametrize(
    ("alpha", "counts"),
    [([0.2, 0.5, 1.5], tiny.COUNTS), (np.linspace(0.1, 0.6, 19), [[2, 1], [0, 1]])],
    ids=["one lane", "three lanes"],
)
def test_each_sweep_matches_enumeration(sparse, alpha, counts):
    assert_enumerated(sb.LDA(len(alpha), alpha, 0.2), sb.Corpus(np.array(counts)), 10_000, sparse)


def test_seed_words_match_enumeration():
    model = sb.LDA(3, 0.5, 0.3, seed_words={"x": ["a"], "y": ["a", "c"]}, seed_weight=1.5)
    assert_enumerated(model, tiny.CORPUS, 10_000, sparse=None)


@SWEEPS
def test_full_batches_match_the_exact_sizes(sparse):
    """With one token to each document and word, only n_k couples the tokens of a batch."""
    n, alpha, eta = BATCH + 8, np.array([0.3, 0.7]), 0.02
    drawn = assignments(sb.LDA(2, alpha, eta), sb.Corpus(np.eye(n)), 10_000, sparse=sparse)
    sizes = np.column_stack([np.arange(n + 1), np.arange(n, -1, -1)])
    chances = (alpha**sizes / special.factorial(sizes) / special.poch(n * eta, sizes)).prod(axis=1)
    for power in (1, 2):
        expected = np.average(sizes[:, 1] ** power, weights=chances)
        assert_mean(drawn.sum(axis=2) ** power, expected)


def test_the_sweeps_agree_where_a_word_has_many_topics():
    corpus = sb.Corpus(np.random.default_rng(0).poisson([6, 3, 1, 0.3], (12, 4)))
    model = sb.LDA(20, np.linspace(0.2, 1, 20), 0.3)

    def statistics(sparse):
        states = (state.tables for _, state in chain(model, corpus, 6000, sparse=sparse))
        return [[[*t.word_topic[0], *(t.word_topic > 0).sum(axis=1)] for t in states]]

    dense = np.array(statistics(False))
    assert dense[..., -4].mean() > 10
    varying = dense.std(axis=(0, 1)) > 0
    assert_same_mean(dense[..., varying], np.array(statistics(True))[..., varying])


@pytest.mark.parametrize(
    ("model", "sparse"),
    [
        (sb.LDA(2), True),
        (sb.LDA(2, sb.Gamma(1, 1), sb.Gamma(2, 2), {"x": ["a"]}, seed_weight=3), False),
    ],
)
def test_learned_priors_match_quadrature(model, sparse):
    states = (state for _, state in chain(model, tiny.CORPUS, 6000, sparse=sparse))
    drawn = np.array([[[*state.priors.alpha[:2], state.priors.eta[0, 0]] for state in states]])
    exact = tiny.lda_means(model)
    assert_mean(drawn, [*exact["alpha"], exact["eta"]])


def test_the_hdp_matches_enumeration():
    model = sb.HDP(alpha=1.5, gamma=2.0, eta=0.3)
    exact, drawn = tiny.hdp_means(model), assignments(model, tiny.CORPUS, 8000)
    assert_mean(pairs(drawn), exact["together"][np.triu_indices(6, 1)])


def test_the_hdps_learned_priors_match_quadrature():
    model, names = sb.HDP(), ["alpha", "gamma", "eta", "n_topics"]
    records = [sampler.record(state) for sampler, state in chain(model, tiny.CORPUS, 6000)]
    exact = tiny.hdp_means(model)
    for name in names:
        assert_mean([[record[name] for record in records]], exact[name])


def test_the_hdp_grows_without_limit():
    """One word says nothing, and one token to a document makes the topics a plain restaurant."""
    states = chain(sb.HDP(1.0, 40.0, 1.0), sb.Corpus(np.ones((150, 1))), 1500)
    occupied = [[np.count_nonzero(state.tables.totals) for _, state in states]]
    assert_mean(occupied, (40 / (40 + np.arange(150))).sum())


@pytest.mark.parametrize(
    ("model", "options"),
    [(sb.LDA(11, 0.1, 0.01), {"sparse": s}) for s in (False, True)] + [(sb.HDP(1, 3, 0.1), {})],
    ids=["dense", "sparse", "hdp"],
)
def test_counts_stay_consistent_for_36000_sweeps(model, options):
    corpus = sb.Corpus(np.random.default_rng(0).poisson(0.5, (12, 15)))
    *_, (sampler, state) = chain(model, corpus, 36_000, **options)
    tables, tokens = state.tables, sampler.tokens
    for table, rows in zip(tables[1:3], tokens[:2], strict=True):
        recounted = np.zeros_like(table)
        np.add.at(recounted, (rows, tables.topics), 1)
        np.testing.assert_array_equal(table, recounted)
        np.testing.assert_array_equal(tables.totals, recounted.sum(axis=0))
    if (lists := state.lists) is not None:
        listed = np.zeros((15, len(tables.totals) + 1), int)
        words = np.searchsorted(lists.starts, np.arange(len(lists.topics)), side="right") - 1
        np.add.at(listed, (words, lists.topics), lists.counts)
        np.testing.assert_array_equal(listed[:, :-1], tables.word_topic)
    drawn = sampler.snapshot(state) | sampler.record(state)
    assert all(np.isfinite(values).all() for values in drawn.values())


def test_the_recorded_likelihood_is_that_of_the_words_given_their_topics():
    corpus = sb.Corpus(np.array([[900, 3, 0], [2, 40, 7]]), vocabulary=["a", "b", "c"])
    model = sb.LDA(2, 0.5, 0.3, seed_words={"x": ["b"]}, seed_weight=2)
    sampler, state = next(chain(model, corpus, 1))
    eta = 0.3 + np.array([[0, 2, 0], [0, 0, 0]])
    counts = state.tables.word_topic[:, :2].T
    expected = (special.gammaln(eta + counts) - special.gammaln(eta)).sum()
    expected -= (
        special.gammaln((eta + counts).sum(axis=1)) - special.gammaln(eta.sum(axis=1))
    ).sum()
    assert sampler.record(state)["log_likelihood"] == pytest.approx(expected)
