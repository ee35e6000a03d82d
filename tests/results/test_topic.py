import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stickbreak as sb
from stickbreak.diagnostics.topic_quality import split_documents
from stickbreak.results.topic_intervals import beta_variance, intervals

THEMES = {
    "fruit": ["apple", "pear", "plum", "fig", "lime"],
    "court": ["queen", "king", "duke", "earl", "page"],
    "sea": ["ship", "sail", "mast", "wave", "reef"],
}
WEIGHTS = [0.4, 0.25, 0.15, 0.1, 0.1]


def texts(rng, themes):
    return [" ".join(rng.choice(THEMES[theme], 30, p=WEIGHTS)) for theme in themes]


def quick(model, data, **options):
    return sb.fit(model, data, random_seed=1, progressbar=False, **options)


@pytest.fixture(scope="module")
def table():
    themes = ["fruit"] * 30 + ["court"] * 20 + ["sea"] * 10
    table = pd.DataFrame({"text": texts(np.random.default_rng(0), themes), "theme": themes})
    table.loc[60] = ["the and of", "$none$"]
    return table.assign(year=2000 + np.arange(61) // 6).set_axis([f"d{i}" for i in range(61)])


@pytest.fixture(scope="module")
def fit(table):
    return quick(sb.LDA(3, alpha=0.1, eta=0.1), table)


@pytest.fixture(scope="module")
def hdp(table):
    return quick(sb.HDP(), table)


def test_tables_are_labelled_normalised_and_numbered_by_size(fit, table):
    assert fit.check().ok
    assert fit.top_words(2).to_numpy().tolist() == [words[:2] for words in THEMES.values()]
    assert fit.document_topics.index.equals(table.index)
    assert fit.document_topics.idxmax(axis=1).iloc[[0, 30, 50]].tolist() == [0, 1, 2]
    for frame in (fit.topics, fit.document_topics):
        np.testing.assert_allclose(frame.sum(axis=1), 1, rtol=1e-12)
    means = fit.idata.posterior["phi"].mean(("chain", "draw"))
    np.testing.assert_allclose(means, fit.topics, atol=0.005)
    assert fit.idata.posterior["theta"].dims == ("chain", "draw", "document", "topic")
    assert fit.idata.constant_data["alpha"].values.tolist() == [0.1] * 3
    assert len(az.summary(fit.idata, var_names=["phi"], coords={"word": ["apple"]})) == 3
    assert repr(fit).startswith("OK")


def test_a_document_of_stop_words_keeps_its_row_and_gets_the_prior(fit):
    np.testing.assert_allclose(fit.document_topics.loc["d60"], 1 / 3, rtol=1e-5)
    np.testing.assert_allclose(fit.predict(["and the"]), 1 / 3, rtol=1e-5)
    assert fit.score(["and the"]).tolist() == [0]


def test_word_intervals_match_the_conjugate_answer(fit):
    row = fit.top_word_intervals(1).loc[(2, 1)]
    count = fit.data.word_counts[fit.data.vocabulary.get_loc("ship")]
    exact = stats.beta(count + 0.1, 300 - count + 1.4)
    error = 4 * 2.1 * exact.std() / np.sqrt(fit.idata.posterior["phi"][..., 0, 0].size)
    assert row["word"] == "ship"
    assert row[["lower", "upper"]].tolist() == pytest.approx(exact.interval(0.89), abs=error)


def test_intervals_from_few_draws_widen_to_the_draws_scatter():
    mean = np.full((1, 400), 0.2)
    draws = np.random.default_rng(0).beta(20, 80, (4, 1, 400))
    found = intervals(mean, beta_variance(mean, 1000), draws, 0.89)
    expected = stats.beta(20, 80)
    error = 4 * 1.6 * expected.std() / np.sqrt(2 * draws.size)
    assert [found["lower"][0, 0], found["upper"][0, 0]] == pytest.approx(
        expected.interval(0.89), abs=error
    )


def test_relevance_demotes_a_word_that_every_topic_shares(table):
    fit = quick(sb.LDA(3, alpha=0.01, eta=1), table["text"][:60] + " said" * 15, method="vi")
    assert (fit.top_words(1)[1] == "said").all()
    assert "said" not in fit.top_words(3, relevance=0.1).to_numpy()
    assert fit.check().status == "approximate"
    assert fit.stability["stable"].isna().all() == (fit.settings.chains == 1)


def test_typical_documents_and_coherence(fit, table):
    typical = fit.typical_documents(2)
    assert table.loc[typical["document"], "theme"].tolist() == np.repeat(list(THEMES), 2).tolist()
    assert typical["excerpt"].iloc[0] == table.loc[typical["document"].iloc[0], "text"]
    np.testing.assert_allclose(fit.coherence(2), 1)
    assert fit.coherence(2, reference=["apple pear", "queen"]).tolist() == [1, -1, -1]


def test_shares_by_group_agree_with_the_documents_and_the_draws(fit, table):
    shares = fit.shares_by("theme")
    expected = fit.document_topics.groupby(table["theme"]).mean()
    np.testing.assert_allclose(shares["mean"].unstack(), expected)
    draws = fit.idata.posterior["theta"][:, :, 50:60, 2].mean("document")
    assert shares.loc[("sea", 2), "lower"] == pytest.approx(np.quantile(draws, 0.055), abs=1e-5)
    pd.testing.assert_frame_equal(fit.shares_by(table["theme"][::-1]), shares)
    some = fit.shares_by([None] * 60 + ["last"])
    assert some["documents"].tolist() == [1] * 3
    with pytest.raises(sb.InputError, match="no column 'party'"):
        fit.shares_by("party")
    with pytest.raises(sb.InputError, match="2 rows"):
        fit.shares_by([1, 2])


def test_prediction_is_repeatable_and_reports_unknown_words(fit):
    new = pd.Series(["ship sail wave reef mast zebra", "Queen, king!"], ["x", "y"])
    shares = fit.predict(new)
    assert shares.idxmax(axis=1).to_dict() == {"x": 2, "y": 1}
    assert shares.attrs["dropped_share"] == pytest.approx(1 / 8)
    np.testing.assert_array_equal(fit.predict(new["y"]).iloc[0], shares.loc["y"])
    with pytest.warns(UserWarning, match="100% of the new tokens"):
        fit.predict(["zebra"])


def test_scores_add_over_documents_and_prefer_the_right_model(fit, table):
    new = texts(np.random.default_rng(1), list(THEMES) * 10)
    scores = fit.score(new)
    np.testing.assert_array_equal(scores, [*fit.score(new[:4]), *fit.score(new[4:])])
    found = fit.perplexity(new)
    assert found.tokens == 30 * 15
    assert found.value == pytest.approx(np.exp(stats.entropy(WEIGHTS)), abs=4 * found.se)

    single = quick(sb.LDA(1, eta=0.1), table)
    assert single.check().ok
    held_out = split_documents(single.data.align(new).matrix, 0)[1].toarray()
    p = (single.data.word_counts + 0.1) / (1800 + 1.5)
    np.testing.assert_allclose(single.score(new), stats.multinomial(15, p).logpmf(held_out), 1e-5)
    assert (single.score(new) < scores).all()
    assert single.plot().axes


def test_hdp_shows_its_occupied_topics(hdp):
    assert hdp.topics.index.tolist() == [0, 1, 2, "other"]
    assert hdp.top_words(1)[1].tolist()[:3] == ["apple", "queen", "ship"]
    assert hdp.n_topics.idxmax() == 3
    posterior = hdp.idata.posterior
    assert {"alpha", "gamma", "eta", "n_topics"} <= set(posterior)
    np.testing.assert_allclose(posterior["theta"].sum("topic"), 1, atol=1e-5)
    np.testing.assert_allclose(posterior["phi"].sum("word"), 1, atol=1e-5)
    assert hdp.predict(["ship sail mast"]).idxmax(axis=1).tolist() == [2]
    assert hdp.perplexity(["ship sail ship sail mast wave"]).value < 8
    assert len(hdp.figures()) == 3
    assert len(hdp.tables()["Topics"]) == 4


@pytest.mark.parametrize("name", ["fit", "hdp"])
def test_a_loaded_fit_gives_the_same_answers(name, request, tmp_path):
    fit = request.getfixturevalue(name)
    fit.save(tmp_path / "fit.nc")
    loaded = sb.load(tmp_path / "fit.nc")
    new = ["The ship and the KING", "fig"]
    pd.testing.assert_frame_equal(loaded.predict(new), fit.predict(new), check_exact=True)
    pd.testing.assert_series_equal(loaded.score(new), fit.score(new), check_exact=True)
    pd.testing.assert_frame_equal(loaded.shares_by("year"), fit.shares_by("year"))
    assert repr(loaded) == repr(fit)


def test_a_loaded_fit_never_replaces_its_custom_tokeniser(table, tmp_path):
    corpus = sb.Corpus(table["text"].str.replace(" ", "/"), tokenizer=lambda t: t.split("/"))
    fit = quick(sb.LDA(3), corpus, method="vi")
    fit.save(tmp_path / "fit.nc")
    loaded = sb.load(tmp_path / "fit.nc")
    with pytest.raises(sb.InputError, match="custom tokeniser"):
        loaded.predict(["ship/sail"])
    pd.testing.assert_frame_equal(loaded.predict([["ship", "sail"]]), fit.predict(["ship/sail"]))


def test_large_fits_share_one_thinned_draw_axis(table, monkeypatch):
    monkeypatch.setattr("stickbreak.inference.stacking.DRAW_BUDGET", 50_000)
    fit = quick(sb.LDA(3), table, draws=400)
    stride = fit.draws.stride
    assert stride > 1
    assert fit.idata.posterior["draw"].values.tolist() == list(range(0, 400, stride))
    np.testing.assert_array_equal(
        fit.idata.traces["alpha"][:, ::stride], fit.idata.posterior["alpha"]
    )
    words = fit.top_word_intervals(3)
    assert ((words["lower"] < words["mean"]) & (words["mean"] < words["upper"])).all()


def test_an_hdp_may_use_topics_that_no_kept_draw_has(table, monkeypatch):
    monkeypatch.setattr("stickbreak.inference.stacking.DRAW_BUDGET", 1)
    fit = quick(sb.HDP(), table, chains=2)
    assert fit.idata.posterior.sizes["draw"] == 2
    assert fit.idata.traces["n_topics"].max() > fit.idata.posterior["n_topics"].max()
    assert fit.top_words(1)[1].tolist()[:3] == ["apple", "queen", "ship"]
    np.testing.assert_allclose(fit.idata.posterior["theta"].sum("topic"), 1, atol=1e-5)


def test_the_export_keeps_our_numbering(fit):
    export = fit.to_pyldavis()
    assert (export["sort_topics"], export["start_index"]) == (False, 0)
    np.testing.assert_array_equal(export["topic_term_dists"], fit.topics)
    np.testing.assert_array_equal(export["doc_topic_dists"], fit.document_topics)


def test_replicated_corpora_have_the_same_size(fit):
    replicated = fit.add_posterior_predictive().posterior_predictive["word_counts"]
    assert (replicated.sum("word") == 1800).all()
    np.testing.assert_allclose(replicated.mean(("chain", "draw")), fit.data.word_counts, atol=2)


def test_plots_agree_with_the_tables_and_keep_text_as_text(fit):
    panel = fit.plot(topics=[2], n=3).axes[0]
    assert [tick.get_text() for tick in panel.get_yticklabels()] == list(fit.top_words(3).loc[2])
    assert panel.patches[0].get_facecolor()[:3] == fit.plot_topics().axes[0].patches[2].get_fc()[:3]
    by_theme = fit.plot_shares("theme")
    assert by_theme.axes[0].get_yticklabels()[0].get_text() == r"\$none\$"
    line = fit.plot_shares("year").axes[1].lines[0]
    np.testing.assert_allclose(line.get_ydata(), fit.shares_by("year")["mean"].unstack()[1])
    with pytest.raises(sb.InputError, match="not 7"):
        fit.plot(topics=[7])


def test_a_run_that_is_too_short_fails_and_warns(table):
    with pytest.warns(sb.CheckWarning, match="Run longer"):
        assert quick(sb.LDA(3), table, draws=10, tune=0).verdict.status == "failed"
