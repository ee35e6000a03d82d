import itertools
import math

import numpy as np
import pytest
from scipy import integrate, special, stats
from support.monte_carlo import assert_mean

import stickbreak as sb
from stickbreak.inference.enumeration_mixture import enumerate_partitions
from stickbreak.inference.enumeration_topics import enumerate_topics, tokens_of

COUNTS = np.array([0, 1, 7, 9, 4])
POISSON = sb.Poisson(shape=2, rate=0.5)
DOCUMENTS = [
    ["ipad", "apple", "itunes"],
    ["apple", "mirror", "queen"],
    ["queen", "joker", "ladygaga"],
    ["queen", "ladygaga", "mirror"],
]


def evidence(counts):
    """The Poisson-Gamma marginal likelihood, as a chain of negative binomial predictives."""
    shapes, rates = 2 + np.cumsum(counts) - counts, 0.5 + np.arange(len(counts))
    return stats.nbinom.pmf(counts, shapes, rates / (rates + 1)).prod()


def likelihood(labels):
    return math.prod(evidence(COUNTS[labels == k]) for k in set(labels))


def seating(labels, alpha, discount):
    chance = 1.0
    for i in range(1, len(labels)):
        size = np.sum(labels[:i] == labels[i])
        weight = size - discount if size else alpha + discount * len(set(labels[:i]))
        chance *= weight / (i + alpha)
    return chance


@pytest.mark.parametrize("discount", [0.0, 0.4])
def test_partitions_have_their_probabilities(discount):
    found = enumerate_partitions(sb.DPMixture(POISSON, 0.7, discount), COUNTS)
    joint = np.array([seating(z, 0.7, discount) * likelihood(z) for z in found.states])
    assert len(np.unique(found.states, axis=0)) == len(joint) == 52
    assert found.probabilities == pytest.approx(joint / joint.sum())
    assert found.log_marginal_likelihood == pytest.approx(np.log(joint.sum()))


def test_a_finite_mixture_agrees_with_the_sum_over_labelled_assignments():
    states = np.array(list(itertools.product(range(3), repeat=5)))
    sizes = (states[:, :, None] == range(3)).sum(axis=1)
    joint = special.poch(0.5, sizes).prod(axis=1) / special.poch(1.5, 5)
    joint *= [likelihood(z) for z in states]
    found = enumerate_partitions(sb.FiniteMixture(3, POISSON, 1.5), COUNTS)
    assert found.log_marginal_likelihood == pytest.approx(np.log(joint.sum()))
    together = joint[states[:, 1] == states[:, 4]].sum() / joint.sum()
    assert found.together(1, 4) == pytest.approx(together)


@pytest.mark.parametrize("prior", [sb.Gamma(2, 3), sb.Gamma(0.3, 0.1)])
def test_a_learned_concentration_is_integrated_out(prior):
    model = sb.DPMixture(POISSON, prior)
    found = enumerate_partitions(model, COUNTS)
    likelihoods = np.array([likelihood(z) for z in found.states])
    tables = found.states.max(axis=1) + 1
    constants = [math.prod(special.gamma(np.bincount(z))) for z in found.states] * likelihoods

    def density(alpha, power):
        given = constants @ alpha ** (tables - 1.0) / special.poch(alpha + 1, 4)
        return alpha**power * given * stats.gamma.pdf(alpha, prior.shape, scale=1 / prior.rate)

    total, first = (integrate.quad(density, 0, np.inf, (k,), epsabs=0)[0] for k in (0, 1))
    assert found.log_marginal_likelihood == pytest.approx(np.log(total), abs=1e-4)
    fit = sb.fit(model, COUNTS, method="exact", random_seed=1)
    assert_mean(fit.idata["posterior"]["alpha"], first / total)


def test_exact_draws_give_the_exact_predictive():
    model = sb.DPMixture(POISSON, 0.7, 0.2)
    fit = sb.fit(model, COUNTS, method="exact", random_seed=1)
    with_new, without = (enumerate_partitions(model, x) for x in ([*COUNTS, 12], COUNTS))
    expected = np.exp(with_new.log_marginal_likelihood - without.log_marginal_likelihood)
    values = fit.draws.values
    density = (values["weights"] * stats.poisson.pmf(12, values["rate"][..., 0])).sum(axis=-1)
    assert_mean(density + values["rest"] * evidence(np.array([12])), expected)
    assert fit.check().ok
    labels = values["assignments"]
    assert_mean(labels[..., 0] == labels[..., 1], without.together(0, 1))


@pytest.mark.parametrize(
    ("alpha", "eta", "log_evidence", "together", "apple"),
    [(1, 1, -24.51998, 0.47726, 0.16246), (0.5, 0.1, -29.35369, 0.56578, 0.23814)],
)
def test_the_four_small_documents(alpha, eta, log_evidence, together, apple):
    model, corpus = sb.LDA(3, alpha, eta), sb.Corpus(DOCUMENTS)
    found = enumerate_topics(model, corpus)
    words = list(corpus.vocabulary[tokens_of(corpus)[1]])
    assert found.log_marginal_likelihood == pytest.approx(log_evidence, abs=1e-5)
    pair = found.together(words.index("ipad"), words.index("itunes"))
    assert pair == pytest.approx(together, abs=1e-5)
    fit = sb.fit(model, corpus, method="exact", random_seed=1)
    posterior = fit.idata["posterior"]
    next_word = posterior["theta"].isel(document=0) * posterior["phi"].sel(word="apple")
    assert_mean(next_word.sum("topic"), apple)
    assert fit.check().ok


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (sb.DPMixture(POISSON), np.arange(13), "at most 12 rows"),
        (sb.DPMixture(), [0.1, 2.3, 4.9], "prior fixed.*scale"),
        (sb.DPMixture(sb.Multinomial()), [[1, 2], [3, 4]], "eta="),
        (sb.DPMixture(sb.Gaussian("full", 0, 1, 4, 1)), [[1, np.nan], [0, 1]], "gaps"),
        (sb.DPMixture(sb.Gaussian("full", 0, 1, 4, 1, rounding=1)), [1, 2], "rounded"),
        (sb.LDA(3), DOCUMENTS, "alpha and eta fixed"),
        (sb.LDA(4, 1, 1), DOCUMENTS, "at most 11 tokens"),
    ],
)
def test_what_cannot_be_enumerated_is_refused(model, data, message):
    with pytest.raises(sb.InputError, match=message):
        sb.fit(model, data, method="exact")
