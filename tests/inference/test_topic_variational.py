"""CVB0 and shares for new documents, against their equations and known topics."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy import stats
from scipy.optimize import linear_sum_assignment

import stickbreak as sb
from stickbreak.inference.kernels import topic_cvb0
from stickbreak.inference.topic_fold_in import as_cells, fold_in, word_log_likelihood
from stickbreak.inference.topic_priors import WordPrior, draw_rows
from stickbreak.processes.lanes import widened

TRUE = sb.LDA(6, alpha=0.2, eta=0.05)


def quick(model, data, **options):
    return sb.fit(model, data, random_seed=1, progressbar=False, **options)


@pytest.fixture(scope="module")
def simulated():
    return TRUE.simulate((300, 150, 60), random_seed=1)


def overlaps(truth, topics):
    common = np.minimum(truth[:, None], np.asarray(topics)).sum(axis=2)
    return common[linear_sum_assignment(common, maximize=True)]


@pytest.mark.parametrize("stretch", [1.0, 1.8])
def test_passes_reach_a_fixed_point_of_the_update(stretch):
    rng, alpha = np.random.default_rng(0), np.linspace(0.5, 1, 11)
    corpus = sb.Corpus(rng.poisson(rng.gamma(0.3, 10, (9, 14))))
    rows, words = corpus.matrix.tocoo().coords
    gamma = widened(rng.dirichlet(np.ones(11), len(rows)), 16)

    def counted(index):
        return sp.csr_array((corpus.matrix.data, (index, np.arange(len(rows))))) @ gamma

    expected = topic_cvb0.Expected(
        *(widened(x, 16) for x in (counted(rows), counted(words), counted(rows).sum(axis=0)))
    )
    priors = WordPrior.of(TRUE, corpus.vocabulary).priors(widened(alpha, 16), 0.3, np.float32)
    for step in [stretch] * 1000 + [1.0] * 500:
        topic_cvb0.update_documents(
            as_cells(corpus.matrix), 0, 9, gamma, expected, priors, True, step
        )
    n_dk, n_wk = counted(rows), counted(words)
    np.testing.assert_allclose(expected.word_topic, n_wk, atol=0.01)
    weights = (n_dk[rows] - gamma + priors.alpha) * (n_wk[words] - gamma + 0.3)
    weights /= n_dk.sum(axis=0) - gamma + 14 * 0.3
    np.testing.assert_allclose(gamma, weights / weights.sum(axis=1, keepdims=True), atol=1e-3)


@pytest.mark.parametrize(("method", "status"), [("vi", "approximate"), ("gibbs", "ok")])
def test_known_topics_and_priors_are_recovered(simulated, method, status):
    fit = quick(sb.LDA(6), simulated.data, method=method)
    assert fit.check().status == status
    assert overlaps(simulated.truth["phi"], fit.topics).min() > 0.9
    for name, truth in (("alpha", 0.2), ("eta", 0.05)):
        draws = fit.idata.posterior[name].to_numpy()
        # A variational fit has only a point estimate of each.
        tolerance = 4.5 * draws.std() if method == "gibbs" else truth / 2
        assert draws.mean() == pytest.approx(truth, abs=tolerance)


def test_the_hdp_finds_the_number_of_topics(simulated):
    fit = quick(sb.HDP(), simulated.data)
    assert len(fit.stability) == 6
    assert 6 <= fit.n_topics.idxmax() <= 8
    assert overlaps(simulated.truth["phi"], fit.topics).min() > 0.9


def test_far_too_many_topics_do_not_collapse_into_one(simulated):
    train, test = simulated.data.take(range(240)), simulated.data.take(range(240, 300))
    few, right, many = (
        quick(sb.LDA(k), train, method="vi", draws=1).perplexity(test).value for k in (2, 6, 40)
    )
    assert right < many < few


@pytest.mark.parametrize("method", ["vi", "gibbs"])
def test_seed_words_name_and_place_their_topics(simulated, method):
    phi, words = simulated.truth["phi"], simulated.data.vocabulary
    own = (phi - phi.sum(axis=0) / 2).argsort(axis=1)[:, -2:]
    seeds = {"last": list(words[own[5]]), "first": list(words[own[0]])}
    topics = quick(sb.LDA(6, seed_words=seeds), simulated.data, method=method, chains=2).topics
    assert topics.index.tolist() == ["last", "first", 2, 3, 4, 5]
    assert np.minimum(topics.iloc[:2], phi[[5, 0]]).sum(axis=1).min() > 0.9


def test_too_few_passes_fail_the_check_and_keep_every_token(simulated):
    with pytest.warns(sb.CheckWarning, match="Raise tune"):
        fit = quick(sb.LDA(6), simulated.data, method="vi", tune=7)
    assert fit.topic_tokens.sum() == pytest.approx(300 * 60, rel=1e-5)


def test_shares_of_new_documents_are_near_their_posterior_mean():
    phi = np.array([[0.5, 0.3, 0.1, 0.1], [0.05, 0.1, 0.25, 0.6]])
    counts = np.array([[1, 0, 0, 0], [0, 0, 0, 0], [5, 3, 1, 2], [1, 2, 9, 20]])
    share = stats.beta.ppf((np.arange(4000) + 0.5) / 4000, 0.7, 1.2)
    likelihood = np.exp(counts @ np.log(phi.T @ [share, 1 - share]))
    exact = likelihood @ share / likelihood.sum(axis=1)
    found = fold_in(sb.Corpus(counts).matrix, phi, np.array([0.7, 1.2]))[:, 0]
    np.testing.assert_allclose(found[:2], exact[:2], atol=1e-4)
    np.testing.assert_allclose(found[2:], exact[2:], atol=0.03)


def test_shares_do_not_depend_on_threads_or_blocks(simulated, monkeypatch):
    arguments = simulated.data.matrix, simulated.truth["phi"], simulated.truth["alpha"]
    whole = fold_in(*arguments)
    monkeypatch.setattr("stickbreak.inference.topic_fold_in.BLOCK_BYTES", 4096)
    np.testing.assert_array_equal(fold_in(*arguments, cores=2), whole)


@pytest.mark.parametrize(("word", "probability"), [([0.40, 0.05], 0.33), ([0.05, 0.40], 0.12)])
def test_a_words_probability_mixes_the_topics(word, probability):
    phi, theta = np.column_stack([word, 1 - np.array(word)]), np.array([[0.8, 0.2]])
    found = word_log_likelihood(sb.Corpus(np.array([[1, 0]])).matrix, theta, phi)
    assert np.exp(found) == pytest.approx([probability])


@pytest.mark.parametrize("shapes", [[1e-6, 3e-6], [0.05, 0.99], [40.0, 2.0]])
def test_single_precision_dirichlet_draws(shapes):
    drawn = draw_rows(np.random.default_rng(0), np.tile(np.float32(shapes), (20_000, 1)))
    np.testing.assert_allclose(drawn.sum(axis=1), 1, rtol=1e-6)
    exact = stats.beta(*shapes)
    assert drawn[:, 0].mean() == pytest.approx(exact.mean(), abs=4.5 * exact.std() / 20_000**0.5)
