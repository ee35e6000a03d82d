import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

import stickbreak as sb
from stickbreak.diagnostics.relabel import match

VI = {"method": "vi", "random_seed": 1, "progressbar": False}
MODEL = sb.LDA(5)


def in_blocks(corpus, size):
    blocks = (corpus.matrix[start : start + size] for start in range(0, len(corpus), size))
    return sb.StreamedCorpus(blocks, vocabulary=corpus.vocabulary)


@pytest.fixture(scope="module")
def planted():
    corpus, truth = sb.LDA(5, alpha=0.2, eta=0.05).simulate((1500, 300, 60), random_seed=0)
    return corpus.take(range(1200)), corpus.take(range(1200, 1500)), truth


@pytest.fixture(scope="module")
def fit(planted):
    return sb.fit(MODEL, in_blocks(planted[0], 500), cores=1, **VI)


def test_the_planted_topics_shares_and_priors_are_found(planted, fit):
    train, _, truth = planted
    found = match(np.sqrt(truth["phi"]) @ np.sqrt(fit.topics.to_numpy()).T)
    assert np.minimum(truth["phi"], fit.topics.to_numpy()[found]).sum(axis=1).min() > 0.93
    assert np.abs(fit.document_topics.to_numpy()[:, found] - truth["theta"][:1200]).mean() < 0.04
    np.testing.assert_allclose(fit.alpha, 0.2, rtol=0.2)
    assert fit.topic_tokens.sum() == pytest.approx(train.lengths.sum(), rel=1e-5)
    assert fit.check().status == "approximate"


def test_held_out_quality_is_that_of_the_fit_in_memory(planted, fit):
    train, test, _ = planted
    in_memory = sb.fit(MODEL, train, **VI)
    assert fit.perplexity(test).value == pytest.approx(in_memory.perplexity(test).value, rel=0.005)


def test_neither_blocks_nor_cores_change_the_result(planted, fit):
    other = sb.fit(MODEL, in_blocks(planted[0], 333), cores=2, **VI)
    assert other.idata["posterior"].equals(fit.idata["posterior"])


def test_a_fit_is_shown_saved_and_used_without_its_documents(planted, fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = sb.load(tmp_path / "fit.nc")
    assert loaded.predict(planted[1]).equals(fit.predict(planted[1]))
    assert repr(loaded) == repr(fit)
    assert loaded.coherence(reference=planted[1]).notna().all()
    assert len(loaded.shares_by(np.arange(1200) % 2)) == 10
    assert len(loaded.typical_documents(2)) == 10
    loaded.report(tmp_path / "report.html")
    with pytest.raises(sb.InputError, match="does not keep the documents"):
        sb.fit(MODEL, loaded.data, **VI)


@pytest.mark.parametrize(
    "job",
    [
        lambda fit: sb.fit(MODEL, fit.data),
        lambda fit: sb.fit(sb.HDP(), fit.data),
        lambda fit: sb.fit(MODEL, fit.data, method="advi"),
        lambda fit: sb.compare([MODEL, sb.LDA(2)], fit.data, method="vi"),
        lambda fit: fit.predict(fit.data),
        lambda fit: fit.coherence(),
    ],
)
def test_what_needs_the_documents_in_memory_says_so(fit, job):
    with pytest.raises(sb.InputError, match="in memory"):
        job(fit)


def test_seed_words_and_fixed_priors_hold(planted):
    train, _, truth = planted
    words = train.vocabulary[truth["phi"][3].argsort()[-3:]].tolist()
    model = sb.LDA(5, alpha=0.2, eta=0.05, seed_words={"named": words})
    fit = sb.fit(model, in_blocks(train, 1200), **VI)
    assert np.minimum(fit.topics.loc["named"], truth["phi"][3]).sum() > 0.93
    np.testing.assert_allclose(fit.alpha, 0.2)


@pytest.mark.parametrize("texts", [["cat dog"], ["cat dog", "", "oak elm", "cat cat", "the"]])
def test_a_tiny_stream_works_and_an_empty_document_gets_the_prior(texts):
    fit = sb.fit(sb.LDA(2), sb.StreamedCorpus([*texts, "the"]), **VI)
    np.testing.assert_allclose(fit.document_topics.iloc[-1], fit.alpha / fit.alpha.sum(), 1e-5)
    assert np.isfinite(fit.topics.to_numpy()).all()


def test_too_few_passes_fail_the_check(planted):
    with pytest.warns(sb.CheckWarning, match="still improving"):
        sb.fit(MODEL, in_blocks(planted[0], 1200), tune=1, **VI)


@pytest.mark.filterwarnings("ignore::stickbreak.errors.CheckWarning")
def test_memory_stays_far_below_the_size_of_the_counts(fit):
    block = sp.csr_array(np.ones((100, 1000), np.int32))
    tracemalloc.start()
    corpus = sb.StreamedCorpus(block for _ in range(60))
    sb.fit(sb.LDA(2), corpus, tune=1, draws=1, cores=1, **VI)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * block.nnz * 60 / 4
