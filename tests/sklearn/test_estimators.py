import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator

import stickbreak as sb
from stickbreak.sklearn import BayesianGaussianMixture, LatentDirichletAllocation

unjudged = pytest.mark.filterwarnings("ignore::stickbreak.errors.CheckWarning")


def failures(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert len(results) > 30
    return {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}


@pytest.fixture(scope="module")
def texts():
    rng = np.random.default_rng(0)
    words = [[f"{stem}{n}" for n in range(15)] for stem in ("cat", "sea", "tax")]
    return [" ".join(rng.choice(words[i % 3], 30)) for i in range(90)]


@unjudged
def test_the_mixture_passes_every_estimator_check():
    assert failures(BayesianGaussianMixture()) == {}


def test_lda_fails_only_the_checks_declared_to_feed_it_fractions():
    failed = failures(LatentDirichletAllocation(2))
    assert failed.keys() == LatentDirichletAllocation.expected_failed_checks.keys()
    assert all("fractional" in str(error.__cause__ or error) for error in failed.values())


@unjudged
def test_lda_passes_those_checks_too_on_whole_counts(monkeypatch):
    tags = get_tags(LatentDirichletAllocation())
    tags.input_tags.categorical = True  # This makes the checks round their data.
    monkeypatch.setattr(LatentDirichletAllocation, "__sklearn_tags__", lambda self: tags)
    assert failures(LatentDirichletAllocation(2)) == {}


@unjudged
@pytest.mark.parametrize("method", ["vi", "gibbs"])
def test_a_finite_mixture_has_every_component_even_if_unused(method):
    table = sb.datasets.faithful()[:60]
    options = {"weight_concentration_prior_type": "dirichlet_distribution", "n_init": 1}
    model = BayesianGaussianMixture(5, method=method, random_state=0, **options).fit(table)
    assert model.predict_proba(table).shape == (60, 5)
    assert model.weights_.sum() == pytest.approx(1)
    assert np.isfinite(model.means_).all()
    assert (np.linalg.eigvalsh(model.covariances_) > 0).all()


def test_the_mixture_has_the_familiar_attributes():
    table = sb.datasets.faithful()
    model = BayesianGaussianMixture(6, random_state=np.random.RandomState(0)).fit(table)
    assert model.means_.shape == (6, 2)
    assert model.weights_.sum() == pytest.approx(1)
    assert model.weights_[:2].sum() > 0.95
    np.testing.assert_allclose(model.precisions_ @ model.covariances_, [np.eye(2)] * 6, atol=1e-9)
    np.testing.assert_allclose(model.predict_proba(table).sum(axis=1), 1)
    np.testing.assert_array_equal(model.score_samples(table), model.fit_.score(table))
    assert (model.predict(table) == model.fit_.labels).mean() > 0.99
    rows, labels = model.sample(4000)
    np.testing.assert_allclose(rows[labels == 0].mean(axis=0), model.means_[0], rtol=0.02)


def test_a_grid_search_over_a_pipeline_finds_two_kinds_of_eruption():
    mixture = BayesianGaussianMixture(
        covariance_type="diag",
        weight_concentration_prior_type="dirichlet_distribution",
        weight_concentration_prior=2,
        random_state=0,
    )
    grid = {"bayesiangaussianmixture__n_components": [1, 2]}
    search = GridSearchCV(make_pipeline(StandardScaler(), mixture), grid, cv=2, error_score="raise")
    best = search.fit(sb.datasets.faithful()).best_estimator_[-1]
    assert best.covariances_.shape == (2, 2)
    assert best.fit_.model.alpha == 4


def test_a_grid_search_over_a_pipeline_finds_the_topics(texts):
    pipeline = make_pipeline(CountVectorizer(), LatentDirichletAllocation(random_state=0))
    grid = {"latentdirichletallocation__n_components": [1, 3]}
    search = GridSearchCV(pipeline, grid, cv=KFold(2), error_score="raise").fit(texts)
    assert adjusted_rand_score(np.arange(90) % 3, search.transform(texts).argmax(axis=1)) == 1
    lda = search.best_estimator_[-1]
    tokens = lda.components_.sum() - lda.components_.size * lda.topic_word_prior_
    assert tokens == pytest.approx(90 * 30, rel=1e-3)
    assert lda.perplexity(search.best_estimator_[0].transform(texts)) == pytest.approx(15, rel=0.1)
    assert len(search.best_estimator_.get_feature_names_out()) == 3


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (BayesianGaussianMixture(covariance_type="tied"), "'full' or 'diag'"),
        (BayesianGaussianMixture(3, method="gibbs"), "no limit"),
        (BayesianGaussianMixture(method="gibbs", max_iter=5), "max_iter"),
        (BayesianGaussianMixture(weight_concentration_prior_type="x"), "dirichlet_process"),
        (LatentDirichletAllocation(learning_method="online"), "cannot be honoured"),
    ],
)
def test_arguments_that_cannot_be_honoured_are_errors(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(np.arange(12).reshape(6, 2) ** 2)
