import numpy as np
import pandas as pd
import pytest
from scipy.stats import dirichlet_multinomial

import stickbreak as sb
from stickbreak.diagnostics import topic_quality

QUIET = {"random_seed": 1, "progressbar": False}
POOLED = {"flat": sb.DirichletMultinomial(1), "stubborn": sb.DirichletMultinomial(1000)}


@pytest.fixture(scope="module")
def counts():
    rng = np.random.default_rng(0)
    shares = np.array([[0.7, 0.2, 0.1], [0.1, 0.6, 0.3]])[np.arange(100) % 2]
    return pd.DataFrame(rng.multinomial(30, shares), columns=list("abc")).rename("r{}".format)


def test_scores_and_errors_are_those_of_the_held_out_rows(counts):
    result = sb.compare(POOLED, counts, **QUIET)
    held = counts.loc[result.scores.index]
    totals = counts.drop(held.index).sum().to_numpy()
    flat, stubborn = (dirichlet_multinomial.logpmf(held, totals + a, 30) for a in (1, 1000))
    assert len(held) == 20
    np.testing.assert_allclose(result.scores, np.column_stack([flat, stubborn]))
    worse = result.table.iloc[1]
    assert worse["difference"] == pytest.approx(-abs((flat - stubborn).mean()))
    assert worse["difference_se"] == pytest.approx((flat - stubborn).std(ddof=1) / np.sqrt(20))
    assert result.best is POOLED[result.table["score"].idxmax()]
    assert [text.get_text() for text in result.plot().axes[0].get_yticklabels()] == list(POOLED)


def test_mixtures_are_named_as_they_would_be_typed():
    models = [sb.FiniteMixture(k) for k in (1, 2)]
    result = sb.compare(models, sb.datasets.faithful(), method="vi", **QUIET)
    assert list(result.table.index) == ["FiniteMixture(2)", "FiniteMixture(1)"]
    assert "Best on 54 held-out rows: FiniteMixture(2)" in repr(result)


def test_ctrl_c_in_one_fit_ends_the_comparison(monkeypatch):
    monkeypatch.setattr(sb.Fit, "complete", False)
    with pytest.raises(KeyboardInterrupt):
        sb.compare(POOLED, [[1, 2]] * 20, **QUIET)


def test_count_models_of_different_families_compare(counts):
    models = {
        "pooled": sb.DirichletMultinomial(),
        "mixture": sb.FiniteMixture(2, sb.Multinomial()),
        "regression": sb.HierarchicalDirichletMultinomial("group"),
    }
    groups = pd.DataFrame({"group": ["x", "y"] * 50}, counts.index).iloc[::-1]
    table = sb.compare(models, counts, covariates=groups, **QUIET).table
    assert list(table.index) == ["regression", "mixture", "pooled"]


def test_about_the_planted_number_of_topics_is_best():
    corpus = sb.LDA(4, alpha=0.1, eta=0.05).simulate((200, 100, 60), random_seed=1).data
    result = sb.compare({k: sb.LDA(k) for k in (1, 2, 4, 12)}, corpus, method="vi", **QUIET)
    assert list(result.table.index) == [4, 12, 2, 1]
    assert result.table["perplexity"].is_monotonic_increasing


def test_one_warning_names_the_models_that_failed():
    models = {"two": sb.FiniteMixture(2), "many": sb.DPMixture()}
    with pytest.warns(sb.CheckWarning, match="'two', 'many'") as caught:
        result = sb.compare(models, sb.datasets.galaxies(), draws=10, tune=0, **QUIET)
    assert len(caught) == 1
    assert set(result.table["check"]) == {"failed"}


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ([sb.LDA(2), sb.FiniteMixture(2, sb.Multinomial())], {}, "not alike"),
        ([sb.DPMixture(), sb.DPMixture(sb.Poisson())], {}, "not alike"),
        ([sb.DirichletMultinomial(), sb.DPMixture(sb.Poisson())], {}, "not alike"),
        ([sb.DPMixture(sb.Categorical()), sb.DPMixture(sb.Poisson())], {}, "not alike"),
        (sb.DPMixture(), {}, "at least two"),
        (POOLED, {"holdout": 20}, "between 0 and 1"),
        (POOLED, {"holdout": 0.001}, "0 to score"),
        (POOLED, {"method": "gibbs"}, "no method"),
        (POOLED, {"tune": 5}, "tune does not apply"),
        (POOLED, {"checkpoint": "run.nc"}, "no 'checkpoint'"),
        (POOLED, {"covariates": pd.DataFrame({"x": [1]})}, "none of the models has a formula"),
    ],
)
def test_what_cannot_be_compared_is_refused(counts, models, options, message):
    with pytest.raises(sb.InputError, match=message):
        sb.compare(models, counts, **options)


@pytest.mark.filterwarnings("ignore::stickbreak.errors.CheckWarning")
def test_documents_are_completed_once_and_scored_as_a_fit_would(monkeypatch):
    corpus = sb.LDA(2).simulate((20, 30, 20), random_seed=1).data
    calls, complete = [], topic_quality.complete_documents
    monkeypatch.setattr(
        topic_quality, "complete_documents", lambda *args: calls.append(1) or complete(*args)
    )
    result = sb.compare({k: sb.LDA(k) for k in (2, 3)}, corpus, method="vi", **QUIET)
    assert len(calls) == 2
    held = corpus.ids.isin(result.scores.index)
    fit = sb.fit(sb.LDA(2), corpus.take(np.flatnonzero(~held)), method="vi", **QUIET)
    new = corpus.take(np.flatnonzero(held))
    np.testing.assert_allclose(result.scores[2], fit.score(new))
    assert result.table.loc[2, "perplexity"] == pytest.approx(fit.perplexity(new).value)
