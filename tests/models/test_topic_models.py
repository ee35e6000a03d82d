"""LDA and the HDP as declarations, and their PyMC forms against exact answers."""

import numpy as np
import pytest
from support import tiny_corpus as tiny
from support.monte_carlo import assert_mean

import stickbreak as sb
from stickbreak.models.topic_collapsed import token_conditional


def quick(model, data, **options):
    return sb.fit(model, data, random_seed=1, progressbar=False, **options)


def test_resampling_queen_in_the_third_document():
    documents = ["ipad apple itunes", "apple mirror queen", "queen joker ladygaga"]
    words = np.array(" ".join([*documents, "queen ladygaga mirror"]).split())
    topics = np.eye(3)[[0, 1, 2, 1, 0, 1, 2, 2, 0, 1, 0, 1]]
    topics[6] = 0
    counts = (topics[rows].sum(axis=0) for rows in (slice(6, 9), words == "queen", slice(None)))
    found = token_conditional(*counts, alpha=1, eta=1, n_words=len(set(words)))
    assert found == pytest.approx([0.27799, 0.38224, 0.33977], abs=1e-5)


def test_nuts_on_lda_matches_quadrature():
    model = sb.LDA(2, sb.Gamma(4, 4), sb.Gamma(4, 4), {"x": ["a"]}, seed_weight=2, pooling=1)
    fit, exact = quick(model, tiny.CORPUS, method="nuts"), tiny.lda_means(model)
    posterior = fit.idata.posterior
    assert_mean(posterior["alpha"], exact["alpha"])
    assert_mean(posterior["eta"], exact["eta"])
    assert_mean(posterior["phi"].sel(word=["a", "b"]).prod("word").sum("topic"), exact["pair"])
    assert fit.check().ok


def test_the_hdps_pymc_form_is_truncated_where_asked():
    graph = sb.HDP(truncation=5).to_pymc(tiny.CORPUS)
    assert len(graph.coords["topic"]) == 5
    assert {"theta", "phi", "weights", "alpha", "gamma", "eta"} <= set(graph.named_vars)
    assert (2 / 3) ** (sb.HDP().n_sticks - 1) < 1e-3 < (2 / 3) ** (sb.HDP().n_sticks - 2)


def test_advi_finds_known_topics():
    data, truth = sb.LDA(2, 0.2, 0.1).simulate((40, 20, 50), random_seed=1)
    fit = quick(sb.LDA(2, 0.2, 0.1), data, method="advi")
    assert fit.check().status == "approximate"
    common = np.minimum(truth["phi"][:, None], fit.topics.to_numpy()).sum(axis=2)
    assert common.max(axis=1).min() > 0.9


@pytest.mark.parametrize("model", [sb.LDA(2, sb.Gamma(3, 2)), sb.HDP(sb.Gamma(6, 2))])
def test_no_tokens_give_the_prior(model):
    posterior = quick(model, np.zeros((2, 3), int), draws=500).idata.posterior
    assert_mean(posterior["alpha"].to_numpy().reshape(4, 500, -1).sum(axis=2), 3)
    assert_mean(posterior["eta"], 0.2)


@pytest.mark.parametrize("model", [sb.LDA(3), sb.HDP()])
def test_simulated_words_follow_the_true_parameters(model):
    data, truth = model.simulate((30, 8, 400), random_seed=0)
    expected = 400 * truth["theta"] @ truth["phi"]
    assert (data.lengths == 400).all()
    assert (np.abs(data.matrix.toarray() - expected) < 5 * np.sqrt(expected + 1)).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sb.LDA(0), "n_topics must be a whole number"),
        (lambda: sb.LDA(10**9), "limit of 10,000"),
        (lambda: sb.LDA(2, alpha=-1), "alpha"),
        (lambda: sb.LDA(2, alpha=[1, 2, 3]), "3 values.*2 topics"),
        (lambda: sb.LDA(2, alpha=[1, np.nan]), r"alpha\[1\]"),
        (lambda: sb.LDA(2, eta=1e-30), "eta must be from"),
        (lambda: sb.LDA(2, alpha=1, pooling=3), "only when alpha is learned"),
        (lambda: sb.LDA(2, seed_words=["a"]), "must map"),
        (lambda: sb.LDA(1, seed_words={"x": ["a"], "y": ["b"]}), "names 2 topics"),
        (lambda: sb.LDA(2, seed_words={"x": []}), "list of words"),
        (lambda: sb.LDA(2, seed_weight=1), "only with seed_words"),
        (lambda: quick(sb.LDA(2, seed_words={"x": ["zebra"]}), tiny.CORPUS), "'zebra'.*lacks"),
        (lambda: sb.HDP(gamma=0), "gamma"),
        (lambda: sb.HDP(truncation=1), "truncation"),
        (lambda: quick(sb.HDP(), tiny.CORPUS, method="vi"), "no method 'vi'"),
    ],
)
def test_impossible_settings_are_refused(make, message):
    with pytest.raises(sb.InputError, match=message):
        make()
